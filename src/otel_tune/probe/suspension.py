"""A clock that stands still while this process is stopped, as by Ctrl-Z or `scontrol suspend`."""

import sys
import time

if sys.platform != "win32":
    import resource

# Less than this is a busy machine, and too little to matter.
MIN_SUSPENSION = 1.0
# On a crowded machine a thread that wants the GIL gets to ask for it less often.
_SLOWEST_ASKING = 4
DEFAULT_SWITCH_INTERVAL = 0.005


class AwakeClock:
    """For one thread, which passes how long it meant to sleep each time that it reads the clock.

    It can be late because the process was stopped, or because C code held the GIL. Only in the
    second case has it been waking every few milliseconds to ask for it, which the kernel counts.
    """

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._wakes = _wakes()
        self._stopped_for = 0.0
        self._resumed_at = self._last_stop = 0.0
        self.suspensions = 0

    def read(self, away_for: float) -> float:
        now, wakes = time.monotonic(), _wakes()
        if wakes is not None and self._wakes is not None:
            # The profiler may have shortened it just now.
            interval = max(sys.getswitchinterval(), DEFAULT_SWITCH_INTERVAL)
            asking = max(0, wakes - self._wakes) * interval * _SLOWEST_ASKING
            if (stopped := now - self._read_at - away_for - asking) >= MIN_SUSPENSION:
                self._stopped_for += stopped
                self._resumed_at, self._last_stop = now, stopped
                self.suspensions += 1
        self._read_at, self._wakes = now, wakes
        return now - self._stopped_for

    def at(self, moment: float) -> float:
        """What it showed at a `time.monotonic()` that is later than all but the last suspension."""
        not_yet = min(self._last_stop, max(0.0, self._resumed_at - moment))
        return moment - self._stopped_for + not_yet


def _wakes() -> int | None:
    if sys.platform == "win32":
        return None
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
