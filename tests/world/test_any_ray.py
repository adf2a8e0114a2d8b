"""Every hook, the probe and the inspector in one short script, for scripts/matrix."""

import pytest

from otel_tune.journal.reader import JournalReader
from otel_tune.journal.store import find_journal
from otel_tune.model import events as e
from tests.support.receiver import Receiver, assert_whole_trees
from tests.support.scripts import Workspace
from tests.support.waiting import wait_until

SCRIPT = """
    import os, pathlib, tempfile, threading, time
    import ray
    from ray import train, tune

    api = tune if hasattr(tune, "Checkpoint") else train

    class PauseOnce(tune.schedulers.FIFOScheduler):
        def on_trial_result(self, tune_controller, trial, result):
            return self.PAUSE if result["training_iteration"] == 1 else self.CONTINUE

    class Model(tune.Trainable):
        def setup(self, config):
            time.sleep(0.1)

        def step(self):
            time.sleep(0.1)
            if self.config["lr"] > 1 and self.iteration == 2:
                raise OverflowError("diverged")
            return {"loss": self.config["lr"], "done": self.iteration == 3}

        def save_checkpoint(self, folder):
            time.sleep(0.2)
            pathlib.Path(folder, "weights").write_bytes(bytes(1000))

        def load_checkpoint(self, folder):
            time.sleep(0.3)

        def reset_config(self, config):
            return True

    def next_batch():
        threading.Event().wait()

    def hang(config):
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "weights").write_bytes(bytes(1000))
            api.report({"loss": 1}, checkpoint=api.Checkpoint.from_directory(folder))
        next_batch()

    ray.init(num_cpus=1, include_dashboard=False)
    analysis = tune.run(
        Model, name="paused", config={"lr": tune.grid_search([0.1, 10])}, metric="loss", mode="min",
        scheduler=PauseOnce(), reuse_actors=True, raise_on_failed_trial=False, verbose=0,
    )
    assert not any("otel" in key for trial in analysis.trials for key in trial.last_result)
    os.environ["OTEL_TUNE_STALL_AFTER"] = "2"
    tune.Tuner(hang, run_config=api.RunConfig(name="hung", verbose=0)).fit()
"""


def last_events(workspace):
    return {type(x): x for x in JournalReader(find_journal(workspace.runs, "hung")).read()}


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("any")) as space:
        yield space


@pytest.fixture(scope="module", autouse=True)
def script(workspace, receiver):
    script = workspace.start(SCRIPT, **receiver.variables())
    script.wait_for_output("in next_batch (train.py:")
    wait_until(lambda: receiver.spans("tune.trial.stall"), "the stall's span")
    wait_until(lambda: not last_events(workspace)[e.UsageSeen].free.get("CPU"), "a busy CPU")
    script.kill()
    return script


def test_no_feature_is_lost(script):
    assert [line for line in script.our_lines if "lost" in line or "can't" in line] == []
    assert "Exception in thread" not in script.output


def test_paused_and_failed_trials_are_timed_by_phase(workspace):
    report = workspace.report("paused")
    assert report["experiment"]["status"] == "finished"
    good, bad = report["trials"]
    assert (good["status"], good["iterations"], good["objective"]) == ("TERMINATED", 4, 0.1)
    assert (bad["status"], bad["iterations"]) == ("ERROR", 2)
    assert [error["type"] for error in bad["errors"]] == ["OverflowError"]
    planted = {"setup": 0.1, "training": 0.4, "saving": 0.2, "restoring": 0.3}
    assert {phase for phase, least in planted.items() if good["seconds"][phase] < least} == set()


def test_all_three_signals_are_exported(receiver):
    spans = [s for s in receiver.spans() if s.attributes["ray.tune.experiment.name"] == "paused"]
    assert_whole_trees(spans)
    assert sum(span.name == "tune.trial" for span in spans) == 2
    assert receiver.points("ray.tune.trials")
    assert receiver.logs()


def test_a_killed_hang_is_explained_with_its_stack(workspace):
    report = workspace.report("hung")
    assert report["experiment"]["status"] == "killed"
    assert report["trials"][0]["seconds"]["saving"] > 0
    (finding,) = [f for f in report["findings"] if f["kind"] == "trial_stalled"]
    assert finding["evidence"]["state"] == "blocked"
    assert "next_batch" in finding["summary"]


def test_the_clusters_nodes_and_free_resources_are_read(workspace):
    last = last_events(workspace)
    assert len(last[e.NodesSeen].nodes) == 1
    assert last[e.UsageSeen].free.get("CPU", 0) == 0
