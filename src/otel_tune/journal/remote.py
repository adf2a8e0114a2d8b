"""Fetch a journal from the storage that an experiment's results are on."""

import atexit
import posixpath
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from otel_tune.journal.format import FILE_NAME
from otel_tune.journal.reader import RecordingError
from otel_tune.util.redaction import clean_address, clean_text


def fetch_journal(uri: str, copies: str) -> Path:
    """Download the newest journal at `uri`, or in its folder `copies`, until this process ends."""
    import pyarrow  # type: ignore[import-untyped]
    from pyarrow import fs

    shown = clean_address(uri)
    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
        path = path.rstrip("/")
        if not (found := _find(filesystem, path, [posixpath.join(path, copies), path])):
            raise RecordingError(f"no recording at {shown}")
        folder = tempfile.mkdtemp(prefix="otel-tune-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        journal = Path(folder, FILE_NAME)
        with filesystem.open_input_stream(found) as source, journal.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**20)
    except (OSError, ImportError, pyarrow.ArrowException) as error:
        raise RecordingError(f"can't read {shown}: {clean_text(str(error))}") from error
    return journal


def _find(filesystem: Any, path: str, parents: Sequence[str]) -> str | None:
    from pyarrow import fs

    def first_file(paths: list[str]) -> str | None:
        return next((each for each in paths if filesystem.get_file_info(each).is_file), None)

    def journals_in(folder: str) -> list[str]:
        # pyarrow unpacks a file whose name ends in .gz as it reads it.
        return [posixpath.join(folder, FILE_NAME + ending) for ending in ("", ".gz")]

    if found := first_file([path, *journals_in(path)]):
        return found
    for parent in parents:
        inside = filesystem.get_file_info(fs.FileSelector(parent, allow_not_found=True))
        # A run's folder is named for its starting time.
        runs = sorted((info.path for info in inside if "Z_" in info.base_name), reverse=True)
        if found := first_file([journal for run in runs for journal in journals_in(run)]):
            return found
    return None
