"""Keep a trace within its budget of spans, however long it runs.

Half the budget goes to the first spans, or less if they come in a burst. Later ones are merged
in windows that keep doubling, each of which costs two spans: its sums, and its slowest member. A
tenth is kept for failures and findings.

Many trials can be too much for the driver together, so a run also has a rate limit on spans. When
that is reached, routine steps are merged.

The spans of nested processes and of sections are paid for with some of the windows.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

# So many doublings cover a billion spans.
DOUBLINGS = 24
# A span costs the driver some 100 µs, and Tune needs only twenty times that for a result. So a
# trace that spends this share of its budget within this many seconds begins to merge at once.
BURST_SHARE = 0.05
BURST_SECONDS = 2.0
MIN_WINDOW = 2.0
# One trace's budget in this many seconds: by default 100 spans a second.
REFILL_SECONDS = 30.0


@dataclass(slots=True)
class Window(Generic[T]):
    """Consecutive spans that are sent as one merged span, plus the slowest of them."""

    start: float
    end: float
    room: float
    """How many spans fill it."""
    slowest: T | None = None
    slowest_seconds: float = -1.0
    spans: int = 0
    counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def is_full(self) -> bool:
        return self.spans >= self.room and self.end - self.start >= MIN_WINDOW

    def add(self, label: str, seconds: float, spans: int = 1) -> None:
        self.spans += spans
        self.counts[label] += spans
        self.seconds[label] += seconds


class TokenBucket:
    """A token bucket on the run's own clock, so that a replay makes the same spans."""

    def __init__(self, spans: int) -> None:
        self._capacity = self._left = float(spans)
        self._at = 0.0

    def take(self, spans: int, at: float, spare: float = 0.0) -> bool:
        """`spare` is the share of the bucket that must be left afterwards."""
        if at > self._at:
            earned = (at - self._at) * self._capacity / REFILL_SECONDS
            self._left, self._at = min(self._capacity, self._left + earned), at
        if self._left < spans + spare * self._capacity:
            return False
        self._left -= spans
        return True


class Budget(Generic[T]):
    """How many more spans one trace may have. `vital` ones may draw on a reserve."""

    def __init__(self, spans: int) -> None:
        self.dropped = 0
        self.plain = spans // 2
        """How many ordinary spans are still allowed."""
        self._vital = spans // 10
        # Three spans are left for the root and the last window.
        self._windows = (spans - self.plain - self._vital - 3) // 2
        self._windows_of_a_size = max(1, self._windows // DOUBLINGS)
        self._burst = max(50, int(spans * BURST_SHARE))
        self._burst_began, self._in_burst = 0.0, 0
        self._closed = 0
        self._window: Window[T] | None = None

    def admits(self, spans: int = 1, *, vital: bool = False) -> bool:
        if self.plain >= spans:
            self.plain -= spans
            return True
        self.plain = 0
        if vital and self._vital >= spans:
            self._vital -= spans
            return True
        self.dropped += vital
        return False

    def set_aside(self, share: float = 0.5) -> int:
        """Give up a share of the windows that are left, and return how many spans that frees."""
        windows = int(max(0, self._windows - self._closed - 1) * share)
        self._windows -= windows
        self._windows_of_a_size = max(1, self._windows // DOUBLINGS)
        return 2 * windows

    def pace(self, at: float) -> None:
        """Note an ordinary span at this time."""
        if at - self._burst_began > BURST_SECONDS:
            self._burst_began, self._in_burst = at, 0
        self._in_burst += 1
        if self._in_burst > self._burst:
            self.plain = 0

    def merge(self, member: T | None, start: float, end: float) -> Window[T]:
        window = self._window
        if window is None:
            room = 8 << (self._closed // self._windows_of_a_size)
            is_last = self._closed >= self._windows
            window = self._window = Window(start, end, math.inf if is_last else room)
        if member is not None and end - start > window.slowest_seconds:
            window.slowest, window.slowest_seconds = member, end - start
        if start < window.start:
            window.start = start
        if end > window.end:
            window.end = end
        return window

    def take_window(self, *, early: bool = False) -> Window[T] | None:
        """Take the window if it is full. Use `early` for the last, or after `admits(2)`."""
        window = self._window
        if window is None:
            return None
        if not (early or window.is_full()):
            return None
        self._window = None
        self._closed += 1
        return window
