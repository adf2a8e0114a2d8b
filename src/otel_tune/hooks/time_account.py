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
    may_be_sampled: bool = False
    caller: "TimeAccount | None" = None
    """The account of the call around its latest one."""
    is_estimate: bool = False

    def report(self, seconds: float) -> Busy:
        """What is new since the last report. `seconds` includes a call that is still open."""
        calls, fresh = self.calls - self.reported_calls, max(0.0, seconds - self.reported_seconds)
        self.reported_calls += calls
        self.reported_seconds += fresh
        return Busy(self.culprit, self.work, calls, round(fresh, 6), self.is_estimate)
