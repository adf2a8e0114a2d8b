"""`otel-tune compare`."""

import click

from otel_tune.cli.common import (
    Unreadable,
    find_trial,
    open_run,
    read_through,
    reading,
    runs_folder,
    show,
)


@click.command()
@click.argument("a", required=False)
@click.argument("b", required=False)
@click.option(
    "--trial",
    "trials",
    metavar="ID",
    multiple=True,
    help="Give it twice to compare two trials: the first of run A, and the second of run B.",
)
def compare(a: str | None, b: str | None, trials: tuple[str, ...]) -> None:
    """Say whether run B went better than run A.

    It compares their pace, their time by phase, their profiles and their findings.

    Each is a RUN as for `report`. B defaults to the newest run, and A to the one before it.
    With --trial, A defaults to the newest run, and B to A.
    """
    from otel_tune.diagnosis.diagnose import diagnose
    from otel_tune.report.comparison import Side, comparison_text

    if trials:
        _compare_trials(a, b, trials)
        return
    with reading():
        recordings = open_run(_second_newest() if a is None else a), open_run(b)
        if len({recording.timeline.start.run_id for recording in recordings}) == 1:
            raise Unreadable("A and B are the same run. `otel-tune ls` gives each run's id.")
        before, after = map(read_through, recordings)
    show(comparison_text(Side(before, diagnose(before)), Side(after, diagnose(after))))


def _compare_trials(a: str | None, b: str | None, ids: tuple[str, ...]) -> None:
    from otel_tune.report.trial_comparison import trial_comparison_text

    if len(ids) != 2:
        raise click.UsageError("Give --trial twice: once for A and once for B.")
    with reading():
        recordings = [open_run(a)] if b is None else [open_run(a), open_run(b)]
        for recording in recordings:
            recording.timeline.pinned.update(ids)
        timelines = list(map(read_through, recordings))
    first, second = timelines[0], timelines[-1]
    sides = (first, find_trial(first, ids[0])), (second, find_trial(second, ids[1]))
    if first.start.run_id == second.start.run_id and ids[0] == ids[1]:
        raise Unreadable("A and B are the same trial.")
    show(trial_comparison_text(*sides))


def _second_newest() -> str:
    from otel_tune.journal.store import stored_runs

    runs = stored_runs(runs_folder())
    if len(runs) < 2:
        raise Unreadable("there are fewer than two recorded runs to compare")
    return str(runs[1].journal)
