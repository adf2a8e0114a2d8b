"""`otel-tune compare`."""

import click

from otel_tune.cli.common import Unreadable, open_run, read_through, reading, runs_folder, show


@click.command()
@click.argument("a", required=False)
@click.argument("b", required=False)
def compare(a: str | None, b: str | None) -> None:
    """Say whether run B went better than run A.

    It compares their pace, their time by phase, and their findings.

    Each is a RUN as for `report`. B defaults to the newest run, and A to the one before it.
    """
    from otel_tune.diagnosis.diagnose import diagnose
    from otel_tune.report.comparison import Side, comparison_text

    with reading():
        recordings = open_run(_second_newest() if a is None else a), open_run(b)
        if len({recording.timeline.start.run_id for recording in recordings}) == 1:
            raise Unreadable("A and B are the same run. `otel-tune ls` gives each run's id.")
        before, after = map(read_through, recordings)
    show(comparison_text(Side(before, diagnose(before)), Side(after, diagnose(after))))


def _second_newest() -> str:
    from otel_tune.journal.store import stored_runs

    runs = stored_runs(runs_folder())
    if len(runs) < 2:
        raise Unreadable("there are fewer than two recorded runs to compare")
    return str(runs[1].journal)
