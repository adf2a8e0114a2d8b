"""Time the searcher, scheduler, stopper and callbacks, under their own class names."""

from collections.abc import Callable
from functools import partial
from threading import get_ident
from time import monotonic
from typing import Any

from otel_tune.hooks.call_timers import CallTimer
from otel_tune.hooks.driver_clock import CallNote, DriverClock
from otel_tune.hooks.sink import Sink
from otel_tune.hooks.time_account import TimeAccount
from otel_tune.model.events import Decided, Work
from otel_tune.probe.ownership import claim_package_of
from otel_tune.ray_compat.plugins import (
    Plugins,
    function_inside,
    is_rays,
    layers,
    loggers_inside,
    scheduler_of,
    searcher_of,
    stoppers_inside,
)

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
# What comes with every result, and gives nothing but its time. A scheduler's decision is an event.
_OF_EVERY_TURN = {
    Work.CALLBACK: ("on_step_begin", "on_step_end", "on_trial_result"),
    Work.SCHEDULER: ("choose_trial_to_run",),
    Work.SEARCHER: (),  # It is another library's, which may wait on a database.
    Work.STOPPER: ("__call__", "stop_all"),
}
# These may wait on a network.
_MODULES_OF_TRACKERS = ("ray.air.integrations.", "ray.tune.integration.", "ray.tune.logger.aim")
_CONTINUED = CallNote(notable=False, decision="CONTINUE")


class PluginTimers:
    def __init__(self, sink: Sink, clock: DriverClock, numbers: dict[str, int]) -> None:
        self._sink = sink
        self._clock = clock
        self._numbers = numbers
        self._timers: dict[CallTimer, TimeAccount] = {}
        self._lifted: dict[CallTimer, TimeAccount] = {}
        clock.sampler.lift_timers, clock.sampler.replace_timers = self._lift, self._replace

    def watch(self, plugins: Plugins) -> None:
        self._searcher(plugins.search_algorithm)
        self._scheduler(plugins.scheduler)
        self._stopper(plugins.stopper)
        for callback in plugins.callbacks:
            self._callback(callback)
        self.attach()

    def attach(self) -> None:
        for timer in self._timers:
            timer.attach()

    def release(self) -> None:
        while self._timers:
            self._timers.popitem()[0].detach()

    def _lift(self) -> tuple[TimeAccount, ...]:
        self._lifted = {timer: its for timer, its in self._timers.items() if its.may_be_sampled}
        for timer in self._lifted:
            del self._timers[timer]
            timer.detach()
        return tuple(self._lifted.values())

    def _replace(self) -> None:
        self._timers |= self._lifted
        for timer in self._lifted:
            timer.attach()

    def _searcher(self, search: Any) -> None:
        searcher = searcher_of(search)
        shown_as = {"next_trial": "suggest"} if hasattr(searcher, "suggest") else {}
        names = {
            name: shown_as.get(name, name)
            for name in _SEARCHER_METHODS
            if _does_something(search, name)
        }
        self._time(search, type(searcher).__name__, Work.SEARCHER, names)

    def _scheduler(self, scheduler: Any) -> None:
        names = {name: name for name in _SCHEDULER_METHODS}
        if type(scheduler).__name__ == "FIFOScheduler" and is_rays(scheduler):
            del names["on_trial_result"]  # It always says to continue.
        self._time(scheduler, type(scheduler_of(scheduler)).__name__, Work.SCHEDULER, names)

    def _stopper(self, stopper: Any) -> None:
        label = type(stopper).__name__
        if label == "NoopStopper" and is_rays(stopper):
            return
        for inner in stoppers_inside(stopper):
            self._stopper(inner)
        shown = getattr(function_inside(stopper), "__name__", "__call__")
        names = {"__call__": shown, "stop_all": "stop_all"}
        self._time(stopper, label, Work.STOPPER, names)

    def _callback(self, callback: Any) -> None:
        names = {
            name: name
            for name in dir(type(callback))
            if (name.startswith("on_") or name == "setup") and _does_something(callback, name)
        }
        self._time(callback, type(callback).__name__, Work.CALLBACK, names)

    def _time(self, target: Any, label: str, work: Work, names: dict[str, str]) -> None:
        """`names` has each method's name, and the name that it is shown by."""
        for layer in layers(target):
            claim_package_of(layer)
        for name, shown in names.items():
            account = self._clock.account(f"{label}.{shown}", work)
            account.is_routine = name in _OF_EVERY_TURN[work] and _is_tunes_own(target)
            self._timers[CallTimer(target, name, partial(self._timed, name, account))] = account

    def _timed(self, name: str, account: TimeAccount, method: Any) -> Callable[..., Any]:
        log, thread = self._clock.log, self._clock.thread
        decides = account.work is Work.SCHEDULER and name == "on_trial_result"
        note_on = self._decided if decides else _suggested if name == "next_trial" else None

        def timed(*args: Any, **kwargs: Any) -> Any:
            if get_ident() != thread:
                return method(*args, **kwargs)
            trial = args[1] if decides and len(args) > 1 else kwargs.get("trial")
            log.extend((account, trial, monotonic()))
            try:
                value = method(*args, **kwargs)
                if note_on and (note := note_on(trial, value)):
                    log.append(note)
                return value
            except BaseException as error:
                log.append(CallNote(error_type=type(error).__name__))
                raise
            finally:
                log.append(monotonic())

        return timed

    def _decided(self, trial: object, decision: object) -> CallNote | None:
        if type(decision) is not str:
            return None
        if decision == "CONTINUE":
            return _CONTINUED
        if (number := self._numbers.get(getattr(trial, "trial_id", ""))) is not None:
            self._sink.emit(Decided(self._sink.now(), number, decision))
        return CallNote(decision=decision)


def _suggested(_: object, trial: object) -> CallNote | None:
    return None if trial is None else CallNote()


def _is_tunes_own(thing: Any) -> bool:
    """The user's code and other libraries' are always timed."""
    if type(thing).__module__.startswith(_MODULES_OF_TRACKERS):
        return False
    holds_others = stoppers_inside(thing) or function_inside(thing) or loggers_inside(thing)
    return all(map(is_rays, layers(thing))) and not holds_others


def _does_something(thing: Any, name: str) -> bool:
    method = getattr(type(thing), name, None)
    return callable(method) and getattr(method, "__module__", "") not in _MODULES_OF_NO_OPS
