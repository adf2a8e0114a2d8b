"""How much longer a run will take, unless it won't finish unaided."""

from collections.abc import Sequence

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import Severity
from otel_tune.simulator.forecast import seconds_left
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import guard


def is_stuck(findings: Sequence[Finding]) -> bool:
    return any(f.severity is Severity.CRITICAL and not f.is_past for f in findings)


def remaining(timeline: Timeline, findings: Sequence[Finding]) -> float | None:
    with guard("foreseeing the run's end"):
        return None if is_stuck(findings) else seconds_left(timeline)
    return None
