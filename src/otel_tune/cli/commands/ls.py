"""`otel-tune ls`."""

import time

import click

from otel_tune.cli.common import reading, runs_folder, show
from otel_tune.util.guard import warn_once
from otel_tune.util.text import duration, printable, size


@click.command()
def ls() -> None:
    """List the recorded runs, newest first."""
    from otel_tune.journal.inventory import inventory
    from otel_tune.journal.store import unreadable

    root = runs_folder()
    with reading():
        entries = inventory(root)
        problems = list(unreadable(root))
    for problem in problems:
        warn_once(f"not listed: {problem}")
    if problems and not entries:
        return
    if not entries:
        click.echo(
            printable(f"No recording in {root}. Run your script with OTEL_TUNE=1."), err=True
        )
        return
    rows = [("RUN", "STARTED", "STATUS", "LENGTH", "SIZE", "EXPERIMENT")]
    for _, start, status, seconds, size_in_bytes, _ in entries:
        began = time.strftime("%Y-%m-%d %H:%M", time.localtime(start.started_unix))
        rows.append(
            (start.run_id, began, status, duration(seconds), size(size_in_bytes), start.plan.name)
        )
    show("\n".join(printable("{:<14}{:<18}{:<11}{:>8}{:>9}  {}".format(*row)) for row in rows))
