"""Read the job's actors, and their placement groups, from the GCS."""

import sys
from typing import Any, NamedTuple

import ray

from otel_tune.model import placement
from otel_tune.model.events import Resources


class ActorRow(NamedTuple):
    id: bytes
    class_name: str
    is_alive: bool
    """If not, it waits for resources, or its constructor has not returned."""
    is_shared: bool
    """It has a name or is detached, so that others can find it."""
    worker_id: str
    owner_worker_id: str
    node_id: str
    pid: int
    group_id: str
    resources: Resources


class GroupRow(NamedTuple):
    creator: bytes
    """The actor that made it."""
    resources: Resources


class ActorTable:
    """Needs `capabilities.NESTED`. Its calls have no timeout."""

    def __init__(self) -> None:
        worker = ray._private.worker.global_worker
        self.driver_worker_id: str = worker.core_worker.get_worker_id().hex()
        self._job_id = worker.current_job_id
        self._rows: dict[bytes, ActorRow] = {}

    def actors(self) -> list[ActorRow]:
        accessor, known = _accessor(), self._rows
        self._rows = {
            raw: known.get(raw) or _row(raw)
            for state in ("ALIVE", "PENDING_CREATION")
            for raw in accessor.get_actor_table(self._job_id, state)
        }
        return list(self._rows.values())

    def group(self, group_id: str) -> GroupRow | None:
        raw = _accessor().get_placement_group_info(ray.PlacementGroupID(bytes.fromhex(group_id)))
        if raw is None:
            return None
        group = _messages().PlacementGroupTableData.FromString(raw)
        bundles = (dict(bundle.unit_resources) for bundle in group.bundles)
        return GroupRow(group.creator_actor_id, placement.total(bundles))


def _messages() -> Any:
    return sys.modules["ray.core.generated.gcs_pb2"]


def _accessor() -> Any:
    """Fetched for each reading, since `ray.shutdown` disconnects it. It starts no cluster."""
    state = ray._private.state.state
    if connect := getattr(state, "_connect_and_get_accessor", None):
        return connect()
    state._check_connected()
    return state.global_state_accessor


def _row(raw: bytes) -> ActorRow:
    actor = _messages().ActorTableData.FromString(raw)
    group_id = actor.placement_group_id
    return ActorRow(
        actor.actor_id,
        actor.class_name,
        actor.state == actor.ALIVE,
        actor.is_detached or bool(actor.name),
        actor.address.worker_id.hex(),
        actor.owner_address.worker_id.hex(),
        actor.node_id.hex(),
        actor.pid,
        group_id.hex() if group_id.strip(b"\xff") else "",
        {name: quantity for name, quantity in actor.required_resources.items() if quantity},
    )
