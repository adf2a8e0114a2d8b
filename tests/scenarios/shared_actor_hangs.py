"""The driver's actor, which no watcher is in, stops answering."""

import threading
import time

import ray
from ray import tune


@ray.remote(num_cpus=0)
class Scoreboard:
    def submit(self, epoch):
        if epoch == 4:
            threading.Event().wait()


def train(config, board):
    for epoch in range(8):
        ray.get(board.submit.remote(epoch))
        time.sleep(0.3)
        tune.report({"loss": 0})


ray.init(num_cpus=1, include_dashboard=False)
tune.run(tune.with_parameters(train, board=Scoreboard.remote()), verbose=0)
