"""Whether work that has no room now can hope for a new node."""

from collections.abc import Iterable

from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Demand, Request

# An autoscaler decides every 5 s, and a round can be slowed by its cloud's API.
MIN_LAUNCH_WAIT = 20.0
LAUNCH_WAIT_FACTOR = 2

LIMITS = "max_workers (maxReplicas on KubeRay)"


def may_get_a_node(run: Run, request: Request) -> bool:
    """Not on a fixed cluster, nor if the autoscaler refuses the request or launches nothing."""
    cluster = run.cluster
    if not cluster.autoscaling:
        return False
    if cluster.usage is None or (autoscaler := cluster.usage.autoscaler) is None:
        return True
    # At its limit, the autoscaler marks some copies infeasible but launches nodes for the rest.
    if 0 < _copies(request, cluster.usage.demand) <= _copies(request, autoscaler.infeasible):
        return False
    asked = [since for demand, since in cluster.unplaced() if _is_for(request, demand)]
    idle_for = run.now - max(autoscaler.since, cluster.changed_at, min(asked, default=0.0))
    return autoscaler.launching or idle_for < max(
        MIN_LAUNCH_WAIT, LAUNCH_WAIT_FACTOR * run.stall_after
    )


def _copies(request: Request, demands: Iterable[Demand]) -> int:
    return sum(demand.copies for demand in demands if _is_for(request, demand))


def _is_for(request: Request, demand: Demand) -> bool:
    return demand.request.bundles == request.bundles and not demand.inside_group
