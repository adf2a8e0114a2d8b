"""Trials run on after a metric has turned NaN or infinite."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.divergence import PERIODS, Divergence, Divergences
from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.diagnosis.settings_shared import SharedSetting, settings_shared
from otel_tune.model.events import Kind, Reading
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, percent, plural

# Settings are compared over so many trials of each sort, since this runs every second.
MAX_COMPARED = 200


@dataclass(frozen=True)
class DivergenceEvidence(Evidence):
    metric: Annotated[str, "The one that most of them lost."]
    iteration: Annotated[int, "The earliest at which a trial did."]
    steps: Annotated[int, "Taken since, in all."]
    shared_settings: Annotated[list[str], "What sets those trials apart, such as `lr >= 3`."]


def find(run: Run) -> Iterator[Finding]:
    diverged = Divergences(run.timeline).of_all()
    ran_on = {trial: found for trial, found in diverged.items() if found.streak.length >= PERIODS}
    seconds = sum(found.seconds for found in ran_on.values())
    if (severity := run.grade(seconds / run.concurrency)) is None:
        return
    ((metric, _),) = Counter(found.metric for found in ran_on.values()).most_common(1)
    streaks = [found.streak for found in ran_on.values()]
    first, last = min(s.iteration for s in streaks), max(s.iteration for s in streaks)
    steps = sum(streak.length - 1 for streak in streaks)
    values = {"NaN" if streak.value is Reading.NAN else "infinite" for streak in streaks}
    which = (
        metric
        if all(found.metric == metric for found in ran_on.values())
        else f"{metric} or another metric"
    )
    sound = [t for t in run.timeline.trials.values() if t not in diverged and t.iterations >= first]
    shared = settings_shared(list(diverged)[:MAX_COMPARED], sound[:MAX_COMPARED])
    yield Finding(
        Kind.TRIAL_DIVERGED,
        severity,
        f"{subject(ids(ran_on), 'ran', 'ran')} on after {which} turned "
        f"{' or '.join(sorted(values))} at iteration {first:,}{f' to {last:,}' * (last > first)}: "
        f"{plural(steps, 'step')} and {duration(seconds)}, or {percent(seconds / run.held)} of the "
        f"trials' time.{_what_they_share(shared, len(ran_on), min(len(sound), MAX_COMPARED))}",
        _advice(run, ran_on, metric, shared),
        ids(ran_on),
        seconds / run.concurrency,
        run.resources_for(seconds),
        DivergenceEvidence(metric, first, steps, [setting.text for setting in shared]),
        remedy=without(Phase.TRAINING, {t.id: d.seconds for t, d in ran_on.items()}),
    )


def _what_they_share(shared: list[SharedSetting], count: int, others: int) -> str:
    described = (
        f"{s.text}, "
        + (f"like {s.others:,} of {others:,} others" if s.others else "unlike any other trial")
        for s in shared
    )
    return f" {'It has' if count == 1 else 'They all have'} {'; and '.join(described)}." * bool(
        shared
    )


def _advice(
    run: Run, ran_on: dict[Trial, Divergence], metric: str, shared: list[SharedSetting]
) -> str:
    has_gaps = any(t.streaks[found.metric].longest_gap for t, found in ran_on.items())
    # A stopper gets the result as it was reported, where `a/b` may be a nested key.
    if has_gaps or metric != run.plan.metric or "/" in metric:
        advice = f"End a trial once a measured {metric} is not finite: "
        advice += "return from the function." if run.plan.is_function else "return done=True."
    else:
        advice = (
            "End such trials at once, with RunConfig(stop=lambda _, result: not "
            f"math.isfinite(result.get({metric!r}, 0)))."
        )
    is_nan = any(found.streak.value is Reading.NAN for found in ran_on.values())
    if is_nan and run.plan.scheduler == "AsyncHyperBandScheduler":
        advice += " ASHA never stops a NaN, which is below no cut-off."
    return advice + (f" Or keep {shared[0].text} out of the search space." if shared else "")
