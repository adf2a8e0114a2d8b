"""A trial would fit, but something outside the experiment holds the resources."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.autoscaling import LIMITS, may_get_a_node
from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.model import placement
from otel_tune.model.events import Kind, Severity
from otel_tune.simulator.change import Change
from otel_tune.timeline.idle import Cause
from otel_tune.util.text import amount, duration, some


@dataclass(frozen=True)
class HeldEvidence(Evidence):
    resource: Annotated[str, "The resource that trials wait for."]
    holders: Annotated[
        tuple[str, ...], "Actors and placement groups that are not the experiment's."
    ]


def find(run: Run) -> Iterator[Finding]:
    if finding := _locked_out(run) or _crowded(run):
        yield finding


def _locked_out(run: Run) -> Finding | None:
    """No trial runs, so whatever is in use is not the experiment's."""
    timeline, usage = run.timeline, run.cluster.usage
    asked = [t for t in timeline.queued.values() if t.requested_at is not None]
    if not asked or timeline.reserved_by or usage is None or usage.free_slots:
        return None
    since = max(timeline.last_trial_event, min(t.requested_at or 0.0 for t in asked))
    if run.now - since < run.stall_after or may_get_a_node(run, timeline.next_request()):
        return None
    if run.driver_may_be_why(Kind.RESOURCES_HELD) or not run.cluster.slots(timeline.next_request()):
        return None
    total = run.cluster.total
    in_use = [n for n in run.need if total[n] - usage.free.get(n, 0.0) > placement.EPSILON]
    if not in_use:
        return None
    resource = min(in_use, key=lambda name: usage.free.get(name, 0.0) / run.need[name])
    used = total[resource] - usage.free.get(resource, 0.0)
    trials = ids(timeline.queued.values())
    return Finding(
        Kind.RESOURCES_HELD,
        Severity.CRITICAL,
        f"{subject(trials, 'has', 'have')} waited {duration(run.now - since)} with none running: "
        f"a trial needs {amount(resource, run.need[resource])}, and something outside the "
        f"experiment holds {amount(resource, used)} of {amount(resource, total[resource])}."
        f"{_suspects(run)}",
        _advice(run),
        trials,
        run.now - since,
        {resource: used * (run.now - since)},
        HeldEvidence(resource, run.cluster.holders),
        since=since,
    )


def _crowded(run: Run) -> Finding | None:
    idle = run.timeline.idle.by_cause[Cause.HELD_OUTSIDE]
    lost = run.lost_to(idle)
    if not run.first_wave_is_done or (severity := run.grade(lost)) is None:
        return None
    resource = idle.resource
    held = idle.resource_seconds[resource] / idle.seconds
    rounded = round(held, 1) or round(held, 4)
    return Finding(
        Kind.RESOURCES_HELD,
        severity,
        f"For {duration(idle.seconds)} trials queued while something outside the experiment held "
        f"about {amount(resource, rounded)}; {idle.possible_concurrency} could have run at once, "
        f"not {run.concurrency}.{_suspects(run)}",
        _advice(run),
        lost_seconds=lost,
        lost_resource_seconds=idle.resource_seconds,
        evidence=HeldEvidence(resource, run.cluster.holders),
        remedy=Change(frees_held=True),
    )


def _advice(run: Run) -> str:
    grow = f"let the cluster grow by raising {LIMITS}" if run.cluster.autoscaling else "add nodes"
    return (
        "End what holds them (ray.kill for an actor, ray.util.remove_placement_group for a group; "
        f"`ray status` shows the use), or {grow}."
    )


def _suspects(run: Run) -> str:
    holders = run.cluster.holders
    return f" Also on the cluster: {some(holders)}." if holders else ""
