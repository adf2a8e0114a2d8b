"""Write the report when a run ends, and keep copies beside the experiment's own results.

The copies outlive a head node or a job's time limit. They are made on a thread of their own,
because storage can hang.
"""

import os
import posixpath
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from otel_tune.journal.format import FILE_NAME
from otel_tune.journal.store import COPIES, PARTIAL, REPORT_NAME, opener, write_whole
from otel_tune.util.guard import guard, warn_once
from otel_tune.util.redaction import clean_text

# The wait doubles from the first to the usual, so that a run killed early leaves a copy too.
FIRST_WAIT = 5.0
USUAL_WAIT = 60.0
# An upload sends the whole journal, so uploads are spaced to take this share of the time.
COPYING_SHARE = 0.05
# Any longer, and a reader of the copy would take the run for killed.
MAX_WAIT = 240.0


class LocalCopy:
    """On a mounted disk the journal's copy grows by appending, so `watch` can follow it."""

    def __init__(self, results: str, name: str, *, shared: bool) -> None:
        self.results = results
        self._folder = Path(results, COPIES, name)
        self._shared = shared
        self._opening = b""

    def put_journal(self, journal: Path) -> None:
        path = self._folder / FILE_NAME
        with journal.open("rb") as source:
            self._make_folder()
            # A compacted journal differs from the one before it by its third line.
            opening = b"".join(source.readline() for _ in range(3))
            if opening.count(b"\n") < 3:
                return
            self._opening = self._opening or opening
            if opening == self._opening:
                self._extend(path, source)
                return
            partial = path.with_name(FILE_NAME + PARTIAL)
            partial.unlink(missing_ok=True)
            self._extend(partial, source)
            partial.replace(path)
            self._opening = opening

    def _extend(self, path: Path, source: BinaryIO) -> None:
        # Unbuffered, so that a forked child has nothing to flush a second time.
        with open(path, "ab", 0, opener=opener(shared=self._shared)) as copy:
            source.seek(copy.tell())
            while chunk := source.read(2**20):
                source.seek(copy.write(chunk) - len(chunk), os.SEEK_CUR)

    def put_report(self, page: bytes) -> None:
        self._make_folder()
        write_whole(self._folder / REPORT_NAME, page, shared=self._shared)

    def _make_folder(self) -> None:
        # Not its parents: results that the user has deleted must stay deleted.
        self._folder.parent.mkdir(exist_ok=True)
        self._folder.mkdir(mode=0o777 if self._shared else 0o700, exist_ok=True)


class RemoteCopy:
    """Object stores can't append. Each file is sent whole, then moved over the previous copy."""

    def __init__(self, results: str, name: str, filesystem: Any) -> None:
        self.results = results
        self._folder = posixpath.join(results, COPIES, name)
        self._filesystem = filesystem

    def put_journal(self, journal: Path) -> None:
        with journal.open("rb") as source:
            self._put(FILE_NAME, lambda stream: shutil.copyfileobj(source, stream, 2**20))

    def put_report(self, page: bytes) -> None:
        self._put(REPORT_NAME, lambda stream: stream.write(page))

    def _put(self, name: str, write: Callable[[Any], object]) -> None:
        path = posixpath.join(self._folder, name)
        self._filesystem.create_dir(self._folder)
        with self._filesystem.open_output_stream(path + PARTIAL) as stream:
            write(stream)
        # Writing to `path` itself would be simpler, but Azure and HDFS empty a file on opening it.
        try:
            self._filesystem.move(path + PARTIAL, path)
        except NotImplementedError:  # Azure, without a hierarchical namespace.
            self._filesystem.copy_file(path + PARTIAL, path)
            self._filesystem.delete_file(path + PARTIAL)


Copy = LocalCopy | RemoteCopy


def copy_beside(results: str, name: str, filesystem: Any, *, shared: bool) -> Copy:
    """`results` is a path on `filesystem`, a pyarrow file system."""
    if filesystem.type_name == "local":
        return LocalCopy(results, name, shared=shared)
    return RemoteCopy(results, name, filesystem)


class Uploader:
    """Copies the journal periodically, and writes and copies the report at the end."""

    def __init__(self, folder: Path, copy: Copy | None, *, shared: bool) -> None:
        self.report: Path | None = None
        """Where the report is, once it has been written."""
        self.thread = threading.Thread(target=self._run, name="otel-tune-archive", daemon=True)
        self._folder = folder
        self._copy = copy
        self._shared = shared
        self._render: Callable[[], str] | None = None
        self._sum_up: Callable[[], None] | None = None
        self._has_journal = True
        self._ending = threading.Event()
        self._page: bytes | None = None
        self._page_done = threading.Event()
        self._copier = threading.Thread(
            target=self._keep_copying, name="otel-tune-copy", daemon=True
        )

    def end(
        self,
        render: Callable[[], str] | None,
        sum_up: Callable[[], None] | None,
        *,
        has_journal: bool,
    ) -> None:
        """Begin the closing work. The journal must be complete."""
        self._render, self._sum_up, self._has_journal = render, sum_up, has_journal
        self._ending.set()

    def wait(self, timeout: float) -> None:
        self.thread.join(timeout)
        if self._copy and self._copier.is_alive() and self._page_done.is_set():
            self._complain(self._copy, "the storage is too slow")

    def _run(self) -> None:
        # Two threads, so that storage that hangs can't keep the report from being written here.
        if self._copy:
            self._copier.start()
        self._ending.wait()
        try:
            with guard("writing the report"):
                self._write_report()
        finally:
            self._page_done.set()
        if self._sum_up and self._has_journal:
            with guard("writing the summary"):
                self._sum_up()
        if self._copy:
            self._copier.join()

    def _write_report(self) -> None:
        if self._render is None:
            return
        self._page = self._render().encode()
        if not self._has_journal:
            return
        try:
            write_whole(self._folder / REPORT_NAME, self._page, shared=self._shared)
        except OSError as error:
            warn_once(f"can't write the report in {self._folder} ({error.strerror}).")
        else:
            self.report = self._folder / REPORT_NAME

    def _keep_copying(self) -> None:
        assert self._copy is not None
        copy, journal, wait = self._copy, self._folder / FILE_NAME, FIRST_WAIT
        last = False
        while not last:
            last = self._ending.wait(wait)
            began = time.monotonic()
            if os.path.exists(journal):
                self._attempt(copy, lambda: copy.put_journal(journal))
            took = time.monotonic() - began
            wait = min(MAX_WAIT, max(min(2 * wait, USUAL_WAIT), took / COPYING_SHARE))
        self._page_done.wait()
        if page := self._page:
            self._attempt(copy, lambda: copy.put_report(page))

    def _attempt(self, copy: Copy, put: Callable[[], None]) -> None:
        try:
            put()
        except Exception as error:  # Each file system has errors of its own.
            self._complain(copy, clean_text(str(error), 200))

    def _complain(self, copy: Copy, reason: str) -> None:
        warn_once(
            f"can't keep a copy of the recording in {copy.results} ({reason}). "
            "OTEL_TUNE_COPY=0 turns copying off.",
            key=f"copy in {copy.results}",
        )
