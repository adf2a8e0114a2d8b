"""A Ray that lacks a private name costs the feature that rests on it, and nothing else."""

import json

import pytest

from otel_tune.ray_compat import capabilities

EVERY = {name for name, it in vars(capabilities).items() if isinstance(it, capabilities.Capability)}
FAR_REACHING = {"SNAPSHOTS", "PLUGINS", "PROBE", "GCS"}

SCRIPT = """
    import json, os, sys
    import ray
    from ray import tune
    import otel_tune
    from otel_tune.ray_compat import capabilities
    from otel_tune.util import guard

    class Model(tune.Trainable):
        def step(self):
            return {"loss": 7, "done": self.iteration == 1}

        def save_checkpoint(self, folder):
            return {}

        def reset_config(self, config):
            return True

    ray.init(num_cpus=1, include_dashboard=False)
    seen = {}
    for name in os.environ["LOST"].split():
        capability = getattr(capabilities, name)
        assert capability.is_available, capability.missing
        guard._said.clear()
        print("WITHOUT", name, file=sys.stderr)
        capability.missing = capability.names[:1]
        otel_tune.instrument()
        analysis = tune.run(Model, name=name, num_samples=2, reuse_actors=True, verbose=0)
        otel_tune.uninstrument()
        capability.missing = ()
        results = [trial.last_result for trial in analysis.trials]
        seen[name] = [[r["loss"], [key for key in r if "otel" in key]] for r in results]
    json.dump(seen, open("seen.json", "w"))
"""


@pytest.mark.parametrize(
    "lost",
    [FAR_REACHING, pytest.param(EVERY - FAR_REACHING, marks=pytest.mark.thorough)],
    ids=["far-reaching", "the rest"],
)
def test_each_loss_is_said_once_and_leaves_the_run_and_the_other_features_working(workspace, lost):
    script = workspace.run(SCRIPT, OTEL_TUNE=None, OTEL_TUNE_STRICT=None, LOST=" ".join(lost))
    seen = json.loads((workspace.folder / "seen.json").read_text())
    assert set(seen) == lost
    assert all(results == [[7, []], [7, []]] for results in seen.values())
    parts = {part.split()[0]: part for part in script.output.split("WITHOUT ")[1:]}
    assert [name for name, part in parts.items() if part.count("lost from recordings") != 1] == []
    assert [name for name, part in parts.items() if "internal error" in part] == []
    for name in lost & FAR_REACHING:
        assert [trial["iterations"] for trial in workspace.report(name)["trials"]] == [2, 2]
