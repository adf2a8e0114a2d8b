"""Resources idle because Tune stages trials too slowly."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind
from otel_tune.simulator.change import Change
from otel_tune.timeline.idle import Cause
from otel_tune.util.text import duration, percent, plural

# Below this, staging keeps up but for the moment between one trial and the next.
IDLE_SHARE = 0.35


@dataclass(frozen=True)
class RampEvidence(Evidence):
    max_pending: Annotated[int, "How many trials Tune stages at a time."]
    slots: Annotated[int, "How many would fit."]
    searcher: Annotated[str, "The searcher's class."]


def find(run: Run) -> Iterator[Finding]:
    idle = run.timeline.idle.by_cause[Cause.PENDING_LIMIT]
    if idle.share < IDLE_SHARE or not run.first_wave_is_done:
        return
    limit = run.plan.max_pending or 1
    if (
        limit >= idle.possible_concurrency
        or (severity := run.grade(lost := run.lost_to(idle))) is None
    ):
        return
    yield Finding(
        Kind.SLOW_RAMP,
        severity,
        f"For {duration(idle.seconds)}, {percent(idle.share)} of the slots "
        "stood idle while work waited: "
        f"Tune starts {plural(limit, 'trial')} at a time here, so at most {run.concurrency} ran "
        f"where {idle.possible_concurrency} fit.",
        f"Set TUNE_MAX_PENDING_TRIALS_PG={idle.possible_concurrency}. A searcher that learns "
        "must then suggest more trials before it has results, which makes the search more random.",
        lost_seconds=lost,
        lost_resource_seconds=idle.resource_seconds,
        evidence=RampEvidence(limit, idle.possible_concurrency, run.plan.searcher),
        remedy=Change(max_pending=idle.possible_concurrency),
    )
