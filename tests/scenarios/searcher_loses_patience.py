"""The searcher says that it has finished after six of fifty trials."""

import math
import time

import ray
from ray import tune
from ray.tune.search import Searcher


class Patient(Searcher):
    """Gives up once it has been asked six times."""

    def __init__(self):
        super().__init__(metric="loss", mode="min")
        self.asked = 0

    def suggest(self, trial_id):
        self.asked += 1
        return {"x": math.sin(self.asked)} if self.asked <= 6 else Searcher.FINISHED

    def on_trial_complete(self, trial_id, result=None, error=False):
        pass


def fit(config):
    time.sleep(1)
    tune.report({"loss": config["x"] ** 2})


ray.init(num_cpus=1, include_dashboard=False)
tune.Tuner(
    fit,
    param_space={},
    tune_config=tune.TuneConfig(search_alg=Patient(), num_samples=50, reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
