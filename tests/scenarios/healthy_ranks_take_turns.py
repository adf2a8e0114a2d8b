"""Each Ray Train rank is last half of the time, and rank 0 once computes alone for long."""

import time

import ray
import ray.train
from ray import tune
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback


def prepare():
    until = time.monotonic() + 14
    while time.monotonic() < until:
        sum(range(500_000))
        time.sleep(0.02)


def on_each_rank():
    rank = ray.train.get_context().get_world_rank()
    for epoch in range(12):
        time.sleep(2.2 if rank == epoch % 2 else 0.2)
        if (rank, epoch) == (0, 4):
            prepare()
        ray.train.report({"loss": 0})


def fit(config):
    name = tune.get_context().get_trial_id()
    run_config = ray.train.RunConfig(name=name, callbacks=[TuneReportCallback()])
    scaling = ray.train.ScalingConfig(num_workers=2)
    DataParallelTrainer(on_each_rank, scaling_config=scaling, run_config=run_config).fit()


ray.init(num_cpus=3, include_dashboard=False)
tune.Tuner(fit).fit()
