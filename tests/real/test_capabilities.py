"""A Ray that lacks a private name costs the feature that rests on it, and nothing else."""

import json

SCRIPT = """
    import json, sys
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
    for name, capability in vars(capabilities).items():
        if not isinstance(capability, capabilities.Capability):
            continue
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


def test_each_loss_is_said_once_and_leaves_the_run_and_the_other_features_working(workspace):
    script = workspace.run(SCRIPT, OTEL_TUNE=None, OTEL_TUNE_STRICT=None)
    seen = json.loads((workspace.folder / "seen.json").read_text())
    assert len(seen) > 30
    assert all(results == [[7, []], [7, []]] for results in seen.values())
    parts = {part.split()[0]: part for part in script.output.split("WITHOUT ")[1:]}
    assert [name for name, part in parts.items() if part.count("lost from recordings") != 1] == []
    assert [name for name, part in parts.items() if "internal error" in part] == []
    for name in ("SNAPSHOTS", "PLUGINS", "PROBE", "GCS"):
        assert [trial["iterations"] for trial in workspace.report(name)["trials"]] == [2, 2]
