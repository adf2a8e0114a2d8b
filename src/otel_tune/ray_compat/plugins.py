"""Find an experiment's searcher, scheduler, stoppers and callbacks, inside Tune's wrappers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_WRAPPED = ("searcher", "_base_scheduler")


class Plugins(NamedTuple):
    search_algorithm: Any
    scheduler: Any
    stopper: Any
    callbacks: list[Any]


def plugins_of(controller: Any) -> Plugins:
    callbacks = controller._callbacks._callbacks
    return Plugins(
        controller._search_alg, controller._scheduler_alg, controller._stopper, callbacks
    )


def is_rays(thing: object) -> bool:
    return type(thing).__module__.startswith("ray.")


def layers(thing: Any) -> Iterator[Any]:
    """A wrapper such as `ConcurrencyLimiter`, then what it wraps, and so on."""
    for _ in range(8):
        yield thing
        inner = (vars(thing).get(name) for name in _WRAPPED if hasattr(thing, "__dict__"))
        thing = next((found for found in inner if found is not None), None)
        if thing is None:
            return


def searcher_of(search_algorithm: Any) -> Any:
    """The outermost layer that is the user's, or else the one that does the searching."""
    found = [layer for layer in layers(search_algorithm) if hasattr(layer, "on_trial_complete")]
    return next((layer for layer in found if not is_rays(layer)), found[-1])


def scheduler_of(scheduler: Any) -> Any:
    found = layers(scheduler)
    return next((layer for layer in found if not is_rays(layer)), scheduler)


def stoppers_inside(stopper: Any) -> list[Any]:
    return list(getattr(stopper, "_stoppers", ())) if is_rays(stopper) else []


def function_inside(stopper: Any) -> Any:
    """What the user gave as `stop=`, if that was a function."""
    return getattr(stopper, "_fn", None) if is_rays(stopper) else None


def loggers_inside(callback: Any) -> Any:
    """The classes that an older Ray's `LegacyLoggerCallback` runs, which may be the user's."""
    return getattr(callback, "logger_classes", None) if is_rays(callback) else None
