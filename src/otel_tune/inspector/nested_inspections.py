"""Look from outside at the nested workers that an overdue trial may be waiting for."""

from collections.abc import Iterator

from otel_tune.inspector.call_monitor import inspection_with_source
from otel_tune.inspector.pending_task import PendingInspection, PendingMeasurement
from otel_tune.inspector.process_monitor import ProcessMonitor
from otel_tune.inspector.tree_reader import TreeReader
from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection, ProbeSample
from otel_tune.model.nested import Role
from otel_tune.util.settings import Settings

MAX_AT_ONCE = 2
# A few workers that stand in one place show what all of them would.
MAX_PER_TRIAL = 4


class NestedInspections:
    def __init__(self, tree: TreeReader, settings: Settings) -> None:
        self._tree = tree
        self._settings = settings
        self._pending: dict[ProcessMonitor, PendingInspection | PendingMeasurement] = {}

    def poll(self, now: float) -> Iterator[e.Event]:
        for monitor, task in list(self._pending.items()):
            del self._pending[monitor]  # First, so that one that raises is not polled for ever.
            process, answer = monitor.process, task.poll(now)
            if answer is None:
                self._pending[monitor] = task
            elif not isinstance(answer, Inspection):
                monitor.measured(*answer, now)
            elif isinstance(task, PendingInspection):
                inspection = inspection_with_source(answer)
                yield e.NestedInspected(now, process.trial, process.id, inspection)

    def start(self, now: float, overdue: set[int]) -> None:
        """`overdue` are the trials that stand still, and have for longer than their calls take."""
        done: dict[int | None, int] = {}
        # Those measured longest ago come first, so that each of many gets its turn.
        by_turn = sorted(self._tree.monitors.items(), key=lambda item: item[1].next_measurement)
        for (trial, id_), monitor in by_turn:
            done[trial] = done.get(trial, 0) + monitor.is_inspected
            matters = trial in overdue or (trial is None and bool(overdue))
            matters = matters or monitor.process.role is Role.ENV_RUNNER
            if len(self._pending) >= MAX_AT_ONCE:
                return
            if not (matters and monitor.is_active) or monitor in self._pending:
                continue
            if monitor.post is None:
                # A trial that polls is seldom caught waiting for the actor that it polls.
                is_own = trial in overdue and monitor.process.role is Role.ACTOR
                is_wanted = is_own or id_ in self._tree.awaited_actors
                if is_wanted and now >= monitor.next_measurement:
                    monitor.next_measurement = now + self._settings.stall_after / 3
                    worker = monitor.process.worker
                    self._pending[monitor] = PendingMeasurement(worker.node_id, worker.pid, now)
            elif done[trial] < MAX_PER_TRIAL and (seen := self._worth_a_look(monitor, now)):
                monitor.is_inspected = True
                done[trial] += 1
                silent, may_signal = monitor.silent_since is not None, self._settings.signals
                self._pending[monitor] = PendingInspection(
                    seen, silent=silent, may_signal=may_signal, now=now
                )

    def cancel(self) -> None:
        for task in self._pending.values():
            task.cancel()

    def _worth_a_look(self, monitor: ProcessMonitor, now: float) -> ProbeSample | None:
        post = monitor.post
        if post is None or monitor.is_inspected:
            return None
        if monitor.silent_since is None:
            samples = (task.sample for task in monitor.still_tasks)
            return next((seen for seen in samples if seen.waiting_children), None)
        if now - monitor.silent_since < self._settings.stall_after:
            return None
        return ProbeSample(
            0, post.worker, 0.0, 0.0, thread_ids=post.thread_ids, dump_fd=post.dump_fd
        )
