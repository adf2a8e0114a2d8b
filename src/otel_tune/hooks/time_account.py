"""What the driver's time is charged to."""

from dataclasses import dataclass

from otel_tune.model.events import Busy, Work


@dataclass(slots=True, eq=False)
class TimeAccount:
    """One culprit's calls and self time, and how much of them heartbeats have reported."""

    culprit: str
    work: Work
    is_span: bool
    calls: int = 0
    seconds: float = 0.0
    reported_calls: int = 0
    reported_seconds: float = 0.0
    is_routine: bool = False
    """One of Tune's own calls that come with every result."""
    suspect_seconds: float = 0.0
    """The sum of the pauses that it caused, or may have."""
    timed_until: float | None = None
    caller: "TimeAccount | None" = None
    """The account of the call around its latest one."""
    is_estimate: bool = False

    @property
    def may_be_sampled(self) -> bool:
        return self.is_routine and self.timed_until is None

    def report(self, seconds: float) -> Busy:
        """What is new since the last report. `seconds` includes a call that is still open."""
        calls, fresh = self.calls - self.reported_calls, max(0.0, seconds - self.reported_seconds)
        self.reported_calls += calls
        self.reported_seconds += fresh
        return Busy(self.culprit, self.work, calls, round(fresh, 6), self.is_estimate)
