"""A bug of ours, or a full disk, costs a part of the recording and nothing of the run."""

import json
import sys

import pytest

from tests.support.receiver import Receiver
from tests.support.scripts import Workspace

IN_THE_PROBE = [
    "Probe.begin",
    "Probe.step_reply",
    "Probe.timing",
    "Sampler.end",
    "Sampler._tick",
]
IN_THE_DRIVER = [
    "runtime.recorder:Recorder.__init__",
    "runtime.recorder:Recorder.start",
    "runtime.recorder:Recorder.probe_config",
    "runtime.recorder:Recorder.finish",
    "timeline.timeline:Timeline.apply",
    "journal.writer:JournalWriter.append",
]
SCRIPT = f"""
    import gc, json, pkgutil, sys, time
    from unittest.mock import patch
    import ray
    from ray import tune
    from otel_tune.util import guard

    def planted(*args, **kwargs):
        raise RuntimeError("planted")

    class Model(tune.Trainable):
        def setup(self, config):
            if config["fault"]:
                owner, method = config["fault"].split(".")
                ours = [type(x) for x in gc.get_objects() if type(x).__name__ == owner]
                (owner,) = {{kind for kind in ours if kind.__module__.startswith("otel_tune")}}
                getattr(owner, method)
                setattr(owner, method, planted)

        def step(self):
            time.sleep(0.2 * bool(self.config["fault"]))
            return {{"loss": 7, "done": self.iteration == 1}}

        def save_checkpoint(self, folder):
            return {{}}

    def outcomes(faults):
        analysis = tune.run(
            Model, config={{"fault": tune.grid_search(faults)}}, checkpoint_freq=1,
            raise_on_failed_trial=False, verbose=0,
        )
        for trial in analysis.trials:
            result = trial.last_result
            outcome = [trial.status, result.get("training_iteration"), result.get("loss")]
            yield trial.config["fault"], [*outcome, [key for key in result if "otel" in key]]

    ray.init(num_cpus=2, include_dashboard=False)
    seen = dict(outcomes({IN_THE_PROBE}))
    for fault in {IN_THE_DRIVER}:
        guard._said.clear()
        print("PLANTING", fault, file=sys.stderr)
        owner, _, method = fault.rpartition(".")
        with patch.object(pkgutil.resolve_name("otel_tune." + owner), method, planted):
            seen[fault] = dict(outcomes([None]))[None]
    json.dump(seen, open("seen.json", "w"))
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("faults")) as workspace, Receiver() as receiver:
        script = workspace.run(
            SCRIPT, OTEL_TUNE_STRICT=None, OTEL_TUNE_STALL_AFTER="1", **receiver.variables()
        )
        return script.output, json.loads((workspace.folder / "seen.json").read_text())


@pytest.mark.parametrize("fault", IN_THE_PROBE + IN_THE_DRIVER)
def test_the_trial_gives_its_right_results(faulty, fault):
    assert faulty[1][fault] == ["TERMINATED", 2, 7, []]


def test_faults_in_several_probes_are_said_once(faulty):
    assert faulty[0].partition("PLANTING")[0].count("otel-tune: internal error") == 1


@pytest.mark.parametrize("fault", IN_THE_DRIVER)
def test_a_fault_in_the_driver_is_said_once(faulty, fault):
    said = faulty[0].partition(f"PLANTING {fault}\n")[2].partition("PLANTING")[0]
    assert said.count("otel-tune: internal error") == 1, said


FILLS_THE_DISK = """
    import contextlib, os, pathlib, shutil, time
    from ray import tune

    class Agent(tune.Trainable):
        def step(self):
            return {}

    runs = pathlib.Path(os.environ["OTEL_TUNE_DIR"])
    agent = Agent()
    agent.train()
    while not any(b'["s",' in path.read_bytes() for path in runs.glob("*/journal.jsonl")):
        time.sleep(0.1)
    with contextlib.suppress(OSError):
        (runs / "ballast").write_bytes(bytes(1_000_000))
    for _ in range(2999):  # More than the rest of the journal's last page holds.
        agent.train()
    agent.stop()
"""


def test_a_disk_that_fills_costs_one_line_and_what_was_written_opens(workspace, receiver):
    """On a small file system in a mount namespace of its own."""
    workspace.runs.mkdir()
    inside = 'mount -t tmpfs -o size=128k tmpfs runs && "$0" "$1" && cp -r runs kept'
    launcher = ("unshare", "--mount", "--map-root-user", "sh", "-c", inside, sys.executable)
    script = workspace.run(FILLS_THE_DISK, launcher=launcher, **receiver.variables())
    (line,) = [line for line in script.our_lines if "No space left" in line]
    assert "can't record in" in line
    assert len(receiver.spans("tune.trial")) == 1
    (journal,) = workspace.folder.glob("kept/*/journal.jsonl")
    assert 1 <= workspace.report(str(journal))["trials"][0]["iterations"] < 3000
