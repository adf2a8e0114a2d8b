"""The wrapper for each row of the table of patches. Its form is chosen once, at install.

Five of them run for every result, so those do in line what is usual, and call out for the rest.
Plain try blocks cost nothing, where `with guard` would cost a microsecond.
"""

import threading
from collections.abc import Callable
from itertools import compress
from math import isfinite
from time import monotonic
from typing import Any

from otel_tune.hooks.experiment import TracedExperiment
from otel_tune.hooks.patches import Patch
from otel_tune.model.events import CallSent, StepDone
from otel_tune.model.evidence import REPLY
from otel_tune.ray_compat import capabilities
from otel_tune.util.guard import report_fault

Args = tuple[Any, ...]
Wrapper = Callable[[Any, Any, Args, dict[str, Any]], Any]
Interrupted = Callable[[TracedExperiment], None]
"""Told of a KeyboardInterrupt or SystemExit, after which Tune skips its clean-up."""


class _ThisThread(threading.local):
    run: TracedExperiment | None = None


this_thread = _ThisThread()


def wrapper_of(patch: Patch, interrupted: Interrupted) -> Wrapper:
    general = _general(patch, interrupted)
    if patch.target is capabilities.WAITING:
        return _turn(patch)
    if patch.target is capabilities.RESULTS:
        return _result(patch, general)
    if patch.target is capabilities.CALLS:
        return _call(general)
    return general if patch.before or patch.after else _timer(patch, interrupted)


def _general(patch: Patch, interrupted: Interrupted) -> Wrapper:
    before, after = patch.before, patch.after
    timed = _timer(patch, interrupted) if patch.timed else None

    def wrapper(wrapped: Any, _: Any, args: Args, kwargs: dict[str, Any]) -> Any:
        run, trial = this_thread.run, None
        if run is None:
            return wrapped(*args, **kwargs)
        if before:
            try:
                trial = before(run, *args, **kwargs)
            except Exception as fault:
                report_fault(f"tracing {patch.name}", fault)
        value = timed(wrapped, _, args, kwargs, trial) if timed else wrapped(*args, **kwargs)
        if after:
            try:
                after(run, value, *args, **kwargs)
            except Exception as fault:
                report_fault(f"tracing {patch.name}", fault)
        return value

    return wrapper


def _timer(patch: Patch, interrupted: Interrupted) -> Callable[..., Any]:
    target = patch.target

    def wrapper(wrapped: Any, _: Any, args: Args, kwargs: dict[str, Any], trial: Any = None) -> Any:
        run = this_thread.run
        if run is None:
            return wrapped(*args, **kwargs)
        run.log((run.accounts[target], trial, monotonic()))
        try:
            try:
                return wrapped(*args, **kwargs)
            finally:
                run.log((monotonic(),))
        except (KeyboardInterrupt, SystemExit):
            interrupted(run)
            raise

    return wrapper


# These three are called only inside `step`, whose own wrapper sees an interrupt.


def _turn(patch: Patch) -> Wrapper:
    before = patch.before
    assert before

    def wrapper(wrapped: Any, _: Any, args: Args, kwargs: dict[str, Any]) -> Any:
        run = this_thread.run
        if run is None:
            return wrapped(*args, **kwargs)
        clock = run.clock
        clock.turns += 1
        if clock.turns >= clock.next_check:
            try:
                before(run)
            except Exception as fault:
                report_fault(f"tracing {patch.name}", fault)
        run.log((clock.waiting, None, monotonic()))
        try:
            return wrapped(*args, **kwargs)
        finally:
            run.log((monotonic(),))

    return wrapper


def _result(patch: Patch, general: Wrapper) -> Wrapper:
    target = patch.target

    def wrapper(wrapped: Any, _: Any, args: Args, kwargs: dict[str, Any]) -> Any:
        run: Any = this_thread.run
        try:
            trial, result = args
            number, shape, floats, metric = run.usual_results[trial]
            values = result.values()
            is_usual = [*result, *map(type, values)] == shape
            if is_usual:
                is_usual = all(map(isfinite, compress(values, floats)))
                objective = metric and float(result[metric])
        except Exception:  # No run, no earlier result, or a buffer of them.
            is_usual = False
        if not is_usual:
            return general(wrapped, _, args, kwargs)
        now = monotonic()
        run.emit(
            (StepDone, now, number, result.pop(REPLY), result["training_iteration"], objective)
        )
        run.log((run.accounts[target], trial, now))
        try:
            return wrapped(*args, **kwargs)
        finally:
            run.log((monotonic(),))

    return wrapper


def _call(general: Wrapper) -> Wrapper:
    def wrapper(wrapped: Any, _: Any, args: Args, kwargs: dict[str, Any]) -> Any:
        run: Any = this_thread.run
        try:
            is_step, number = (
                kwargs["method_name"] == "train",
                run.numbers[kwargs["trial"].trial_id],
            )
        except Exception:  # No run, or arguments by position.
            is_step = False
        if not is_step:
            return general(wrapped, _, args, kwargs)
        run.emit((CallSent, monotonic(), number))
        return wrapped(*args, **kwargs)

    return wrapper
