"""Read the cluster's state from the GCS."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import ray

from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.ray_compat.gcs import Gcs
from otel_tune.util.redaction import clean_text
from otel_tune.util.text import amounts

MAX_DEMANDS = 20
MAX_HOLDERS = 8
# Autoscaler v2 lists infeasible tasks one by one.
MAX_INFEASIBLE_TASKS = 1000
_V1_STATUS_KEY = b"__autoscaling_status"
# How autoscaler v1 names the nodes of a cluster that it can't grow.
_FIXED_NODE_TYPE = re.compile(r"node_[0-9a-f]{20,}|local\.cluster\.node")
# A placement group shows as resources named like CPU_group_0_<its id>.
_GROUP_RESOURCE = re.compile(r"(.+?)_group_(?:\d+_)?([0-9a-f]{20,})")


class AutoscalerReport(NamedTuple):
    launching: bool
    infeasible: tuple[e.Demand, ...] = ()
    manages_nodes: bool | None = None
    """A fixed cluster has an autoscaler too, which only reads. None if the report can't tell."""


class ClusterState(NamedTuple):
    nodes: tuple[e.Node, ...]
    free: tuple[e.Resources, ...]
    demand: tuple[e.Demand, ...]
    has_node_types: bool
    store_is_filling: bool
    autoscaler_v2: AutoscalerReport | None


def read_state(gcs: Gcs) -> ClusterState:
    autoscaler_pb2 = _messages()
    reply = autoscaler_pb2.GetClusterStatusReply.FromString(gcs.cluster_status())
    state = reply.cluster_resource_state
    living = [node for node in state.node_states if node.status != autoscaler_pb2.NodeStatus.DEAD]
    living.sort(key=lambda node: node.node_id)
    return ClusterState(
        nodes=tuple(
            e.Node(node.node_id.hex(), node.node_ip_address, True, _plain(node.total_resources))
            for node in living
        ),
        free=tuple(_plain(node.available_resources) for node in living),
        demand=_demand(state.pending_resource_requests, state.pending_gang_resource_requests),
        has_node_types=any(node.instance_id and node.ray_node_type_name for node in living),
        store_is_filling=any(
            node.available_resources.get("object_store_memory", 0)
            < node.total_resources.get("object_store_memory", 0) / 2
            for node in living
        ),
        autoscaler_v2=_autoscaler_v2(reply.autoscaling_state),
    )


def _messages() -> Any:
    """Imported when `capabilities.CLUSTER_STATE` was checked."""
    return sys.modules["ray.core.generated.autoscaler_pb2"]


def _autoscaler_v2(state: Any) -> AutoscalerReport | None:
    if not state.ByteSize():
        return None
    tasks = (
        _messages().ResourceRequestByCount(request=request, count=1)
        for request in state.infeasible_resource_requests[:MAX_INFEASIBLE_TASKS]
    )
    return AutoscalerReport(
        any(
            (
                state.pending_instance_requests,
                state.pending_instances,
                state.failed_instance_requests,
            )
        ),
        _demand(tasks, state.infeasible_gang_resource_requests),
    )


def read_autoscaler_v1(gcs: Gcs) -> AutoscalerReport | None:
    """None until it has reported. It logs what is infeasible, but leaves that out of its status."""
    status = gcs.get([_V1_STATUS_KEY], None).get(_V1_STATUS_KEY)
    report = json.loads(status or "{}").get("autoscaler_report") or {}
    node_types = [*(report.get("active_nodes") or ()), *(report.get("idle_nodes") or ())]
    if not node_types:
        return None
    attempts = (report.get("node_availability_summary") or {}).get("node_availabilities") or {}
    retrying = any(not attempt["is_available"] for attempt in attempts.values())
    return AutoscalerReport(
        retrying or bool(report.get("pending_nodes") or report.get("pending_launches")),
        manages_nodes=not all(map(_FIXED_NODE_TYPE.fullmatch, node_types)),
    )


def read_holders(own_groups: set[str], own_pids: set[int]) -> tuple[str, ...]:
    state = ray._private.state
    holders = [
        f"placement group {group['name'] or key[:8]} "
        f"({amounts(placement.total(group['bundles'].values()))})"
        for key, group in state.state.placement_group_table().items()
        if group["state"] == "CREATED" and key not in own_groups
    ]
    holders += [
        f"actor {actor['Name'] or actor['ActorClassName']} (pid "
        f"{actor['Pid']}, job {actor['JobID']})"
        for actor in state.actors(actor_state_name="ALIVE").values()
        if actor["Pid"] not in own_pids
    ]
    return tuple(map(clean_text, holders[:MAX_HOLDERS]))


def read_spill(at: float) -> e.SpillSeen:
    stats = ray._private.internal_api.get_memory_info_reply(ray._private.state.state).store_stats
    return e.SpillSeen(
        at, stats.spilled_bytes_total, stats.spill_time_total_s, stats.object_store_bytes_avail
    )


def _plain(resources: Any) -> e.Resources:
    return {
        name: round(quantity, 4)
        for name, quantity in sorted(resources.items())
        if name != "object_store_memory" and not _GROUP_RESOURCE.fullmatch(name)
    }


def _demand(tasks: Iterable[Any], gangs: Iterable[Any]) -> tuple[e.Demand, ...]:
    found: dict[str, e.Demand] = {}

    def count(demand: e.Demand) -> None:
        earlier = found.get(key := repr(demand._replace(copies=0)))
        found[key] = demand._replace(copies=demand.copies + (earlier.copies if earlier else 0))

    for pending in tasks:
        bundle, group = {}, ""
        for name, quantity in sorted(pending.request.resources_bundle.items()):
            if inside := _GROUP_RESOURCE.fullmatch(name):
                name, group = inside.groups()
            if name != "bundle":
                bundle[name] = quantity
        if bundle:
            count(e.Demand(e.Request((bundle,)), pending.count, inside_group=group))
    for gang in gangs:
        bundles = tuple(_plain(request.resources_bundle) for request in gang.requests)
        count(e.Demand(e.Request(bundles), 1, is_group=True))
    return tuple(found[key] for key in sorted(found)[:MAX_DEMANDS])
