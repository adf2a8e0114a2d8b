"""Find the heavy value in a result or a trainable, without copying or pickling anything."""

import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from otel_tune.probe.ownership import defining_code

MIN_HEAVY_BYTES = 100_000
MAX_NAMES = 200
# Of a longer container, so many items stand for the rest.
ITEMS_WEIGHED = 8
MAX_FIELDS = 32
MAX_DEPTH = 3
_PLAIN = (str, bytes, bytearray, float, int)


def heaviest_in_result(result: dict[str, Any]) -> tuple[str, int] | None:
    """Its key and its bytes, roughly. Tune adds the config, which it holds anyway."""
    return _heaviest(item for item in result.items() if item[0] != "config")


def heaviest_captured(trainable: type) -> str:
    """The name of the largest variable that is pickled with it, if one stands out."""
    found = _heaviest(_captured_by(list(defining_code(trainable))))
    return found[0] if found else ""


def _heaviest(named: Iterable[tuple[str, object]]) -> tuple[str, int] | None:
    sizes = [(_bytes_of(value, MAX_DEPTH), str(name)) for name, value in islice(named, MAX_NAMES)]
    size, name = max(sizes, default=(0, ""))
    return (name, size) if size >= MIN_HEAVY_BYTES else None


def _captured_by(pending: list[Any]) -> Iterator[tuple[str, object]]:
    """A script's functions and classes are pickled with all that they refer to."""
    for code in islice(pending, MAX_NAMES):
        named = dict(vars(code)) if isinstance(code, type) else {}
        if isinstance(code, FunctionType):
            with contextlib.suppress(ValueError):  # A cell is empty.
                variables = inspect.getclosurevars(code)
                named = {**variables.globals, **variables.nonlocals}
        for name, value in named.items():
            if not isinstance(value, FunctionType | type):
                yield name, value
            elif value.__module__ == "__main__" and value not in pending:
                pending.append(value)


def _bytes_of(value: Any, depth: int) -> int:
    """Only known types are asked for their size, since another's code may be slow."""
    kind = type(value)
    if kind in _PLAIN:
        return sys.getsizeof(value)
    if kind.__module__ in ("numpy", "torch") and hasattr(kind, "nbytes"):
        with contextlib.suppress(RuntimeError):  # A sparse tensor does not say.
            return int(value.nbytes)
    if str(kind.__module__).startswith("pandas") and kind.__name__ in ("DataFrame", "Series"):
        return 8 * int(value.size)
    if issubclass(kind, dict):
        return _bytes_of_values(value, depth)
    if kind in (list, tuple):
        some = value[:ITEMS_WEIGHED] if depth else ()
        inside = sum(_bytes_of(item, depth - 1) for item in some) * len(value) // (len(some) or 1)
        return sys.getsizeof(value) + inside
    if kind.__dictoffset__ and not issubclass(kind, ModuleType | type):
        return _bytes_of_values(object.__getattribute__(value, "__dict__"), depth)
    return 0


def _bytes_of_values(mapping: dict[Any, Any], depth: int) -> int:
    """A record's fields are all unlike, and only a table's rows can stand for each other."""
    count = dict.__len__(mapping)
    weighed = count if count <= MAX_FIELDS else ITEMS_WEIGHED
    some = list(islice(dict.values(mapping), weighed if depth else 0))
    sizes = sorted(_bytes_of(item, depth - 1) for item in some)
    rest = sizes[len(sizes) // 2] * (count - len(sizes)) if sizes else 0
    return dict.__sizeof__(mapping) + sum(sizes) + rest
