"""A large run's totals as it ended, kept beside its journal so that a report need not fold it.

The file is a journal of nothing but a summary. It may be deleted, and is ignored if in any doubt.
"""

import contextlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from otel_tune.journal.compacted import compaction_of, opening
from otel_tune.journal.format import encode_block
from otel_tune.journal.reader import RecordingError
from otel_tune.journal.store import SUMMARY_NAME, write_whole
from otel_tune.model.summary import Compacted
from otel_tune.model.version import __version__
from otel_tune.report.recording import Recording
from otel_tune.timeline.summarize import summarize
from otel_tune.timeline.timeline import Timeline

# About two seconds of folding.
MIN_JOURNAL_BYTES = 10_000_000
ENTRIES_A_BLOCK = 100


def write_summary(timeline: Timeline, journal: Path, *, shared: bool) -> None:
    # A restored run is folded with what its reader finds of the runs before it.
    with contextlib.suppress(OSError):
        if journal.stat().st_size >= MIN_JOURNAL_BYTES and not timeline.plan.restored:
            write_whole(journal.with_name(SUMMARY_NAME), _blocks(timeline), shared=shared)


def _blocks(timeline: Timeline) -> Iterator[bytes]:
    yield opening(timeline.start, Compacted(timeline.now, 1))
    entries = summarize(timeline, whole=True)
    while block := list(islice(entries, ENTRIES_A_BLOCK)):
        yield encode_block(block)


def read_summary(recording: Recording) -> Timeline | None:
    """What `recording.catch_up()` would give, but for views, or None."""
    journal, start = recording.journal, recording.timeline.start
    path = journal.with_name(SUMMARY_NAME)
    with contextlib.suppress(OSError, RecordingError):
        # Another release may fold the same events better.
        if start.version == __version__ and path.stat().st_mtime >= journal.stat().st_mtime:
            timeline = Recording(path, joins=0).catch_up()
            if timeline.start == start and timeline.is_over:
                timeline.compacted = compaction_of(journal)
                return timeline
    return None
