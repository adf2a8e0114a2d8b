"""Two trials side by side: why is one slower?"""

from collections.abc import Iterator

from otel_tune.report.comparison import MIN_SECONDS, row, titles
from otel_tune.report.overview import use_label
from otel_tune.report.profile.difference import mean_step
from otel_tune.report.profile.difference_text import difference_lines
from otel_tune.report.profile.subject import Subject
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import printable

MAX_CONFIG_KEYS = 10


def trial_comparison_text(first: tuple[Timeline, Trial], second: tuple[Timeline, Trial]) -> str:
    a, b = Subject(*first), Subject(*second)
    lines = [
        f"{name}  trial {trial.id} ({trial.status}) of {run.plan.name} ({run.start.run_id})"
        for name, (run, trial) in (("A", first), ("B", second))
    ]
    lines += ["", *_configs(first[1], second[1]), "", *_table(a, b), *difference_lines(a, b)]
    if not a.steps or not b.steps:
        lines += ["", f"{'B' if a.steps else 'A'} finished no step, so steps can't be compared."]
    elif not a.own.places and not b.own.places:
        lines += ["", "Neither trial has a profile of its steps."]
    return "\n".join(map(printable, lines))


def _configs(a: Trial, b: Trial) -> Iterator[str]:
    def value(trial: Trial, key: str) -> str:
        return repr(trial.config[key]) if key in trial.config else "not set"

    keys = [key for key in a.config | b.config if value(a, key) != value(b, key)]
    yield "Their configs differ in:" if keys else "Their configs are the same."
    for key in keys[:MAX_CONFIG_KEYS]:
        yield f"  {key}: {value(a, key)} in A, {value(b, key)} in B"
    if more := len(keys[MAX_CONFIG_KEYS:]):
        yield f"  and {more:,} more"


def _table(a: Subject, b: Subject) -> Iterator[str]:
    yield titles()
    yield row("steps", a.steps, b.steps, "{:,.0f}".format)
    if a.steps and b.steps:
        yield row("a step", mean_step(a), mean_step(b))
    yield "time"
    for phase in Phase:
        if max(a.seconds[phase], b.seconds[phase]) >= MIN_SECONDS:
            yield row(f"  {use_label(phase)}", a.seconds[phase], b.seconds[phase])
