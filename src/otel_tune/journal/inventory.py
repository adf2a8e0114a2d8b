"""What the folder of recordings holds, and clearing it out. No journal is read in full."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from otel_tune.journal.format import FILE_NAME, MAX_RECORD_BYTES, decode_leniently
from otel_tune.journal.liveness import is_alive, last_heard, ran_here
from otel_tune.journal.store import (
    PARTIAL,
    REPORT_NAME,
    SUMMARY_NAME,
    StoredRun,
    is_own_folder,
    stored_runs,
)
from otel_tune.model.events import RunEnded, RunStarted, RunStatus

# The journal goes last: while it is there, a removal that was cut short can be repeated.
_OUR_FILES = [
    name + end for name in (SUMMARY_NAME, REPORT_NAME, FILE_NAME) for end in (PARTIAL, "")
]


class Entry(NamedTuple):
    """One recorded run, as `ls` and `prune` see it."""

    journal: Path
    start: RunStarted
    status: RunStatus
    seconds: float
    size: int
    last_heard_unix: float

    @property
    def may_be_suspended(self) -> bool:
        """It counts as killed only because it is silent: its driver is on another machine."""
        return self.status is RunStatus.KILLED and not ran_here(self.start.driver)


def inventory(root: Path) -> list[Entry]:
    """Newest first."""
    entries = []
    for run in stored_runs(root):
        with contextlib.suppress(FileNotFoundError):  # Another prune got there first.
            entries.append(_entry(run))
    return entries


def surplus(
    entries: Sequence[Entry], *, before_unix: float | None, keep: int | None, max_bytes: int | None
) -> Iterator[Entry]:
    """Those beyond any of the limits. Runs that must stay count towards them all the same."""
    size = sum(entry.size for entry in entries if not _may_go(entry))
    for rank, entry in enumerate(entries):
        if not _may_go(entry):
            continue
        size += entry.size
        if (
            (before_unix is not None and entry.last_heard_unix < before_unix)
            or (keep is not None and rank >= keep)
            or (max_bytes is not None and size > max_bytes)
        ):
            yield entry


def remove(entry: Entry) -> None:
    """Delete our files, and their folder unless it holds others."""
    for path in _our_files(entry.journal.parent):
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        entry.journal.parent.rmdir()


def _may_go(entry: Entry) -> bool:
    """A folder that was renamed or linked here is one that somebody wants kept."""
    return (
        entry.status is not RunStatus.RUNNING
        and is_own_folder(entry.journal, entry.start)
        and not entry.journal.parent.is_symlink()
        and not entry.journal.is_symlink()
    )


def _our_files(folder: Path) -> list[Path]:
    paths = (folder / name for name in _OUR_FILES)
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _entry(run: StoredRun) -> Entry:
    seconds, status = _last_word(run.journal)
    heard = last_heard(run.start, seconds, run.journal)
    if status is None:
        alive = is_alive(run.start.driver, heard, run.journal)
        status = RunStatus.RUNNING if alive else RunStatus.KILLED
    size = sum(path.stat().st_size for path in _our_files(run.journal.parent))
    return Entry(*run, status, seconds, size, heard)


def _last_word(journal: Path) -> tuple[float, RunStatus | None]:
    """The time of the last event, and the run's status if that event is its ending."""
    with journal.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        for limit in (2**14, 2 * MAX_RECORD_BYTES):
            file.seek(max(0, size - limit))
            # The first line may lack its beginning, and the last its end.
            for line in reversed(file.read(limit).split(b"\n")[1:-1]):
                with contextlib.suppress(ValueError, RecursionError):
                    if event := decode_leniently(line)[0]:
                        return event.at, event.status if isinstance(event, RunEnded) else None
    return 0.0, None
