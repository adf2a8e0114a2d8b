"""Measure the calls that last in a nested worker, as the probe does a trial's."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from otel_tune.model.evidence import ProbeSample
from otel_tune.model.nested import OpenTask
from otel_tune.probe.activity import ActivityMeter
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.nested.coroutines import awaiting_call_path, event_loop_thread
from otel_tune.probe.nested.ids import short_id
from otel_tune.probe.nested.roles import Training
from otel_tune.probe.nested.task_log import RunningTask
from otel_tune.probe.stacks import to_stack, users_part

MAX_FOLLOWED = 4


class _Followed(NamedTuple):
    task: RunningTask
    meter: ActivityMeter
    is_async: bool


class OpenTasks:
    def __init__(
        self, gpu: GpuMeter, levels: Mapping[str, float], pending: Callable[[], frozenset[bytes]]
    ) -> None:
        self._gpu = gpu
        self._levels = levels
        self._pending = pending
        self._followed: dict[RunningTask, _Followed] = {}
        self._training: tuple[int, RunningTask] | None = None

    def sample(
        self, now: float, lasting: list[RunningTask], training: Training | None, *, resumed: bool
    ) -> None:
        # While a rank trains, its calls only ask how that is going.
        tasks = [self._since_last_report(training)] if training else lasting[:MAX_FOLLOWED]
        loop = None if training else event_loop_thread()
        if loop:  # One thread serves all of an async actor's calls.
            tasks = tasks[:1]
        known, self._followed = self._followed, {}
        for task in tasks:
            thread = loop or task.thread
            followed = self._followed[task] = known.get(task) or _Followed(
                task, ActivityMeter(thread, now, self._gpu, self._levels, self._pending), bool(loop)
            )
            if resumed:
                followed.meter.resumed()
            followed.meter.sample(now)

    def state(self, now: float, stall_after: float) -> dict[bytes, bool]:
        """By task id, whether all its signals have been under their levels for `stall_after`."""
        return {
            task.id: meter.signals(now).quiet_for(self._levels.items()) >= stall_after
            for task, meter, _ in self._followed.values()
        }

    def describe(self, now: float, blank: ProbeSample) -> Iterator[OpenTask]:
        """`blank` has what is true of the whole process."""
        for task, meter, is_async in self._followed.values():
            sample = blank._replace(
                seconds=round(time.monotonic() - task.began, 3),
                thread_ids=(meter.thread.native_id or 0, *blank.thread_ids[1:]),
                **meter.describe(now),
            )
            if is_async and not users_part(meter.call_path):
                sample = sample._replace(stack=to_stack(awaiting_call_path(meter.thread)))
            is_concurrent = bool(task.id) and task.thread is not threading.main_thread()
            cpu = round(time.process_time() - task.cpu_before, 2) if task.cpu_before else 0.0
            yield OpenTask(short_id(task.id), task.name, sample, is_concurrent, task.group, cpu)

    def _since_last_report(self, training: Training) -> RunningTask:
        """Each report begins a new call, as it begins a new step in a function trainable."""
        reports, task = self._training or (-1, None)
        if task is None or (reports, task.thread) != (training.reports, training.thread):
            task = RunningTask(b"", "training", training.thread)
            self._training = (training.reports, task)
        return task
