"""Follow one thread from wait to wait: do its waits get answers, or only run out?"""

import math
import os
from collections import deque
from enum import Enum, auto
from types import CodeType
from typing import NamedTuple

from otel_tune.model.evidence import Wait
from otel_tune.probe.loops import Loop, all_loops, names_on_line, users_loops
from otel_tune.probe.ownership import is_standard, package_of
from otel_tune.probe.stacks import Position, users_part
from otel_tune.probe.syscalls import Syscall, current_syscall, tcp_bytes

# Above what log lines, liveness pings and error pages move, below the slowest useful transfer.
BYTES_A_SECOND = 4000
# A loop that has slept this often among its latest waits is retrying, so its answers are refusals.
RECENT_WAITS = 16
MIN_RETRIES = 3
# Not all of its waits, since a sample may meet a `for` loop anywhere in what it calls. Not half,
# around which the answer for two waits in turn would change with every sample.
FOR_LOOP_SHARE = 0.45
# Fewer than any standstill takes to become a stall.
LONG_WAIT_SAMPLES = 6
MAX_LINES = 2000
# How long before the first sample a wait may have begun.
_FIRST_SAMPLE_WITHIN = 2.0

Place = tuple[Position, ...]


class Step(Enum):
    """What a thread has done since the last sample."""

    NOTHING = auto()
    REPEATED_A_WAIT = auto()
    MOVED_ON = auto()
    USED_THE_NETWORK = auto()


class _OpenWait(NamedTuple):
    call: Syscall
    place: Place
    on_socket: bool
    seen_at: float
    earliest_timeout: float
    transferred: dict[int, int]
    """Bytes by socket, when it was first seen."""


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

    def sample(self, now: float, place: Place, woke: bool) -> Step:
        before = now - _FIRST_SAMPLE_WITHIN if self._sampled_at is None else self._sampled_at
        self._sampled_at = now
        ended = self._open
        if ended and not woke and ended.place == place:
            if ended.call.has_timeout is None:  # It may have been caught on its way to sleep.
                self._open = self._look(place, before, now)
            self._quiet_samples += 1
            return Step.NOTHING
        was_long, self._quiet_samples = self._quiet_samples >= LONG_WAIT_SAMPLES, 0
        self._open = self._look(place, before, now)
        if ended and _awaits_child_with_timeout(ended) and _awaits_child_with_timeout(self._open):
            return Step.NOTHING
        step = self._outcome(ended, now) if ended else Step.NOTHING
        # A signal, or py-spy's look at a stall, wakes a thread once and sends it back to its wait.
        if ended and was_long and ended.place == place and not self._repeats:
            step = Step.REPEATED_A_WAIT
        if self._reached_new_line(place) and ended and step is Step.REPEATED_A_WAIT:
            step = Step.MOVED_ON
        if ended and step is Step.REPEATED_A_WAIT:
            self._repeating_in = next(iter(all_loops(ended.place)), None)
            self._repeats += 1
            self._repeats_in_for_loop += _takes_items(ended.place, self._repeating_in)
        elif ended:
            self.start_over()
        return step

    def start_over(self) -> None:
        """The call has advanced, so the waits so far were not all that it did."""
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
        if self._repeats and not in_for_loop:
            whole = _sliced_wait(self._open.place, self._repeating_in)
            return whole or Wait(call.has_timeout, left, self._repeats)
        return Wait(call.has_timeout, left, self._repeats, in_for_loop)

    def _look(self, place: Place, began_after: float, now: float) -> _OpenWait:
        call = current_syscall(self._thread)
        on_socket = bool(call.sockets) if call else _is_in(place, "socket.py", "ssl.py")
        call = call or _guess_from_code(place)
        length = call.timeout if call.timeout is not None else 0.0 if call.has_timeout else math.inf
        earliest = (now if call.is_absolute else began_after) + length
        transferred = {descriptor: tcp_bytes(descriptor) for descriptor in call.sockets}
        return _OpenWait(call, place, on_socket, now, earliest, transferred)

    def _outcome(self, ended: _OpenWait, now: float) -> Step:
        """A wait that ends before its timeout was given what it waited for."""
        moved = sum(max(0, tcp_bytes(fd) - then) for fd, then in ended.transferred.items())
        known = ended.call.has_timeout is not None or ended.on_socket
        answered = moved or (known and not ended.call.is_sleep and now < ended.earliest_timeout)
        loops = all_loops(ended.place)
        is_retry = known and not answered and loops and not loops[0].runs_out
        self._slept_in.append(loops[0] if is_retry else None)
        if moved > BYTES_A_SECOND * (now - ended.seen_at):
            return Step.USED_THE_NETWORK
        if not answered or any(self._slept_in.count(loop) >= MIN_RETRIES for loop in loops):
            return Step.REPEATED_A_WAIT
        if ended.on_socket:
            return Step.USED_THE_NETWORK
        # A `while` loop that takes a lock or runs a command, over and over, is polling.
        polls = not all(loop.runs_out for loop in users_loops(ended.place)[:1])
        return Step.MOVED_ON if users_part(ended.place) and not polls else Step.REPEATED_A_WAIT

    def _reached_new_line(self, place: Place) -> bool:
        lines = {(position.code, position.line) for position in users_part(place) or place}
        if lines <= self._lines:
            return False
        if len(self._lines) > MAX_LINES:
            self._lines.clear()
        self._lines |= lines
        # A loop that has been seen to repeat has brief parts too, which a sample meets only rarely.
        loop = self._repeating_in
        return loop is None or loop.runs_out or loop not in all_loops(place)


def _takes_items(place: Place, loop: Loop | None) -> bool:
    """A thread pool's worker goes through its jobs as a `for` loop would."""
    return loop.runs_out if loop else any(p.code.co_name in ("_worker", "worker") for p in place)


def _sliced_wait(place: Place, repeating_in: Loop | None) -> Wait | None:
    """The one call that the user made, if the library serves it with many short waits.

    gRPC does that to look for signals, and a file lock to try again. Recursion, or a loop in
    another package than the one that was called, is a retry: a timeout limits only each try.
    """
    caller = next(iter(users_part(place)), None)
    if caller is None or caller is place[0]:
        return None
    if not all(loop.runs_out for loop in users_loops((caller,))):
        return None
    has_timeout = any("timeout" in name for name in names_on_line(caller))
    if "/grpc/" in place[0].code.co_filename:
        return Wait(has_timeout or None)
    if not has_timeout or repeating_in is None or len(set(place)) < len(place):
        return None
    called = package_of(place[place.index(caller) - 1].code.co_filename)
    return Wait(True) if called and called == package_of(repeating_in.code.co_filename) else None


def _awaits_child_with_timeout(wait: _OpenWait) -> bool:
    """`subprocess` makes that one wait out of many short sleeps."""
    return wait.call.is_sleep and _is_in(wait.place, "subprocess.py")


def _is_in(place: Place, *modules: str) -> bool:
    file = place[0].code.co_filename if place else ""
    return os.path.basename(file) in modules and is_standard(file)


def _guess_from_code(place: Place) -> Syscall:
    """What the innermost line shows, where the system does not tell."""
    names = names_on_line(place[0]) if place else set()
    if "sleep" in names:
        return Syscall(has_timeout=True, is_sleep=True)
    if _is_in(place, "threading.py") and place[0].code.co_name == "wait" and "acquire" in names:
        return Syscall(has_timeout="timeout" in names)
    return Syscall(has_timeout=None)
