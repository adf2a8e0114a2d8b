"""Something will run out at the present rate, or the object store spills."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.trend import steady_rise
from otel_tune.model.events import Kind, Severity
from otel_tune.model.evidence import Headroom
from otel_tune.simulator.change import without
from otel_tune.timeline.cluster import HeadroomKey
from otel_tune.timeline.phases import Phase
from otel_tune.util.text import duration, size

MIN_SAMPLES = 6
# Extrapolate a trend at most this many times as far as it has been observed.
REACH = 10
# Spilling a quarter of the store is more than one stray object.
SPILLED_SHARE = 0.25
KEEP = 3
# Less than this comes and goes with any log file.
MIN_FALL_BYTES = 1_000_000


@dataclass(frozen=True)
class ShortageEvidence(Evidence):
    resource: Annotated[str, "`disk`, `memory`, `object_store` or `shared_memory`."]
    free_bytes: Annotated[int | None, "What is left."] = None
    seconds_left: Annotated[float | None, "At the present rate."] = None
    spilled_bytes: Annotated[int | None, "What the object store has spilled in this run."] = None


def find(run: Run) -> Iterator[Finding]:
    soonest: dict[str, tuple[float, Finding]] = {}
    for room, series in run.cluster.headroom.items():
        # The whole run, then ever more recent parts, for what began to fill late.
        lengths = [len(series.samples) >> halvings for halvings in range(5)]
        recent = (series.samples[-length:] for length in lengths if length >= MIN_SAMPLES)
        found = next(filter(None, (_shrinking(run, room, part) for part in recent)), None)
        if found and found[0] < soonest.get(room.resource, (float("inf"),))[0]:
            soonest[room.resource] = found
    yield from (finding for _, finding in soonest.values())
    if spilling := _spilling(run):
        yield spilling


def _shrinking(
    run: Run, room: HeadroomKey, samples: list[tuple[float, Headroom]]
) -> tuple[float, Finding] | None:
    (began, first), (ended, last) = samples[0], samples[-1]
    watched = ended - began
    if watched < 2 * run.stall_after or first.free - last.free < MIN_FALL_BYTES:
        return None
    if not steady_rise([-left.free for _, left in samples]):
        return None
    rate = (first.free - last.free) / watched
    lasts = last.free / rate
    if lasts > _horizon(run, watched):
        return None
    name = "disk space" if room.resource == "disk" else room.resource.replace("_", " ")
    would = "would have lasted" if run.timeline.is_over else "lasts"
    outlook = (
        f"At that rate it {would} {duration(lasts)}" if lasts >= 1 else "It is as good as gone"
    )
    return lasts, Finding(
        Kind.RUNNING_OUT,
        Severity.NOTE if run.timeline.is_over and last.free > last.total / 10 else Severity.WARNING,
        f"Free {name} in {room.place} on {room.host} has fallen to {size(last.free)} of "
        f"{size(last.total)}, by {size(rate * 60)} a minute. {outlook}.",
        _advice(run, room.resource),
        evidence=ShortageEvidence(room.resource, last.free, lasts),
        topic=room.resource,
    )


def _advice(run: Run, resource: str) -> str:
    plan = run.plan
    if resource == "shared_memory":
        return (
            "Enlarge /dev/shm (docker run --shm-size, or an emptyDir in memory), or use fewer "
            "loader workers. What they put there must also be released."
        )
    if resource == "memory":
        fewer = ", or run fewer at once with max_concurrent_trials"
        return (
            f"Find what grows in the trials{fewer * (run.concurrency > 1 and not plan.standalone)}."
        )
    saves = run.timeline.totals.checkpoints[Phase.SAVING]
    keeps_many = not plan.num_to_keep or plan.num_to_keep > KEEP
    if keeps_many and not plan.standalone and saves > KEEP * run.timeline.history.first_steps.count:
        return (
            f"Keep fewer checkpoints with CheckpointConfig(num_to_keep={KEEP}), which also makes "
            "Tune take snapshots more often, or move that folder to a larger disk."
        )
    return "Find what writes there with `du`, or move that folder to a larger disk."


def _horizon(run: Run, watched: float) -> float:
    """How far ahead running out still matters."""
    timeline = run.timeline
    if timeline.is_over:
        return watched  # A run twice as long would not have fitted.
    left = len(timeline.live) + timeline.trials_to_come
    remaining = run.now * left / timeline.trials_done if timeline.trials_done else float("inf")
    return min(REACH * watched, remaining)


def _spilling(run: Run) -> Finding | None:
    first, last = run.cluster.first_spill, run.cluster.last_spill
    if first is None or last is None:
        return None
    spilled, seconds = last.spilled_bytes - first.spilled_bytes, last.seconds - first.seconds
    if not last.capacity_bytes or spilled <= SPILLED_SHARE * last.capacity_bytes:
        return None
    took = f", which took {duration(seconds)}" * (seconds >= 1)
    return Finding(
        Kind.RUNNING_OUT,
        Severity.WARNING,
        f"The object store ({size(last.capacity_bytes)}) is full: Ray has spilled at least "
        f"{size(spilled)} to disk during this run{took}.",
        "Drop references to objects that are done with, and share one copy of the data through "
        "tune.with_parameters. Or raise object_store_memory, which leaves less for the trials.",
        lost_seconds=seconds / run.concurrency,
        evidence=ShortageEvidence("object_store", spilled_bytes=spilled),
        remedy=without(Phase.TRAINING, seconds),
        topic="object_store",
    )
