"""The spans of a trial's passes through `otel_tune.section`."""

from typing import Any

from otel_tune.model.profile import SectionRun
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import Attributes
from otel_tune.telemetry.spans.budget import TokenBucket
from otel_tune.telemetry.spans.trace import INSTANT, Trace
from otel_tune.timeline.phases import Interval

# Of the room for merged windows, so that sections use none of the room for whole steps.
SHARE_OF_WINDOWS = 1 / 3
# Of the run's rate limit. Sections stop at this, so steps still have it.
LEFT_FOR_STEPS = 0.5


class SectionSpans:
    """Made at a trial's first section, since it takes its share of the budget at once."""

    def __init__(self, trace: Trace[Any], rate_limit: TokenBucket, earliest: float) -> None:
        self._trace = trace
        self._rate_limit = rate_limit
        self._earliest = earliest
        self._left = trace.budget.set_aside(SHARE_OF_WINDOWS)

    def send(
        self, call: Interval, call_id: int, runs: tuple[SectionRun, ...], where: Attributes
    ) -> None:
        """All or none, since a gap would read as time spent outside any section."""
        count = len(runs)
        if count > self._left or not self._rate_limit.take(count, call.end, LEFT_FOR_STEPS):
            self._trace.budget.dropped += count
            return
        self._left -= count
        for run in runs:
            began_here = run.offset >= 0
            # The worker times a section and the driver places its call, so it may stick out.
            earliest = call.start if began_here else self._earliest
            start = call.start + run.offset
            end = min(max(start + run.seconds, max(start, earliest) + INSTANT), call.end)
            self._trace.child(
                r.TRIAL_SECTION,
                max(earliest, min(start, end - INSTANT)),
                end,
                {r.SECTION_NAME: run.name, **where},
                parent_id=call_id if began_here else None,
            )
