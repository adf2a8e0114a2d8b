"""Time the searcher, scheduler, stopper and callbacks, under their own class names.

Their classes can't be patched: Tune pickles those of a script by value, patches and all. So the
controller is given proxies, and the objects themselves are never touched.
"""

import copy
import inspect
import operator
from collections.abc import Callable, Iterator
from functools import partial
from threading import get_ident
from time import monotonic
from typing import Any

import wrapt

from otel_tune.events import Decided, Work
from otel_tune.hooks.clock import Account, DriverClock, Remark
from otel_tune.hooks.sink import Sink
from otel_tune.probe.ownership import claim_package_of

_SEARCHER_METHODS = ("next_trial", "on_trial_result", "on_trial_complete")
_SCHEDULER_METHODS = (
    "choose_trial_to_run",
    "on_trial_add",
    "on_trial_complete",
    "on_trial_error",
    "on_trial_remove",
    "on_trial_result",
)
_MODULES_OF_NO_OPS = ("ray.tune.callback", "ray.tune.search.search_algorithm")
_CONTINUED = Remark(notable=False, decision="CONTINUE")


def is_rays(thing: object) -> bool:
    return type(thing).__module__.startswith("ray.")


def layers(thing: Any, *attributes: str) -> Iterator[Any]:
    """A wrapper such as `ConcurrencyLimiter`, then what it wraps, and so on."""
    for _ in range(8):
        yield thing
        inner = (vars(thing).get(name) for name in attributes if hasattr(thing, "__dict__"))
        thing = next((found for found in inner if found is not None), None)
        if thing is None:
            return


def searcher_of(search_algorithm: Any) -> Any:
    """The outermost layer that is the user's, or else the one that does the searching."""
    found = [
        layer
        for layer in layers(search_algorithm, "searcher")
        if hasattr(layer, "on_trial_complete")
    ]
    return next((layer for layer in found if not is_rays(layer)), found[-1])


def scheduler_of(scheduler: Any) -> Any:
    found = layers(scheduler, "_base_scheduler")
    return next((layer for layer in found if not is_rays(layer)), scheduler)


class Collaborators:
    def __init__(self, sink: Sink, clock: DriverClock, numbers: dict[str, int]) -> None:
        self._sink = sink
        self._clock = clock
        self._numbers = numbers
        self._replaced: list[tuple[object, str, object]] = []

    def watch(self, controller: Any) -> None:
        search, scheduler = controller._search_alg, controller._scheduler_alg
        callbacks = controller._callbacks
        helpers = searcher_of(search), scheduler_of(scheduler), controller._stopper
        for each in (*helpers, *callbacks._callbacks):
            claim_package_of(each)
        for owner, attribute, proxy in (
            (controller, "_search_alg", self._searcher(search)),
            (controller, "_scheduler_alg", self._scheduler(scheduler)),
            (controller, "_stopper", self._stopper(controller._stopper)),
            (callbacks, "_callbacks", [self._callback(each) for each in callbacks._callbacks]),
        ):
            self._replaced.append((owner, attribute, getattr(owner, attribute)))
            setattr(owner, attribute, proxy)

    def release(self) -> None:
        while self._replaced:
            setattr(*self._replaced.pop())

    def _searcher(self, search: Any) -> Any:
        searcher = searcher_of(search)
        shown_as = {"next_trial": "suggest"} if hasattr(searcher, "suggest") else {}
        names = {
            name: shown_as.get(name, name)
            for name in _SEARCHER_METHODS
            if _does_something(search, name)
        }
        return self._proxy(search, type(searcher).__name__, Work.SEARCHER, names)

    def _scheduler(self, scheduler: Any) -> Any:
        names = {name: name for name in _SCHEDULER_METHODS}
        if type(scheduler).__name__ == "FIFOScheduler" and is_rays(scheduler):
            del names["on_trial_result"]  # It always says to continue.
        return self._proxy(scheduler, type(scheduler_of(scheduler)).__name__, Work.SCHEDULER, names)

    def _stopper(self, stopper: Any) -> Any:
        label, callee = type(stopper).__name__, stopper
        if label == "NoopStopper" and is_rays(stopper):
            return stopper
        if label == "CombinedStopper" and is_rays(stopper):
            callee = copy.copy(stopper)
            callee._stoppers = tuple(map(self._stopper, stopper._stoppers))
        names = {"__call__": "__call__", "stop_all": "stop_all"}
        if label == "FunctionStopper" and is_rays(stopper):
            names["__call__"] = getattr(stopper._fn, "__name__", "__call__")
        return self._proxy(stopper, label, Work.STOPPER, names, callee)

    def _callback(self, callback: Any) -> Any:
        names = {
            name: name
            for name in dir(type(callback))
            if (name.startswith("on_") or name == "setup") and _does_something(callback, name)
        }
        return self._proxy(callback, type(callback).__name__, Work.CALLBACK, names)

    def _proxy(
        self, target: Any, label: str, work: Work, names: dict[str, str], callee: Any = None
    ) -> Any:
        # A proxy finds what it lacks by raising and catching an error, which is slow.
        members: dict[str, object] = {
            name: _forwarded(target, name)
            for name in dir(type(target))
            if not name.startswith("_") and inspect.isfunction(getattr(type(target), name, None))
        }
        members["__reduce_ex__"] = _pickle_as_target
        for name, shown in names.items():
            account = self._clock.account(f"{label}.{shown}", work)
            members[name] = staticmethod(
                self._timed(target if callee is None else callee, name, account)
            )
        return type("Timed", (wrapt.ObjectProxy,), members)(target)

    def _timed(self, target: Any, name: str, account: Account) -> Callable[..., Any]:
        log, thread = self._clock.log, self._clock.thread
        decides = account.work is Work.SCHEDULER and name == "on_trial_result"
        remark_on = self._decided if decides else _suggested if name == "next_trial" else None

        def timed(*args: Any, **kwargs: Any) -> Any:
            if get_ident() != thread:
                return getattr(target, name)(*args, **kwargs)
            trial = args[1] if decides and len(args) > 1 else kwargs.get("trial")
            log.extend((account, trial, monotonic()))
            try:
                value = getattr(target, name)(*args, **kwargs)
                if remark_on and (remark := remark_on(trial, value)):
                    log.append(remark)
                return value
            except BaseException as error:
                log.append(Remark(error_type=type(error).__name__))
                raise
            finally:
                log.append(monotonic())

        return timed

    def _decided(self, trial: object, decision: object) -> Remark | None:
        if type(decision) is not str:
            return None
        if decision == "CONTINUE":
            return _CONTINUED
        if (number := self._numbers.get(getattr(trial, "trial_id", ""))) is not None:
            self._sink.emit(Decided(self._sink.now(), number, decision))
        return Remark(decision=decision)


def _suggested(_: object, trial: object) -> Remark | None:
    return None if trial is None else Remark()


def _forwarded(target: Any, name: str) -> property:
    # The proxy arrives as `getattr`'s default, which is never needed. No Python code runs.
    return property(
        partial(getattr, target, name),
        lambda _, value: setattr(target, name, value),
        lambda _: delattr(target, name),
    )


def _does_something(thing: Any, name: str) -> bool:
    method = getattr(type(thing), name, None)
    inherited_no_op = getattr(method, "__module__", "") in _MODULES_OF_NO_OPS
    return name in getattr(thing, "__dict__", ()) or (callable(method) and not inherited_no_op)


def _pickle_as_target(proxy: Any, protocol: int) -> tuple[object, ...]:
    """The stopper is part of Tune's snapshot, which must load where we are not installed."""
    return operator.getitem, ((proxy.__wrapped__,), 0)
