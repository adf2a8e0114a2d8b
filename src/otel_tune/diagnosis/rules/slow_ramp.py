"""Resources idle because Tune stages trials too slowly."""

from collections.abc import Iterator

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind
from otel_tune.timeline.idle import Cause
from otel_tune.util.text import duration, percent, plural

# Below this, staging keeps up but for the moment between one trial and the next.
IDLE_SHARE = 0.35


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
        f"Tune starts {plural(limit, 'trial')} at a time here, so at most {run.concurrency} ran where "
        f"{idle.possible_concurrency} fit.",
        f"Set TUNE_MAX_PENDING_TRIALS_PG={idle.possible_concurrency}. A searcher that learns must then "
        "suggest more trials before it has results, which makes the search more random.",
        lost_seconds=lost,
        lost_resource_seconds=idle.resource_seconds,
        evidence={
            "max_pending": limit,
            "slots": idle.possible_concurrency,
            "searcher": run.plan.searcher,
        },
    )
