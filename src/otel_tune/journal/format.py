"""The journal's bytes. docs/recordings.md describes them."""

import json
import zlib
from collections.abc import Iterable
from enum import Enum
from typing import Any, get_args

import msgspec
from msgspec import inspect

from otel_tune.model.summary import Entry

FILE_NAME = "journal.jsonl"
VERSION = 1
MAGIC = "otel-tune journal"
HEADER = json.dumps([MAGIC, VERSION]).encode() + b"\n"
CHECKSUM_TAG = "#"
MAX_RECORD_BYTES = 4_000_000
# In older releases of msgspec its errors are not ValueErrors.
DECODING_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)

TYPES = {shape.__struct_config__.tag: shape for shape in get_args(Entry)}


class Newer(Enum):
    """What a later release may have added to the format."""

    RECORD = "record"
    FIELD = "field"


class _UnknownMemberError(Exception):
    """An enum has gained a member, such as a new kind of finding."""


def _as_builtin(value: object) -> object:
    """NumPy's floats and strings, which users' code hands to Tune, subclass the built-in types."""
    return float(value) if isinstance(value, float) else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_as_builtin)
_decoder = msgspec.json.Decoder(Entry)


def encode_block(entries: Iterable[Entry]) -> bytes:
    """One line an entry, then a line with their checksum."""
    block = _encoder.encode_lines(list(entries))
    return block + f'["{CHECKSUM_TAG}",{zlib.crc32(block)}]\n'.encode()


def decode_lines(lines: bytes) -> list[Entry]:
    """Raises `msgspec.DecodeError` unless every line is as this release writes it."""
    return _decoder.decode_lines(lines)


def decode_leniently(line: bytes) -> tuple[Entry | None, Newer | None]:
    """Decode what this release knows, and flag the rest. Damage raises `DECODING_ERRORS`."""
    # Python's own parser, since earlier releases wrote what only it reads: NaN, lone surrogates.
    match json.loads(line):
        case [str(tag), *_] if tag not in TYPES:
            return None, Newer.RECORD
        case [str(tag), *fields]:
            try:
                known = _known_part(fields, inspect.type_info(TYPES[tag]))
            except _UnknownMemberError:
                return None, Newer.RECORD
            entry = msgspec.convert([tag, *known], TYPES[tag])
            return entry, Newer.FIELD if known != fields else None
    raise ValueError("the line is not a record")


def _is_member(value: object, members: type[Enum]) -> bool:
    return any(member.value == value for member in members)


def _known_part(value: Any, shape: inspect.Type) -> Any:
    """Without trailing fields that `shape` lacks, at any depth."""
    match shape, value:
        case inspect.UnionType(types=[present, inspect.NoneType()]), _:
            return _known_part(value, present)
        case inspect.EnumType(cls=members), str() if not _is_member(value, members):
            raise _UnknownMemberError
        case inspect.VarTupleType(item_type=inspect.EnumType(cls=members)), list():
            return [item for item in value if _is_member(item, members)]
        case inspect.VarTupleType(item_type=each), list():
            return [_known_part(item, each) for item in value]
        case inspect.DictType(value_type=each), dict():
            return {key: _known_part(item, each) for key, item in value.items()}
        case inspect.StructType(tag=tag), [first, *rest] if first == tag:
            return [tag, *_known_part(rest, shape)]
        case inspect.StructType(fields=fields) | inspect.NamedTupleType(fields=fields), list():
            return [_known_part(item, f.type) for item, f in zip(value, fields, strict=False)]
    return value
