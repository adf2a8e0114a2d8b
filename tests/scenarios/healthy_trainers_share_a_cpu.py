"""Two trials take turns with the one CPU that is left for a Ray Train worker."""

import time

import ray
import ray.train
from ray import tune
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback


def on_each_rank():
    for epoch in range(6):
        time.sleep(2)
        ray.train.report({"loss": 0})


def fit(config):
    name = tune.get_context().get_trial_id()
    run_config = ray.train.RunConfig(name=name, callbacks=[TuneReportCallback()])
    scaling = ray.train.ScalingConfig(num_workers=1)
    DataParallelTrainer(on_each_rank, scaling_config=scaling, run_config=run_config).fit()


ray.init(num_cpus=3, include_dashboard=False)
tune.Tuner(fit, tune_config=tune.TuneConfig(num_samples=2)).fit()
