"""One trial reserves a CPU and starts far more busy processes than the machine has cores."""

import multiprocessing
import os
import time

import ray
from ray import tune

CORES = sorted(os.sched_getaffinity(0))[:2]


def compute(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        sum(range(100_000))


def train(config):
    os.sched_setaffinity(0, CORES)
    fork = multiprocessing.get_context("fork")
    jobs = [fork.Process(target=compute, args=(20,)) for _ in range(config["jobs"])]
    for job in jobs:
        job.start()
    for epoch in range(10):
        time.sleep(2) if jobs else compute(2)
        tune.report({"loss": 0})
    for job in jobs:
        job.join()


ray.init(num_cpus=2, include_dashboard=False)
tune.run(train, config={"jobs": tune.grid_search([0, 8])}, verbose=0)
