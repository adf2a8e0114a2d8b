"""The spans of the processes that work for a trial, in that trial's trace."""

from typing import Any

from otel_tune.diagnosis.process_names import title_of
from otel_tune.model import events as e
from otel_tune.model.nested import Role
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import Attributes, present
from otel_tune.telemetry.spans.trace import INSTANT, Trace
from otel_tune.timeline.trees import Member, Trees
from otel_tune.timeline.trial import Trial

# A pooled worker comes and goes with its tasks, and the trial's own process is its root span.
_WITHOUT_A_SPAN = (Role.TASK, Role.TRIAL)


class NestedSpans:
    def __init__(self, trees: Trees, trial: Trial, trace: Trace[Any]) -> None:
        self._trial = trial
        self._trees = trees
        self._trace = trace
        spans = trace.budget.set_aside()
        # Half is for processes, at two spans each, and half for their tasks.
        self._processes_left, self._tasks_left = spans // 4, spans // 2
        self._span_ids: dict[str, int] = {}
        self._open: dict[str, tuple[Member, int | None]] = {}

    def process_seen(self, process: e.Process, *, is_active: bool) -> None:
        member = self._member(process.id)
        if member is None or process.role in _WITHOUT_A_SPAN:
            return
        if process.id not in self._span_ids:
            self._begin(member)
        if not is_active and process.id in self._open:
            self._end(process.id)

    def tasks_ran(self, ran: e.TasksRan) -> None:
        if (member := self._member(ran.process)) is None:
            return
        # Ray's own actors are polled all the time, which would use up the spans.
        if member.process.role in (Role.SERVICE, Role.CONTROLLER) or _is_a_poll(member, ran):
            return
        if not self._tasks_left:
            self._trace.budget.dropped += 1
            return
        self._tasks_left -= 1
        attributes: Attributes = {
            r.TASK_NAME: ran.name,
            r.TASK_CALLS: ran.calls,
            r.TASK_SECONDS: ran.seconds,
        }
        parent_id = self._span_ids.get(ran.process) or self._span_ids.get(member.process.parent)
        times = self._within_trial(ran.began, ran.ended)
        self._trace.child(r.TRIAL_TASK, *times, attributes | _who(member), parent_id=parent_id)

    def close(self) -> None:
        for process_id in list(self._open):
            self._end(process_id)

    def _member(self, process_id: str) -> Member | None:
        return self._trees.by_trial.get(self._trial.number, {}).get(process_id)

    def _begin(self, member: Member) -> None:
        process, trace = member.process, self._trace
        if not self._processes_left:
            return
        self._processes_left -= 1
        span_id = self._span_ids[process.id] = trace.reserve_id()
        self._open[process.id] = (member, self._span_ids.get(process.parent))
        began, _ = self._within_trial(process.began, process.began)
        attributes = _who(member) | self._parentage(member)
        trace.child(r.PROCESS_STARTED, began, began + INSTANT, attributes, parent_id=span_id)

    def _end(self, process_id: str) -> None:
        member, parent_id = self._open.pop(process_id)
        process, usage = member.process, member.process.usage
        attributes = present(
            {
                r.PROCESS_CPU: usage.cpu_seconds,
                r.PROCESS_MEMORY: usage.memory,
                r.PROCESS_GPU_BUSY: usage.gpu_busy,
                r.PROCESS_GPU_MEMORY: usage.gpu_memory,
                r.TASK_CALLS: member.calls.count or None,
            }
        )
        self._trace.child(
            r.TRIAL_PROCESS,
            *self._within_trial(process.began, member.left_at or self._trial.since),
            attributes | _who(member) | self._parentage(member),
            parent_id=parent_id,
            span_id=self._span_ids[process_id],
        )

    def _parentage(self, member: Member) -> Attributes:
        parent = self._member(member.process.parent)
        return {r.PROCESS_PARENT: title_of(parent.process)} if parent else {}

    def _within_trial(self, start: float, end: float) -> tuple[float, float]:
        """Workers' times are placed to within a second, and may stick out."""
        trial = self._trial
        end = max(
            end if trial.ended_at is None else min(end, trial.since), trial.added_at + INSTANT
        )
        return max(trial.added_at, min(start, end - INSTANT)), end


def _is_a_poll(member: Member, ran: e.TasksRan) -> bool:
    return member.process.role is Role.RANK and ran.name.endswith((".poll_status", ".get_next"))


def _who(member: Member) -> Attributes:
    process = member.process
    return present(
        {
            r.PROCESS_ROLE: process.role.value,
            r.PROCESS_TITLE: title_of(process),
            r.PROCESS_ORDINAL: process.ordinal,
            r.HOST: process.worker.host or None,
            r.PID: process.worker.pid,
            r.NODE_ID: process.worker.node_id,
        }
    )
