"""The median rule's grace period is a minute by default, and trials last four seconds."""

import time

import ray
from ray import tune
from ray.tune.schedulers import MedianStoppingRule


def fit(config):
    for epoch in range(1, 17):
        time.sleep(0.25)
        tune.report({"loss": config["rate"] / epoch})


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={"rate": tune.grid_search([0.3, 0.5, 0.1, 0.9, 0.7, 0.2])},
    tune_config=tune.TuneConfig(
        metric="loss", mode="min", scheduler=MedianStoppingRule(), reuse_actors=True
    ),
    run_config=tune.RunConfig(verbose=0),
).fit()
