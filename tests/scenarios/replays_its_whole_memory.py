"""A class trainable goes over all that it has seen in each step."""

import time

import ray
from ray import tune


class Agent(tune.Trainable):
    def setup(self, config):
        self.memory = []

    def replay(self):
        for _ in self.memory:
            time.sleep(0.02)

    def step(self):
        self.memory.append(self.iteration)
        time.sleep(0.1)
        self.replay()
        return {"reward": self.iteration}


ray.init(num_cpus=1, include_dashboard=False)
tune.run(Agent, stop={"training_iteration": 40}, verbose=0)
