"""Keep a journal under its cap, by replacing its older events with a summary.

The summary is taken of the live timeline when the journal is three quarters full, and put in place
when it is full. So the journal is never read back, and its latest quarter stays in full detail.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from otel_tune.journal.compacted import opening
from otel_tune.journal.format import encode_block
from otel_tune.journal.writer import JournalWriter
from otel_tune.model.events import Event
from otel_tune.model.summary import Compacted
from otel_tune.timeline.summarize import summarize
from otel_tune.timeline.timeline import Timeline

SUMMARY_AT = 0.75
# The cap grows to this multiple of the summary's size, or we would rewrite the journal endlessly.
MIN_ROOM = 1.2


class Head(NamedTuple):
    """An encoded summary, and how many of the journal's first bytes it can replace."""

    data: bytes
    replaces: int


class Compactor:
    def __init__(
        self, timeline: Timeline, journal: JournalWriter, max_mb: float, say: Callable[[str], None]
    ) -> None:
        self._timeline = timeline
        self._journal = journal
        self._say = say
        self._max_mb = max_mb
        self._limit = max_mb * 1e6
        self._head: Head | None = None
        self._times = 0
        self._has_given_way = False

    def append(self, events: Sequence[Event]) -> None:
        """The timeline must have applied these events, and none after them."""
        journal = self._journal
        if not events or not journal.accepts(len(events)):
            return
        block, head = encode_block(events), self._head
        size = journal.size + len(block)
        if size <= self._limit:
            journal.append(block)
        elif head and size - head.replaces + len(head.data) <= self._limit:
            self._compact(head)
            journal.append(block)
        else:  # No earlier summary leaves room for these events, so summarise them too.
            try:
                head = self._take_head()
            except Exception:
                journal.append(block)  # A journal over its cap is better than one with a gap.
                raise
            self._compact(head)
        if self._head is None and journal.size > SUMMARY_AT * self._limit:
            self._head = None if self._timeline.is_over else self._take_head()

    def _take_head(self) -> Head:
        timeline = self._timeline
        compacted = Compacted(timeline.now, self._times + 1)
        data = opening(timeline.start, compacted) + encode_block(summarize(timeline))
        self._limit = max(self._max_mb * 1e6, MIN_ROOM * len(data))
        if self._limit > self._max_mb * 1e6 and not self._has_given_way:
            self._has_given_way = True
            self._say(
                f"otel-tune: this run's totals alone all but fill OTEL_TUNE_MAX_MB="
                f"{self._max_mb:g}. The recording may grow to a fifth more than their size."
            )
        return Head(data, self._journal.size)

    def _compact(self, head: Head) -> None:
        self._journal.replace_start(head.replaces, head.data)
        self._head, self._times = None, self._times + 1
        if self._times == 1:
            self._say(
                f"otel-tune: the recording has reached OTEL_TUNE_MAX_MB={self._max_mb:g}. It keeps "
                "every total and finding, but only the latest single steps."
            )
