"""Read a journal into a timeline, and work out whether its run is still alive."""

import contextlib
import time
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TypeVar

from otel_tune.diagnosis.progress import has_moved
from otel_tune.journal.compacted import compaction_of
from otel_tune.journal.liveness import is_alive, last_heard
from otel_tune.journal.reader import JournalReader, RecordingError, read_start
from otel_tune.journal.store import previous_run
from otel_tune.model.events import RunStarted, RunStatus
from otel_tune.model.summary import Entry, RunSummary, Summary
from otel_tune.report.earlier_runs import left_by
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.views import Feed, View
from otel_tune.util.guard import warn_once

# Each is read in full.
MAX_JOINED = 20

AView = TypeVar("AView", bound=View)


class Recording:
    """A journal and the timeline built from it. `catch_up` follows one that is growing."""

    def __init__(self, journal: Path, joins: int = MAX_JOINED) -> None:
        self.journal = journal
        self.timeline = Timeline(read_start(journal), has_moved)
        self.feed = Feed(self.timeline)
        self.reader = JournalReader(journal)
        self._joins = joins

    def attach(self, make: Callable[[Timeline], AView]) -> AView:
        """Add a view. It sees only the events read after this call."""
        self.feed.views.append(view := make(self.timeline))
        return view

    def catch_up(self, progress: Callable[[int], None] = lambda _: None) -> Timeline:
        """Fold what has been written since the last call. `progress` gets the bytes read."""
        timeline, start = self.timeline, self.timeline.start
        if self._joins:
            self._join_earlier_runs()
        self._fold(progress)
        if not timeline.is_over:
            timeline.status = RunStatus.RUNNING
            heard = last_heard(start, timeline.now + timeline.wall_clock_ahead, self.journal)
            if not is_alive(start.driver, heard, self.journal):
                self._fold(progress)  # It may have written its ending just before it went.
                if not timeline.is_over:
                    timeline.status = RunStatus.KILLED
        if timeline.status is RunStatus.RUNNING:
            # The file's own time, since the run's clock stops while a machine sleeps.
            with contextlib.suppress(OSError):
                timeline.silent_for = time.time() - self.journal.stat().st_mtime
        return timeline

    def _join_earlier_runs(self) -> None:
        """They lie beside this one, in the folder of recordings and among the results alike."""
        joins, self._joins = self._joins, 0
        if previous := previous_run(self.journal.absolute().parent.parent, self.timeline.start):
            try:
                self.timeline.earlier = left_by(Recording(previous.journal, joins - 1).catch_up())
            except (RecordingError, OSError) as error:
                warn_once(f"the run before this one is left out: {error}")

    def _fold(self, progress: Callable[[int], None]) -> None:
        in_summary = False
        for block in self._new_blocks():
            progress(self.reader.position)
            try:
                for event in block:
                    if not isinstance(event, RunStarted):
                        self.feed.apply(event)
                    if isinstance(event, Summary):
                        in_summary = not isinstance(event, RunSummary)
            except (LookupError, ValueError, ArithmeticError) as error:
                raise RecordingError(
                    f"{self.journal} is damaged: its {type(event).__name__} record at "
                    f"{event.at} s does not fit those before it"
                ) from error
        self.timeline.newer_records = self.reader.unread.total()
        if self.timeline.newer_records:
            warn_once(f"{self.journal} has parts that only a later otel-tune can read; upgrade it.")
        if in_summary:
            raise RecordingError(f"{self.journal} is cut off within the summary that begins it")

    def _new_blocks(self) -> Iterator[list[Entry]]:
        """From the start again, if the journal has been compacted since the last reading."""
        if not self.reader.position:
            return self.reader.read_blocks()
        blocks = self.reader.read_blocks()
        try:
            # Open the file before the check, so that a compaction just after it does no harm.
            first = next(blocks, [])
            if not self._is_replaced():
                return chain([first], blocks)
        except RecordingError:
            if not self._is_replaced():
                raise
        self.reader = JournalReader(self.journal)
        return self.reader.read_blocks()

    def _is_replaced(self) -> bool:
        return compaction_of(self.journal) != self.timeline.compacted
