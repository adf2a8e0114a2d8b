"""What the commands share: finding and reading a recording, printing, and failing clearly."""

import contextlib
import gc
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_tune.util.guard import warn_once
from otel_tune.util.redaction import clean_output
from otel_tune.util.text import printable, some

if TYPE_CHECKING:
    from otel_tune.report.recording import Recording
    from otel_tune.timeline.timeline import Timeline
    from otel_tune.timeline.trial import Trial

# More objects than one chunk of a journal makes, so most are freed before the collector runs.
COLLECT_GARBAGE_EVERY = 20_000
# About a second of reading.
SHOW_PROGRESS_FROM_BYTES = 10_000_000

_COLORS = {
    "critical": "red",
    "warning": "yellow",
    "note": "cyan",
    "gone": "green",
    "new": "red",
    "still": "yellow",
    "ok": "green",
    "problem": "red",
}
_OPENING_WORD = re.compile(rf"^({'|'.join(_COLORS)})(?= )", re.MULTILINE)


class Unreadable(click.ClickException):
    """A recording is missing or damaged."""

    exit_code = 2


def runs_folder() -> Path:
    from otel_tune.util.settings import read_settings

    return read_settings(os.environ, warn_once).dir


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Turn a missing or damaged recording into one line and exit status 2."""
    from otel_tune.journal.reader import RecordingError

    try:
        yield
    except BrokenPipeError:
        raise  # Click ends quietly, as a reader like `head` expects.
    except (RecordingError, OSError) as error:
        raise Unreadable(printable(clean_output(str(error)))) from error


def open_run(run: str | None) -> "Recording":
    from otel_tune.journal.store import find_journal
    from otel_tune.report.recording import Recording

    gc.set_threshold(COLLECT_GARBAGE_EVERY)
    return Recording(find_journal(runs_folder(), run))


def read_through(recording: "Recording") -> "Timeline":
    """Catch up, with a progress bar if that takes long and somebody is looking."""
    size = recording.journal.stat().st_size
    if size < SHOW_PROGRESS_FROM_BYTES or not sys.stderr.isatty():
        return recording.catch_up()
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Reading", total=size)
        return recording.catch_up(lambda position: progress.update(task, completed=position))


def find_trial(timeline: "Timeline", trial_id: str) -> "Trial":
    from difflib import get_close_matches

    if trial := timeline.by_id.get(trial_id):
        return trial
    ids = list(timeline.by_id)
    # Tune's tables and folders put the trainable's name before the id.
    near = [each for each in ids if trial_id and (trial_id in each or each in trial_id)]
    near = near or get_close_matches(trial_id, ids)
    hint = f"The nearest: {some(near)}." if near else f"It has {some(ids) or 'none'}."
    raise Unreadable(printable(f"run {timeline.start.run_id} has no trial {trial_id!r}. {hint}"))


def show(text: str) -> None:
    """Print, colouring a verdict that opens a line. Click leaves colour out of a pipe."""
    # Not every terminal's encoding has every character of a user's text.
    encoding = sys.stdout.encoding or "utf-8"
    text = clean_output(text).encode(encoding, "backslashreplace").decode(encoding)
    if not os.environ.get("NO_COLOR"):
        text = _OPENING_WORD.sub(
            lambda word: click.style(word[0], _COLORS[word[0]], bold=True), text
        )
    click.echo(text)
