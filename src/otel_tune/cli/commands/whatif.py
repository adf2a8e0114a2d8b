"""`otel-tune whatif`."""

import math
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from otel_tune.cli.common import open_run, read_through, reading, show
from otel_tune.util.text import amounts, printable, some

if TYPE_CHECKING:
    from otel_tune.diagnosis.finding import Finding
    from otel_tune.report.what_if.answers import Question
    from otel_tune.simulator.replay import Simulator

# For ASHA, which needs the very results at its rungs. A million points take 32 MB.
CURVE_POINTS = 4096


class Refused(click.ClickException):
    """The simulator can't answer."""

    exit_code = 3


@click.command()
@click.argument("run", required=False)
@click.option("--cluster", metavar="CPU=6", multiple=True, help="Other totals for the cluster.")
@click.option("--request", metavar="CPU=1", multiple=True, help="Other amounts for each trial.")
@click.option(
    "--max-concurrent",
    metavar="N",
    type=click.IntRange(0),
    help="Another max_concurrent_trials. 0 lifts the limit.",
)
@click.option("--reuse-actors/--no-reuse-actors", default=None, help="Turn reuse_actors on or off.")
@click.option("--without", metavar="KIND", multiple=True, help="Remove that kind of finding.")
@click.option("--asha", is_flag=True, help="Let ASHA stop trials, by their recorded curves.")
@click.option("--grace-period", metavar="N", type=click.IntRange(1), help="ASHA's. Default: 1.")
@click.option(
    "--reduction-factor", metavar="N", type=click.FloatRange(1.1, 1000), help="ASHA's. Default: 4."
)
@click.option(
    "--max-t",
    metavar="N",
    type=click.IntRange(1, 10**12),
    help="ASHA's. Default: the longest trial's length.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the answer for scripts.")
def whatif(run: str | None, as_json: bool, **options: Any) -> None:
    """Replay a run under other conditions, and say how long it would take.

    Options can be combined. With none, it prints the changes that pay best. It exits with 3 if the
    simulator can't answer. RUN is as for `report`.
    """
    import json

    from otel_tune.diagnosis.diagnose import diagnose
    from otel_tune.report.what_if import answers, as_text
    from otel_tune.report.what_if.as_json import what_if_data
    from otel_tune.simulator.change import Refusal
    from otel_tune.simulator.replay import Simulator

    with reading():
        recording = open_run(run)
        recording.timeline.curve_points = CURVE_POINTS
        timeline = read_through(recording)
    simulator, findings = Simulator(timeline), diagnose(timeline)
    try:
        question = _question(simulator, findings, **options)
        recorded = answers.as_recorded(simulator)
        answer = answers.answer(simulator, question) if question else recorded
    except Refusal as refusal:
        raise Refused(printable(str(refusal))) from refusal
    best = [] if question else answers.best_changes(simulator, findings)
    if as_json:
        click.echo(json.dumps(what_if_data(simulator, answer, best), indent=2))
    elif question:
        show(as_text.answer_text(simulator, recorded, answer))
    else:
        sizes = answers.by_cluster_size(simulator)
        show(as_text.suggestions_text(simulator, recorded, best, sizes))


def _question(
    simulator: "Simulator",
    findings: "list[Finding]",
    *,
    cluster: tuple[str, ...],
    request: tuple[str, ...],
    max_concurrent: int | None,
    reuse_actors: bool | None,
    without: tuple[str, ...],
    asha: bool,
    **of_asha: Any,
) -> "Question | None":
    """None if no option asks one."""
    from otel_tune.cli.amounts import read_amounts
    from otel_tune.model.events import Kind
    from otel_tune.report.what_if.answers import Question, as_typed, without_findings
    from otel_tune.simulator.change import Asha, Change

    known = dict.fromkeys(("CPU", "GPU", *simulator.workload.total))
    parts: list[tuple[str, str, Change]] = []
    for typed in dict.fromkeys(kind.strip().lower().replace("-", "_") for kind in without):
        if typed not in set(Kind):
            has = some(list(dict.fromkeys(finding.kind for finding in findings)), 8) or "none"
            why = f"{typed!r} is no kind of finding. This run has {has}."
            raise click.BadParameter(printable(why), param_hint="--without")
        parts.append((f"no {typed}", f"--without {typed}", without_findings(Kind(typed), findings)))
    if totals := read_amounts("--cluster", cluster, known):
        title = f"a cluster of {amounts(totals)}"
        parts.append((title, f"--cluster {as_typed(totals)}", Change(cluster=totals)))
    if each := read_amounts("--request", request, known):
        parts.append(
            (f"{amounts(each)} a trial", f"--request {as_typed(each)}", Change(request=each))
        )
    if max_concurrent is not None:
        title = f"at most {max_concurrent:,} at once" if max_concurrent else "no concurrency limit"
        parts.append(
            (title, f"--max-concurrent {max_concurrent}", Change(max_concurrent=max_concurrent))
        )
    if reuse_actors is not None:
        title, flag = ("reused actors", "--") if reuse_actors else ("new actors", "--no-")
        parts.append((title, f"{flag}reuse-actors", Change(reuse_actors=reuse_actors)))
    settings = {name: value for name, value in of_asha.items() if value is not None}
    if any(map(math.isnan, settings.values())):  # No range keeps it out.
        raise click.BadParameter("nan is not a number.", param_hint="--reduction-factor")
    if asha or settings:
        flags = (f" --{name.replace('_', '-')} {value:g}" for name, value in settings.items())
        parts.append(("ASHA", f"--asha{''.join(flags)}", Change(asha=Asha(**settings))))
    if not parts:
        return None
    titles, typed_options, changes = zip(*parts, strict=True)
    return Question(
        f"With {some(titles, len(titles))}", " ".join(typed_options), reduce(Change.plus, changes)
    )
