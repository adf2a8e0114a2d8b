"""Apply the table of patches, and route each call to the experiment that it belongs to."""

import atexit
import os
import sys
from collections.abc import Callable
from functools import partial, wraps
from threading import get_ident
from typing import Any

import ray
import wrapt

from otel_tune.hooks import preparation, standalone
from otel_tune.hooks.driver_clock import DriverClock
from otel_tune.hooks.experiment import TracedExperiment
from otel_tune.hooks.patcher import Patcher
from otel_tune.hooks.patches import END, PATCHES, Patch, Timed
from otel_tune.hooks.shipping import ship_by_value
from otel_tune.hooks.sink import OpenSink
from otel_tune.hooks.time_account import TimeAccount
from otel_tune.hooks.weighing import heaviest_captured
from otel_tune.hooks.wrappers import Args, Wrapper, this_thread, wrapper_of
from otel_tune.ray_compat import capabilities
from otel_tune.ray_compat.controller import Controller
from otel_tune.ray_compat.plan import plan_of
from otel_tune.util.capability import Capability, declared_in
from otel_tune.util.guard import guard, warn_once

# Each is called early in a function that prepares a run, which is then sampled.
_PREPARATION_STAGES = (
    capabilities.BUILDING_A_TUNER,
    capabilities.FITTING_A_TUNER,
    capabilities.PREPARING_A_RUN,
)

_patcher = Patcher()
_open_sink: OpenSink | None = None
# A controller lives on one thread. A Tuner run from a callback hides the outer one for a while.
_running: dict[int, TracedExperiment] = {}
_hidden: list[TracedExperiment] = []


def install(open_sink: OpenSink) -> None:
    global _open_sink
    if capabilities.is_too_old():
        oldest = ".".join(map(str, capabilities.OLDEST_RAY))
        warn_once(f"Ray {ray.__version__} is older than {oldest}, so nothing is recorded.")
        return
    _open_sink = open_sink
    for capability in declared_in(capabilities):
        if capability.missing:
            warn_once(f"Ray {ray.__version__} {capability.describe_loss()}.")
    if capabilities.PROBE.is_available:
        ship_by_value()
    _wrap(capabilities.BEGIN, _begin)
    _wrap(capabilities.STEP, _step)
    _wrap(capabilities.END, _end)
    for patch in PATCHES:
        _wrap(patch.target, wrapper_of(patch, _finish_if_outermost), patch.enabled)
    for entrance in (capabilities.CLIENT_RUN, capabilities.CLIENT_TUNER):
        _wrap(entrance, _under_ray_client)
    for stage in _PREPARATION_STAGES:
        if stage.is_available:
            _patcher.patch(stage.names[0], _preparing)
    if capabilities.STANDALONE.is_available:
        standalone.install(_patcher, open_sink)


def uninstall() -> None:
    global _open_sink
    _open_sink = None
    standalone.uninstall()
    if not _running:  # Else results would reach Tune with the probe's timings still on them.
        _patcher.undo()


def _wrap(target: Capability, wrapper: Wrapper, enabled: Callable[[], Any] | None = None) -> None:
    if target.is_available:
        wrap = partial(wrapt.FunctionWrapper, wrapper=wrapper, enabled=enabled)
        _patcher.patch(target.names[0], wrap)


def _preparing(function: Any) -> Any:
    """A plain function, because Ray Client pickles `TunerInternal`'s methods."""

    @wraps(function)
    def marked(*args: Any, **kwargs: Any) -> Any:
        if _open_sink is not None:
            with guard("timing the experiment's preparation"):
                preparation.enter_stage(sys._getframe(1).f_code)
        return function(*args, **kwargs)

    return marked


def _begin(wrapped: Any, controller: Any, args: Args, kwargs: dict[str, Any]) -> Any:
    if _open_sink is not None:
        with guard("starting to record"):
            _start_run(_open_sink, controller, *args, **kwargs)
    try:
        return wrapped(*args, **kwargs)
    except BaseException as error:
        _finish_with(error, controller)
        raise


def _start_run(
    open_sink: OpenSink, controller: Any, experiments: Any, total_num_samples: int
) -> None:
    prepared, had_framework = preparation.take()
    plan = plan_of(controller, experiments[0], total_num_samples, heaviest_captured)
    # An RLlib algorithm that is given by its name is imported only once Tune looks it up.
    plan = plan._replace(loads_framework=had_framework or plan.is_rllib)
    lead = prepared[-1].at if prepared else 0.0
    sink = open_sink(plan, Controller(controller).filesystem, lead)
    for event in prepared:
        sink.emit(event)
    standalone.note_experiment()
    run = TracedExperiment(sink, Controller(controller), plan)
    run.accounts = {p.target: _account_of(p, run.clock) for p in (*PATCHES, END) if p.timed}
    if outer := _running.get(get_ident()):
        if outer.clock.is_inside_a_call():
            _hidden.append(outer)
        else:  # It was left between two steps, by an exception that we did not see.
            _finish(outer)
    _running[get_ident()] = this_thread.run = run
    run.begin()


def _account_of(patch: Patch, clock: DriverClock) -> TimeAccount:
    if patch.timed is Timed.WAITING:
        return clock.waiting
    return clock.account(patch.culprit or patch.name, patch.work, patch.timed is Timed.SPAN)


def _step(wrapped: Any, controller: Any, args: Args, kwargs: dict[str, Any]) -> Any:
    try:
        return wrapped(*args, **kwargs)
    except (KeyboardInterrupt, SystemExit) as error:
        # After any other exception Tune cleans up, and that ends the run.
        _finish_with(error, controller)
        raise


def _end(wrapped: Any, controller: Any, args: Args, kwargs: dict[str, Any]) -> Any:
    if run := _run_of(controller):
        with guard("ending the recording"):
            run.cleaning_up()
    try:
        value = wrapper_of(END, _finish_if_outermost)(wrapped, controller, args, kwargs)
    except BaseException as error:
        _finish_with(error, controller)
        raise
    if run:
        _finish(run)
    return value


def _finish_with(error: BaseException, controller: Any) -> None:
    if run := _run_of(controller):
        with guard("ending the recording"):
            run.raised(error)
        _finish(run)


def _finish_if_outermost(run: TracedExperiment) -> None:
    # A forked child has no run, and may have been left with the clock's lock held.
    if _running.get(get_ident()) is run and not run.clock.is_inside_a_call():
        _finish(run)


def _run_of(controller: Any) -> TracedExperiment | None:
    run = _running.get(get_ident())
    return run if run and run.controller.tunes is controller else None


def _finish(run: TracedExperiment) -> None:
    if _running.get(run.clock.thread) is not run:
        return
    del _running[run.clock.thread]
    if outer := next((r for r in reversed(_hidden) if r.clock.thread == run.clock.thread), None):
        _hidden.remove(outer)
        _running[outer.clock.thread] = outer
    this_thread.run = _running.get(get_ident())
    with guard("ending the recording"):
        run.finish()
    if _open_sink is None and not _running:
        _patcher.undo()


def _under_ray_client(wrapped: Any, _: Any, args: Args, kwargs: dict[str, Any]) -> Any:
    if _open_sink is not None:
        warn_once(
            "under Ray Client the experiment runs on the cluster, and is recorded only if "
            "otel-tune is installed there and OTEL_TUNE=1 is in the runtime environment's "
            "env_vars. Or submit the script as a Ray Job, with OTEL_TUNE=1."
        )
    return wrapped(*args, **kwargs)


@atexit.register
def _finish_all() -> None:
    while _running:
        _finish(next(iter(_running.values())))


def _forget_runs() -> None:
    _running.clear()
    this_thread.run = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_runs)
