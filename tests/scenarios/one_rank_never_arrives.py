"""Of three Ray Train ranks, one blocks in its data, and the others wait for it."""

import queue
import time

import ray
import ray.train
from ray import tune
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback


def read_shard(rank, epoch):
    time.sleep(0.3)
    if (rank, epoch) == (1, 4):
        queue.Queue().get()


def on_each_rank():
    for epoch in range(8):
        read_shard(ray.train.get_context().get_world_rank(), epoch)
        ray.train.report({"loss": 0})


def fit(config):
    name = tune.get_context().get_trial_id()
    run_config = ray.train.RunConfig(name=name, callbacks=[TuneReportCallback()])
    scaling = ray.train.ScalingConfig(num_workers=3)
    DataParallelTrainer(on_each_rank, scaling_config=scaling, run_config=run_config).fit()


ray.init(num_cpus=4, include_dashboard=False)
tune.Tuner(fit).fit()
