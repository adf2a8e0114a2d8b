"""Make Ray send the probe's code along with whatever refers to it."""

import copyreg
from collections.abc import Iterator
from typing import Any

import msgspec
import ray.cloudpickle

from otel_tune import probe
from otel_tune.model import evidence, libraries, nested, profile, tally
from otel_tune.util import import_hook


def ship_by_value() -> None:
    for module in (probe, evidence, libraries, nested, profile, tally, import_hook):
        ray.cloudpickle.register_pickle_by_value(module)
    # msgspec keeps a cache on each class that it decodes, which can't be pickled with the class.
    msgspec.json.Decoder(tuple[evidence.ProbeSample, evidence.Timing])
    for kind in {type(cache) for _, _, cache in _msgspec_caches()}:
        copyreg.pickle(kind, _leave_behind)


def _msgspec_caches() -> Iterator[tuple[type, str, object]]:
    values = (vars(evidence) | vars(nested) | vars(profile)).values()
    for cls in (value for value in values if isinstance(value, type)):
        for name, value in list(vars(cls).items()):
            if type(value).__module__.startswith("msgspec"):
                yield cls, name, value


def _leave_behind(cache: object) -> tuple[Any, ...]:
    """A worker gets None. Unpickled in this process, the class gets its own cache back."""
    for cls, name, ours in _msgspec_caches():
        if cache is ours:
            return getattr, (cls, name, None)
    raise TypeError(f"cannot pickle {type(cache).__name__!r} object")  # As without us.
