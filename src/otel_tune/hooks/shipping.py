"""Make Ray send the probe's code along with whatever refers to it."""

import copyreg
from collections.abc import Iterator
from types import NoneType
from typing import Any

import msgspec
import ray.cloudpickle

from otel_tune import probe
from otel_tune.model import evidence
from otel_tune.util import import_hook


def ship_by_value() -> None:
    for module in (probe, evidence, import_hook):
        ray.cloudpickle.register_pickle_by_value(module)
    # msgspec keeps a cache on each class that it decodes, which can't be pickled with the class.
    msgspec.json.Decoder(evidence.ProbeSample)
    for kind in set(map(type, _msgspec_caches())):
        copyreg.pickle(kind, _leave_behind)


def _msgspec_caches() -> Iterator[object]:
    classes = (value for value in vars(evidence).values() if isinstance(value, type))
    attributes = (value for cls in classes for value in list(vars(cls).values()))
    return (value for value in attributes if type(value).__module__.startswith("msgspec"))


def _leave_behind(cache: object) -> tuple[Any, ...]:
    if not any(cache is ours for ours in _msgspec_caches()):
        raise TypeError(f"cannot pickle {type(cache).__name__!r} object")  # As without us.
    return NoneType, ()
