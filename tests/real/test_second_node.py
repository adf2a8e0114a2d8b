"""Worker nodes that have neither this package nor OpenTelemetry, and whose clocks are wrong."""

from tests.support.environments import OURS, python_without
from tests.support.receiver import assert_whole_trees
from tests.support.waiting import wait_until

SCRIPT = """
    import importlib.util, os, pathlib, sys, time
    import ray
    from ray import tune
    from ray.cluster_utils import Cluster

    @ray.remote(num_cpus=0, resources={"bare": 1}, scheduling_strategy="DEFAULT")
    def wait_for_release(path):
        while not os.path.exists(path):
            time.sleep(0.1)

    class Model(tune.Trainable):
        def setup(self, config):
            assert sys.prefix == config["prefix"]
            assert not any(map(importlib.util.find_spec, ("otel_tune", "opentelemetry", "wrapt")))
            time.sleep(0.7)

        def step(self):
            time.sleep(0.3)
            if self.iteration == 2:
                ray.get(wait_for_release.remote(self.config["release"]))
            # As RLlib does in its checkpoints.
            pickled = ray.cloudpickle.dumps(type(self))
            assert not any(mark in pickled for mark in self.config["marks"])
            return {"done": self.iteration >= 3 and os.path.exists(self.config["enough"])}

        def save_checkpoint(self, folder):
            time.sleep(0.5)
            return {}

        def load_checkpoint(self, state):
            time.sleep(0.9)

    class PauseOnce(tune.schedulers.FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            time.sleep(0.2)
            return self.PAUSE if result["training_iteration"] == 1 else self.CONTINUE

    head = {"num_cpus": 0, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    ray.init(address=cluster.address)
    # Ray starts a node's processes with sys.executable.
    own, python = sys.executable, os.environ["OTHER_PYTHON"]
    sys.executable = python
    cluster.add_node(num_cpus=1)
    cluster.add_node(num_cpus=0, resources={"bare": 1})
    sys.executable = own
    config = {"prefix": str(pathlib.Path(python).parents[1]), "release": os.path.abspath("release")}
    config["enough"] = os.path.abspath("enough")
    config["marks"] = [b"otel_tune.", b"otel_tune/", b"_otel_tune"]
    tune.run(Model, config=config, scheduler=PauseOnce(), verbose=0)
"""
CLOCK_AHEAD = "import time; time.time = (lambda real: lambda: real() + 300)(time.time)\n"


def test_a_bare_node_is_timed_and_inspected_and_exported_over_grpc(workspace, receiver, tmp_path):
    python, packages = python_without(tmp_path / "bare", *OURS, "opentelemetry", "wrapt")
    (packages / "clock_ahead.pth").write_text(CLOCK_AHEAD)
    script = workspace.start(
        SCRIPT, OTHER_PYTHON=str(python), OTEL_TUNE_STALL_AFTER="2", **receiver.variables("grpc")
    )
    script.wait_for_output("in wait_for_release (train.py:")
    (tmp_path / "release").touch()
    # A run that ends does not wait for its workers' last posts.
    wait_until(lambda: receiver.spans("tune.trial.task"), "the task's span")
    (tmp_path / "enough").touch()
    script.wait()

    report = workspace.report()
    (trial,) = report["trials"]
    assert trial["status"] == "TERMINATED"
    assert trial["iterations"] >= 4
    planted = {"setup": 1.4, "training": 1.2, "saving": 0.5, "restoring": 0.9}
    planted["waiting_for_driver"] = 0.6
    assert {p: s for p, s in planted.items() if trial["seconds"][p] < s} == {}
    assert_whole_trees(receiver.spans())
    (root,) = receiver.spans("tune.trial")
    assert abs(sum(trial["seconds"].values()) - root.seconds) < 0.01 * root.seconds
    assert receiver.points("ray.tune.trials")

    stall = receiver.spans("tune.trial.stall")[0]
    assert (stall.is_error, stall.trace_id) == (True, root.trace_id)
    (task,) = receiver.spans("tune.trial.task")
    assert task.attributes["ray.tune.worker.node_id"] != root.attributes["ray.tune.worker.node_id"]
    assert "wait_for_release" in stall.attributes["code.stacktrace"]
    assert stall.span_id in {record.span_id.hex() for record in receiver.logs()}
    (finding,) = [f for f in report["findings"] if f["kind"] == "trial_stalled"]
    assert (finding["severity"], finding["evidence"]["recovered"]) == ("note", True)
