"""A trial's request fits no node, or not the cluster."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.autoscaling import LIMITS, may_get_a_node
from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run, ids, subject
from otel_tune.model import placement
from otel_tune.model.events import Kind, Request, Severity
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import amount, amounts, duration, plural


class Obstacle(NamedTuple):
    """Why a request can't be placed."""

    resource: str
    reason: str
    change: str
    """The change to the request that would let it fit."""


@dataclass(frozen=True)
class UnschedulableEvidence(Evidence):
    resource: Annotated[str, "The one that there is too little of."]
    bundles: Annotated[tuple[dict[str, float], ...], "What a trial asks for."]


def find(run: Run) -> Iterator[Finding]:
    cluster = run.cluster
    if not cluster.nodes:
        return
    alike: defaultdict[str, list[Trial]] = defaultdict(list)
    for trial in run.timeline.queued.values():
        alike[repr(trial.request)].append(trial)
    for topic, trials in alike.items():
        request = trials[0].request
        asked = [trial.requested_at for trial in trials if trial.requested_at is not None]
        if (
            not asked
            or not request.bundles
            or cluster.slots(request)
            or fitted_before(run, request)
            or may_get_a_node(run, request)
        ):
            continue
        since = min(asked)
        # Nodes may still be joining.
        settled = run.now - max(since, cluster.changed_at) >= run.stall_after
        if not settled and not run.is_announced(Kind.UNSCHEDULABLE, topic):
            continue
        resource, reason, change = _obstacle(run, request)
        idle = 0.0 if run.timeline.holding else run.now - max(since, run.timeline.last_trial_event)
        yield Finding(
            Kind.UNSCHEDULABLE,
            Severity.CRITICAL,
            f"{subject(ids(trials), 'has', 'have')} been pending for {duration(run.now - since)} "
            f"and can't start on this cluster: {reason}."
            + " No node is being launched for it."
            * cluster.autoscaling,
            f"{change} in tune.with_resources, or {_growth(run, resource)}",
            ids(trials),
            idle,
            placement.scaled({n: cluster.total.get(n, 0.0) for n in run.need}, idle),
            UnschedulableEvidence(resource, request.bundles),
            topic,
            since,
        )


def fitted_before(run: Run, request: Request) -> bool:
    """If it did until nodes were lost, that loss is the cause."""
    nodes = [*run.cluster.nodes.values(), *(node for _, node in run.cluster.lost)]
    return bool(placement.slots(request, [node.total for node in nodes]))


def _growth(run: Run, resource: str) -> str:
    if run.cluster.autoscaling:
        return (
            f"let the cluster grow: it needs a node type with enough {resource}, and room under "
            f"{LIMITS}."
        )
    return (
        f"add a node with enough {resource}. If a node has more than Ray knows of, declare it in "
        "`ray start` or ray.init."
    )


def _obstacle(run: Run, request: Request) -> Obstacle:
    nodes = [node.total for node in run.cluster.nodes.values()]
    whole = placement.total(request.bundles)
    for name, quantity in whole.items():
        if quantity > (has := run.cluster.total.get(name, 0.0)) + placement.EPSILON:
            return Obstacle(
                name,
                f"a trial needs {amount(name, quantity)}, and the cluster has {amount(name, has)}",
                f"Ask for {'less' if has else 'no'} {name}",
            )
    for bundle in [whole] if request.strategy == "STRICT_PACK" else request.bundles:
        if any(placement.copies(bundle, node) for node in nodes):
            continue
        for name, quantity in bundle.items():
            if quantity > (most := max(node.get(name, 0.0) for node in nodes)):
                return Obstacle(
                    name,
                    f"a bundle needs {amount(name, quantity)} on one node, and the largest has "
                    f"{amount(name, most)}",
                    f"Ask for less {name}",
                )
        rarest = min(bundle, key=lambda name: sum(n.get(name, 0) >= bundle[name] for n in nodes))
        reason = f"no one node has {amounts(bundle)} together"
        return Obstacle(rarest, reason, "Ask for what one node has")
    return Obstacle(
        next(iter(whole)),
        f"its {len(request.bundles)} bundles ({request.strategy}) do not fit on "
        f"{plural(len(nodes), 'node')} side by side",
        "Ask for fewer bundles" + " or another strategy" * (request.strategy == "STRICT_SPREAD"),
    )
