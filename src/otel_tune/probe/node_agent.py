"""An actor on a trial's node. It takes the trial's stacks, and ends its orphans."""

import contextlib
import json
import socket
import time
from collections.abc import Iterator
from typing import Any

import psutil

from otel_tune.model.evidence import ProcessStacks, ThreadStack
from otel_tune.probe import mailbox
from otel_tune.probe.procfs import scheduling
from otel_tune.probe.stack_dumps import dump_stack

MAX_CHILDREN = 32
MAX_SIGNALLED = 8
# A mailbox is served once a second, or later on a crowded node.
ANSWER_WITHIN = 3.0
# `ray.kill` ends a process at once, unless it is stopped or its threads are all stuck.
EXIT_WITHIN = 2.0
# Ray ends a trial's actors and tasks once it has noticed that their owner is dead.
WORKERS_EXIT_WITHIN = 15.0
_POLL = 0.05
_STILL_FOR = 0.4
# Start times are in ticks, and were told to the driver over a network.
_SLACK = 2.0


class _Family:
    """A Ray worker and its descendants. psutil knows each by start time as well as by pid."""

    def __init__(self, head: psutil.Process, title: str) -> None:
        self.head, self.title = head, title
        self.descendants: dict[psutil.Process, None] = {}
        self.look_again()

    def look_again(self) -> None:
        """Those whose parents have died are no longer found from the head, so none is forgotten."""
        found: set[psutil.Process] = set()
        for process in (self.head, *self.descendants):
            if process not in found and _lives(process):
                with contextlib.suppress(psutil.Error):
                    found.update(process.children(recursive=True))
        self.descendants.update(dict.fromkeys(sorted(found, key=lambda child: child.pid)))


class OtelTuneNodeAgent:
    def survey(self, workers: list[tuple[int, str, float]], may_signal: bool) -> str:
        """Each worker is a pid, a title, and how many seconds ago it was known to exist."""
        self._families = []
        for pid, title, known_for in workers:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                # A younger process has been given the pid of one that is gone.
                if _lives(process) and time.time() - process.create_time() >= known_for - _SLACK:
                    self._families.append(_Family(process, title))
        answers = _ask_all([family.head.pid for family in self._families])
        surveyed = (_stacks_of(f, answers.get(f.head.pid), may_signal) for f in self._families)
        return json.dumps([process for family in surveyed for process in family])

    def recount(self) -> None:
        for family in self._families:
            family.look_again()

    def reap(self, trial_pid: int | None) -> list[int]:
        """End the descendants of workers that have died, and return the pids that resisted.

        Ray ends the trial's other workers itself. One that lives on keeps its children.
        """
        began, killed = time.monotonic(), []
        left = [f for f in self._families if f.descendants or f.head.pid == trial_pid]
        while left and (waited := time.monotonic() - began) < WORKERS_EXIT_WITHIN:
            for family in left.copy():
                is_late = family.head.pid == trial_pid and waited >= EXIT_WITHIN
                if is_late or not _lives(family.head):
                    killed += _kill(family)
                    left.remove(family)
            time.sleep(_POLL)
        deadline = time.monotonic() + EXIT_WITHIN
        while (killed := list(filter(_lives, killed))) and time.monotonic() < deadline:
            time.sleep(_POLL)
        return [process.pid for process in killed]


def _kill(family: _Family) -> list[psutil.Process]:
    family.look_again()
    # This helper frees the others' shared memory once they are gone, and then exits.
    doomed = [p for p in (family.head, *family.descendants) if not _is_resource_tracker(p)]
    for process in doomed:
        with contextlib.suppress(psutil.Error):
            process.kill()  # It refuses if the pid has passed to another process.
    return doomed


def _is_resource_tracker(process: psutil.Process) -> bool:
    try:
        return any("resource_tracker import main" in word for word in process.cmdline())
    except psutil.Error:
        return False


def _status(process: psutil.Process) -> str:
    try:
        return process.status() if process.is_running() else psutil.STATUS_DEAD
    except psutil.Error:
        return psutil.STATUS_DEAD


def _lives(process: psutil.Process) -> bool:
    return _status(process) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def _ask_all(pids: list[int]) -> dict[int, Any]:
    asked = {pid: path for pid in pids if (path := mailbox.ask(pid))}
    answers = {}
    deadline = time.monotonic() + ANSWER_WITHIN
    while asked and time.monotonic() < deadline:
        time.sleep(_POLL)
        for pid, path in list(asked.items()):
            if answer := mailbox.answer_in(path):
                answers[pid] = answer
                del asked[pid]
    return answers


def _stacks_of(family: _Family, answer: Any, may_signal: bool) -> Iterator[ProcessStacks]:
    threads, waits = answer or ((), dict[str, str]())
    silence = "does not answer: C code may hold the interpreter lock, or it is not watched"
    yield _described(family.head, family.title, threads, "" if answer else silence)
    children = [child for child in family.descendants if _lives(child)]
    # Stopped ones first, since a single one means that the trial is to be left alone.
    children.sort(key=lambda child: (not _is_stopped(child), not waits.get(str(child.pid))))
    waiting = [child.pid for child in children if waits.get(str(child.pid))][:MAX_SIGNALLED]
    asleep = _asleep(waiting) if may_signal and waiting else []
    for child in children[:MAX_CHILDREN]:
        stack = dump_stack(child.pid, child.pid) if child.pid in asleep else ()
        on = waits.get(str(child.pid))
        remark = f"waits on a {on} with no timeout" if on else _status(child)
        with contextlib.suppress(psutil.Error):
            title = f"child {child.name()} of {child.ppid()}"
            yield _described(child, title, (ThreadStack("", stack),) if stack else (), remark)


def _asleep(pids: list[int]) -> list[int]:
    """A signal is safe only for a process whose frames stand still."""
    before = {pid: scheduling(pid, pid) for pid in pids}
    time.sleep(_STILL_FOR)
    return [pid for pid in pids if before[pid] and scheduling(pid, pid) == before[pid]]


def _is_stopped(process: psutil.Process) -> bool:
    return _status(process) in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


def _described(
    process: psutil.Process, title: str, threads: tuple[ThreadStack, ...], remark: str
) -> ProcessStacks:
    is_stopped = _is_stopped(process)
    remark = "stopped" if is_stopped else remark
    return ProcessStacks(title, socket.gethostname(), process.pid, threads, remark, is_stopped)
