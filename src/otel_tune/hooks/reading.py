"""Read Tune's objects into plain facts, changing nothing."""

import json
import math
import numbers
import os
import sys
import traceback
from typing import Any

import ray

from otel_tune.hooks.plugins import layers, scheduler_of, searcher_of
from otel_tune.model.events import Failure, Plan, Request
from otel_tune.model.evidence import Timing
from otel_tune.probe.actor import REPLY
from otel_tune.util.decoding import decode
from otel_tune.util.guard import report_fault
from otel_tune.util.redaction import clean_address, clean_end, clean_text, learn_environment

MAX_TRACEBACK_LENGTH = 8000
_SCHEMES = {"s3": "s3://", "gcs": "gs://", "abfs": "abfs://", "hdfs": "hdfs://"}


def plan_of(controller: Any, experiment: Any, total_trials: int) -> Plan:
    search, scheduler = controller._search_alg, controller._scheduler_alg
    limits = [
        limit
        for layer in layers(search, "searcher")
        for name in ("max_concurrent", "_max_concurrent")
        if (limit := _whole(getattr(layer, name, None)))
    ]
    spec, checkpoints = experiment.spec, controller._trial_checkpoint_config
    metric = controller._metric or getattr(scheduler, "metric", None) or search.metric
    trainable = sys.modules["ray.tune.registry"].get_trainable_cls(spec["run"])
    learn_environment(ray.get_runtime_context().runtime_env.get("env_vars") or {})
    return Plan(
        name=clean_address(controller._storage.experiment_dir_name),
        trainable=clean_text(str(spec["run"])),
        path=clean_address(controller.experiment_path),
        is_function=hasattr(trainable, "_trainable_func"),
        restored=bool(controller.resumed),
        metric=clean_text(metric) if isinstance(metric, str) else None,
        searcher=type(searcher_of(search)).__name__,
        scheduler=type(scheduler_of(scheduler)).__name__,
        # `num_samples=-1` becomes sys.maxsize.
        total_trials=_whole(total_trials) if 0 < total_trials < 10**9 else None,
        max_pending=_whole(controller._max_pending_trials),
        max_concurrent=min(limits, default=None),
        reuse_actors=bool(controller._reuse_actors),
        max_failures=_whole(spec.get("max_failures")) or 0,
        checkpoint_frequency=_whole(checkpoints.checkpoint_frequency) or 0,
        num_to_keep=_whole(checkpoints.num_to_keep),
        perturbation_interval=finite(getattr(scheduler, "_perturbation_interval", None)),
        ray_version=ray.__version__,
        job_id=ray.get_runtime_context().get_job_id(),
        fail_fast=bool(controller._fail_fast),
        scheme=_SCHEMES.get(controller._storage.storage_filesystem.type_name, ""),
        is_rllib=is_rllib(trainable),
        loads_framework=any(name in sys.modules for name in ("torch", "tensorflow", "jax")),
        allows_buffering=scheduler.supports_buffered_results and not checkpoints.checkpoint_at_end,
        is_buffering=controller._buffer_length > 1 and controller._buffer_min_time_s > 1,
        snapshot_period=_snapshot_period(controller._checkpoint_period),
    )


def is_rllib(trainable: type) -> bool:
    return any(base.__module__.startswith("ray.rllib.") for base in trainable.__mro__)


def _snapshot_period(setting: str | float) -> float | None:
    return None if setting == "auto" else finite(float(setting))


def request_of(factory: Any) -> Request:
    bundles = tuple(
        {name: float(quantity) for name, quantity in bundle.items() if quantity}
        for bundle in factory.bundles
    )
    return Request(tuple(filter(None, bundles)), factory.strategy, not factory.head_bundle_is_empty)


def objective_of(result: dict[str, Any], metric: str | None) -> float | None:
    if metric is None:
        return None
    value: Any = result.get(metric)
    if value is None and "/" in metric:
        value = result
        for key in metric.split("/"):
            value = value.get(key) if isinstance(value, dict) else None
    return finite(value)


def iteration_of(result: dict[str, Any]) -> int:
    value = result.get("training_iteration")
    return value if type(value) is int else _whole(value) or 0


def finite(value: object) -> float | None:
    if type(value) is float or isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    return None


def _whole(value: object) -> int | None:
    return int(value) if isinstance(value, numbers.Integral) else None


def timing_of(reply: object) -> Timing | None:
    """Decode what the probe sent, whichever way it came."""
    if isinstance(reply, dict):
        report_fault("timing a trial in its worker", RuntimeError(reply["fault"]))
    if isinstance(reply, list) and reply[:1] == [REPLY]:
        reply = reply[1]
    return decode(Timing, json.loads(reply)) if isinstance(reply, str) else None


def failure_of(error: BaseException) -> Failure:
    cause = getattr(error, "cause", None)
    told = cause if isinstance(cause, BaseException) else error
    # An error in a constructor kills the actor, and comes wrapped once more.
    if isinstance(inner := getattr(told, "cause", None), BaseException):
        told = inner
    exceptions = ray.exceptions
    died = isinstance(told, exceptions.RayActorError | exceptions.OutOfMemoryError)
    died = died and not getattr(error, "actor_init_failed", False)
    if isinstance(error, exceptions.RayError):
        trace = _text(error)
    else:
        trace = "".join(traceback.format_exception(error))
    trace = trace.replace("\x1b[36m", "").replace("\x1b[39m", "").strip()
    kind, message = type(told).__name__, _text(told).strip()
    if told is error and not died and '  File "' in message:
        # All that is left of the real exception is the last line of its traceback.
        name, colon, rest = message.splitlines()[-1].partition(": ")
        if colon and name.replace(".", "").isidentifier():
            kind, message = name, rest
    learn_environment(os.environ)  # The script may have set a token since the run began.
    return Failure(kind, clean_text(message, 1000), clean_end(trace, MAX_TRACEBACK_LENGTH), died)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__
