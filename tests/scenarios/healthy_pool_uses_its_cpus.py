"""The trial's own thread only waits, while its pool uses both CPUs. Setting up takes a lock."""

import multiprocessing
import os
import time

import filelock
import ray
from ray import tune


def simulate():
    until = time.thread_time() + 0.8
    while time.thread_time() < until:
        sorted(range(5000), key=str)


def fit(config):
    with filelock.FileLock(os.path.join(config["home"], "download.lock")):
        time.sleep(0.2)
    for generation in range(6):
        pool = [multiprocessing.get_context("fork").Process(target=simulate) for _ in range(2)]
        for process in pool:
            process.start()
        for process in pool:
            process.join()
        tune.report({"generation": generation})


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    tune.with_resources(fit, {"cpu": 2}),
    param_space={"home": os.getcwd()},
    tune_config=tune.TuneConfig(num_samples=4, reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
