"""Both of Ray's autoscalers, with the provider that starts their nodes on this machine."""

import json

import pytest

from otel_tune.journal.store import find_journal
from otel_tune.report.recording import Recording
from tests.support.waiting import wait_until
from tests.world.test_launchers import ALONE, PATH

# Slower than the rules' patience with an autoscaler that launches nothing.
PROVIDER = """
import time
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider

class Slow(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments, **options):
        time.sleep(25)
        return super().create_node_with_resources_and_labels(*arguments, **options)
"""
CLUSTER = {
    "cluster_name": "local",
    "max_workers": 1,
    # As an external provider, because Ray's wheel lacks the defaults that v2 loads for its own.
    "provider": {
        "type": "external",
        "module": "provider.Slow",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "cpu": {"resources": {"CPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 1},
    },
    "head_node_type": "ray.head.default",
    "upscaling_speed": 1.0,
    "idle_timeout_minutes": 5,
    "file_mounts_sync_continuously": False,
    **{name: {} for name in ("auth", "docker", "file_mounts")},
    **{name: [] for name in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
    **{
        f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")
    },
    **{f"{name}_start_ray_commands": [] for name in ("head", "worker")},
}
SCRIPT = """
    import os, subprocess, sys
    import ray
    from ray import tune

    head = ["ray", "start", "--head", "--num-cpus=0", "--node-ip-address=127.0.0.1",
            "--include-dashboard=false"]
    if os.path.exists("cluster.json"):
        head.append(f"--autoscaling-config={os.path.abspath('cluster.json')}")
    subprocess.run(head, check=True)
    ray.init("auto")
    # Two trials of one CPU, though the cluster may grow to hold only one, and one of a GPU.
    tune.run(
        tune.with_resources(lambda config: None, lambda config: {config["needs"]: 1}),
        config={"needs": tune.grid_search(["CPU", "CPU", "GPU"])},
        verbose=0,
    )
"""
either_autoscaler = pytest.mark.parametrize("v2", ["0", "1"], ids=["v1", "v2"])


def start(workspace, v2):
    # KubeRay gives every pod these two, whether or not the cluster autoscales.
    return workspace.start(
        SCRIPT,
        launcher=(*ALONE, "python"),
        PATH=PATH,
        PYTHONPATH=str(workspace.folder),
        OTEL_TUNE_STALL_AFTER="3",
        RAY_AUTH_MODE="disabled",
        RAY_FAKE_CLUSTER="1",
        RAY_enable_autoscaler_v2=v2,
        RAY_CLOUD_INSTANCE_ID="fffffffffffffffffffffffffffffffffffffffffffffffffff00000",
        RAY_NODE_TYPE_NAME="ray.head.default",
    )


def unschedulable(workspace):
    findings = workspace.report()["findings"]
    return {f["evidence"]["resource"]: f for f in findings if f["kind"] == "unschedulable"}


@either_autoscaler
def test_only_what_no_node_is_launched_for_is_unschedulable(workspace, v2):
    (workspace.folder / "provider.py").write_text(PROVIDER)
    (workspace.folder / "cluster.json").write_text(json.dumps(CLUSTER))
    script = start(workspace, v2)
    script.wait_for_output("critical unschedulable")
    recording = Recording(find_journal(workspace.runs, None))
    wait_until(lambda: recording.catch_up().trials_done == 2, "the trials that fit the new node")
    assert recording.catch_up().cluster.joined == 1
    assert all("1 GPU" in line for line in script.our_lines if "critical unschedulable" in line)
    assert "max_workers" in unschedulable(workspace)["GPU"]["advice"]


@either_autoscaler
def test_a_fixed_cluster_whose_nodes_have_types_gets_no_node(workspace, v2):
    start(workspace, v2).wait_for_output("a trial needs 1 CPU")
    wait_until(lambda: set(unschedulable(workspace)) == {"CPU", "GPU"}, "both findings")
