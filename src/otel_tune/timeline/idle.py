"""Add up, heartbeat by heartbeat, the time in which more trials could have run, and why not."""

from dataclasses import dataclass, field
from typing import NamedTuple

from otel_tune.model import placement
from otel_tune.model.events import Name, Plan, Request, Resources
from otel_tune.timeline.cluster import Cluster
from otel_tune.timeline.driver import DRIVER_BOUND


class Cause(Name):
    DRIVER = "driver"
    PENDING_LIMIT = "pending_limit"
    CONCURRENCY_LIMIT = "concurrency_limit"
    SCARCE_RESOURCE = "scarce_resource"
    HELD_OUTSIDE = "held_outside"


class Load(NamedTuple):
    """The experiment at one moment."""

    request: Request
    running: int
    """Trials that hold an actor."""
    actors: int
    pending: int
    """Trials whose status is PENDING, which lasts until set-up has returned."""
    queued: int
    to_come: int
    """Trials that the searcher has yet to suggest."""
    live: int
    driver_busy: float


@dataclass(slots=True)
class IdleTime:
    """The capacity that one cause has left unused while trials waited."""

    seconds: float = 0.0
    slot_seconds: float = 0.0
    used_slot_seconds: float = 0.0
    possible_concurrency: int = 0
    """The most trials that could have run at once without this cause."""
    resource: str = ""
    resource_seconds: Resources = field(default_factory=dict)

    @property
    def share(self) -> float:
        """Of the usable slots, while this lasted."""
        return self.slot_seconds / (self.slot_seconds + self.used_slot_seconds or 1.0)


class IdleAccounts:
    def __init__(self) -> None:
        self.by_cause = {cause: IdleTime() for cause in Cause}
        self.driver_alone = 0.0
        """The driver's working time before the first trial, and after the last."""
        self.driver_ahead = self.driver_behind = 0.0
        """Its working time before any trial had resources, and since the last that did."""
        self.capacity_seconds: Resources = {}
        """The cluster's resources, times the time that it had them."""

    def add(self, seconds: float, load: Load, plan: Plan, cluster: Cluster) -> None:
        self.capacity_seconds = placement.total(
            [self.capacity_seconds, placement.scaled(cluster.total, seconds)]
        )
        waiting = load.queued + load.to_come
        # With no request, there has been no trial yet.
        if not (waiting and load.request.bundles) and not load.live and not plan.standalone:
            self.driver_alone += seconds * load.driver_busy
        if not waiting or not (verdict := _explain(load, plan, cluster)):
            return
        cause, room, resource = verdict
        if (extra := min(room, waiting)) <= 0:
            return
        idle = self.by_cause[cause]
        idle.seconds += seconds
        idle.slot_seconds += extra * seconds
        idle.used_slot_seconds += load.running * seconds
        idle.possible_concurrency = max(idle.possible_concurrency, load.running + extra)
        idle.resource = resource
        unused = placement.total(load.request.bundles)
        if cause is Cause.SCARCE_RESOURCE:
            del unused[resource]
        idle.resource_seconds = placement.total(
            [idle.resource_seconds, placement.scaled(unused, extra * seconds)]
        )


def _explain(load: Load, plan: Plan, cluster: Cluster) -> tuple[Cause, int, str] | None:
    """The cause, how many more trials would fit without it, and the resource if it is one."""
    slots = cluster.slots(load.request)
    if cluster.usage is None or not slots:
        return None
    allowed = plan.max_concurrent or slots
    if load.driver_busy >= DRIVER_BOUND:
        # Trials that Ray has placed and the driver has not yet started count as usage.
        return Cause.DRIVER, min(slots, allowed) - load.running, ""
    if free := max(0, min(cluster.usage.free_slots, slots - load.actors)):
        nested = placement.scaled(cluster.used_beyond, 1 / max(1, load.running))
        in_all = placement.total([*load.request.bundles, nested])
        free = min(free, placement.copies(in_all, cluster.usage.free))
        if plan.max_concurrent and load.live >= plan.max_concurrent:
            return Cause.CONCURRENCY_LIMIT, free, ""
        if plan.max_pending and load.pending >= plan.max_pending:
            return Cause.PENDING_LIMIT, min(free, allowed - load.live + load.queued), ""
        return None
    return _explain_full(load, cluster, cluster.usage.free) if load.queued else None


def _explain_full(load: Load, cluster: Cluster, free: Resources) -> tuple[Cause, int, str] | None:
    need = placement.total(load.request.bundles)
    short = [name for name in need if not placement.copies({name: need[name]}, free)]
    if not short:
        return None
    for name in short:
        if held := placement.copies({name: need[name]}, cluster.min_used):
            return Cause.HELD_OUTSIDE, held, name
    others = {name: quantity for name, quantity in need.items() if name not in short}
    if others.get("CPU") or others.get("GPU"):
        return Cause.SCARCE_RESOURCE, placement.copies(others, free), short[0]
    return None
