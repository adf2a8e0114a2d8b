"""`otel-tune watch`."""

import contextlib
import time
from typing import TYPE_CHECKING

import click

from otel_tune.cli.common import open_run, read_through, reading

if TYPE_CHECKING:
    from rich.console import Console

    from otel_tune.report.recording import Recording

REFRESH_EVERY = 1.0


@click.command()
@click.argument("run", required=False)
@click.option("--once", is_flag=True, help="Print one screen and exit, as it does into a pipe.")
def watch(run: str | None, once: bool) -> None:
    """Follow a running experiment, like top.

    It stops when the run ends, or at Ctrl-C. RUN is as for `report`.
    The default is the newest run.
    """
    from rich.console import Console, Group

    from otel_tune.diagnosis.diagnose import diagnose
    from otel_tune.journal.store import is_uri
    from otel_tune.report import live

    console = Console()
    follows = console.is_terminal and not console.is_dumb_terminal and not once
    if follows and is_uri(run):
        raise click.UsageError("A URI can't be followed. Add --once to see its last copy.")
    with reading():
        recording = open_run(run)
        timeline = read_through(recording)
        if follows:
            with contextlib.suppress(KeyboardInterrupt):
                _follow(recording, console)
    findings = diagnose(timeline)
    # Into a pipe, each finding stays on one line for grep.
    console.print(
        Group(*live.overview(timeline, findings, brief=False)), soft_wrap=not console.is_terminal
    )
    console.print(live.trials(timeline, findings, console.height))


def _follow(recording: "Recording", console: "Console") -> None:
    from rich.live import Live

    from otel_tune.diagnosis.diagnose import diagnose
    from otel_tune.diagnosis.pricing import Prices
    from otel_tune.model.events import RunStatus
    from otel_tune.report import live

    timeline = recording.timeline
    if timeline.status is not RunStatus.RUNNING:
        return
    heard_at, heard, prices = time.monotonic(), timeline.now, Prices()
    with Live(console=console, screen=True, auto_refresh=False) as screen:
        while timeline.status is RunStatus.RUNNING:
            if timeline.now != heard:
                heard_at, heard = time.monotonic(), timeline.now
            quiet = time.monotonic() - heard_at
            findings = diagnose(timeline, prices)
            screen.update(live.screen(console, timeline, findings, quiet), refresh=True)
            time.sleep(REFRESH_EVERY)
            recording.catch_up()
