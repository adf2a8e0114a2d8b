"""Where the driver's own time has gone."""

from collections import deque
from dataclasses import dataclass, replace

from otel_tune.model.events import DriverCall, Heartbeat, OpenCall, Work
from otel_tune.model.evidence import Stack
from otel_tune.util.text import duration

# A driver this busy is the reason that nothing starts, whatever else is true.
DRIVER_BOUND = 0.8


@dataclass(slots=True)
class Culprit:
    name: str
    work: Work
    calls: int = 0
    seconds: float = 0.0
    """Not counting calls made inside it."""
    longest: float = 0.0
    """Of the calls that were timed singly, and likewise without those inside it."""
    stack: Stack = ()
    is_estimate: bool = False
    """It, or a call inside it, has been timed in only some turns of the loop."""

    @property
    def shown_seconds(self) -> str:
        return "about " * self.is_estimate + duration(self.seconds)

    @property
    def shown_calls(self) -> str:
        return "about " * self.is_estimate + f"{self.calls:,}"


class DriverLoad:
    def __init__(self) -> None:
        self.culprits: dict[str, Culprit] = {}
        self.waited = 0.0
        self.busy_share = 0.0
        """Of the time between the last two heartbeats."""
        self.last_heartbeat = 0.0
        self.open_call: OpenCall | None = None
        self.stack_unchanged_since = 0.0
        self._recent: deque[DriverCall] = deque(maxlen=64)
        self._inner_seconds: dict[int, float] = {}
        """By depth, of the calls whose caller has not yet returned."""

    @property
    def busy(self) -> float:
        return sum(culprit.seconds for culprit in self.culprits.values())

    def ranked(self) -> list[Culprit]:
        return sorted(self.culprits.values(), key=lambda culprit: culprit.seconds, reverse=True)

    def totals(self) -> list[Culprit]:
        """As `ranked`, for a reader: a call that has not returned counts too."""
        totals = map(self._total, self.culprits.values())
        return sorted(totals, key=lambda culprit: culprit.seconds, reverse=True)

    def busiest_between(self, start: float, end: float) -> str | None:
        """The culprit whose recent slow calls fill at least half of this stretch."""
        overlap: dict[str, float] = {}
        inner: dict[int, float] = {}
        for call in self._recent:
            whole = max(0.0, min(end, call.at) - max(start, call.at - call.seconds))
            own = whole - inner.pop(call.depth + 1, 0.0)
            overlap[call.culprit] = overlap.get(call.culprit, 0.0) + own
            if call.depth:
                inner[call.depth] = inner.get(call.depth, 0.0) + whole
        name = max(overlap, key=overlap.__getitem__, default=None)
        return name if name and overlap[name] >= (end - start) / 2 else None

    def heartbeat(self, event: Heartbeat) -> None:
        self.waited += event.waited
        for row in event.busy:
            culprit = self._culprit(row.culprit, row.work)
            culprit.calls += row.calls
            culprit.seconds += row.seconds
            culprit.is_estimate |= row.is_estimate
        if (elapsed := event.at - self.last_heartbeat) > 0:
            self.busy_share = min(1.0, max(0.0, 1 - event.waited / elapsed))
        self.last_heartbeat = event.at
        if event.open_call != self.open_call:
            self.open_call, self.stack_unchanged_since = event.open_call, event.at

    def call(self, event: DriverCall) -> None:
        culprit = self._culprit(event.culprit, event.work)
        inner = self._inner_seconds
        culprit.longest = max(culprit.longest, event.seconds - inner.pop(event.depth + 1, 0.0))
        if event.depth:
            inner[event.depth] = inner.get(event.depth, 0.0) + event.seconds
        culprit.stack = event.stack
        self._recent.append(event)

    def _total(self, culprit: Culprit) -> Culprit:
        calls, longest = culprit.calls, culprit.longest
        if (call := self.open_call) and call.culprit == culprit.name:
            calls, longest = calls + 1, max(longest, self.last_heartbeat - call.since)
        # The callers of an open call have not returned either.
        calls = max(1, calls)
        # Small sums come late, and never if the driver is killed.
        seconds = culprit.seconds or longest
        if longest:
            # Quick calls, this one's or those inside it, are only summed.
            longest = min(max(longest, seconds / calls), seconds)
        return replace(culprit, calls=calls, seconds=seconds, longest=longest)

    def _culprit(self, name: str, work: Work) -> Culprit:
        if name not in self.culprits:
            self.culprits[name] = Culprit(name, work)
        return self.culprits[name]
