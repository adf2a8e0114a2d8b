"""Each trial on a reused actor makes a helper, and a list keeps them all. Another is rightly kept."""

import sys
import time

import ray
from ray import tune


@ray.remote(num_cpus=0)
class Simulator:
    def roll(self):
        return 1


@ray.remote(num_cpus=0)
class Cache:
    def fetch(self):
        return 1


def train(config):
    kept = vars(sys).setdefault("kept", [])
    if not kept:
        kept.append(Cache.remote())
    kept.append(Simulator.remote())
    for epoch in range(3):
        ray.get([kept[0].fetch.remote(), kept[-1].roll.remote()])
        time.sleep(0.4)
        tune.report({"loss": 0})


ray.init(num_cpus=1, include_dashboard=False)
tune.run(train, num_samples=14, reuse_actors=True, verbose=0)
