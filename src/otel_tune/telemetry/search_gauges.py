"""The gauges on what the search has found, what that took, and how long it has to go."""

from collections.abc import Iterator, Sequence

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.goodput import Goodput, goodput_of
from otel_tune.diagnosis.objective import best_of, diverged_trials
from otel_tune.diagnosis.pricing import fresh_for
from otel_tune.diagnosis.remaining import is_stuck, remaining
from otel_tune.model.events import RunStatus
from otel_tune.telemetry import registry as r
from otel_tune.timeline.timeline import Timeline

# A series that is merely left out would keep its last value for a while.
UNKNOWN = -1.0

Reading = tuple[r.Metric, float, tuple[str, ...]]


class SearchGauges:
    """Each goes through every trial, so a large run's are worked out only now and then."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._readings: list[Reading] = []
        self._ends_at: float | None = None
        self._fresh_until = 0.0

    def read(self, findings: Sequence[Finding]) -> Iterator[Reading]:
        timeline, now = self._timeline, self._timeline.now
        is_running = timeline.status is RunStatus.RUNNING
        if now >= self._fresh_until or not is_running:
            self._fresh_until = now + fresh_for(timeline)
            self._readings = [*self._objective(), *_goodput(goodput_of(timeline, findings))]
            left = remaining(timeline, findings)
            self._ends_at = None if left is None else now + left
        yield from self._readings
        if not is_running:
            yield r.REMAINING, 0.0, ()
        elif self._ends_at is None or is_stuck(findings):
            yield r.REMAINING, UNKNOWN, ()
        else:
            yield r.REMAINING, max(0.0, self._ends_at - now), ()

    def _objective(self) -> Iterator[Reading]:
        diverged = diverged_trials(self._timeline)
        yield r.DIVERGED_TRIALS, len(diverged), ()
        if best := best_of(self._timeline, diverged):
            yield r.BEST, best.value, ()


def _goodput(goodput: Goodput | None) -> Iterator[Reading]:
    if goodput:
        yield r.GOODPUT, goodput.share, ()
        for use, seconds in goodput.seconds.items():
            yield r.RESERVED_TIME, seconds, (goodput.resource or "trial", use.value)
