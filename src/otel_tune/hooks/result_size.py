"""Find the heavy value in a trial's result, without copying or pickling it."""

import sys
from itertools import islice
from typing import Any

MIN_HEAVY_BYTES = 100_000
MAX_KEYS = 200
# Of a longer container, so many items stand for the rest.
ITEMS_WEIGHED = 8
MAX_DEPTH = 3


def heaviest(result: dict[str, Any]) -> tuple[str, int] | None:
    """Its key and its bytes, roughly. None if nothing is heavy."""
    values = islice(result.items(), MAX_KEYS)
    # Tune adds the config, which it holds anyway.
    sizes = {key: _bytes_of(value, MAX_DEPTH) for key, value in values if key != "config"}
    key = max(sizes, key=sizes.__getitem__, default="")
    return (str(key), sizes[key]) if sizes.get(key, 0) >= MIN_HEAVY_BYTES else None


def _bytes_of(value: Any, depth: int) -> int:
    kind = type(value)
    if kind.__module__ in ("numpy", "torch"):
        return int(getattr(value, "nbytes", 0))
    if kind not in (str, bytes, bytearray, float, int, list, tuple, dict):
        return 0  # Asking another type for its size would run code that may be slow.
    size = sys.getsizeof(value)
    if depth and kind in (list, tuple, dict) and value:
        some = list(islice(value.values() if kind is dict else value, ITEMS_WEIGHED))
        size += sum(_bytes_of(item, depth - 1) for item in some) * len(value) // len(some)
    return size
