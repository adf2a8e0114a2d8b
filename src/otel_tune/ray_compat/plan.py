"""How an experiment is set up, read from its controller."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import ray

from otel_tune.model.events import MIN_CAPTURED_BYTES, Plan
from otel_tune.ray_compat import capabilities
from otel_tune.ray_compat.objective import early_stopping_of, mode_of
from otel_tune.ray_compat.plugins import layers, plugins_of, scheduler_of, searcher_of
from otel_tune.util.guard import guard
from otel_tune.util.numbers import finite, whole
from otel_tune.util.redaction import clean_address, clean_text, learn_environment

_SCHEMES = {"s3": "s3://", "gcs": "gs://", "abfs": "abfs://", "hdfs": "hdfs://"}


def plan_of(
    controller: Any, experiment: Any, total_trials: int, name_captured: Callable[[type], str]
) -> Plan:
    spec, storage, context = experiment.spec, controller._storage, ray.get_runtime_context()
    began = time.monotonic()
    trainable = sys.modules["ray.tune.registry"].get_trainable_cls(spec["run"])
    load_seconds = round(time.monotonic() - began, 4)
    learn_environment(context.runtime_env.get("env_vars") or {})
    plan = Plan(
        name=clean_address(storage.experiment_dir_name),
        trainable=clean_text(str(spec["run"])),
        path=clean_address(controller.experiment_path),
        is_function=hasattr(trainable, "_trainable_func"),
        restored=bool(controller.resumed),
        # `num_samples=-1` becomes sys.maxsize.
        total_trials=whole(total_trials) if 0 < total_trials < 10**9 else None,
        max_failures=whole(spec.get("max_failures")) or 0,
        ray_version=ray.__version__,
        job_id=context.get_job_id(),
        scheme=_SCHEMES.get(storage.storage_filesystem.type_name, ""),
        is_rllib=is_rllib(trainable),
        trainable_bytes=_pickled_bytes(spec["run"]),
        trainable_load_seconds=load_seconds,
        max_iterations=whole((spec.get("stop") or {}).get("training_iteration")),
        time_budget=_seconds(spec.get("time_budget_s")),
    )
    if plan.trainable_bytes >= MIN_CAPTURED_BYTES:
        with guard("weighing the trainable"):
            plan = plan._replace(captured=clean_text(name_captured(trainable), 100))
    return _with_settings(plan, controller) if capabilities.SETTINGS.is_available else plan


def _seconds(budget: object) -> float | None:
    return budget.total_seconds() if isinstance(budget, timedelta) else finite(budget)


def _pickled_bytes(name: str) -> int:
    """Of the pickle from which Tune loads the trainable for each trial."""
    if not capabilities.TRAINABLE_SIZE.is_available:
        return 0
    registry = sys.modules["ray.tune.registry"]
    key = registry._make_key(registry._global_registry.prefix, registry.TRAINABLE_CLASS, name)
    return len(registry._internal_kv_get(key) or b"")


def is_rllib(trainable: type) -> bool:
    return any(base.__module__.startswith("ray.rllib.") for base in trainable.__mro__)


def _with_settings(plan: Plan, controller: Any) -> Plan:
    search, scheduler, _, _ = plugins_of(controller)
    limits = [
        limit
        for layer in layers(search)
        for name in ("max_concurrent", "_max_concurrent")
        if (limit := whole(getattr(layer, name, None)))
    ]
    metric = controller._metric or getattr(scheduler, "metric", None) or search.metric
    checkpoints, period = controller._trial_checkpoint_config, controller._checkpoint_period
    return plan._replace(
        metric=clean_text(metric) if isinstance(metric, str) else None,
        mode=mode_of(scheduler, search),
        early_stopping=early_stopping_of(scheduler),
        searcher=type(searcher_of(search)).__name__,
        scheduler=type(scheduler_of(scheduler)).__name__,
        max_pending=whole(controller._max_pending_trials),
        max_concurrent=min(limits, default=None),
        reuse_actors=bool(controller._reuse_actors),
        checkpoint_frequency=whole(checkpoints.checkpoint_frequency) or 0,
        num_to_keep=whole(checkpoints.num_to_keep),
        perturbation_interval=finite(getattr(scheduler, "_perturbation_interval", None)),
        fail_fast=bool(controller._fail_fast),
        allows_buffering=bool(
            scheduler.supports_buffered_results and not checkpoints.checkpoint_at_end
        ),
        is_buffering=controller._buffer_length > 1 and controller._buffer_min_time_s > 1,
        snapshot_period=None if period == "auto" else finite(float(period)),
    )
