"""The clock that stamps a run's events. It stands still while the process is suspended.

A closed laptop stops the monotonic clock by itself, but SIGSTOP (`scontrol suspend`, Ctrl-Z,
`docker pause`) does not. Every rule would take such a gap for a stall or a slow call.
"""

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from otel_tune.model.events import ClockShifted

# Our threads read the clock twice a second, so a gap this long means that none of them ran.
MIN_SUSPENSION = 3.0
CHECK_EVERY = 0.4
# The process may have run for this much of a gap before it was stopped.
RAN_BEFORE_STOP = 1.0
# A smaller difference from the wall clock is not worth a record.
MIN_SHIFT = 2.0


class Activity(NamedTuple):
    """Counters that stand still only if the whole process does."""

    cpu_seconds: float
    context_switches: int

    @staticmethod
    def read() -> "Activity":
        return Activity(time.process_time(), _context_switches())

    def was_stopped(self, earlier: "Activity", gap: float) -> bool:
        """Tell a suspension from C code holding the GIL, whose waiters wake at each interval."""
        wakes_of_one_waiter = gap / sys.getswitchinterval()
        return (
            self.cpu_seconds - earlier.cpu_seconds < gap / 4
            and self.context_switches - earlier.context_switches < 0.75 * wakes_of_one_waiter
        )


if sys.platform == "win32":

    def _context_switches() -> int:
        return 0

else:
    import resource

    def _context_switches() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


class RunClock:
    """Seconds since the run began, less the time for which the process was suspended."""

    def __init__(self, emit: Callable[[ClockShifted], None], lead: float = 0.0) -> None:
        """`lead` is how long ago the run began."""
        moment = time.monotonic()
        self.started_unix = round(time.time() - lead, 6)
        self._emit = emit
        self._lock = threading.RLock()  # A finalizer or signal handler may read the clock too.
        self._state = (moment - lead, math.inf)
        """The monotonic time of the run's zero, and of the next check, as one atomic value."""
        self._checked = (moment, Activity.read())
        self._earlier_origins: deque[tuple[float, float]] = deque(maxlen=16)
        """When each suspension ended, and the origin before it."""
        self._emitted_shift = 0.0

    def watch_for_suspensions(self) -> None:
        """From now on, some thread must read the clock every second or so."""
        with self._lock:
            self._checked = (time.monotonic(), Activity.read())
            self._state = (self._state[0], self._checked[0] + CHECK_EVERY)

    def now(self) -> float:
        """Seconds since the run began."""
        # In this order, so that a stop between the two lines leads to a check.
        origin, next_check = self._state
        moment = time.monotonic()
        if moment > next_check:
            origin, moment = self._check()
        # The same as `round(..., 6)`, which is slower because it goes through a decimal string.
        return int((moment - origin) * 1e6 + 0.5) / 1e6

    def converter(self) -> Callable[[float], float]:
        """Gives the run's time for readings of `time.monotonic()` that were taken before now."""
        self.now()
        with self._lock:
            origin, earlier = self._state[0], tuple(self._earlier_origins)
        if not earlier:
            return origin.__rsub__
        return lambda moment: moment - next((was for end, was in earlier if moment < end), origin)

    def _check(self) -> tuple[float, float]:
        with self._lock:
            moment, activity, origin = time.monotonic(), Activity.read(), self._state[0]
            then, activity_then = self._checked
            gap = moment - then
            stopped = gap >= MIN_SUSPENSION and activity.was_stopped(activity_then, gap)
            if stopped:
                # Any reading from the second half of the gap was taken after the process woke.
                self._earlier_origins.append((then + gap / 2, origin))
                origin += gap - RAN_BEFORE_STOP
            self._checked, self._state = (moment, activity), (origin, moment + CHECK_EVERY)
            at = moment - origin
            shift = time.time() - self.started_unix - at - self._emitted_shift
            if stopped or abs(shift) >= MIN_SHIFT:
                self._emitted_shift += shift
                self._emit(ClockShifted(round(at, 6), round(shift, 6), stopped))
            return origin, moment
