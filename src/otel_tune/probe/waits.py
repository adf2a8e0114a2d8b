"""Follow one thread from wait to wait: do its waits get answers, or only time out?"""

import math
import os
from collections import deque
from enum import Enum, auto
from types import CodeType
from typing import NamedTuple

from otel_tune.model.evidence import Wait
from otel_tune.probe.loops import Loop, all_loops, names_on_line, users_loops
from otel_tune.probe.ownership import is_standard, package_of
from otel_tune.probe.procfs import cpu_of_thread
from otel_tune.probe.stacks import Position, users_part
from otel_tune.probe.syscalls import Syscall, current_syscall, tcp_bytes

# Above what log lines, liveness pings and error pages move, below the slowest useful transfer.
BYTES_PER_SECOND = 4000
# A loop that has slept this often among its latest waits is retrying, so its answers are refusals.
RECENT_WAITS = 16
MIN_RETRIES = 3
# The share of repeats that must be directly in a `for` loop. Not all, since a sample may land in
# anything that the loop calls. Not half, or two alternating waits would flip the answer each time.
FOR_LOOP_SHARE = 0.45
# A wait is long after this many samples, which is fewer than any stall takes.
LONG_WAIT_SAMPLES = 6
MAX_LINES = 2000
# How many of the latest repeats are reported with their times.
TIMED_REPEATS = 6
# How long before the first sample a wait may have begun.
_FIRST_SAMPLE_WITHIN = 2.0

CallPath = tuple[Position, ...]


class Step(Enum):
    """What a thread has done since the last sample."""

    NOTHING = auto()
    REPEATED_A_WAIT = auto()
    MOVED_ON = auto()
    USED_THE_NETWORK = auto()


class _OpenWait(NamedTuple):
    call: Syscall
    call_path: CallPath
    on_socket: bool
    seen_at: float
    earliest_timeout: float
    transferred: dict[int, int]
    """Bytes by socket, when it was first seen."""
    ran: float | None
    """The thread's CPU time by then."""


class WaitTracker:
    def __init__(self, thread: int) -> None:
        self._thread = thread
        self._sampled_at: float | None = None
        self._open: _OpenWait | None = None
        self._quiet_samples = 0
        self._lines: set[tuple[CodeType, int]] = set()
        self._slept_in: deque[Loop | None] = deque(maxlen=RECENT_WAITS)
        self._repeating_in: Loop | None = None
        self._repeats = self._repeats_in_for_loop = 0
        self._repeated_at: deque[float] = deque(maxlen=TIMED_REPEATS)

    def sample(self, now: float, call_path: CallPath, woke: bool) -> Step:
        before = now - _FIRST_SAMPLE_WITHIN if self._sampled_at is None else self._sampled_at
        self._sampled_at = now
        ended = self._open
        # `woke` goes by an earlier reading, and may tell of the thread's way into this same wait.
        if woke and ended and ended.ran is not None:
            woke = cpu_of_thread(self._thread) != ended.ran
        if ended and not woke and ended.call_path == call_path:
            if ended.call.has_timeout is None:  # It may have been caught on its way to sleep.
                self._open = self._read_wait(call_path, before, now)
            self._quiet_samples += 1
            return Step.NOTHING
        was_long, self._quiet_samples = self._quiet_samples >= LONG_WAIT_SAMPLES, 0
        self._open = self._read_wait(call_path, before, now)
        if ended and _awaits_child_with_timeout(ended) and _awaits_child_with_timeout(self._open):
            return Step.NOTHING
        step = self._outcome(ended, now) if ended else Step.NOTHING
        # A signal, or py-spy attaching, wakes a thread once and sends it back to its wait.
        if ended and was_long and ended.call_path == call_path and not self._repeats:
            step = Step.REPEATED_A_WAIT
        if self._reached_new_line(call_path) and ended and step is Step.REPEATED_A_WAIT:
            step = Step.MOVED_ON
        if ended and step is Step.REPEATED_A_WAIT:
            self._repeating_in = next(iter(all_loops(ended.call_path)), None)
            self._repeats += 1
            self._repeated_at.append(now)
            self._repeats_in_for_loop += _takes_items(ended.call_path, self._repeating_in)
        elif ended:
            self.start_over()
        return step

    def start_over(self) -> None:
        """The thread has computed or got an answer, so its waits were not all that it did."""
        self._repeated_at.clear()
        self._repeats, self._repeats_in_for_loop, self._repeating_in = 0, 0, None

    def forget_wait(self) -> None:
        self._open = None

    def describe(self, now: float) -> Wait | None:
        if self._open is None:
            return None
        call, left = self._open.call, None
        if call.timeout is not None and not _awaits_child_with_timeout(self._open):
            left = round(max(0.0, self._open.seen_at + call.timeout - now), 3)
        in_for_loop = self._repeats_in_for_loop > FOR_LOOP_SHARE * self._repeats
        repeats_ago = tuple(round(now - at, 3) for at in self._repeated_at)
        wait = Wait(call.has_timeout, left, self._repeats, in_for_loop, repeats_ago)
        may_be_sliced = self._repeats and not in_for_loop
        return (may_be_sliced and _sliced_wait(self._open.call_path, self._repeating_in)) or wait

    def _read_wait(self, call_path: CallPath, began_after: float, now: float) -> _OpenWait:
        for _ in range(2):  # Reading gives up the GIL, which the thread may have been waiting for.
            ran, call = cpu_of_thread(self._thread), current_syscall(self._thread)
            if cpu_of_thread(self._thread) == ran:
                break
        on_socket = bool(call.sockets) if call else _is_in(call_path, "socket.py", "ssl.py")
        call = call or _guess_from_code(call_path)
        length = call.timeout if call.timeout is not None else 0.0 if call.has_timeout else math.inf
        earliest = (now if call.is_absolute else began_after) + length
        transferred = {descriptor: tcp_bytes(descriptor) for descriptor in call.sockets}
        return _OpenWait(call, call_path, on_socket, now, earliest, transferred, ran)

    def _outcome(self, ended: _OpenWait, now: float) -> Step:
        """A wait that ends before its timeout was given what it waited for."""
        moved = sum(max(0, tcp_bytes(fd) - then) for fd, then in ended.transferred.items())
        known = ended.call.has_timeout is not None or ended.on_socket
        answered = moved or (known and not ended.call.is_sleep and now < ended.earliest_timeout)
        loops = all_loops(ended.call_path)
        is_retry = known and not answered and loops and not loops[0].runs_out
        self._slept_in.append(loops[0] if is_retry else None)
        if moved > BYTES_PER_SECOND * (now - ended.seen_at):
            return Step.USED_THE_NETWORK
        if not answered or any(self._slept_in.count(loop) >= MIN_RETRIES for loop in loops):
            return Step.REPEATED_A_WAIT
        if ended.on_socket:
            return Step.USED_THE_NETWORK
        # A `while` loop that takes a lock or runs a command, over and over, is polling.
        polls = not all(loop.runs_out for loop in users_loops(ended.call_path)[:1])
        return Step.MOVED_ON if users_part(ended.call_path) and not polls else Step.REPEATED_A_WAIT

    def _reached_new_line(self, call_path: CallPath) -> bool:
        lines = {(position.code, position.line) for position in users_part(call_path) or call_path}
        if lines <= self._lines:
            return False
        if len(self._lines) > MAX_LINES:
            self._lines.clear()
        self._lines |= lines
        # A loop that has been seen to repeat has brief parts too, which a sample meets only rarely.
        loop = self._repeating_in
        return loop is None or loop.runs_out or loop not in all_loops(call_path)


def _takes_items(call_path: CallPath, loop: Loop | None) -> bool:
    """A thread pool's worker goes through its jobs as a `for` loop would."""
    return (
        loop.runs_out if loop else any(p.code.co_name in ("_worker", "worker") for p in call_path)
    )


def _sliced_wait(call_path: CallPath, repeating_in: Loop | None) -> Wait | None:
    """The one call that the user made, if the library serves it with many short waits.

    gRPC does that to look for signals, and a file lock to try again. Recursion, or a loop in
    another package than the one that was called, is a retry: a timeout limits only each try.
    """
    caller = next(iter(users_part(call_path)), None)
    if caller is None or caller is call_path[0]:
        return None
    if not all(loop.runs_out for loop in users_loops((caller,))):
        return None
    has_timeout = any("timeout" in name for name in names_on_line(caller))
    if "/grpc/" in call_path[0].code.co_filename:
        return Wait(has_timeout or None)
    if not has_timeout or repeating_in is None or len(set(call_path)) < len(call_path):
        return None
    called = package_of(call_path[call_path.index(caller) - 1].code.co_filename)
    return Wait(True) if called and called == package_of(repeating_in.code.co_filename) else None


def _awaits_child_with_timeout(wait: _OpenWait) -> bool:
    """`subprocess` makes that one wait out of many short sleeps."""
    return wait.call.is_sleep and _is_in(wait.call_path, "subprocess.py")


def _is_in(call_path: CallPath, *modules: str) -> bool:
    file = call_path[0].code.co_filename if call_path else ""
    return os.path.basename(file) in modules and is_standard(file)


def _guess_from_code(call_path: CallPath) -> Syscall:
    """What the innermost line shows, where the system does not tell."""
    names = names_on_line(call_path[0]) if call_path else set()
    if "sleep" in names:
        return Syscall(has_timeout=True, is_sleep=True)
    if (
        _is_in(call_path, "threading.py")
        and call_path[0].code.co_name == "wait"
        and "acquire" in names
    ):
        return Syscall(has_timeout="timeout" in names)
    return Syscall(has_timeout=None)
