"""Each trial loads its data afresh, for longer than it trains."""

import time

import ray
from ray import tune


class Model(tune.Trainable):
    def setup(self, config):
        time.sleep(4)

    def step(self):
        time.sleep(0.3)
        return {"done": self.iteration == 3}


ray.init(num_cpus=2, include_dashboard=False)
tune.run(Model, num_samples=8, verbose=0)
