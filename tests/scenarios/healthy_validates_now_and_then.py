"""The objective is NaN until the first validation and between two, and one other metric is at the end."""

import math
import time

import ray
from ray import tune


def fit(config):
    for epoch in range(1, 24):
        time.sleep(0.2)
        is_validated = epoch >= config["first"] and (epoch - config["first"]) % config["every"] == 0
        tune.report(
            {
                "val_loss": 1 / epoch if is_validated else math.nan,
                "warm_up_rate": 0.01 * epoch if epoch < 5 else math.nan,
            }
        )


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={"first": tune.grid_search([1, 8]), "every": tune.grid_search([9, 1, 4])},
    tune_config=tune.TuneConfig(metric="val_loss", mode="min", reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
