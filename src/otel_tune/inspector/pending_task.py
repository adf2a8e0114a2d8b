"""Run one of the probe's functions on a worker's node, to look at the worker from outside."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from otel_tune.model.evidence import Inspection, ProbeSample
from otel_tune.model.nested import Usage
from otel_tune.probe.inspection import inspect_worker
from otel_tune.probe.nested.usage import measure_from_outside

# The task needs a new worker process, which may have a runtime environment to set up first.
ANSWER_WITHIN = 45.0


class _PendingTask:
    def __init__(self, node_id: str, now: float, function: Callable[..., str], *args: Any) -> None:
        self._deadline = now + ANSWER_WITHIN
        self._future: Any = None
        if ray.is_initialized():  # Else the call below would start a cluster.
            on_node = NodeAffinitySchedulingStrategy(node_id, soft=False)
            task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=on_node)(function)
            self._future = task.remote(*args)

    def cancel(self) -> None:
        if self._future is not None and ray.is_initialized():
            ray.cancel(self._future)

    def _answer(self, now: float) -> Any:
        """Its value, or None for now, or an inspection that says why there is none."""
        if self._future is None or not ray.is_initialized():
            return Inspection("unknown")
        try:
            return json.loads(ray.get(self._future, timeout=0))
        except ray.exceptions.GetTimeoutError:
            if now < self._deadline:
                return None
            self.cancel()
        except ray.exceptions.RayTaskError:
            return Inspection("unknown")  # The node runs tasks; more than that is not known.
        except ray.exceptions.RayError:
            pass
        return Inspection("no_answer")


class PendingInspection(_PendingTask):
    def __init__(self, seen: ProbeSample, *, silent: bool, may_signal: bool, now: float) -> None:
        super().__init__(seen.worker.node_id, now, inspect_worker, seen, silent, may_signal)

    def poll(self, now: float) -> Inspection | None:
        answer = self._answer(now)
        return answer and msgspec.convert(answer, Inspection)


class PendingMeasurement(_PendingTask):
    def __init__(self, node_id: str, pid: int, now: float) -> None:
        super().__init__(node_id, now, measure_from_outside, pid)

    def poll(self, now: float) -> tuple[str, Usage] | Inspection | None:
        """The host's name and the usage, once they have come."""
        answer = self._answer(now)
        if answer is None or isinstance(answer, Inspection):
            return answer
        return msgspec.convert(answer, tuple[str, Usage])
