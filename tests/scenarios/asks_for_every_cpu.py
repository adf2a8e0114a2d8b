"""Each trial asks for the whole machine, and has one thread."""

import time

import ray
from ray import tune


def fit(config):
    for fold in range(5):
        until = time.thread_time() + 1
        while time.thread_time() < until:
            sorted(range(5000), key=str)
        tune.report({"fold": fold})


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    tune.with_resources(fit, {"cpu": 2}),
    tune_config=tune.TuneConfig(num_samples=4, reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
