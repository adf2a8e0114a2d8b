"""The lock that guards a cache is held for the whole of each pass, so three trials take turns."""

import fcntl
import time
from pathlib import Path

import ray
from ray import tune

CACHE_LOCK = Path("cache.lock").resolve()


def one_pass():
    with CACHE_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(0.5)


def fit(config):
    for epoch in range(14):
        one_pass()
        tune.report({"loss": 1 / (epoch + 1)})


ray.init(num_cpus=3, include_dashboard=False)
tune.Tuner(
    fit, tune_config=tune.TuneConfig(num_samples=3), run_config=tune.RunConfig(verbose=0)
).fit()
