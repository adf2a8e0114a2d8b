"""Resources idle while work waits, because of one scarce resource or a limit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.smaller_request import smaller_request
from otel_tune.model import placement
from otel_tune.model.events import Kind, Severity
from otel_tune.simulator.change import Change
from otel_tune.timeline.idle import Cause, IdleTime
from otel_tune.util.text import amount, duration, plural

# Some slack is the price of whole numbers: three trials on four cores is no fault.
IDLE_SHARE = 0.35


@dataclass(frozen=True)
class CapEvidence(Evidence):
    resource: Annotated[str | None, "The scarce resource, if that is the cause."] = None
    limit: Annotated[str | None, "`max_concurrent_trials`, if that is the cause."] = None
    value: Annotated[int | None, "That limit."] = None


def find(run: Run) -> Iterator[Finding]:
    for cause in (Cause.SCARCE_RESOURCE, Cause.CONCURRENCY_LIMIT):
        idle = _with_nested_work(run, run.timeline.idle.by_cause[cause])
        if idle.share < IDLE_SHARE or (severity := run.grade(lost := run.lost_to(idle))) is None:
            continue
        waited = f"For {duration(idle.seconds)} work waited beside idle resources"
        room = f"There is room for {idle.possible_concurrency} at once otherwise."
        if cause is Cause.CONCURRENCY_LIMIT:
            limit = run.plan.max_concurrent or 0
            if idle.possible_concurrency <= limit or _may_yet_start_workers(run):
                continue
            evidence = CapEvidence(limit="max_concurrent_trials", value=limit)
            remedy = Change(max_concurrent=idle.possible_concurrency)
            summary = f"{waited}, because at most {plural(limit, 'trial')} may run. {room}"
            advice = (
                "Raise TuneConfig(max_concurrent_trials=...), or the "
                "searcher's own max_concurrent, "
                f"to {idle.possible_concurrency}. A searcher that learns then "
                "knows less at each suggestion."
            )
        else:
            name = idle.resource
            need, total = run.need.get(name, 0.0), run.cluster.total.get(name, 0.0)
            if not need or not total:  # The trials or the nodes that it was true of are gone.
                continue
            evidence = CapEvidence(resource=name)
            remedy = Change(cluster={name: need * idle.possible_concurrency})
            summary = (
                f"{waited}, because a trial takes {amount(name, need)} and the cluster has "
                f"{amount(name, total)}. {room}"
            )
            advice = _scarce_advice(run, name, idle.possible_concurrency)
            # Spare cores beside full accelerators are how such clusters are meant to run.
            if name in ("GPU", "TPU"):
                severity = Severity.NOTE
        yield Finding(
            Kind.CONCURRENCY_CAPPED,
            severity,
            summary,
            advice,
            lost_seconds=lost,
            lost_resource_seconds=idle.resource_seconds,
            evidence=evidence,
            topic=cause.name,
            remedy=remedy,
        )


def _with_nested_work(run: Run, idle: IdleTime) -> IdleTime:
    """Room that the trials' workers take, as Ray Train's do, is no room for more trials."""
    if not (nested := run.timeline.trees.peak_held):
        return idle
    fit = placement.copies(placement.total([run.need, nested]), run.cluster.total)
    return replace(idle, possible_concurrency=min(idle.possible_concurrency, fit))


def _may_yet_start_workers(run: Run) -> bool:
    """Before its first result, a trial has not shown how much room it takes."""
    return run.is_live and not run.steps


def _scarce_advice(run: Run, name: str, wanted: int) -> str:
    request, nodes = run.timeline.next_request(), [n.total for n in run.cluster.nodes.values()]
    if (smaller := smaller_request(request, name, nodes, wanted)) is None:
        return f"Add more {name} to the nodes that have resources to spare."
    each = " in each bundle that has it" * (len(request.bundles) > 1)
    ask = (
        f"ask for {amount(name, smaller.quantity)}{each} in tune.with_resources, which lets "
        f"{smaller.slots} run at once"
    )
    if smaller.quantity < 1:
        return (
            f"If trials can share it, {ask}; Ray does not keep sharers apart. Or add more {name}."
        )
    return f"If a trial can do with less, {ask}. Or add more {name}."
