"""Time the tasks and actor calls that this worker runs, with no frame of ours on their stacks.

Ray sets the process's title around each one, in a context manager that we stand in for.
"""

import contextlib
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from otel_tune.model.nested import TaskTotal
from otel_tune.probe.nested.ids import short_id, task_ref

MAX_TOTALS = 32
# Outside a placement group each task needs a total of its own, since it may be any trial's.
MIN_LONE_TASK = 0.25


class RunningTask:
    __slots__ = ("began", "cpu_before", "group", "id", "thread", "title")

    def __init__(self, task_id: bytes, title: str, thread: threading.Thread) -> None:
        self.id = task_id
        self.title = title
        self.thread = thread
        self.began = time.monotonic()
        self.group = ""
        self.cpu_before = 0.0

    @property
    def name(self) -> str:
        return self.title.removeprefix("ray::").removesuffix("()")[:100]


class _Total:
    __slots__ = ("calls", "cpu", "ended", "first", "latest", "longest", "seconds", "serial")

    def __init__(self, serial: int, first: RunningTask) -> None:
        self.serial = serial
        self.first = self.latest = first
        self.calls = 0
        self.seconds = self.cpu = self.longest = self.ended = 0.0


class TaskLog:
    def __init__(self, worker: Any, on_begin: Callable[[], None]) -> None:
        self._worker = worker
        self._on_begin = on_begin
        self.running: dict[bytes, RunningTask] = {}
        """Oldest first."""
        self.finished = 0
        self.finished_seconds = self.last_ended = 0.0
        self.actor_id = ""
        self._totals: dict[object, _Total] = {}
        self._serials = itertools.count()

    def follow(self) -> None:
        """Call it while Ray loads a task's code. That is the task's start: imports can hang too."""
        module: Any = sys.modules["ray._private.worker"]
        change_title = module._changeproctitle
        loading = self._begin("loading its code")
        self.running[b""] = self.running.pop(loading.id)

        @contextlib.contextmanager
        def timed(title: str, *args: Any) -> Iterator[None]:
            task = None
            try:
                # Plain try blocks, since every call comes this way.
                try:  # noqa: SIM105
                    task = self._begin(title)
                except Exception:
                    pass
                with change_title(title, *args):
                    yield
            finally:
                try:
                    if task is not None:
                        self._end(task)
                except Exception:
                    pass

        module._changeproctitle = timed

    def totals(self, forget_after: float) -> tuple[TaskTotal, ...]:
        now, found = time.monotonic(), []
        for key, total in list(self._totals.items()):
            if total.calls and now - total.ended > forget_after:
                self._totals.pop(key, None)
            elif total.calls:
                times = (total.seconds, total.cpu, total.longest)
                ages = (now - total.first.began, now - total.ended)
                found.append(
                    TaskTotal(
                        total.serial,
                        total.first.name,
                        total.first.group,
                        short_id(total.latest.id),
                        total.calls,
                        *(round(seconds, 4) for seconds in (*times, *ages)),
                    )
                )
        return tuple(found)

    def _begin(self, title: str) -> RunningTask:
        core = self._worker.core_worker
        task_id = core.get_current_task_id().binary()
        task = RunningTask(task_id, title, threading.current_thread())
        # A pooled worker may be made an actor, and then stays one.
        self.actor_id = self.actor_id or task_ref(task_id).actor_id
        if not self.actor_id:
            group = core.get_placement_group_id()
            task.group = "" if group.is_nil() else group.hex()
            task.cpu_before = time.process_time()
        self.running.pop(b"", None)
        self.running[task_id] = task
        self._on_begin()
        return task

    def _end(self, task: RunningTask) -> None:
        now, is_pooled = time.monotonic(), not self.actor_id
        self.last_ended = now
        self.running.pop(task.id, None)
        self.finished += 1
        seconds, key = now - task.began, (task.title, task.group)
        if is_pooled and not task.group:
            if seconds < MIN_LONE_TASK:
                return
            key = (task.title, task.id.hex())
        if (total := self._totals.get(key)) is None:
            if len(self._totals) >= MAX_TOTALS:
                del self._totals[min(self._totals, key=lambda old: self._totals[old].ended)]
            total = self._totals[key] = _Total(next(self._serials), task)
        total.latest, total.ended = task, now
        total.seconds += seconds
        total.cpu += time.process_time() - task.cpu_before if is_pooled else 0.0
        total.longest = max(total.longest, seconds)
        total.calls += 1
        self.finished_seconds += seconds
