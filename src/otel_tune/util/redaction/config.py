"""Make a trial's config flat, small, and free of secrets."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from numbers import Real
from pathlib import PurePath
from types import FunctionType
from typing import TYPE_CHECKING

from otel_tune.util.redaction.by_name import announces_secret, is_model_token, names_secret
from otel_tune.util.redaction.text import REDACTED, clean_text

if TYPE_CHECKING:
    from otel_tune.model.events import Config, Scalar

# With our own attributes, this stays under the SDK's limit of 128 attributes per span.
MAX_KEYS = 90
MAX_DEPTH = 6
MAX_ITEMS = 16


def flatten_config(config: object) -> Config:
    """Join nested keys with `/`, as Tune does. Runs none of the user's code, not even `repr`.

    Call `learn_config` first. Otherwise a secret that also appears under an innocent key may be
    truncated before it is recognised, and part of it kept.
    """
    flat: Config = {}
    for key, value in _leaves(config, "", 0) if isinstance(config, dict) else ():
        if len(flat) == MAX_KEYS:
            flat["…"] = "more keys were left out"
            break
        flat[key] = value
    return flat


def _leaves(value: object, path: str, depth: int) -> Iterator[tuple[str, Scalar]]:
    if not isinstance(value, dict) or depth == MAX_DEPTH or (path and not dict.__len__(value)):
        yield path, _scalar(value)
        return
    for key, item in dict.items(value):
        name = str(_scalar(key))
        below = f"{path}/{name}" if path else name
        if names_secret(name) and not _is_harmless(name, item):
            yield below, REDACTED
        else:
            yield from _leaves(item, below, depth + 1)


def _is_harmless(name: str, value: object) -> bool:
    if isinstance(value, bool | None):
        return True
    return isinstance(value, str | Real) and is_model_token(name, str(_scalar(value)))


def _scalar(value: object, depth: int = 0) -> Scalar:
    # Base classes' methods are called directly, so that no override of the user's runs.
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        value = value.item()
    elif numpy and isinstance(value, numpy.ndarray) and value.size <= MAX_ITEMS:
        value = numpy.asarray(value).tolist()

    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum):
        return clean_text(f"{type(value).__name__}.{value._name_}")
    if isinstance(value, int):
        # OTLP integers have 64 bits.
        number = int.__int__(value)
        return number if number.bit_length() < 64 else clean_text(hex(number))
    if isinstance(value, float):
        return float.__float__(value) if math.isfinite(value) else float.__repr__(value)
    if isinstance(value, str):
        return clean_text(str.__str__(value))
    if isinstance(value, PurePath):
        return clean_text(PurePath.__str__(value))
    if isinstance(value, list | tuple) and type(value) in (list, tuple) and depth < 2:
        items = [str(_scalar(item, depth + 1)) for item in value[:MAX_ITEMS]]
        items[1:] = [REDACTED if announces_secret(name) else item for name, item in pairwise(items)]
        return clean_text(f"[{', '.join(items + ['…'] * (len(value) > MAX_ITEMS))}]")
    if isinstance(value, type | FunctionType):
        return clean_text(value.__name__)
    return f"<{type(value).__name__}>"
