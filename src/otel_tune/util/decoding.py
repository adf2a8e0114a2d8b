"""Turn parsed JSON back into typed facts, checking it against their annotations."""

import functools
import types
import typing
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

T = TypeVar("T")
Decoder = Callable[[Any], Any]


def decode(shape: type[T], data: object) -> T:
    """Raise ValueError unless `data` has the shape."""
    return typing.cast(T, decoder(shape)(data))


_decoders: dict[object, Decoder] = {}


def decoder(shape: Any) -> Decoder:
    if shape not in _decoders:
        _decoders[shape] = _build(shape)
    return _decoders[shape]


def _build(shape: Any) -> Decoder:
    origin, parts = typing.get_origin(shape), typing.get_args(shape)
    if plain := _plain_types(shape):
        return functools.partial(_expect, plain)
    if origin in (types.UnionType, typing.Union):
        present = decoder(parts[0])
        return lambda data: None if data is None else present(data)
    if origin is dict:
        value = decoder(parts[1])
        return lambda data: {key: value(item) for key, item in _expect({dict}, data).items()}
    if origin is tuple and parts[-1] is ...:
        each = decoder(parts[0])
        return lambda data: tuple(map(each, _expect({list}, data)))
    if origin is tuple:
        return lambda data: tuple(
            decoder(part)(item) for part, item in zip(parts, _expect({list}, data), strict=True)
        )
    if issubclass(shape, Enum):
        return lambda data: shape(_expect({str}, data))
    return _record_decoder(shape)


def _plain_types(shape: Any) -> set[type]:
    """The types that JSON gives for `shape`, if it needs no conversion."""
    is_union = typing.get_origin(shape) in (types.UnionType, typing.Union)
    options = set(typing.get_args(shape)) if is_union else {shape}
    if not options <= {str, bool, int, float, type(None)}:
        return set()
    return options | {int} if float in options else options


def _expect(allowed: set[type], data: Any) -> Any:
    if type(data) not in allowed:
        names = " or ".join(sorted(kind.__name__ for kind in allowed))
        raise ValueError(f"found {type(data).__name__} in place of {names}")
    return data


def _record_decoder(shape: Any) -> Decoder:
    hints = list(typing.get_type_hints(shape).values())
    fields = [decoder(hint) for hint in hints]
    plain = [_plain_types(hint) for hint in hints]
    minimum = len(fields) - len(shape._field_defaults)
    # Most records are a few numbers, so a row of types that passed once is not checked again.
    missing_after: dict[tuple[type, ...], list[object]] = {}
    defaults = list(shape._field_defaults.values())

    def decode_record(data: Any) -> Any:
        row = tuple(map(type, data if type(data) is list else _expect({list}, data)))
        if (missing := missing_after.get(row)) is not None:
            return tuple.__new__(shape, data + missing)
        if not minimum <= len(data) <= len(fields):
            raise ValueError(f"{shape.__name__} has {len(data)} fields")
        if all(kind in allowed for kind, allowed in zip(row, plain, strict=False)):
            missing_after[row] = defaults[len(data) - minimum :]
        return shape(*[field(item) for field, item in zip(fields, data, strict=False)])

    return decode_record
