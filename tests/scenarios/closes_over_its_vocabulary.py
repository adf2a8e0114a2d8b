"""A helper of the trainable refers to a large global, which is pickled with it."""

import time

import ray
from ray import tune

VOCABULARY = {f"word{number}": [number, {"count": number % 9}] for number in range(400_000)}


def encode(word, vocabulary):
    return (vocabulary or VOCABULARY)[word][0]


def fit(config, vocabulary=None):
    time.sleep(1)
    return {"id": encode("word7", vocabulary)}


ray.init(num_cpus=2, include_dashboard=False)
tune.Tuner(
    fit,
    tune_config=tune.TuneConfig(num_samples=6, reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
