"""Follow one process of a trial's tree, and decide what about it is worth recording."""

from collections.abc import Iterator

from msgspec.structs import replace

from otel_tune.diagnosis.progress import computes, progress_of, serves
from otel_tune.inspector.call_monitor import signature_of, with_source
from otel_tune.inspector.worker_posts import Calls
from otel_tune.model import events as e
from otel_tune.model.evidence import Activity, ProbeSample, Signal
from otel_tune.model.nested import OpenTask, Role, Usage, WorkerPost, WorkerSample
from otel_tune.probe.peaks import Peaks

# Usage and finished calls are recorded each time that the process has grown a quarter older, but
# at least this often; and among many processes, about one a second.
AGE_SHARE = 0.25
FRESH_WITHIN = 10.0
MAX_BETWEEN_RECORDS = 300.0


class ProcessMonitor:
    def __init__(self, process: e.Process, stall_after: float) -> None:
        self.process = process
        self.is_active = False
        self.cpu_seconds = 0.0
        """What it has used for this trial, apart from a pooled worker's open task."""
        self.post: WorkerPost | None = None
        self.sample: WorkerSample | None = None
        self.still_tasks: list[OpenTask] = []
        self.silent_since: float | None = None
        self.is_inspected = False
        self.next_measurement = 0.0
        self._stall_after = stall_after
        self._recorded: tuple[e.Process, bool] | None = None
        self._recorded_at = 0.0
        self._signature: object = None
        self._unrecorded_tasks: dict[str, e.TasksRan] = {}
        self._cpu = Peaks()
        self._first_measured_at = 0.0
        self._measured: tuple[float, Usage] | None = None

    def take(self, post: WorkerPost) -> None:
        self.post = post
        if self.process.role is not Role.TRIAL:
            self.sample = post.sample
            self.still_tasks = [task for task in post.sample.tasks if self._is_still(task.sample)]

    def add_calls(self, name: str, calls: Calls, memory: int) -> None:
        process = self.process
        if process.role is Role.TASK:  # Of a pooled worker, only these calls are the trial's.
            self.cpu_seconds += calls.cpu_seconds
            usage = Usage(round(self.cpu_seconds, 2), memory=memory)
            self.process = process._replace(usage=usage, began=min(process.began, calls.began))
        if process.trial is None:
            return
        began, ended, seconds, longest = (round(each, 4) for each in calls[1:5])
        ran = e.TasksRan(
            0.0, process.trial, process.id, name, began, ended, calls.number, seconds, longest
        )
        if earlier := self._unrecorded_tasks.get(ran.name):
            ran = replace(
                ran,
                began=min(earlier.began, ran.began),
                calls=earlier.calls + ran.calls,
                seconds=round(earlier.seconds + ran.seconds, 4),
                longest=max(earlier.longest, ran.longest),
            )
        self._unrecorded_tasks[ran.name] = ran

    def measured(self, host: str, usage: Usage, now: float) -> None:
        """For an actor with no watcher. Two measurements make a sample."""
        worker = self.process.worker._replace(host=host)
        self.process = self.process._replace(worker=worker, usage=usage)
        if self._measured is None:
            self._first_measured_at = now
        else:
            then, before = self._measured
            self._cpu.add(now, (usage.cpu_seconds - before.cpu_seconds) / max(now - then, 0.001))
            peaks = {Signal.PROCESS_CPU.value: self._cpu.as_of(now)}
            activity = Activity(round(now - self._first_measured_at, 3), peaks)
            self.sample = WorkerSample(activity, is_watched=False)
        self._measured = (now, usage)

    def news(self, now: float, crowd: int, *, has_posted: bool) -> Iterator[e.Event]:
        process, sample = self.process, self.sample
        signature = self._signature_now() if has_posted else self._signature
        has_turned = signature != self._signature and self.is_active
        longest = min(MAX_BETWEEN_RECORDS, max(FRESH_WITHIN, crowd))
        period = min(longest, AGE_SHARE * (now - process.began))
        before, was_active = self._recorded or (None, False)
        is_other = before is None or (before.role, before.ordinal) != (
            process.role,
            process.ordinal,
        )
        is_due = now - self._recorded_at >= period and (before != process or self._unrecorded_tasks)
        if is_other or is_due or has_turned or was_active != self.is_active:
            yield from self.flush(now)
        if not self.is_active:
            self._signature, self.still_tasks = None, []
        elif has_turned and sample is not None:
            self._signature, self.is_inspected = signature, False
            tasks = tuple(
                task._replace(sample=task.sample._replace(stack=with_source(task.sample.stack)))
                for task in sample.tasks
            )
            recorded = sample._replace(tasks=tasks)
            yield e.WorkerSampled(now, process.trial, process.id, recorded, self.silent_since)

    def flush(self, now: float) -> Iterator[e.Event]:
        """Its tasks come after it has joined, and before it leaves."""
        tasks, self._unrecorded_tasks = self._unrecorded_tasks, {}
        events: list[e.Event] = [replace(ran, at=now) for ran in tasks.values()]
        is_leaving = self._recorded is not None and not self.is_active
        events.insert(len(events) * is_leaving, e.ProcessSeen(now, self.process, self.is_active))
        self._recorded, self._recorded_at = (self.process, self.is_active), now
        yield from events

    def _is_still(self, sample: ProbeSample) -> bool:
        progress = progress_of(sample)
        return max(progress.still_for, progress.spinning_for) >= self._stall_after

    def _signature_now(self) -> object:
        """All that a rule would go by. That of a healthy, busy worker never changes."""
        if (sample := self.sample) is None:
            return None
        if self.silent_since is not None:
            return self.silent_since
        still, limit = self.still_tasks, self._stall_after
        advances = len(still) < len(sample.tasks)
        role, samples = self.process.role, [task.sample for task in sample.tasks]
        if role is Role.CONTROLLER and not any(f.is_users for s in samples for f in s.stack):
            return role
        return (
            advances or serves(sample, limit),
            advances or computes(sample, limit),
            sample.has_returned,
            [(task.id, signature_of(task.sample, limit)) for task in still],
            role is Role.RANK and any(progress_of(s).in_one_place_for >= limit for s in samples),
        )
