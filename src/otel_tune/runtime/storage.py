"""What a run leaves on disk: its journal, its HTML report, and their copies among the results."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from otel_tune.diagnosis.finding import Finding
from otel_tune.journal.format import FILE_NAME
from otel_tune.journal.store import folder_name, previous_run
from otel_tune.journal.writer import JournalWriter
from otel_tune.model.events import Event
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.report.summary_file import write_summary
from otel_tune.runtime.compaction import Compactor
from otel_tune.runtime.uploads import Uploader, copy_beside
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.settings import Settings


class Storage:
    def __init__(
        self,
        timeline: Timeline,
        settings: Settings,
        results: tuple[Any, str] | None,
        say: Callable[[str], None],
        on_previous_run: Callable[[str], None],
    ) -> None:
        """`results` is the pyarrow file system and the path of the experiment's results."""
        start, shared = timeline.start, settings.shared
        folder = settings.dir / folder_name(start)
        self.journal = JournalWriter(folder, shared=shared, once_open=self._find_previous_run)
        # Kept as the run goes, because a long journal can't be read again within the deadline.
        self.history = RunHistory(timeline)
        copy = None
        if settings.copy and results:
            filesystem, path = results
            copy = copy_beside(path, folder.name, filesystem, shared=shared)
        self._uploader = Uploader(folder, copy, shared=shared)
        self._compactor = Compactor(timeline, self.journal, settings.max_mb, say)
        self._start = start
        self._settings = settings
        self._on_previous_run = on_previous_run

    def start(self) -> None:
        self.journal.thread.start()
        self._uploader.thread.start()

    def append(self, events: Sequence[Event]) -> None:
        self._compactor.append(events)

    def close(self, findings: Sequence[Finding] | None, timeout: float) -> None:
        """End the journal, and begin the report unless there are no final findings."""
        self.journal.close(timeout)
        render = sum_up = None
        if findings is not None:
            settings, path = self._settings, self.journal.folder / FILE_NAME
            render = partial(report_html, self.history, findings, settings, in_a_hurry=True)
            sum_up = partial(write_summary, self.history.timeline, path, shared=settings.shared)
        self._uploader.end(render, sum_up, has_journal=not self.journal.failed)

    def wait(self, timeout: float) -> Path | None:
        """Gives the report, or failing that the run's folder, or None if nothing was kept."""
        self._uploader.wait(timeout)
        return self._uploader.report or (None if self.journal.failed else self.journal.folder)

    def _find_previous_run(self) -> None:
        """On the journal's thread, since it reads the disk."""
        if previous := previous_run(self._settings.dir, self._start):
            self._on_previous_run(previous.start.run_id)
