"""Run Ray's examples as their own main programs, cut down and sharing one cluster."""

import runpy
import sys
from functools import partial
from unittest.mock import patch

import ray
from ray import tune
from witness import witnessed

MAX_SAMPLES = 3
MAX_ITERATIONS = 10

Tuner = tune.Tuner


def small_tuner(name, witness, trainable, *, tune_config, run_config=None, **options):
    tune_config.num_samples = min(tune_config.num_samples, MAX_SAMPLES)
    run_config = run_config or tune.RunConfig()
    run_config.name, run_config.verbose = name, 0
    run_config.callbacks = [*(run_config.callbacks or ()), witness]
    run_config.stop = (run_config.stop or {}) | {"training_iteration": MAX_ITERATIONS}
    return Tuner(trainable, tune_config=tune_config, run_config=run_config, **options)


ray.init(num_cpus=2, include_dashboard=False)
ray.init = partial(ray.init, ignore_reinit_error=True)
for example in sys.argv[1:]:
    with (
        witnessed(example) as witness,
        patch.object(tune, "Tuner", partial(small_tuner, example, witness)),
    ):
        sys.argv = [example, "--smoke-test"]
        runpy.run_module(f"ray.tune.examples.{example}", run_name="__main__", alter_sys=True)
