"""With plain SGD and a high rate the loss overflows, and accuracy stays at chance."""

import time

import numpy as np
import ray
from ray import tune


def fit(config):
    blows_up = config["optimizer"] == "sgd" and config["rate"] > 0.1
    for epoch in range(1, 31):
        time.sleep(0.2)
        if blows_up and epoch > 3:
            tune.report({"accuracy": 0.1, "train_loss": np.float32("inf" if epoch == 4 else "nan")})
        else:
            tune.report(
                {"accuracy": 0.9 - config["rate"] / epoch, "train_loss": np.float32(1 / epoch)}
            )


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={
        "optimizer": tune.grid_search(["adam", "sgd"]),
        "rate": tune.grid_search([0.01, 0.3, 0.5, 0.7, 0.9]),
    },
    tune_config=tune.TuneConfig(metric="accuracy", mode="max", reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
