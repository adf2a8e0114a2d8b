"""Twelve trials of uneven pace, set up as SETTINGS says."""

import json
import math
import os
import time

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

SETTINGS = json.loads(os.environ["SETTINGS"])
RATES = [0.5, 0.2, 0.9, 0.1, 0.7, 0.3, 0.05, 0.8, 0.02, 0.6, 0.4, 0.95]


def fit(config):
    for epoch in range(1, 17):
        seconds = 0.2 + (config["rate"] * 7 % 1) / 3
        if SETTINGS.get("computes"):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                sum(range(1000))
        else:
            time.sleep(seconds)
        is_nan = SETTINGS.get("nans") and config["rate"] > 0.55 and epoch > 2
        tune.report({"loss": math.nan if is_nan else config["rate"] / epoch})


def is_diverged(_, result):
    return not math.isfinite(result.get("loss", 0))


ray.init(num_cpus=SETTINGS.get("cpus", 2), include_dashboard=False)
grace = SETTINGS.get("grace")
tune.Tuner(
    tune.with_resources(fit, {"cpu": SETTINGS.get("request", 1)}),
    param_space={"rate": tune.grid_search(RATES)},
    tune_config=tune.TuneConfig(
        metric="loss",
        mode="min",
        scheduler=grace and ASHAScheduler(max_t=16, grace_period=grace),
        max_concurrent_trials=SETTINGS.get("limit"),
        reuse_actors=SETTINGS.get("reuse", False),
    ),
    run_config=tune.RunConfig(verbose=0, stop=is_diverged if SETTINGS.get("stop") else None),
).fit()
