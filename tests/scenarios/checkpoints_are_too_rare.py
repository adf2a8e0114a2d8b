"""A scheduler pauses trials that save only at every twelfth epoch."""

import json
import pathlib
import tempfile
import time

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler


def fit(config):
    first, score = 0, 0.0
    if checkpoint := tune.get_checkpoint():
        first, score = json.loads(pathlib.Path(checkpoint.path, "state.json").read_text())
    for epoch in range(first, 24):
        time.sleep(0.3)
        score += config["rate"]
        if epoch % 12:
            tune.report({"score": score})
            continue
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "state.json").write_text(json.dumps([epoch + 1, score]))
            tune.report({"score": score}, checkpoint=tune.Checkpoint.from_directory(folder))


class TakeTurns(FIFOScheduler):
    """Pauses each trial once, at its eleventh result."""

    def __init__(self):
        super().__init__()
        self.paused = set()

    def on_trial_result(self, controller, trial, result):
        if result["training_iteration"] < 11 or trial.trial_id in self.paused:
            return self.CONTINUE
        self.paused.add(trial.trial_id)
        return self.PAUSE


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={"rate": tune.grid_search([0.2, 0.4, 0.6, 0.8])},
    tune_config=tune.TuneConfig(
        metric="score", mode="max", scheduler=TakeTurns(), reuse_actors=True
    ),
    run_config=tune.RunConfig(verbose=0),
).fit()
