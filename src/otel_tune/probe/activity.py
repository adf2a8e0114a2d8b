"""Decide, sample by sample, whether a call is getting anywhere.

Using the CPU, moving data and getting answers are progress. Going from one wait to the next is not,
and neither is a helper thread that ticks beside the user's.
"""

import contextlib
import os
import threading
import time
from typing import NamedTuple

import psutil

from otel_tune.model.evidence import Wait
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.loops import Loop, users_loops
from otel_tune.probe.ownership import owner
from otel_tune.probe.process_stats import own_children
from otel_tune.probe.procfs import Scheduling, bytes_moved, cpu_by_thread, scheduling, wait_of
from otel_tune.probe.stacks import Position, current_frames, positions, users_part
from otel_tune.probe.waits import BYTES_PER_SECOND, Step, WaitTracker

# Shares of one core. Polling and heartbeats stay well under the first; a helper thread that works
# in bursts stays under the second.
BUSY = 0.05
HELPER_BUSY = 0.6
# Native pools, as in TensorFlow or Arrow, count together. Ray's own threads use about 0.01.
POOL_BUSY = 0.15
# On a crowded machine bursts stretch, so then only a thread that never sleeps counts.
NEVER_SLEEPS = 0.95
# Seconds on a core at a time. A thread that wakes only to sleep again needs far less.
MIN_WORKING_TURN = 0.001
# A loop that passes through more functions than this is doing work, not waiting for a flag.
MAX_SPIN_PLACES = 4
# Following a thread's waits takes several system calls a sample.
MAX_FOLLOWED_THREADS = 8
_UNBORN = Scheduling(0.0, 0.0, 0)
_LOADER_FILES = ("/multiprocessing/", "/dataloader.py")
_JOIN_FILES = ("/concurrent/futures/", "/multiprocessing/pool.py", "/joblib/")


class Reading(NamedTuple):
    at: float
    threads: dict[int, Scheduling]
    call_paths: dict[int, tuple[Position, ...]]
    moved: dict[int, int]
    children: dict[int, tuple[float, int]]
    """CPU seconds and bytes moved, by pid."""
    is_per_thread: bool
    """If not, the whole process's CPU time stands in for that of the user's thread."""


class ActivityMeter:
    """Follows one call on one thread."""

    def __init__(self, thread: threading.Thread, began: float, gpu: GpuMeter) -> None:
        self.thread = thread
        self.still_since = self.spinning_since = began
        self.advancing_by = ""
        self.call_path: tuple[Position, ...] = ()
        self.children: tuple[int, ...] = ()
        self._id = thread.native_id or 0
        self._gpu = gpu
        self._last: Reading | None = None
        self._loop: Loop | None = None
        self._spin_places: set[tuple[object, ...]] = set()
        self._helpers: set[int] = set()
        self._waits = WaitTracker(self._id)
        self._others_waits: dict[int, WaitTracker] = {}

    def sample(self, now: float) -> None:
        before, self._last = self._last, self._read(now)
        self.call_path = self._last.call_paths.get(self._id, ())
        self.children = tuple(self._last.children)
        loop_before, self._loop = self._loop, next(iter(users_loops(self.call_path)), None)
        if before is None:
            return
        same_while = self._loop is not None and self._loop == loop_before and not self._loop.is_for
        if self._is_busy(before, self._last):
            self._stirred(now)
            self._spin_places.add(tuple(position.code for position in self.call_path))
            if same_while and len(self._spin_places) <= MAX_SPIN_PLACES:
                self.advancing_by = self._moves_data(before, self._last)
                if self.advancing_by:
                    self._advanced(now, self.advancing_by)
            else:
                self._advanced(now, "computing")
        elif reason := self._progress(before, self._last):
            self._advanced(now, reason)
        else:
            self.advancing_by = ""
            self.spinning_since = now

    def resumed(self) -> None:
        """Stopping a process wakes all its threads, which must not pass for progress."""
        self._last = None
        for tracker in (self._waits, *self._others_waits.values()):
            tracker.forget_wait()

    def waits(self, now: float) -> tuple[Wait | None, tuple[Wait, ...]]:
        """That of the user's thread, and those of the threads that may be working for it."""
        others = (tracker.describe(now) for tracker in self._others_waits.values())
        return self._waits.describe(now), tuple(wait for wait in others if wait)

    def is_deadlocked(self) -> bool:
        """Whether it waits without a timeout, and nobody who could wake it is due to wake."""
        if self._last is None:
            return False
        pid = os.getpid()
        children = [wait_of(child, child) for child in self.children]
        others = [
            wait_of(pid, thread)
            for thread, call_path in self._last.call_paths.items()
            if thread != self._id and thread not in self._helpers and _may_wake_others(call_path)
        ]
        if "other" in children or "other" in others or "poll" in others:
            return False
        own = wait_of(pid, self._id)
        if not children:
            return own == "untimed"
        if _passes_through(self.call_path, _JOIN_FILES):  # A pool's idle workers wait untimed too.
            return own == "untimed" and set(children) == {"untimed"}
        # A data loader polls for what its stuck child will never send.
        for_child = own in ("untimed", "child") or _passes_through(self.call_path, _LOADER_FILES)
        return for_child and "untimed" in children

    def _stirred(self, now: float) -> None:
        self.still_since = now
        for tracker in (self._waits, *self._others_waits.values()):
            tracker.start_over()

    def _advanced(self, now: float, reason: str) -> None:
        self._stirred(now)
        self.spinning_since = now
        self.advancing_by = reason
        self._spin_places.clear()
        self._helpers.clear()

    def _is_busy(self, before: Reading, now: Reading) -> bool:
        return self._share(self._id, before, now) >= (BUSY if now.is_per_thread else HELPER_BUSY)

    def _progress(self, before: Reading, now: Reading) -> str:
        """Why a thread that hardly uses the CPU is advancing all the same."""
        step = self._waits.sample(now.at, self.call_path, self._woke(self._id, before, now))
        if step is Step.USED_THE_NETWORK:
            return "network traffic"
        if step is Step.MOVED_ON:
            return "moving through its code"
        if reason := self._moves_data(before, now):
            return reason
        joins = _passes_through(self.call_path, _JOIN_FILES) or any(
            position.code.co_name == "join" for position in self.call_path
        )
        native = now.threads.keys() - now.call_paths.keys()
        ran = sum(now.threads[t].ran - before.threads.get(t, _UNBORN).ran for t in native)
        if ran >= POOL_BUSY * (now.at - before.at):
            return "its threads"
        others = now.threads.keys() - native - {self._id}
        if any(self._works(thread, before, now, joins) for thread in others):
            return "its threads"
        return "its threads" if self._others_move(others, before, now, joins) else ""

    def _moves_data(self, before: Reading, now: Reading) -> str:
        seconds = now.at - before.at
        if now.moved[self._id] - before.moved.get(self._id, 0) > BYTES_PER_SECOND * seconds:
            return "reading or writing"
        spent = [
            (
                cpu - before.children.get(pid, (0.0, 0))[0],
                # What a new child has read so far is mostly its own program.
                moved - before.children.get(pid, (0.0, moved))[1],
            )
            for pid, (cpu, moved) in now.children.items()
        ]
        if sum(cpu for cpu, _ in spent) > BUSY * seconds or any(
            moved > BYTES_PER_SECOND * seconds for _, moved in spent
        ):
            return "its child processes"
        return "its GPU" if self._gpu.is_busy({os.getpid(), *now.children}, seconds) else ""

    def _works(self, thread: int, before: Reading, now: Reading, joined: bool) -> bool:
        share = self._share(thread, before, now)
        ran = now.threads[thread].ran - before.threads.get(thread, _UNBORN).ran
        if ran >= HELPER_BUSY * (now.at - before.at) or share >= NEVER_SLEEPS:
            return True
        moved = now.moved.get(thread, 0) - before.moved.get(thread, 0)
        return joined and (share >= BUSY or moved > BYTES_PER_SECOND * (now.at - before.at))

    def _others_move(self, others: set[int], before: Reading, now: Reading, joined: bool) -> bool:
        """Follow the waits of the threads that it joins, or that have a job with an end."""
        known, self._others_waits, moved = self._others_waits, {}, False
        for thread in sorted(others):
            call_path, woke = now.call_paths[thread], self._woke(thread, before, now)
            if not _may_wake_others(call_path):
                continue
            if not joined and not all(loop.runs_out for loop in users_loops(call_path)):
                self._helpers |= {thread} if woke else set()
            elif len(self._others_waits) < MAX_FOLLOWED_THREADS and not _is_idle_worker(call_path):
                tracker = self._others_waits[thread] = known.get(thread) or WaitTracker(thread)
                step = tracker.sample(now.at, call_path, woke)
                moved |= step in (Step.MOVED_ON, Step.USED_THE_NETWORK)
        return moved

    @staticmethod
    def _share(thread: int, before: Reading, now: Reading) -> float:
        """Of the time, how much it ran or would have run given a core."""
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
        frames = current_frames()
        call_paths = {
            thread.native_id: positions(frames.get(thread.ident))
            for thread in threading.enumerate()
            if thread.ident and thread.native_id and not thread.name.startswith("otel-tune")
        }
        del frames
        call_paths.pop(threading.get_native_id(), None)
        pid = os.getpid()
        per_thread = cpu_by_thread() or _cpu_by_thread_portably(self._id)
        cpu = per_thread or {self._id: time.process_time() - time.thread_time()}
        cpu.pop(threading.get_native_id(), None)
        threads = {thread: Scheduling(seconds, 0.0, 0) for thread, seconds in cpu.items()}
        # A thread that was computing a moment ago needs no other excuse.
        thorough = self.advancing_by != "computing"
        moved = {}
        for thread in {self._id, *call_paths} if thorough else {self._id}:
            moved[thread] = bytes_moved(pid, thread)
        for thread in threads.keys() & {self._id, *call_paths}:
            if exact := scheduling(pid, thread):
                threads[thread] = exact._replace(ran=threads[thread].ran)
        children = _children() if thorough else {}
        return Reading(now, threads, call_paths, moved, children, bool(per_thread))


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
