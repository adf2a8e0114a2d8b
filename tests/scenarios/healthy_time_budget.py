"""The user's own time budget ends a search of a thousand trials after a few."""

import math
import time

import ray
from ray import tune
from ray.tune.search import Searcher


class Wanderer(Searcher):
    def __init__(self):
        super().__init__(metric="loss", mode="min")
        self.asked = 0

    def suggest(self, trial_id):
        self.asked += 1
        return {"x": math.sin(self.asked)}

    def on_trial_complete(self, trial_id, result=None, error=False):
        pass


def fit(config):
    time.sleep(1)
    tune.report({"loss": config["x"] ** 2})


ray.init(num_cpus=1, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={},
    tune_config=tune.TuneConfig(
        search_alg=Wanderer(), num_samples=1000, time_budget_s=10, reuse_actors=True
    ),
    run_config=tune.RunConfig(verbose=0),
).fit()
