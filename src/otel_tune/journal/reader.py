"""Read a journal, finished or still growing. Nothing in it is unpickled or run."""

import codecs
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from otel_tune.journal.format import (
    CHECKSUM_TAG,
    DECODING_ERRORS,
    MAGIC,
    MAX_RECORD_BYTES,
    VERSION,
    Newer,
    decode_leniently,
    decode_lines,
)
from otel_tune.model.events import RunStarted
from otel_tune.model.summary import Entry

_CHECKSUM_PREFIX = f'["{CHECKSUM_TAG}",'.encode()
_CHUNK_BYTES = 2**16
# What may have been done to a journal on its way here, by the bytes that the file then begins with.
_REPACKED = {
    b"\x1f\x8b": "is compressed with gzip; unpack it with gunzip",
    b"PK\x03\x04": "is a zip archive; unpack it with unzip",
    b"BZh": "is compressed with bzip2; unpack it with bunzip2",
    b"\xfd7zXZ": "is compressed with xz; unpack it with unxz",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd; unpack it with unzstd",
    **dict.fromkeys(
        (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b'[\0"\0', b'\0[\0"'),
        "was saved as UTF-16, as PowerShell's > does; save it as UTF-8",
    ),
}


class RecordingError(Exception):
    """A recording can't be read. The message names the cause."""


class JournalReader:
    """Each call of `read` gives the events written since the last."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.position = 0
        self.unread: Counter[Newer] = Counter()
        """How many lines had something that only a later release knows."""
        self._line = 0
        self._checksum = 0
        self._unchecked_from = 2

    def read(self) -> Iterator[Entry]:
        return chain.from_iterable(self.read_blocks())

    def read_blocks(self) -> Iterator[list[Entry]]:
        """Stop quietly at a torn last line, which a later call will find whole."""
        try:
            with self.path.open("rb") as file:
                file.seek(self.position)
                if self.position or self._read_header(file):
                    while chunk := self._read_chunk(file):
                        yield from self._blocks(chunk)
        except OSError as error:
            raise RecordingError(f"can't read {self.path}: {error.strerror}") from error

    def _read_header(self, file: BinaryIO) -> bool:
        raw = file.readline(100)
        line = raw.removeprefix(codecs.BOM_UTF8)
        opening = f'["{MAGIC}", '.encode()
        if not line.startswith(opening[: len(line)]):
            causes = (cause for mark, cause in _REPACKED.items() if line.startswith(mark))
            raise RecordingError(f"{self.path} {next(causes, 'is not an otel-tune journal')}")
        if not line.endswith(b"\n") and len(raw) < 100:
            return False
        version = line[len(opening) :].rstrip(b"]\r\n")
        if not version.isdigit():
            raise self._damaged(1, "the format's version is unreadable")
        if int(version) > VERSION:
            raise RecordingError(
                f"{self.path} has journal format {int(version)}, and this otel-tune reads up to "
                f"{VERSION}; upgrade otel-tune"
            )
        self.position, self._line = len(raw), 1
        return True

    def _read_chunk(self, file: BinaryIO) -> bytes:
        """Whole lines only."""
        file.seek(self.position)
        chunk = file.read(_CHUNK_BYTES)
        if b"\n" not in chunk:
            chunk += file.readline(MAX_RECORD_BYTES + 1 - len(chunk))
            if len(chunk) > MAX_RECORD_BYTES:
                raise self._damaged(self._line + 1, f"a record passes {MAX_RECORD_BYTES:,} bytes")
        return chunk[: chunk.rfind(b"\n") + 1]

    def _blocks(self, chunk: bytes) -> Iterator[list[Entry]]:
        """The events up to each checksum line, and those after the last."""
        start = 0
        while start < len(chunk):
            end = after = start
            if not chunk.startswith(_CHECKSUM_PREFIX, start):
                end = after = chunk.find(b"\n" + _CHECKSUM_PREFIX, start) + 1 or len(chunk)
            if end < len(chunk):
                after = chunk.index(b"\n", end) + 1
            block = chunk[start:end]
            events = self._decode(block, self._line + 1)
            self.position += after - start
            self._line += block.count(b"\n") + (after > end)
            # A copy made in text mode on Windows has gained carriage returns, and lost nothing.
            self._checksum = zlib.crc32(block.replace(b"\r", b""), self._checksum)
            if after > end:
                self._verify(chunk[end:after])
            yield events
            start = after

    def _verify(self, line: bytes) -> None:
        if line.rstrip() != _CHECKSUM_PREFIX + b"%d]" % self._checksum:
            raise self._damaged(
                self._line, f"lines {self._unchecked_from} to {self._line} fail their checksum"
            )
        self._checksum, self._unchecked_from = 0, self._line + 1

    def _decode(self, block: bytes, first: int) -> list[Entry]:
        try:
            return decode_lines(block)
        except DECODING_ERRORS:
            lines = enumerate(block.split(b"\n")[:-1], first)
            return [entry for number, line in lines if (entry := self._decode_line(line, number))]

    def _decode_line(self, line: bytes, number: int) -> Entry | None:
        try:
            entry, newer = decode_leniently(line)
        except DECODING_ERRORS as error:
            raise self._damaged(number, str(error)[:100]) from error
        if newer:
            self.unread[newer] += 1
        return entry

    def _damaged(self, line: int, problem: str) -> RecordingError:
        return RecordingError(
            f"{self.path} is damaged at line {line}: {problem}. "
            "A copy cut off before the damage will open."
        )


def read_start(path: Path) -> RunStarted:
    first = next(JournalReader(path).read(), None)
    if not isinstance(first, RunStarted):
        raise RecordingError(f"{path} ends before its run begins")
    return first
