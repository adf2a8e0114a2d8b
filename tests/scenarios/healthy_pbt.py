"""PBT pauses trials and hands them each other's checkpoints, which they read by path."""

import json
import pathlib
import tempfile
import time

import ray
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining


def fit(config):
    first, score = 0, 0.0
    if checkpoint := tune.get_checkpoint():
        first, score = json.loads(pathlib.Path(checkpoint.path, "state.json").read_text())
    for epoch in range(first, 18):
        time.sleep(0.4)
        score += config["rate"]
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "state.json").write_text(json.dumps([epoch + 1, score]))
            tune.report({"score": score}, checkpoint=tune.Checkpoint.from_directory(folder))


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={"rate": tune.grid_search([0.2, 0.4, 0.6, 0.8])},
    tune_config=tune.TuneConfig(
        metric="score",
        mode="max",
        scheduler=PopulationBasedTraining(
            time_attr="training_iteration",
            perturbation_interval=3,
            hyperparam_mutations={"rate": tune.uniform(0.1, 1)},
        ),
        reuse_actors=True,
    ),
    run_config=tune.RunConfig(verbose=0),
).fit()
