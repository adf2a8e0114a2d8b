"""Wake at a random moment of each slot of time, and get the GIL at that moment.

A thread that merely sleeps gets the GIL when the trial next lets go of it, and so sees native calls
and misses Python. So it wakes a little early, and shortens the switch interval until the moment.
"""

import os
import random
import sys
import time

from otel_tune.probe.suspension import DEFAULT_SWITCH_INTERVAL, AwakeClock

# Nobody else would choose this, so it is known for ours if the user's code saves and restores it.
SHORT_INTERVAL = 21e-6
# Getting the GIL for the early waking can take one default interval.
LEAD = DEFAULT_SWITCH_INTERVAL + 0.001


def restore_switch_interval() -> None:
    # The interpreter keeps whole microseconds.
    if abs(sys.getswitchinterval() - SHORT_INTERVAL) < 0.5e-6:
        sys.setswitchinterval(DEFAULT_SWITCH_INTERVAL)


_guards_forks = False


def _guard_forks() -> None:
    """A child that is forked while the interval is short would keep it so."""
    global _guards_forks
    if not _guards_forks and hasattr(os, "register_at_fork"):
        _guards_forks = True
        os.register_at_fork(after_in_child=restore_switch_interval)


class Metronome:
    """For one thread."""

    def __init__(self) -> None:
        _guard_forks()
        self._draw = random.Random().random  # The user's seeded generator is left alone.
        self._clock = AwakeClock()
        self._slot_begins = self._slot = self._pause = 0.0
        self.start_over()

    def start_over(self) -> None:
        """Time since the last beat is not counted."""
        self._slot_begins = self._clock.read(away_for=0.0)

    def wait(self, slot: float) -> None:
        """Until the moment. Look at the stacks first of all, and then call `elapsed`."""
        self._slot, now = slot, self._clock.read(away_for=0.0)
        self._pause = max(0.0, self._slot_begins + slot * self._draw() - now)
        moment = time.monotonic() + self._pause
        if self._pause > LEAD:
            time.sleep(self._pause - LEAD)
        # An interval that the user has chosen is left as it is.
        if sys.getswitchinterval() == DEFAULT_SWITCH_INTERVAL:
            sys.setswitchinterval(SHORT_INTERVAL + 0.1e-6)
        try:
            # If a call has kept the GIL past the moment, this is its end, and the place to look.
            if (left := moment - time.monotonic()) > 0:
                time.sleep(left)
        finally:
            restore_switch_interval()

    def elapsed(self) -> float:
        """The seconds that the sample stands for: its slot, and any whose moment it has missed."""
        late = (self._clock.read(away_for=self._pause) - self._slot_begins) / self._slot
        slots = max(1, int(late))
        self._slot_begins += slots * self._slot
        return slots * self._slot
