"""Measure, sample by sample, what a call is doing. The driver decides if that is progress."""

import contextlib
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, NamedTuple

import psutil

from otel_tune.model.evidence import BACKWARD, Activity, ChildWait, OtherThread, Signal, Wait
from otel_tune.probe.collectives import collective_in, mark_call
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.loops import Loop, users_loops
from otel_tune.probe.nested.ray_waits import RayWaitReader
from otel_tune.probe.ownership import owner
from otel_tune.probe.peaks import Peaks
from otel_tune.probe.process_stats import own_children
from otel_tune.probe.procfs import Scheduling, bytes_moved, cpu_by_thread, scheduling, wait_of
from otel_tune.probe.stack_dumps import bytes_dumped
from otel_tune.probe.stacks import (
    Position,
    current_frames,
    positions,
    to_stack,
    users_part,
    waits_on_ray,
)
from otel_tune.probe.syscalls import untimed_wait_of
from otel_tune.probe.waits import Step, WaitTracker

# Seconds per timeslice. A thread that wakes only to sleep again needs far less.
MIN_WORKING_TURN = 0.001
MAX_CALL_PATHS = 8
MAX_CHILDREN = 64
MAX_OTHER_THREADS = 32
# Following a thread's waits takes several system calls a sample.
MAX_FOLLOWED_THREADS = 8
# A child's CPU time rises in steps of 10 ms, and in a shorter while one step would look busy.
_SHORTEST_FOR_CHILDREN = 0.25
_UNBORN = Scheduling(0.0, 0.0, 0)
_LOADER_FILES = ("/multiprocessing/", "/dataloader.py")
_JOIN_FILES = ("/concurrent/futures/", "/multiprocessing/pool.py", "/joblib/")


Measured = tuple[Signal, float]


class Reading(NamedTuple):
    """The process's cumulative counters and stacks at one moment."""

    at: float
    threads: dict[int, Scheduling]
    call_paths: dict[int, tuple[Position, ...]]
    moved: dict[int, int]
    children: dict[int, tuple[float, int]]
    """CPU seconds and bytes moved, by pid."""
    is_per_thread: bool
    """If not, the whole process's CPU time stands in for that of the user's thread."""
    dumped: int = 0
    """The bytes of stacks that forked children have written for us."""


class ActivityMeter:
    """Follows one call on one thread."""

    def __init__(
        self,
        thread: threading.Thread,
        began: float,
        gpu: GpuMeter,
        levels: Mapping[str, float],
        pending: Callable[[], frozenset[bytes]] | None = None,
    ) -> None:
        """While the thread's CPU use is at its level in `levels`, its waits are not measured.

        `pending` gives the tasks that the process has submitted, if nested work is followed.
        """
        self.thread = thread
        self.call_path: tuple[Position, ...] = ()
        self.children: tuple[int, ...] = ()
        self._id = thread.native_id or 0
        self._began = began
        self._gpu = gpu
        self._levels = levels
        self._last: Reading | None = None
        self._loop: Loop | None = None
        self._is_on_cpu = self._is_computing = self._is_dumping = False
        self._peaks: defaultdict[Signal, Peaks] = defaultdict(Peaks)
        self._computed_in: dict[tuple[CodeType, ...], float] = {}
        self._looped_at: dict[int, float] = {}
        self._waits = WaitTracker(self._id)
        self._others_waits: dict[int, WaitTracker] = {}
        self._ray_waits = RayWaitReader(pending) if pending else None
        self._collective, self._left_call = "", True

    def sample(self, now: float) -> None:
        before, self._last = self._last, self._read(now)
        self.call_path = self._last.call_paths.get(self._id, ())
        self.children = tuple(self._last.children)
        loop_before, self._loop = self._loop, next(iter(users_loops(self.call_path)), None)
        if before is not None:
            left_loop = self._loop is None or self._loop != loop_before or self._loop.is_for
            for signal, value in self._measure(before, self._last, left_loop):
                self._peaks[signal].add(now, value)

    def resumed(self) -> None:
        """Stopping a process wakes all its threads, which must not pass for progress."""
        self._last = None
        for tracker in (self._waits, *self._others_waits.values()):
            tracker.forget_wait()

    def describe(self, now: float) -> dict[str, Any]:
        """The fields of a `ProbeSample` that are about this call."""
        wait, other_waits = self.waits(now)
        children = self.children[:MAX_CHILDREN]
        waiting = (ChildWait(child, untimed_wait_of(child)) for child in children)
        return {
            "activity": self.activity(now),
            "waits_on_ray": waits_on_ray(self.call_path),
            "stack": to_stack(self.call_path),
            "children": children,
            "wait": wait,
            "other_waits": other_waits,
            "ray_wait": self._ray_waits.wait if self._ray_waits else None,
            "waiting_children": tuple(child for child in waiting if child.on),
        }

    def waits(self, now: float) -> tuple[Wait | None, tuple[Wait, ...]]:
        """That of the user's thread, and those of the threads that may be working for it."""
        if self._is_on_cpu:
            return None, ()
        others = (tracker.describe(now) for tracker in self._others_waits.values())
        return self._waits.describe(now), tuple(wait for wait in others if wait)

    def signals(self, now: float) -> Activity:
        """The part of `activity` that takes no system call."""
        peaks = {signal.value: peaks.as_of(now) for signal, peaks in self._peaks.items()}
        return Activity(
            round(now - self._began, 3),
            {signal: found for signal, found in peaks.items() if found},
            self._last is None or self._last.is_per_thread,
            tuple(round(now - at, 3) for at in reversed(self._computed_in.values())),
            collective=self._collective,
        )

    def activity(self, now: float) -> Activity:
        if self._last is None or self._is_on_cpu:
            return self.signals(now)
        pid, looped = os.getpid(), self._looped_at
        others = {
            OtherThread(wait_of(pid, id_), round(now - looped[id_], 3) if id_ in looped else None)
            for id_, call_path in self._last.call_paths.items()
            if id_ != self._id and _may_wake_others(call_path)
        }
        # Those that are not in a loop come first, since they are the likeliest to wake it.
        likeliest = sorted(
            others, key=lambda t: -math.inf if t.looped_ago is None else -t.looped_ago
        )
        return self.signals(now)._replace(
            blocked_in=wait_of(pid, self._id),
            children_blocked_in=tuple(sorted({wait_of(child, child) for child in self.children})),
            other_threads=tuple(likeliest[:MAX_OTHER_THREADS]),
            in_pool=_passes_through(self.call_path, _JOIN_FILES),
            in_loader=_passes_through(self.call_path, _LOADER_FILES),
        )

    def _measure(self, before: Reading, now: Reading, left_loop: bool) -> Iterator[Measured]:
        cpu = Signal.THREAD_CPU if now.is_per_thread else Signal.PROCESS_CPU
        share = self._share(self._id, before, now)
        yield from ((cpu, share), (Signal.OFF_CPU, 1 - share), (Signal.LEFT_LOOP, left_loop))
        yield Signal.LEFT_CALL, self._left_call
        yield Signal.ANSWERED_BY_RAY, bool(self._ray_waits and self._ray_waits.was_answered)
        self._is_on_cpu = share >= self._levels[cpu.value]
        self._is_computing = self._is_on_cpu and left_loop and self._collective in ("", BACKWARD)
        if self._is_on_cpu:
            self._note_computing(now.at)
        else:
            yield from self._measure_waits(before, now)
        if not self._is_computing:
            yield from self._measure_data(before, now)

    def _note_computing(self, now: float) -> None:
        for tracker in (self._waits, *self._others_waits.values()):
            tracker.start_over()
        functions = tuple(position.code for position in self.call_path)
        self._computed_in.pop(functions, None)
        self._computed_in[functions] = now
        if len(self._computed_in) > MAX_CALL_PATHS:
            del self._computed_in[next(iter(self._computed_in))]

    def _measure_data(self, before: Reading, now: Reading) -> Iterator[Measured]:
        seconds = now.at - before.at
        yield Signal.THREAD_BYTES, (now.moved[self._id] - before.moved.get(self._id, 0)) / seconds
        # Writing its stack for us is no progress of a child's. The end of it may show a tick late.
        was_dumping, self._is_dumping = self._is_dumping, now.dumped != before.dumped
        cpu_seconds = 0.0
        for pid, (cpu, moved) in () if was_dumping or self._is_dumping else now.children.items():
            # What a new child has read so far is mostly its own program.
            cpu_before, moved_before = before.children.get(pid, (0.0, moved))
            cpu_seconds += cpu - cpu_before
            yield Signal.CHILD_BYTES, (moved - moved_before) / seconds
        yield Signal.CHILDREN_CPU, cpu_seconds / max(seconds, _SHORTEST_FOR_CHILDREN)
        yield Signal.GPU_BUSY, self._gpu.is_busy({os.getpid(), *now.children}, seconds)

    def _measure_waits(self, before: Reading, now: Reading) -> Iterator[Measured]:
        seconds = now.at - before.at
        step = self._waits.sample(now.at, self.call_path, self._woke(self._id, before, now))
        yield Signal.ANSWERED_ON_SOCKET, step is Step.USED_THE_NETWORK
        yield Signal.MOVED_ON, step is Step.MOVED_ON

        def cores(thread: int) -> float:
            return (now.threads[thread].ran - before.threads.get(thread, _UNBORN).ran) / seconds

        native = now.threads.keys() - now.call_paths.keys()
        yield Signal.NATIVE_CPU, sum(map(cores, native))
        joins = _passes_through(self.call_path, _JOIN_FILES) or any(
            position.code.co_name == "join" for position in self.call_path
        )
        others = now.threads.keys() - native - {self._id}
        for thread in others:
            yield Signal.OTHER_THREAD_CPU, cores(thread)
            yield Signal.OTHER_THREAD_RUNNABLE, (share := self._share(thread, before, now))
            if joins:
                moved = now.moved.get(thread, 0) - before.moved.get(thread, 0)
                yield Signal.JOINED_THREAD_BYTES, moved / seconds
            yield Signal.JOINED_THREAD_RUNNABLE, share * joins
        yield Signal.OTHER_THREAD_MOVED_ON, self._others_move(others, before, now, joins)

    def _others_move(self, others: set[int], before: Reading, now: Reading, joined: bool) -> bool:
        """Whether a thread that it joins, or one that is in no endless loop, has moved on."""
        known, self._others_waits, moved = self._others_waits, {}, False
        self._looped_at = {id_: at for id_, at in self._looped_at.items() if id_ in others}
        for thread in sorted(others):
            call_path, woke = now.call_paths[thread], self._woke(thread, before, now)
            if not _may_wake_others(call_path):
                continue
            if not joined and not all(loop.runs_out for loop in users_loops(call_path)):
                self._looped_at |= {thread: now.at} if woke else {}
            elif len(self._others_waits) < MAX_FOLLOWED_THREADS and not _is_idle_worker(call_path):
                tracker = self._others_waits[thread] = known.get(thread) or WaitTracker(thread)
                step = tracker.sample(now.at, call_path, woke)
                moved |= step in (Step.MOVED_ON, Step.USED_THE_NETWORK)
        return moved

    @staticmethod
    def _share(thread: int, before: Reading, now: Reading) -> float:
        """The share of the interval that the thread ran, or waited for a core."""
        if thread not in now.threads:  # It has ended, so the call is about to.
            return 1.0
        then = before.threads.get(thread, _UNBORN)
        ran = now.threads[thread].ran - then.ran
        waited = now.threads[thread].waited - then.waited
        # On a crowded machine even a poll waits long for its instant on a core.
        if ran < MIN_WORKING_TURN * (now.threads[thread].turns - then.turns):
            waited = 0.0
        return (ran + min(waited, 20 * ran)) / (now.at - before.at)

    @staticmethod
    def _woke(thread: int, before: Reading, now: Reading) -> bool:
        then, since = before.threads.get(thread), now.threads.get(thread)
        return now.is_per_thread and (then is None or since is None or since.ran != then.ran)

    def _read(self, now: float) -> Reading:
        by_ident = current_frames()
        frames = {
            thread.native_id: by_ident.get(thread.ident)
            for thread in threading.enumerate()
            if thread.ident and thread.native_id and not thread.name.startswith("otel-tune")
        }
        call_paths = {thread: positions(frame) for thread, frame in frames.items()}
        self._read_frames(frames, call_paths)
        del frames, by_ident
        call_paths.pop(threading.get_native_id(), None)
        pid = os.getpid()
        per_thread = cpu_by_thread() or _cpu_by_thread_portably(self._id)
        cpu = per_thread or {self._id: time.process_time() - time.thread_time()}
        cpu.pop(threading.get_native_id(), None)
        threads = {thread: Scheduling(seconds, 0.0, 0) for thread, seconds in cpu.items()}
        # A thread that was just computing is making progress, so skip the costly readings.
        thorough = not self._is_computing
        moved = {}
        for thread in {self._id, *call_paths} if thorough else {self._id}:
            moved[thread] = bytes_moved(pid, thread)
        for thread in threads.keys() & {self._id, *call_paths}:
            if exact := scheduling(pid, thread):
                threads[thread] = exact._replace(ran=threads[thread].ran)
        children = _children() if thorough else {}
        return Reading(now, threads, call_paths, moved, children, bool(per_thread), bytes_dumped())

    def _read_frames(
        self, frames: Mapping[int, FrameType | None], call_paths: Mapping[int, tuple[Position, ...]]
    ) -> None:
        """What takes the frames themselves, which are not kept from one sample to the next."""
        own, call_path = frames.get(self._id), call_paths.get(self._id, ())
        self._collective, depth = collective_in(call_path)
        if self._collective:
            self._left_call = not mark_call(own, call_path, depth)
        else:
            self._left_call = call_path != self.call_path
        if self._ray_waits and own:
            users = (frames[id_] for id_, path in call_paths.items() if users_part(path))
            self._ray_waits.read(call_path, [own, *(f for f in users if f and f is not own)])


def _cpu_by_thread_portably(users_thread: int) -> dict[int, float] | None:
    with contextlib.suppress(psutil.Error, OSError):
        cpu = {each.id: each.user_time + each.system_time for each in psutil.Process().threads()}
        if users_thread in cpu:  # macOS numbers threads differently in Python and psutil.
            return cpu
    return None


def _children() -> dict[int, tuple[float, int]]:
    found = {}
    for child in own_children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(child)
            if process.status() != psutil.STATUS_ZOMBIE:
                found[child] = (sum(process.cpu_times()[:4]), bytes_moved(child))
    return found


def _passes_through(call_path: tuple[Position, ...], parts: tuple[str, ...]) -> bool:
    files = (position.code.co_filename.replace("\\", "/") for position in call_path)
    return any(part in file for file in files for part in parts)


def _is_idle_worker(call_path: tuple[Position, ...]) -> bool:
    return bool(call_path) and call_path[0].code.co_name == "_worker" and not users_part(call_path)


def _may_wake_others(call_path: tuple[Position, ...]) -> bool:
    """The user's own threads, pool workers and timers; not Ray's or a library's housekeeping."""
    if any(owner(position.code.co_filename) == "ray" for position in call_path):
        return False
    names = {position.code.co_name for position in call_path}
    is_timer = len(call_path) > 2 and call_path[-3].code is threading.Timer.run.__code__
    return bool(users_part(call_path)) or is_timer or bool(names & {"_worker", "worker"})
