"""Trainables that a script builds and steps itself: each is a trial of one run for the process.

These patches are plain functions. They pickle by name, so an actor class made from a trainable
carries nothing of them, where a wrapt wrapper would be pickled by value.
"""

import atexit
import functools
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from otel_tune.hooks import reading
from otel_tune.hooks.patcher import Patcher
from otel_tune.hooks.sink import OpenSink, Sink
from otel_tune.model import events as e
from otel_tune.model.evidence import ProbeSample, Worker
from otel_tune.model.profile import ProfilePost, Stage
from otel_tune.probe.checkpoints import checkpoint_bytes
from otel_tune.probe.ownership import claim_package_of
from otel_tune.probe.process_stats import read_process_stats
from otel_tune.probe.profile.trial import ProfileConfig, Steps, TrialProfiler
from otel_tune.probe.sampler import OpenCall, Sampler
from otel_tune.ray_compat import capabilities
from otel_tune.ray_compat.plan import is_rllib
from otel_tune.ray_compat.process import is_worker
from otel_tune.util.guard import guard
from otel_tune.util.redaction import clean_text, flatten_config, learn_config

_CALLS = {
    "__init__": e.Call.START,
    "train": e.Call.TRAIN,
    "save": e.Call.SAVE,
    "restore": e.Call.RESTORE,
    "stop": e.Call.STOP,
}
_STAGES = {
    e.Call.START: Stage.SETUP,
    e.Call.SAVE: Stage.SAVE,
    e.Call.RESTORE: Stage.RESTORE,
    e.Call.STOP: Stage.STOP,
}


# Past this, trainables that are built and never stepped are no longer followed.
MAX_UNRECORDED = 200


class StandaloneRun:
    """A run with no Tuner. Recording starts at its first step, or if a set-up fails or lasts.

    Building a trained model for inference is no experiment, and would hide the real one.
    """

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._is_recorded = False
        self._starting = threading.Lock()
        self._numbers: dict[int, int] = {}
        self._busy: set[int] = set()
        self._failed: set[int] = set()
        self._count = 0
        self._worker = Worker(socket.gethostname(), os.getpid(), "")
        self._watched: int | None = None
        self._latest: ProbeSample | None = None
        self._sampler = Sampler(
            self._worker, sink.settings.stall_after, sink.progress_levels, self._post
        )
        self._sampler.thread.start()
        self._steps: dict[int, Steps] = {}
        self._profiler: TrialProfiler | None = None

    @property
    def is_abandoned(self) -> bool:
        """Nothing has been recorded, and nothing is worth keeping."""
        return not self._is_recorded and (not self._numbers or self._count > MAX_UNRECORDED)

    def begin(self, call: e.Call, trainable: Any, config: object) -> tuple[int, OpenCall] | None:
        """None for a call that is not traced: a nested one, or one on an untracked trainable."""
        if call is e.Call.TRAIN and id(trainable) in self._numbers:
            self._record()
        if call is e.Call.START and id(trainable) not in self._numbers:
            number = self._add(trainable, config)
        else:
            number = self._numbers.get(id(trainable), -1)
            if number < 0 or number in self._busy:
                return None
            if call is e.Call.STOP:
                self._emit_end(number)
            self._sink.emit(e.CallSent(self._sink.now(), number, call))
        self._busy.add(number)
        self._watched, self._latest = number, None
        open_call = self._sampler.begin(is_step=False)
        if self._profiler:
            self._profiler.begin(open_call, self._steps[number], _STAGES.get(call))
        return number, open_call

    def end(self, call: e.Call, trainable: Any, begun: tuple[int, OpenCall], outcome: Any) -> None:
        number, open_call = begun
        seconds, at = round(self._sampler.end(open_call), 6), self._sink.now()
        emit = self._sink.emit
        self._busy.discard(number)
        inside = self._profiler.end(seconds) if self._profiler else None
        if inside and not isinstance(outcome, BaseException):
            emit(e.CallProfiled(at, number, inside))
        if isinstance(outcome, BaseException):
            self._failed.add(number)
            emit(e.TrialFailed(at, number, reading.failure_of(outcome)))
            self._record_trouble()
        elif call is e.Call.START:
            emit(e.ActorReady(at, number, seconds, 0.0, self._worker))
            emit(e.StatusChanged(at, number, e.Status.RUNNING))
        elif call is e.Call.TRAIN:
            self._failed.discard(number)
            self._steps[number].add(seconds)
            emit(e.StepDone(at, number, seconds, reading.iteration_of(outcome)))
        else:
            emit(e.CallDone(at, number, call, seconds, checkpoint_bytes(outcome)))
        if call is e.Call.STOP or (call is e.Call.START and number in self._failed):
            self._forget(id(trainable), number)
            emit(e.StatsTaken(self._sink.now(), read_process_stats()))

    def finish(self, status: e.RunStatus, failure: e.Failure | None) -> None:
        for key, number in list(self._numbers.items()):
            self._forget(key, number)
        self._sampler.stopped.set()
        if self._profiler:
            self._profiler.stop()
        if self._is_recorded:
            self._sink.finish(status, failure)

    def _record_trouble(self) -> None:
        if not _has_run_experiment:
            self._record()

    def _record(self) -> None:
        with self._starting:
            if not self._is_recorded:
                self._is_recorded = True
                self._sink.start(lambda _: e.Heartbeat(self._sink.now()), self._post_of)
                if self._sink.settings.profile:
                    # The script's other children are not a trial's, so none is followed.
                    config = ProfileConfig(0, self._sink.now(), follows_children=False)
                    self._profiler = TrialProfiler(config, self._post_profile)

    def _add(self, trainable: Any, config: object) -> int:
        number, self._count = self._count, self._count + 1
        self._numbers[id(trainable)], self._steps[number] = number, Steps(number)
        learn_config(config)
        claim_package_of(trainable)
        flat = flatten_config(config) if self._sink.settings.capture_config else {}
        at, name = self._sink.now(), clean_text(type(trainable).__name__, 60)
        self._sink.emit(e.TrialAdded(at, number, f"{name}_{number:05d}", flat))
        self._sink.emit(e.ActorAssigned(at, number, number))
        weakref.finalize(trainable, self._forget, id(trainable), number).atexit = False
        return number

    def _emit_end(self, number: int) -> None:
        status = e.Status.ERROR if number in self._failed else e.Status.TERMINATED
        self._sink.emit(e.StatusChanged(self._sink.now(), number, status))

    def _forget(self, key: int, number: int) -> None:
        if self._numbers.get(key) == number:
            del self._numbers[key], self._steps[number]
            self._emit_end(number)
            self._sink.emit(e.TrialEnded(self._sink.now(), number))
            self._sink.emit(e.ActorEnded(self._sink.now(), number))

    def _post(self, sample: ProbeSample) -> None:
        self._latest = sample
        if not sample.finished and sample.seconds >= self._sink.settings.stall_after:
            self._record_trouble()

    def _post_profile(self, post: ProfilePost) -> None:
        self._sink.emit(e.Profiled(self._sink.now(), post.sponsor.trial, post.profile))

    def _post_of(self, actor: int) -> ProbeSample | None:
        return self._latest if actor == self._watched else None


_open_sink: OpenSink | None = None
_run: StandaloneRun | None = None
_opening = threading.Lock()
_has_run_experiment = False


def install(patcher: Patcher, open_sink: OpenSink) -> None:
    global _open_sink
    _open_sink = open_sink
    for target in capabilities.STANDALONE.names:
        patcher.patch(target, functools.partial(_traced, _CALLS[target.rpartition(".")[2]]))


def note_experiment() -> None:
    global _has_run_experiment
    _has_run_experiment = True


def uninstall() -> None:
    global _open_sink
    _open_sink = None
    _finish()


def _traced(call: e.Call, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        run = begun = None
        argument = args[0] if args else next(iter(kwargs.values()), None)
        with guard("tracing a trainable"):
            run = _open_run(self) if call is e.Call.START else _run
            begun = run.begin(call, self, kwargs.get("config", argument)) if run else None
        if run is None or begun is None:
            return original(self, *args, **kwargs)
        try:
            value = original(self, *args, **kwargs)
        except BaseException as error:
            with guard("tracing a trainable"):
                run.end(call, self, begun, error)
            raise
        with guard("tracing a trainable"):
            run.end(call, self, begun, argument if call is e.Call.RESTORE else value)
        return value

    return method


def _open_run(trainable: Any) -> StandaloneRun | None:
    global _run
    if _open_sink is None or is_worker():
        return None
    with _opening:
        if _run and _run.is_abandoned:
            _finish()
        if _run is None:
            kind = clean_text(type(trainable).__name__)
            script = Path(getattr(sys.modules.get("__main__"), "__file__", kind)).stem
            plan = e.Plan(clean_text(script), kind, standalone=True, ray_version=ray.__version__)
            plan = plan._replace(is_rllib=is_rllib(type(trainable)))
            _run = StandaloneRun(_open_sink(plan, None, 0.0))
    return _run


@atexit.register
def _finish() -> None:
    global _run
    run, _run = _run, None
    if run is None:
        return
    # Set when an exception ends a script, and in a notebook by any cell that has failed.
    error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    with guard("ending the recording"):
        if isinstance(error, Exception):
            run.finish(e.RunStatus.FAILED, reading.failure_of(error))
        else:
            run.finish(e.RunStatus.INTERRUPTED if error else e.RunStatus.FINISHED, None)


def _forget_in_child() -> None:
    global _run, _open_sink
    _run = _open_sink = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
