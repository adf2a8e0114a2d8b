"""ASHA is told to count epochs, which no result has."""

import time

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler


def fit(config):
    for epoch in range(1, 17):
        time.sleep(0.25)
        tune.report({"loss": config["rate"] / epoch})


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={
        "rate": tune.grid_search(
            [0.3, 0.5, 0.1, 0.9, 0.7, 0.2, 0.8, 0.6, 0.4, 0.95, 0.85, 0.75, 0.65, 0.55]
        )
    },
    tune_config=tune.TuneConfig(
        metric="loss",
        mode="min",
        scheduler=ASHAScheduler(time_attr="epoch", max_t=16, grace_period=2),
        reuse_actors=True,
    ),
    run_config=tune.RunConfig(verbose=0),
).fit()
