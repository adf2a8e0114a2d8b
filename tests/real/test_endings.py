"""What a run says of itself when it is cut short, suspended, or slow to begin."""

import signal
import time

import pytest

from otel_tune.journal.store import stored_runs
from tests.support.waiting import wait_until

HANGS = """
    import threading, time
    import ray
    from ray import tune

    def train(config):
        for _ in range(3):
            tune.report({"loss": 1})
        threading.Event().wait()

    ray.init(num_cpus=1, include_dashboard=False)
    tune.run(train, verbose=0)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_hang_that_is_interrupted_stays_a_hang(workspace, number):
    script = workspace.start(HANGS, OTEL_TUNE_STALL_AFTER="2")
    script.wait_for_output("critical trial_stalled")
    script.process.send_signal(number)
    script.process.wait(120)
    report = workspace.report()
    assert report["experiment"]["status"] == "interrupted"
    assert [trial["status"] for trial in report["trials"]] == ["RUNNING"]
    assert workspace.cli("report", "--fail-on", "critical").returncode == 1


def test_with_fail_fast_raise_the_trial_that_raised_is_the_error(workspace):
    script = workspace.run(
        """
        import contextlib, os, time
        import ray
        from ray import tune

        def train(config):
            if config["width"]:
                tune.report({"loss": 1})
                open(config["flag"], "w").close()
                time.sleep(600)
            while not os.path.exists(config["flag"]):
                time.sleep(0.1)
            raise ValueError("width must be " + "positive")

        ray.init(num_cpus=2, include_dashboard=False)
        config = {"width": tune.grid_search([0, 8]), "flag": os.path.abspath("flag")}
        with contextlib.suppress(ValueError):
            tune.run(train, config=config, fail_fast="raise", verbose=0)
        """
    )
    report = workspace.report()
    assert report["experiment"]["status"] == "failed"
    outcomes = [(trial["status"], len(trial["errors"])) for trial in report["trials"]]
    assert outcomes == [("ERROR", 1), ("RUNNING", 0)]
    summary = script.output[script.output.index(" failed after ") :]
    assert "ValueError: width must be positive" in summary


def test_a_job_that_is_suspended_has_no_stall_and_its_spans_keep_to_the_wall_clock(
    workspace, receiver
):
    script = workspace.start(
        """
        import os, time
        import ray
        from ray import tune

        def train(config):
            for _ in range(3):
                tune.report({"loss": 1})
            open(config["folder"] + "/began", "w").close()
            for _ in iter(lambda: os.path.exists(config["folder"] + "/resumed"), True):
                sum(range(100_000))
            tune.report({"loss": 1})

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(train, config={"folder": os.getcwd()}, verbose=0)
        """,
        OTEL_TUNE_STALL_AFTER="3",
        **receiver.variables(),
    )
    wait_until((workspace.folder / "began").exists, "the long step")
    pids = script.pids()
    script.signal(signal.SIGSTOP, pids)
    time.sleep(15)  # The length of the suspension, not a wait for anything.
    resumed = time.time()
    script.signal(signal.SIGCONT, pids)
    wait_until(lambda: workspace.report()["experiment"]["suspended_seconds"], "the suspension")
    (workspace.folder / "resumed").touch()
    script.wait()
    report = workspace.report()
    assert report["experiment"]["suspended_seconds"] > 13
    assert {finding["kind"] for finding in report["findings"]} <= {"slow_startup"}
    assert "trial_stalled" not in script.output
    assert "suspended for" in script.output
    (root,) = receiver.spans("tune.experiment")
    assert root.end / 1e9 > resumed


def test_time_before_the_first_trial_has_its_culprit_and_the_winner_hides_no_run(workspace):
    script = workspace.run(
        """
        import time
        import ray
        from ray import tune

        class Corpus:
            indexed = False

            def build_index(self):
                time.sleep(8)
                self.indexed = True

            def __getstate__(self):
                if not self.indexed:
                    self.build_index()
                return {"indexed": True}

        class Model(tune.Trainable):
            def step(self):
                return {"loss": 1, "done": True}

            def save_checkpoint(self, folder):
                return {}

        ray.init(num_cpus=1, include_dashboard=False)
        named = tune.RunConfig(name="search", verbose=0)
        tune.Tuner(Model, param_space={"corpus": Corpus()}, run_config=named).fit()
        Model({}).stop()
        """,
        OTEL_TUNE_STALL_AFTER="1",
    )
    assert [run.start.plan.name for run in stored_runs(workspace.runs)] == ["search"]
    (finding,) = [f for f in workspace.report()["findings"] if f["kind"] == "driver_backlog"]
    assert finding["evidence"]["culprit"].endswith("build_index")
    assert finding["lost_seconds"] > 7
    assert "build_index (train.py:10)" in finding["summary"]
    assert "No trial has started" in script.our_lines[0]
