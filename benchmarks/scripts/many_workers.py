"""One real trial waits on 256 real actors. What does watching them cost the driver?"""

import json
import os
import threading
import time

import ray
from ray import tune

WORKERS, AT_ONCE, MEASURED = int(os.environ["WORKERS"]), 8, 90


@ray.remote(num_cpus=0)
class Sampler:
    def sample(self, seconds):
        time.sleep(seconds)


def train(config):
    samplers = []
    while len(samplers) < WORKERS:
        samplers += [Sampler.remote() for _ in range(AT_ONCE)]
        ray.get([each.sample.remote(0) for each in samplers[-AT_ONCE:]])
    until = time.monotonic() + MEASURED
    tune.report({})
    while time.monotonic() < until:
        ray.get([each.sample.remote(10) for each in samplers])
    tune.report({})


class Meter(tune.Callback):
    def __init__(self):
        self.readings = []

    def on_trial_result(self, iteration, trials, trial, result, **info):
        ours = [t for t in threading.enumerate() if t.name.startswith("otel-tune")]
        cpu = sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in ours)
        self.readings.append((time.monotonic(), cpu))


ray.init(num_cpus=1, include_dashboard=False, object_store_memory=200_000_000)
tune.run(train, callbacks=[meter := Meter()], verbose=0)
(began, before), (ended, after) = meter.readings[:2]
print("FIGURE", json.dumps((after - before) / (ended - began)))
