"""A task's own task never gets a lock. The driver has used that function, and an actor keeps busy."""

import threading
import time

import ray
from ray import tune


def open_index(name):
    lock = threading.Lock()
    lock.acquire()
    if name == "stale":
        lock.acquire()


@ray.remote(num_cpus=0, scheduling_strategy="DEFAULT")
def look_up(name):
    open_index(name)


@ray.remote(num_cpus=0, scheduling_strategy="DEFAULT")
def evaluate(name):
    return ray.get(look_up.remote(name))


@ray.remote(num_cpus=0)
class Prefetcher:
    def run(self):
        while True:
            sum(range(1_000_000))
            time.sleep(0.05)


def train(config):
    prefetcher = Prefetcher.remote()
    prefetcher.run.remote()
    for epoch in range(8):
        ray.get(evaluate.remote(config["index"] if epoch == 6 else "fresh"))
        time.sleep(0.3)
        tune.report({"loss": 0})


ray.init(num_cpus=2, include_dashboard=False)
ray.get(evaluate.remote("fresh"))
tune.run(train, config={"index": tune.grid_search(["fresh", "stale"])}, verbose=0)
