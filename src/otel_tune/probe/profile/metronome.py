"""Wake at a random moment of each slot of time, and have the GIL at that moment.

A thread that merely sleeps gets the GIL when the trial next lets go of it, and so sees native calls
and misses Python. So it asks one switch interval early. If the trial keeps the GIL, it is made to
yield at the moment. If it lets go sooner, the thread shortens the interval and sleeps the rest.
"""

import os
import random
import sys
import time
from collections.abc import Iterator
from itertools import chain, compress, starmap

from otel_tune.probe.profile.timeslices import ask_for_short_timeslices
from otel_tune.probe.suspension import DEFAULT_SWITCH_INTERVAL, MIN_SUSPENSION, AwakeClock

# Nobody else would choose this, so it is known for ours if the user's code saves and restores it.
SHORT_INTERVAL = 1e-6 * 3  # As `getswitchinterval` computes it.

_guards_forks = False


class Metronome:
    """For the thread that makes it."""

    def __init__(self) -> None:
        _guard_forks()
        # On a busy core it would otherwise get to run only when the trial blocks.
        ask_for_short_timeslices()
        self._draw = random.Random().random  # The user's seeded generator is left alone.
        self._clock = AwakeClock()
        self._slot = self._moment = 0.0
        self.start_over()

    def start_over(self) -> None:
        """Time since the last moment is not counted."""
        self._slot_begins = self._clock_read_at = time.monotonic()
        self._clock.read(away_for=0.0)

    def approach(self, slot: float) -> Iterator[None] | None:
        """Sleep until shortly before the next moment. Gives the rest of the wait, if there is any.

        It is for `snapshot_of`: at any bytecode after it, the trial could take the GIL back.
        """
        self._slot, self._moment = slot, self._slot_begins + slot * self._draw()
        if (early := self._moment - DEFAULT_SWITCH_INTERVAL - time.monotonic()) > 0:
            time.sleep(early)
        # If a call has kept the GIL past the moment, this is its end, and the place to look.
        if (left := self._moment - time.monotonic()) <= 0:
            return None
        shorten = _switch(DEFAULT_SWITCH_INTERVAL, SHORT_INTERVAL)
        restore = _switch(SHORT_INTERVAL, DEFAULT_SWITCH_INTERVAL)
        return chain(shorten, map(time.sleep, [left]), restore)

    def elapsed(self) -> float:
        """The seconds that the moment stands for: its slot, and any that it has missed."""
        now, slot = time.monotonic(), self._slot
        if now - self._clock_read_at >= MIN_SUSPENSION and self._was_suspended():
            self._slot_begins = now
        seconds = slot * max(1, (now - self._slot_begins) // slot)
        self._slot_begins += seconds
        return seconds

    def _was_suspended(self) -> bool:
        before = self._clock.suspensions
        self._clock.read(away_for=self._moment - self._clock_read_at)
        self._clock_read_at = time.monotonic()
        return self._clock.suspensions != before


def restore_switch_interval() -> None:
    list(_switch(SHORT_INTERVAL, DEFAULT_SWITCH_INTERVAL))


def _switch(old: float, new: float) -> Iterator[None]:
    """When it is read, it sets the interval if that is `old`. So one that the user chose stays."""
    is_old = map(old.__eq__, starmap(sys.getswitchinterval, [()]))
    return map(sys.setswitchinterval, compress([new], is_old))


def _guard_forks() -> None:
    """A child that is forked while the interval is short would keep it so."""
    global _guards_forks
    if not _guards_forks and hasattr(os, "register_at_fork"):
        _guards_forks = True
        os.register_at_fork(after_in_child=restore_switch_interval)
