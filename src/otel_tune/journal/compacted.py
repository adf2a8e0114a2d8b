"""Tell that a journal has been compacted, which replaces the file, since it was last read."""

from itertools import islice
from pathlib import Path

from otel_tune.journal.reader import JournalReader
from otel_tune.model.summary import Compacted


def compaction_of(journal: Path) -> Compacted | None:
    """The journal's `Compacted` record, if any. An inode can't tell: they are reused."""
    second = next(islice(JournalReader(journal).read(), 1, None), None)
    return second if isinstance(second, Compacted) else None
