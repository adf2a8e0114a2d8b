"""The folder of recordings: naming a run's place in it, and finding runs again."""

import difflib
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from otel_tune.journal.format import FILE_NAME
from otel_tune.journal.reader import RecordingError, read_start
from otel_tune.model.events import RunStarted
from otel_tune.util.text import some

REPORT_NAME = "report.html"
SUMMARY_NAME = "summary.jsonl"
COPIES = "otel_tune"
"""The folder, inside an experiment's results, that holds copies of its runs' folders."""
PARTIAL = ".partial"
"""Ends the name of a file that is still being written."""
_COMPRESSED = (".gz", ".zip", ".bz2", ".xz", ".zst")
_DATED_FOLDER = re.compile(r"\d[^_]*Z_(?:(?P<name>.*)_(?P<run_id>[^_]+)|.*)")


class StoredRun(NamedTuple):
    journal: Path
    start: RunStarted


def folder_name(start: RunStarted) -> str:
    """Names sort by starting time."""
    began = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(start.started_unix))
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", start.plan.name)[:60]
    return f"{began}_{name}_{start.run_id}"


def is_own_folder(journal: Path, start: RunStarted) -> bool:
    """Whether a journal lies where a recorder put it, and not among somebody's other files."""
    return journal.parts[-2:] == (folder_name(start), FILE_NAME)


def opener(*, shared: bool) -> Callable[[str, int], int]:
    """For `open`: gives a new file the same readers as a journal."""
    return lambda path, flags: os.open(path, flags, 0o666 if shared else 0o600)


def write_whole(path: Path, data: bytes | Iterable[bytes], *, shared: bool) -> None:
    """Replace a file in a run's folder, so that a reader never finds half of it."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with open(partial, "wb", opener=opener(shared=shared)) as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)  # The disk may be full.
        raise


def is_uri(wanted: str | None) -> bool:
    return bool(wanted and re.match(r"[a-z][a-z0-9+.-]+://", wanted))


def journal_in(folder: Path) -> Path | None:
    """Failing the journal, a compressed one, so that reading it can say why it does not open."""
    paths = (folder / (FILE_NAME + ending) for ending in ("", *_COMPRESSED))
    return next(filter(os.path.isfile, paths), None)


def _journals(root: Path) -> list[Path]:
    return sorted(filter(None, map(journal_in, root.glob("*"))))


def unreadable(root: Path) -> Iterator[RecordingError]:
    """What is wrong with each run that `stored_runs` leaves out."""
    for journal in _journals(root):
        try:
            read_start(journal)
        except RecordingError as error:
            yield error


def stored_runs(root: Path) -> list[StoredRun]:
    """The runs whose beginning is readable, newest first."""
    runs = _readable(root.glob(f"*/{FILE_NAME}"))
    return sorted(runs, key=lambda run: run.start.started_unix, reverse=True)


def _readable(journals: Iterable[Path]) -> Iterator[StoredRun]:
    for journal in journals:
        try:
            yield StoredRun(journal, read_start(journal))
        except RecordingError:
            continue


def previous_run(root: Path, start: RunStarted) -> StoredRun | None:
    """The run that this one continues, if it is a restored one."""
    for run in stored_runs(root) if start.plan.restored else ():
        if run.start.plan.path == start.plan.path and run.start.started_unix < start.started_unix:
            return run
    return None


def find_journal(root: Path, wanted: str | None) -> Path:
    """Resolve RUN: a run id, an experiment's name, a unique prefix of either, a path or a URI.

    Where that covers several runs of an experiment, it means the newest.
    """
    if wanted is None:
        return _newest(root)
    if not wanted:
        raise RecordingError("an empty name matches no recording")
    if is_uri(wanted):
        from otel_tune.journal.remote import fetch_journal

        return fetch_journal(wanted, COPIES)
    path = Path(os.path.expanduser(wanted))
    if journal := journal_in(path) or journal_in(root / wanted):
        return journal
    runs = stored_runs(root)
    if journal := _by_name(root, runs, wanted):
        return journal
    if os.path.isfile(path):
        return path
    for folder in (path / COPIES, path):
        if os.path.isdir(folder) and _journals(folder):
            return _newest(folder)
    return _by_prefix(root, runs, wanted)


def _by_name(root: Path, runs: list[StoredRun], wanted: str) -> Path | None:
    named = [run for run in runs if wanted in (run.start.run_id, run.start.plan.name)]
    # A newer run that does not open is reported, and not passed over for an older one.
    readable = {run.journal for run in runs}
    for journal in reversed(_journals(root)):
        dated = _DATED_FOLDER.fullmatch(journal.parent.name)
        is_match = dated and journal not in readable and wanted in dated.groups()
        if is_match and (not named or journal.parent.name > folder_name(named[0].start)):
            return journal
    return named[0].journal if named else None


def _by_prefix(root: Path, runs: list[StoredRun], wanted: str) -> Path:
    matches = [run for run in runs if any(name.startswith(wanted) for name in _names(run))]
    names = {run.start.plan.name for run in matches}
    if len(matches) == 1 or (len(names) == 1 and names.pop().startswith(wanted)):
        return matches[0].journal
    if matches:
        listed = some([f"{run.start.run_id} ({run.start.plan.name})" for run in matches], 5)
        raise RecordingError(f"{wanted!r} could mean {listed}")
    if os.path.isdir(wanted):
        raise RecordingError(f"the folder {wanted} holds no recording")
    near = difflib.get_close_matches(wanted, {name for run in runs for name in _names(run)})
    hint = f"; did you mean {' or '.join(near)}?" if near else ""
    raise RecordingError(f"no recording called {wanted!r} in {root}{hint}")


def _names(run: StoredRun) -> tuple[str, ...]:
    return run.start.run_id, run.start.plan.name, run.journal.parent.name


def _newest(root: Path) -> Path:
    # By name, so that a damaged newest run is reported and not passed over for an older one.
    journals = _journals(root)
    dated = [path for path in journals if _DATED_FOLDER.fullmatch(path.parent.name)]
    renamed = sorted(set(journals).difference(dated))
    if not dated and not renamed:
        raise RecordingError(
            f"no recording in {root}. Run your script with OTEL_TUNE=1, or set OTEL_TUNE_DIR."
        )
    second = (dated or renamed)[-1].parent.name.partition("_")[0]
    tied = [path for path in dated or renamed if path.parent.name.startswith(second)]
    runs = [*(StoredRun(path, read_start(path)) for path in tied), *_readable(renamed)]
    return max(runs, key=lambda run: run.start.started_unix).journal
