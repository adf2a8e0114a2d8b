"""Write a journal from a thread of its own, because a disk can hang."""

import os
import queue
import threading
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from otel_tune.journal.format import FILE_NAME, HEADER
from otel_tune.journal.store import PARTIAL, opener
from otel_tune.util.guard import guard, warn_once

# Blocks come twice a second, so this rides out five minutes of a silent disk.
_MAX_WAITING_BLOCKS = 600


class _NewStart(NamedTuple):
    """Bytes that replace the first `old_length` of the file, when it is compacted."""

    old_length: int
    data: bytes


class JournalWriter:
    def __init__(self, folder: Path, *, shared: bool, once_open: Callable[[], None]) -> None:
        self.folder = folder
        self.failed = False
        self.dropped_events = 0
        self.size = len(HEADER)
        """The file's size once every queued block is written."""
        self._shared = shared
        self._once_open = once_open
        self._blocks: queue.SimpleQueue[bytes | _NewStart | None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="otel-tune-journal", daemon=True)

    def accepts(self, events: int) -> bool:
        """Whether the journal can still be written. If not, count `events` as dropped."""
        if not self.failed and self._blocks.qsize() > _MAX_WAITING_BLOCKS:
            self._give_up("the disk does not answer")
        if self.failed:
            self.dropped_events += events
        return not self.failed

    def append(self, block: bytes) -> None:
        self.size += len(block)
        self._blocks.put(block)

    def replace_start(self, old_length: int, data: bytes) -> None:
        """Put `data` in place of the first bytes. Readers find the old file or the new, whole."""
        self.size += len(data) - old_length
        self._blocks.put(_NewStart(old_length, data))

    def close(self, timeout: float) -> None:
        self._blocks.put(None)
        self.thread.join(timeout)
        if self.thread.is_alive():
            self._give_up("the disk does not answer")

    def _run(self) -> None:
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o777 if self._shared else 0o700)
            with self._open(FILE_NAME, "xb") as file:
                # The header waits for the first block, so that a reader finds the run's start.
                work = self._blocks.get()
                _write(file, HEADER + work if isinstance(work, bytes) else HEADER)
            if isinstance(work, _NewStart):
                self._rewrite(work)
            with guard("opening the recording"):
                self._once_open()
            while work and (work := self._append_until_rewrite()):
                self._rewrite(work)
        except OSError as error:
            self._give_up(error.strerror or str(error))

    def _append_until_rewrite(self) -> _NewStart | None:
        with self._open(FILE_NAME, "ab") as file:
            while isinstance(work := self._blocks.get(), bytes):
                _write(file, work)
        return work

    def _rewrite(self, start: _NewStart) -> None:
        partial = self.folder / (FILE_NAME + PARTIAL)
        try:
            with self._open(FILE_NAME, "rb") as old, self._open(partial.name, "wb") as new:
                _write(new, start.data)
                old.seek(start.old_length)
                while chunk := old.read(2**20):
                    _write(new, chunk)
                os.fsync(new.fileno())  # Or a power cut could leave the name on an empty file.
            partial.replace(self.folder / FILE_NAME)
        finally:
            partial.unlink(missing_ok=True)

    def _open(self, name: str, mode: str) -> FileIO:
        # It has no buffer that a forked child could flush a second time.
        return FileIO(self.folder / name, mode, opener=opener(shared=self._shared))

    def _give_up(self, reason: str) -> None:
        self.failed = True
        warn_once(
            f"can't record in {self.folder.parent} ({reason}). The run, alerts and export go on; "
            "set OTEL_TUNE_DIR to another folder to keep recordings.",
            key=f"journal in {self.folder.parent}",
        )


def _write(file: FileIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]
