"""Fit Ray's actor class with the probe, in a way that leaves no trace on the trainable.

Ray derives a class of its own from the user's, and sends it to the worker by value. We wrap that
class's methods. A worker binds its tasks to them when it loads the class, so the constructor can
put the originals back: `type(self)`, which RLlib pickles into checkpoints, is then as Ray made it.
"""

import contextlib
import copy
import functools
import inspect
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from otel_tune.model.evidence import REPLY
from otel_tune.model.profile import Stage
from otel_tune.probe.checkpoints import checkpoint_bytes
from otel_tune.probe.ownership import claim_package_of
from otel_tune.probe.probe import Probe, ProbeConfig
from otel_tune.probe.stacks import drop_our_frames

PROBE_CONFIG = "_otel_tune_config"
TRIAL_INFO = "__trial_info__"

Method = Callable[..., Any]


def install_probe(actor_class: type) -> None:
    if getattr(actor_class, REPLY, False):
        return
    claim_package_of(actor_class)
    own = dict(vars(actor_class))
    originals = {
        name: method
        for name in _HANDLERS
        if callable(method := getattr(actor_class, name, None))
        and not inspect.iscoroutinefunction(method)
    }
    methods = _ProbedMethods(originals, {name: own[name] for name in originals if name in own})
    for name in originals:
        setattr(actor_class, name, methods.wrap(name))
    setattr(actor_class, REPLY, True)


class _Call:
    def __init__(self, original: Method, trainable: Any, args: Any, kwargs: Any) -> None:
        self.trainable, self.args, self.kwargs = trainable, args, kwargs
        self._original = original

    def run(self) -> Any:
        return self._original(self.trainable, *self.args, **self.kwargs)


class _ProbedMethods:
    """The probe's side of each call. A fault of ours costs a timing, and never the call."""

    def __init__(self, originals: dict[str, Method], own: dict[str, Method]) -> None:
        self._originals = originals
        self._own = own
        self._probe: Probe | None = None
        self._ready_reply = ""
        self._fault = ""

    def wrap(self, name: str) -> Method:
        original = self._originals[name]

        @functools.wraps(original)
        def method(trainable: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return _HANDLERS[name](self, _Call(original, trainable, args, kwargs))
            except BaseException as error:
                drop_our_frames(error)
                raise

        return method

    def construct(self, call: _Call) -> None:
        with self._guard():
            self._put_back(type(call.trainable))
            if probe_config := _take_probe_config(call.kwargs.get("config")):
                self._probe = Probe(probe_config)
        _, seconds = self._timed(call, Stage.SETUP, announce=True)
        if self._probe and seconds is not None:
            with self._guard():
                timing = self._probe.timing(seconds)
                timing = timing._replace(worker=self._probe.worker, ended_unix=time.time())
                self._ready_reply = json.dumps(timing)
                self._probe.sampler.folders = _folders(call.trainable)

    def ready(self, call: _Call) -> Any:
        value = call.run()
        return [REPLY, self._ready_reply] if self._ready_reply else value

    def train(self, call: _Call) -> Any:
        result, seconds = self._timed(call, None)
        reply: object = None
        if self._probe and seconds is not None:
            try:
                reply = self._probe.step_reply(seconds)
            except Exception as fault:
                self._fault = repr(fault)
        if self._fault:
            reply, self._fault = {"fault": self._fault}, ""
        if reply is not None and isinstance(result, dict):
            result = result.copy()  # The trainable keeps the original for its next checkpoint.
            result[REPLY] = reply
        return result

    def train_buffered(self, call: _Call) -> Any:
        if self._probe is None:
            return call.run()
        actor_class = type(call.trainable)
        train, actor_class.train = actor_class.train, self.wrap("train")
        with self._guard():
            self._probe.sampler.begin_buffer()
        try:
            return call.run()
        finally:
            actor_class.train = train
            with self._guard():
                self._probe.sampler.end_buffer()

    def save(self, call: _Call) -> Any:
        saved, seconds = self._timed(call, Stage.SAVE)
        # PBT reads this value too, so it must keep its type.
        if self._probe and seconds is not None and type(saved).__name__ == "_TrainingResult":
            with self._guard():
                saved = copy.copy(saved)
                setattr(saved, REPLY, json.dumps(self._probe.timing(seconds)))
        return saved

    def restore(self, call: _Call) -> Any:
        value, seconds = self._timed(call, Stage.RESTORE)
        if self._probe and seconds is not None:
            with self._guard():
                if hasattr(call.trainable, "_trainable_func"):
                    self._probe.function_was_restored()
                value = [
                    REPLY,
                    json.dumps(self._probe.timing(seconds)),
                    checkpoint_bytes(call.args[0]),
                ]
        return value

    def reset(self, call: _Call) -> Any:
        with self._guard():
            if (probe_config := _take_probe_config(call.args[0])) and self._probe:
                self._probe.take_trial(probe_config)
        succeeded, seconds = self._timed(call, Stage.SETUP)
        # Tune asks only whether the value is true.
        return succeeded and self._with_stats(succeeded, seconds)

    def stop(self, call: _Call) -> Any:
        value, seconds = self._timed(call, Stage.STOP)
        if self._probe:
            with self._guard():
                self._probe.end_profile()
        return self._with_stats(value, seconds)

    def _with_stats(self, value: Any, seconds: float | None) -> Any:
        if self._probe and seconds is not None:
            with self._guard():
                self._probe.sampler.fresh_stats = self._probe.sampler.stats()
                value = [REPLY, json.dumps(self._probe.timing(seconds))]
        return value

    def _timed(
        self, call: _Call, stage: Stage | None, *, announce: bool = False
    ) -> tuple[Any, float | None]:
        """`stage` is None for a step."""
        probe, open_call, seconds = self._probe, None, None
        # Plain try blocks, since every step comes this way.
        try:
            if probe:
                open_call = probe.begin(stage)
                if announce:
                    probe.announce()
        except Exception as fault:
            self._fault = repr(fault)
        try:
            value = call.run()
        finally:
            try:
                seconds = probe.end(open_call) if probe and open_call else None
            except Exception as fault:
                self._fault = repr(fault)
        return value, seconds

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as fault:
            self._fault = repr(fault)

    def _put_back(self, actor_class: type) -> None:
        delattr(actor_class, REPLY)
        for name in self._originals:
            if name in self._own:
                setattr(actor_class, name, self._own[name])
            else:
                delattr(actor_class, name)


_HANDLERS: dict[str, Callable[[_ProbedMethods, _Call], Any]] = {
    "__init__": _ProbedMethods.construct,
    "__ray_ready__": _ProbedMethods.ready,
    "train": _ProbedMethods.train,
    "train_buffered": _ProbedMethods.train_buffered,
    "save": _ProbedMethods.save,
    "restore": _ProbedMethods.restore,
    "reset": _ProbedMethods.reset,
    "stop": _ProbedMethods.stop,
}


def _take_probe_config(config: Any) -> ProbeConfig | None:
    info = config.get(TRIAL_INFO) if isinstance(config, dict) else None
    probe_config: ProbeConfig | None = getattr(info, "__dict__", {}).pop(PROBE_CONFIG, None)
    return probe_config


def _folders(trainable: Any) -> tuple[str, ...]:
    storage = trainable._storage
    local = storage.storage_filesystem.type_name == "local"
    return (*[storage.storage_fs_path] * local, os.path.dirname(trainable.logdir))
