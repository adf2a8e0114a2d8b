"""One Ray Train rank has a far larger shard than the other."""

import time

import ray
import ray.train
from ray import tune
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback


def read_shard(rank):
    time.sleep(3 if rank == 1 else 0.2)


def on_each_rank():
    for epoch in range(12):
        read_shard(ray.train.get_context().get_world_rank())
        ray.train.report({"loss": 0})


def fit(config):
    name = tune.get_context().get_trial_id()
    run_config = ray.train.RunConfig(name=name, callbacks=[TuneReportCallback()])
    scaling = ray.train.ScalingConfig(num_workers=2)
    DataParallelTrainer(on_each_rank, scaling_config=scaling, run_config=run_config).fit()


ray.init(num_cpus=3, include_dashboard=False)
tune.Tuner(fit).fit()
