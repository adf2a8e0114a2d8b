"""The cluster as last seen, and what has happened to it."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import Headroom, ProcessStats
from otel_tune.model.summary import LostNode
from otel_tune.timeline.crashes import SAME_EVENT
from otel_tune.timeline.series import Series

# Of the nodes that have gone, so many of the first are kept, and so many of the latest.
KEPT_LOST = 20
# A node has its memory, /dev/shm and a few disks. The spare ones are for nodes that have gone.
SERIES_PER_NODE = 6
SPARE_SERIES = 16


class HeadroomKey(NamedTuple):
    host: str
    resource: str
    place: str


class Cluster:
    def __init__(self) -> None:
        self.nodes: dict[str, e.Node] = {}
        """The living ones."""
        self.total: e.Resources = {}
        self.autoscaling = False
        self.changed_at = 0.0
        self.lost: list[LostNode] = []
        """The first and the latest."""
        self.nodes_lost = 0
        self.joined = 0

        self.usage: e.UsageSeen | None = None
        self.demand_since: dict[str, float] = {}
        self.min_used: e.Resources = {}
        """In use all along by something other than the experiment."""
        self.used_beyond: e.Resources = {}
        """In use besides that, as by workers that trials start outside their own groups."""
        self.holders: tuple[str, ...] = ()
        self.latencies: deque[e.GcsTimed] = deque(maxlen=12)
        self.first_spill: e.SpillSeen | None = None
        self.last_spill: e.SpillSeen | None = None
        self.headroom: dict[HeadroomKey, Series[tuple[float, Headroom]]] = {}

    def slots(self, request: e.Request) -> int:
        return placement.slots(request, [node.total for node in self.nodes.values()])

    def unplaced(self) -> list[tuple[e.Demand, float]]:
        """What Ray has not placed, and since when."""
        demands = self.usage.demand if self.usage else ()
        return [(demand, self.demand_since[_shape(demand)]) for demand in demands]

    def nodes_seen(self, event: e.NodesSeen) -> list[LostNode]:
        """Returns the nodes that have just gone."""
        living = {node.id: node for node in event.nodes if node.alive}
        gone = [LostNode(event.at, node) for node in self.nodes.values() if node.id not in living]
        self.nodes_lost += len(gone)
        self.lost += gone
        between = slice(KEPT_LOST, -KEPT_LOST)
        self.lost[between] = [x for x in self.lost[between] if event.at - x.at < SAME_EVENT]
        if self.total:
            self.joined += len(living.keys() - self.nodes.keys())
        if living != self.nodes:
            self.changed_at = event.at
        self.nodes, self.autoscaling = living, event.autoscaling
        self.total = placement.total(node.total for node in living.values())
        self.min_used = self.without_lost_nodes(self.min_used)
        self.used_beyond = self.without_lost_nodes(self.used_beyond)
        return gone

    def without_lost_nodes(self, resources: e.Resources) -> e.Resources:
        """Ray makes a resource for each node."""
        return {
            name: quantity
            for name, quantity in resources.items()
            if name in self.total or not name.startswith("node:")
        }

    def usage_seen(self, event: e.UsageSeen, reserved: e.Resources) -> None:
        for name, quantity in self.total.items():
            if name.startswith("node:") and name not in event.free:
                continue  # Left out, unless trials ask for it.
            others = max(0.0, quantity - event.free.get(name, 0.0) - reserved.get(name, 0.0))
            self.min_used[name] = min(others, self.min_used.get(name, others))
            self.used_beyond[name] = others - self.min_used[name]
        before = {_shape(demand): (demand.copies, since) for demand, since in self.unplaced()}
        self.demand_since = {}
        for demand in event.demand:
            copies, since = before.get(_shape(demand), (0, event.at))
            # A queue that shortens is being served, so its clock starts again.
            self.demand_since[_shape(demand)] = since if demand.copies >= copies else event.at
        self.usage = event

    def resume_usage(self, usage: e.UsageSeen, demand_since: Iterable[float]) -> None:
        self.usage = usage
        self.demand_since = dict(zip(map(_shape, usage.demand), demand_since, strict=True))

    def headroom_seen(self, at: float, host: str, stats: ProcessStats) -> None:
        rooms = self.headroom
        for left in stats.headroom:
            self.series_of(HeadroomKey(host, left.resource, left.place)).add((at, left))
        if (excess := len(rooms) - SERIES_PER_NODE * len(self.nodes) - SPARE_SERIES) > 0:
            for room in sorted(rooms, key=lambda room: rooms[room].samples[-1][0])[:excess]:
                del rooms[room]

    def series_of(self, room: HeadroomKey) -> Series[tuple[float, Headroom]]:
        if room not in self.headroom:
            self.headroom[room] = Series(192)
        return self.headroom[room]

    def spill_seen(self, event: e.SpillSeen) -> None:
        self.first_spill = self.first_spill or event
        self.last_spill = event


def _shape(demand: e.Demand) -> str:
    return repr(demand._replace(copies=0))
