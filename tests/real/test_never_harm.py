"""The run is the same with us as without, however it or we may fail."""

import signal
import sys

import pytest

from tests.support.environments import OURS, python_without
from tests.support.scripts import ENDLESS
from tests.support.waiting import wait_until


def test_ctrl_c_ends_the_run_as_tune_does_and_is_recorded(workspace):
    script = workspace.start(ENDLESS)
    script.wait_for_output("result 3")
    script.process.send_signal(signal.SIGINT)
    script.wait(0)
    assert workspace.report()["experiment"]["status"] == "interrupted"
    assert "was interrupted after" in script.output


def test_a_running_and_then_killed_driver_is_reported_as_such(workspace):
    script = workspace.start(ENDLESS)
    script.wait_for_output("result 1")
    wait_until(lambda: [t for t in workspace.report()["trials"] if t["iterations"]], "a result")
    assert workspace.report()["experiment"]["status"] == "running"
    script.kill()
    report = workspace.report()
    assert (report["experiment"]["status"], report["trials"][0]["status"]) == ("killed", "RUNNING")


def test_an_exception_in_a_callback_reaches_the_user_and_fails_the_run(workspace):
    script = workspace.start(ENDLESS.replace('print("result",', "1 / 0; print(")).wait(1)
    assert "ZeroDivisionError" in script.output
    experiment = workspace.report()["experiment"]
    assert experiment["status"] == "failed"
    assert "division by zero" in experiment["error"]


def test_a_fault_in_every_hook_and_a_missing_target_cost_the_run_nothing(workspace):
    script = workspace.run(
        """
        import dataclasses
        import ray
        from ray import tune
        import otel_tune
        from otel_tune.hooks import install

        def broken(hook):
            def run_then_fail(*args, **kwargs):
                hook(*args, **kwargs)
                raise RuntimeError("planted")
            return hook and run_then_fail

        install.PATCHES = [
            dataclasses.replace(patch, before=broken(patch.before), after=broken(patch.after))
            for patch in install.PATCHES
        ]
        install.capabilities.FETCHING.names += ("ray.tune:Tuner.renamed",)
        otel_tune.instrument()

        ray.init(num_cpus=1, include_dashboard=False)
        analysis = tune.run(lambda config: {"loss": 7}, num_samples=2, reuse_actors=True, verbose=0)
        assert [trial.last_result["loss"] for trial in analysis.trials] == [7, 7]
        assert "__otel_tune__" not in analysis.trials[0].last_result
        """,
        OTEL_TUNE=None,
        OTEL_TUNE_STRICT=None,
    )
    assert sum("internal error" in line for line in script.our_lines) == 1
    assert sum("has no Tuner.renamed" in line for line in script.our_lines) == 1


SEEDED = """
    import os, random, sys
    import numpy, ray
    from ray import tune

    class AfterTwo(tune.Stopper):
        def __call__(self, trial_id, result):
            return result["training_iteration"] >= 2

        def stop_all(self):
            return False

    def train(config):
        assert config["x"] < 2 and (os.path.exists(config["cure"]) or config["n"] == 0)
        while True:
            tune.report({"loss": config["x"]})

    ray.init(num_cpus=2, include_dashboard=False)
    if len(sys.argv) > 1:
        open("cure", "w").close()
        results = tune.Tuner.restore(sys.argv[1], train, restart_errored=True).fit()
        assert not results.errors and len(results) == 2
        raise SystemExit
    random.seed(1), numpy.random.seed(1)
    space = {"x": tune.uniform(0, 1), "n": tune.grid_search([0, 1])}
    space["cure"] = os.path.abspath("cure")
    name = os.environ.get("OTEL_TUNE", "0")
    running = tune.RunConfig(name=name, stop=AfterTwo(), verbose=0, storage_path=os.getcwd())
    results = tune.Tuner(train, param_space=space, run_config=running).fit()
    print("SEEN", [r.config for r in results], sorted(results[0].metrics), numpy.random.rand())
"""


def test_a_seeded_search_is_unchanged_and_restores_where_we_are_not(workspace, receiver, tmp_path):
    def seen(script):
        return [line for line in script.output.splitlines() if line.startswith("SEEN")]

    plain = workspace.run(SEEDED, OTEL_TUNE="0")
    traced = workspace.run(SEEDED, **receiver.variables())
    assert seen(traced) == seen(plain) != []

    python, _ = python_without(tmp_path / "bare", *OURS, "opentelemetry", "wrapt")
    workspace.start_command([python, "train.py", tmp_path / "1"]).wait()
    workspace.start_command([sys.executable, "train.py", tmp_path / "0"], OTEL_TUNE="1").wait()
    assert {trial["status"] for trial in workspace.report()["trials"]} == {"TERMINATED"}


@pytest.mark.parametrize("trouble", ["a file in the way", "a disk that hangs"])
def test_an_unusable_folder_costs_one_line_and_export_goes_on(workspace, receiver, trouble):
    source = """
        from ray import tune
        model = type("Model", (tune.Trainable,), {"step": lambda self: {"loss": 1}})()
        model.train()
        model.stop()
    """
    if trouble == "a file in the way":
        workspace.runs.touch()
    else:
        source = f"""
        import pathlib, threading
        import otel_tune.runtime.recorder
        otel_tune.runtime.recorder.CLOSING_DEADLINE = 12  # The disk takes half of it.
        mkdir = pathlib.Path.mkdir
        def hang_in_runs(path, *args, **kwargs):
            if path.name == "runs":
                threading.Event().wait()
            mkdir(path, *args, **kwargs)
        pathlib.Path.mkdir = hang_in_runs{source}"""
    script = workspace.run(source, **receiver.variables())
    assert sum("can't record in" in line for line in script.our_lines) == 1
    assert len(receiver.spans("tune.trial")) == 1
