"""The spans of the processes that work for a trial, in that trial's trace."""

from dataclasses import dataclass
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


@dataclass(slots=True)
class _OpenSpan:
    """A process's span, which is sent after those inside it and must enclose them."""

    member: Member
    span_id: int
    parent: "_OpenSpan | None"
    start: float
    end: float


class NestedSpans:
    def __init__(self, trees: Trees, trial: Trial, trace: Trace[Any]) -> None:
        self._trial = trial
        self._trees = trees
        self._trace = trace
        spans = trace.budget.set_aside()
        # Half is for processes, at two spans each, and half for their tasks.
        self._processes_left, self._tasks_left = spans // 4, spans // 2
        self._seen: set[str] = set()
        self._open: dict[str, _OpenSpan] = {}

    def process_seen(self, process: e.Process, *, is_active: bool) -> None:
        member = self._member(process.id)
        if member is None or process.role in _WITHOUT_A_SPAN:
            return
        if process.id not in self._seen and self._processes_left:
            self._begin(member)
        if not is_active and process.id in self._open:
            self._end(self._open[process.id])

    def tasks_ran(self, ran: e.TasksRan) -> None:
        member = self._member(ran.process)
        if member is None or _is_a_poll(member, ran):
            return
        if not self._tasks_left:
            self._trace.budget.dropped += 1
            return
        self._tasks_left -= 1
        attributes = self._who(member)
        attributes |= {r.TASK_NAME: ran.name, r.TASK_CALLS: ran.calls, r.TASK_SECONDS: ran.seconds}
        parent = self._open.get(ran.process) or self._open.get(member.process.parent)
        self._send(r.TRIAL_TASK, ran.began, ran.ended, attributes, parent)

    def close(self) -> None:
        while self._open:
            self._end(next(iter(self._open.values())))

    def _member(self, process_id: str) -> Member | None:
        return self._trees.by_trial.get(self._trial.number, {}).get(process_id)

    def _begin(self, member: Member) -> None:
        process = member.process
        self._processes_left -= 1
        self._seen.add(process.id)
        parent = self._open.get(process.parent)
        start, end = self._fitted(process.began, process.began, parent)
        span = _OpenSpan(member, self._trace.reserve_id(), parent, start, end)
        self._open[process.id] = span
        self._send(r.PROCESS_STARTED, start, end, self._who(member) | self._parentage(member), span)

    def _end(self, span: _OpenSpan) -> None:
        for inner in [each for each in self._open.values() if each.parent is span]:
            self._end(inner)
        member, usage = span.member, span.member.process.usage
        del self._open[member.process.id]
        attributes = present(
            {
                r.PROCESS_CPU: usage.cpu_seconds,
                r.PROCESS_MEMORY: usage.memory,
                r.PROCESS_GPU_BUSY: usage.gpu_busy,
                r.PROCESS_GPU_MEMORY: usage.gpu_memory,
                r.TASK_CALLS: member.calls.count or None,
            }
        )
        _, end = self._fitted(span.start, member.left_at or self._trial.since, span.parent)
        end = max(end, span.end)
        if span.parent:
            span.parent.end = max(span.parent.end, end)
        self._trace.child(
            r.TRIAL_PROCESS,
            span.start,
            end,
            attributes | self._who(member) | self._parentage(member),
            parent_id=span.parent.span_id if span.parent else None,
            span_id=span.span_id,
        )

    def _send(
        self, name: str, start: float, end: float, attributes: Attributes, parent: _OpenSpan | None
    ) -> None:
        start, end = self._fitted(start, end, parent)
        if parent:
            parent.end = max(parent.end, end)
        self._trace.child(
            name, start, end, attributes, parent_id=parent.span_id if parent else None
        )

    def _fitted(self, start: float, end: float, parent: _OpenSpan | None) -> tuple[float, float]:
        """Workers' times are placed only to within a second, and so may stick out."""
        trial = self._trial
        earliest = parent.start if parent else trial.added_at
        end = max(end, start + INSTANT)
        end = max(earliest + INSTANT, end if trial.ended_at is None else min(end, trial.since))
        return max(earliest, min(start, end - INSTANT)), end

    def _who(self, member: Member) -> Attributes:
        process, own = member.process, self._trial.worker
        # Until its first post, only Ray's table knows an actor, and that names no host.
        beside_trial = own.host if own and own.node_id == process.worker.node_id else ""
        return present(
            {
                r.PROCESS_ROLE: process.role.value,
                r.PROCESS_TITLE: title_of(process),
                r.PROCESS_ORDINAL: process.ordinal,
                r.HOST: process.worker.host or beside_trial or None,
                r.PID: process.worker.pid,
                r.NODE_ID: process.worker.node_id,
            }
        )

    def _parentage(self, member: Member) -> Attributes:
        parent = self._member(member.process.parent)
        return {r.PROCESS_PARENT: title_of(parent.process)} if parent else {}


def _is_a_poll(member: Member, ran: e.TasksRan) -> bool:
    """Ray Train asks its actors for news all the time, which would use up the spans."""
    role = member.process.role
    is_of_a_rank = role is Role.RANK and ran.name.endswith((".poll_status", ".get_next"))
    return is_of_a_rank or role in (Role.SERVICE, Role.CONTROLLER)
