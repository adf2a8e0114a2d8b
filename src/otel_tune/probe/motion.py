"""Decide, sample by sample, whether a call is getting anywhere.

Every doubt counts as progress, with two exceptions. A `while` loop that only sleeps is polling,
and a thread beside the user's that ticks in one is a helper.
"""

import contextlib
import os
import threading
from typing import NamedTuple

import psutil

from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.procfs import Scheduling, bytes_moved, cpu_by_thread, scheduling, wait_of
from otel_tune.probe.stacks import (
    Loop,
    Position,
    current_frames,
    loops_around,
    owner,
    positions,
    users_part,
)
from otel_tune.probe.vitals import own_children

# Shares of one core. Polling and heartbeats stay well under the first; a helper thread that works
# in bursts stays under the second.
BUSY = 0.05
HELPER_BUSY = 0.6
# Native pools, as in TensorFlow or Arrow, count together. Ray's own threads use about 0.01.
POOL_BUSY = 0.15
# On a crowded machine bursts stretch, so then only a thread that never sleeps counts.
NEVER_SLEEPS = 0.95
# Above what log lines and liveness pings move, below the slowest useful transfer.
BYTES_A_SECOND = 4000
# A loop that passes through more functions than this is doing work, not waiting for a flag.
MOST_SPIN_PLACES = 4
_UNBORN = Scheduling(0.0, 0.0, 0)
_NETWORK_FILES = ("socket.py", "ssl.py", "client.py", "response.py")
_LOADER_FILES = ("/multiprocessing/", "/dataloader.py")
_JOIN_FILES = ("/concurrent/futures/", "/multiprocessing/pool.py", "/joblib/")


class Reading(NamedTuple):
    at: float
    threads: dict[int, Scheduling]
    places: dict[int, tuple[Position, ...]]
    moved: dict[int, int]
    children: dict[int, tuple[float, int]]
    """CPU seconds and bytes moved, by pid."""


class MotionSensor:
    """Follows one call on one thread."""

    def __init__(self, thread: threading.Thread, began: float, gpu: GpuMeter) -> None:
        self.thread = thread
        self.still_since = self.spinning_since = began
        self.advancing_by = ""
        self.place: tuple[Position, ...] = ()
        self.children: tuple[int, ...] = ()
        self._id = thread.native_id or 0
        self._gpu = gpu
        self._last: Reading | None = None
        self._loop: Loop | None = None
        self._spin_places: set[tuple[object, ...]] = set()
        self._helpers: set[int] = set()

    def sample(self, now: float) -> None:
        before, self._last = self._last, self._read(now)
        self.place = self._last.places.get(self._id, ())
        self.children = tuple(self._last.children)
        loop_before, self._loop = self._loop, next(iter(loops_around(self.place)), None)
        if before is None:
            self._advanced(now, "")
            return
        same_while = self._loop is not None and self._loop == loop_before and not self._loop.is_for
        if self._share(self._id, before, self._last) >= BUSY:
            self.still_since = now
            self._spin_places.add(tuple(position.code for position in self.place))
            if same_while and len(self._spin_places) <= MOST_SPIN_PLACES:
                self.advancing_by = self._moves_data(before, self._last)
                if self.advancing_by:
                    self._advanced(now, self.advancing_by)
            else:
                self._advanced(now, "computing")
        elif reason := self._progress(before, self._last, same_while):
            self._advanced(now, reason)
        else:
            self.advancing_by = ""
            self.spinning_since = now

    def is_deadlocked(self) -> bool:
        """Whether it waits without a timeout, and nobody who could wake it is due to wake."""
        if self._last is None:
            return False
        pid = os.getpid()
        children = [wait_of(child, child) for child in self.children]
        others = [
            wait_of(pid, thread)
            for thread, place in self._last.places.items()
            if thread != self._id and thread not in self._helpers and _may_wake_others(place)
        ]
        if "other" in children or "other" in others or "poll" in others:
            return False
        own = wait_of(pid, self._id)
        if not children:
            return own == "untimed"
        if _passes_through(self.place, _JOIN_FILES):  # A pool's idle workers wait untimed too.
            return own == "untimed" and set(children) == {"untimed"}
        # A data loader polls for what its stuck child will never send.
        for_child = own in ("untimed", "child") or _passes_through(self.place, _LOADER_FILES)
        return for_child and "untimed" in children

    def _advanced(self, now: float, reason: str) -> None:
        self.still_since = self.spinning_since = now
        self.advancing_by = reason
        self._spin_places.clear()
        self._helpers.clear()

    def _progress(self, before: Reading, now: Reading, same_while: bool) -> str:
        """Why a thread that hardly uses the CPU is advancing all the same."""
        if reason := self._moves_data(before, now):
            return reason
        if not same_while and self._steps_on(self._id, before, now):
            return "moving through its code"
        joins = _passes_through(self.place, _JOIN_FILES) or any(
            position.code.co_name == "join" for position in self.place
        )
        native = now.threads.keys() - now.places.keys()
        ran = sum(now.threads[t].ran - before.threads.get(t, _UNBORN).ran for t in native)
        if ran >= POOL_BUSY * (now.at - before.at):
            return "its threads"
        for thread in now.threads.keys() - native - {self._id}:
            if self._works(thread, before, now, joins):
                return "its threads"
        return ""

    def _moves_data(self, before: Reading, now: Reading) -> str:
        seconds = now.at - before.at
        if now.moved[self._id] - before.moved.get(self._id, 0) > BYTES_A_SECOND * seconds:
            return "reading or writing"
        file = self.place[0].code.co_filename if self.place else ""
        if file.endswith(_NETWORK_FILES) and self._woke(self._id, before, now):
            return "network traffic"
        spent = [
            (
                cpu - before.children.get(pid, (0.0, 0))[0],
                moved - before.children.get(pid, (0, 0))[1],
            )
            for pid, (cpu, moved) in now.children.items()
        ]
        if sum(cpu for cpu, _ in spent) > BUSY * seconds or any(
            moved > BYTES_A_SECOND * seconds for _, moved in spent
        ):
            return "its child processes"
        return "its GPU" if self._gpu.is_busy({os.getpid(), *now.children}, seconds) else ""

    def _works(self, thread: int, before: Reading, now: Reading, joined: bool) -> bool:
        share = self._share(thread, before, now)
        place = now.places.get(thread, ())
        ran = now.threads[thread].ran - before.threads.get(thread, _UNBORN).ran
        if ran >= HELPER_BUSY * (now.at - before.at) or share >= NEVER_SLEEPS:
            return True
        if not place or not (joined or users_part(place)) or not self._woke(thread, before, now):
            return False
        moved = now.moved.get(thread, 0) - before.moved.get(thread, 0)
        if joined and (share >= BUSY or moved > BYTES_A_SECOND * (now.at - before.at)):
            return True
        if joined and place[0].code.co_filename.endswith(_NETWORK_FILES):
            return True
        if users_part(place) and all(loop.is_for for loop in loops_around(place)):
            return True
        self._helpers.add(thread)
        return False

    def _steps_on(self, thread: int, before: Reading, now: Reading) -> bool:
        place, earlier = now.places.get(thread, ()), before.places.get(thread, ())
        if (users_part(place) or place) != (users_part(earlier) or earlier):
            return True
        # Waking in the same line of a `for` loop is its next item. In a library it is polling.
        in_users_code = bool(place) and owner(place[0].code.co_filename) == "user"
        return in_users_code and self._loop is not None and self._woke(thread, before, now)

    @staticmethod
    def _share(thread: int, before: Reading, now: Reading) -> float:
        """Of the time, how much it ran or would have run given a core."""
        if thread not in now.threads:
            return 1.0
        then = before.threads.get(thread, _UNBORN)
        ran = now.threads[thread].ran - then.ran
        waited = now.threads[thread].waited - then.waited
        # On a crowded machine even a poll waits long for its instant on a core.
        return (ran + min(waited, 20 * ran)) / (now.at - before.at)

    @staticmethod
    def _woke(thread: int, before: Reading, now: Reading) -> bool:
        then, since = before.threads.get(thread), now.threads.get(thread)
        return then is None or since is None or since.ran != then.ran

    def _read(self, now: float) -> Reading:
        frames = current_frames()
        places = {
            thread.native_id: positions(frames.get(thread.ident))
            for thread in threading.enumerate()
            if thread.ident and thread.native_id and not thread.name.startswith("otel-tune")
        }
        del frames
        places.pop(threading.get_native_id(), None)
        pid = os.getpid()
        cpu = cpu_by_thread() or _cpu_by_thread_portably(self._id)
        cpu.pop(threading.get_native_id(), None)
        threads = {thread: Scheduling(seconds, 0.0, 0) for thread, seconds in cpu.items()}
        # A thread that was computing a moment ago needs no other excuse.
        thorough = self.advancing_by != "computing"
        moved = {}
        for thread in {self._id, *places} if thorough else {self._id}:
            moved[thread] = bytes_moved(pid, thread)
        for thread in threads.keys() & {self._id, *places}:
            if exact := scheduling(pid, thread):
                threads[thread] = threads[thread]._replace(waited=exact.waited)
        return Reading(now, threads, places, moved, _children() if thorough else {})


def _cpu_by_thread_portably(users_thread: int) -> dict[int, float]:
    process = psutil.Process()
    with contextlib.suppress(psutil.Error):
        cpu = {thread.id: thread.user_time + thread.system_time for thread in process.threads()}
        if users_thread in cpu:
            return cpu
    # macOS numbers threads differently in Python and psutil.
    return {users_thread: sum(process.cpu_times()[:2])}


def _children() -> dict[int, tuple[float, int]]:
    found = {}
    for child in own_children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(child)
            if process.status() != psutil.STATUS_ZOMBIE:
                found[child] = (sum(process.cpu_times()[:4]), bytes_moved(child))
    return found


def _passes_through(place: tuple[Position, ...], files: tuple[str, ...]) -> bool:
    paths = (position.code.co_filename.replace("\\", "/") for position in place)
    return any(part in path for path in paths for part in files)


def _may_wake_others(place: tuple[Position, ...]) -> bool:
    """The user's own threads, pool workers and timers; not Ray's or a library's housekeeping."""
    if any(owner(position.code.co_filename) == "ray" for position in place):
        return False
    names = {position.code.co_name for position in place}
    is_timer = len(place) > 2 and place[-3].code is threading.Timer.run.__code__
    return bool(users_part(place)) or is_timer or bool(names & {"_worker", "worker"})
