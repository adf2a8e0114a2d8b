"""PBT pauses trials that give Tune no checkpoint, and go on from a file of their own."""

import pathlib
import time

import ray
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

STATES = pathlib.Path("states").resolve()
STATES.mkdir()


def fit(config):
    state = STATES / tune.get_context().get_trial_id()
    first = int(state.read_text()) if state.exists() else 0
    for epoch in range(first, 14):
        time.sleep(0.4)
        state.write_text(str(epoch + 1))
        tune.report({"score": config["rate"] * (1 - 0.8**epoch)})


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
