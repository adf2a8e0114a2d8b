"""Before its first report, each trial loads the same table."""

import pickle
import time

import ray
from ray import tune

PICKLED = pickle.dumps([(row, str(row)) for row in range(20_000)])


def load_table():
    until = time.monotonic() + 3.5
    while time.monotonic() < until:
        table = pickle.loads(PICKLED)
    return table


def fit(config, table=None):
    table = table or load_table()
    for depth in range(4):
        time.sleep(0.2)
        tune.report({"error": len(table) / (depth + 1)})


ray.init(num_cpus=1, include_dashboard=False)
tune.Tuner(
    fit,
    tune_config=tune.TuneConfig(num_samples=6, reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
