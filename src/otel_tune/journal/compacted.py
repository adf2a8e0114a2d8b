"""How a compacted journal opens, by which a reader tells that the file has been replaced."""

from itertools import islice
from pathlib import Path

from otel_tune.journal.format import HEADER, encode_block
from otel_tune.journal.reader import JournalReader
from otel_tune.model.events import RunStarted
from otel_tune.model.summary import Compacted


def opening(start: RunStarted, compacted: Compacted) -> bytes:
    """The first block is short, because a live reader rereads it to detect a compaction."""
    return HEADER + encode_block([start, compacted])


def compaction_of(journal: Path) -> Compacted | None:
    """The journal's `Compacted` record, if any. An inode can't tell: they are reused."""
    second = next(islice(JournalReader(journal).read(), 1, None), None)
    return second if isinstance(second, Compacted) else None
