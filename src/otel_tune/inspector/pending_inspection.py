"""Send a task to a worker's node, to inspect it from another process."""

import json
from typing import Any

import msgspec
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from otel_tune.model.evidence import Inspection, ProbeSample
from otel_tune.probe.inspection import inspect_worker

# The task needs a new worker process, which may have a runtime environment to set up first.
ANSWER_WITHIN = 45.0


class PendingInspection:
    def __init__(self, seen: ProbeSample, *, silent: bool, may_signal: bool, now: float) -> None:
        self._deadline = now + ANSWER_WITHIN
        self._future: Any = None
        if ray.is_initialized():  # Else the call below would start a cluster.
            task = ray.remote(
                num_cpus=0,
                max_retries=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(seen.worker.node_id, soft=False),
            )(inspect_worker)
            self._future = task.remote(seen, silent, may_signal)

    def poll(self, now: float) -> Inspection | None:
        if self._future is None or not ray.is_initialized():
            return Inspection("unknown")
        try:
            return msgspec.convert(json.loads(ray.get(self._future, timeout=0)), Inspection)
        except ray.exceptions.GetTimeoutError:
            if now < self._deadline:
                return None
            self.cancel()
        except ray.exceptions.RayTaskError:
            return Inspection("unknown")  # The node runs tasks; more than that is not known.
        except ray.exceptions.RayError:
            pass
        return Inspection("no_answer")

    def cancel(self) -> None:
        if self._future is not None and ray.is_initialized():
            ray.cancel(self._future)
