"""Real RLlib, TorchTrainer and Ray Data under Tune, each healthy and hung."""

import pytest

from tests.support.waiting import wait_until
from tests.world.cases import false_alarms

RLLIB = """
    import os, socket
    import gymnasium
    import ray
    from ray import tune
    from ray.rllib.algorithms.ppo import PPO, PPOConfig

    class Remote(gymnasium.Wrapper):
        def __init__(self, config):
            super().__init__(gymnasium.make("CartPole-v1"))
            self.freezes = "HANG" in os.environ and getattr(config, "worker_index", 0) == 2
            self.steps = 0

        def ask_simulator(self):
            ours, theirs = socket.socketpair()
            ours.recv(1)

        def step(self, action):
            self.steps += 1
            if self.freezes and self.steps == 300:
                self.ask_simulator()
            return super().step(action)

    config = (
        PPOConfig()
        .environment(Remote)
        .env_runners(num_env_runners=2, sample_timeout_s=4)
        .learners(num_learners=1)
        .training(train_batch_size_per_learner=200, minibatch_size=100, num_epochs=1)
    )
    ray.init(num_cpus=4, include_dashboard=False)
    tune.run(
        PPO, config=config.to_dict(), checkpoint_at_end=True, verbose=0,
        stop={"training_iteration": 10_000 if "HANG" in os.environ else 12},
        storage_path=os.path.abspath("saved"),
    )
"""
TORCH = """
    import os, threading, time
    import ray, ray.train, torch
    from ray import tune
    from ray.train.torch import TorchConfig, TorchTrainer, prepare_model

    def read_shard(rank, epoch):
        time.sleep(1.5 if rank == 1 and "SLOW" in os.environ else 0.2)
        if (rank, epoch) == (1, 4) and "HANG" in os.environ:
            threading.Event().wait()
        return torch.ones(8, 4)

    def on_each_rank():
        model = prepare_model(torch.nn.Linear(4, 1))
        for epoch in range(25 if "SLOW" in os.environ else 8):
            model(read_shard(torch.distributed.get_rank(), epoch)).sum().backward()
            ray.train.report({"loss": 0})

    def fit(config):
        run_config = None
        if os.environ["RAY_TRAIN_V2_ENABLED"] == "1":
            from ray.tune.integration.ray_train import TuneReportCallback

            run_config = ray.train.RunConfig(callbacks=[TuneReportCallback()])
        return trainer(run_config).fit().metrics

    def trainer(run_config=None):
        return TorchTrainer(
            on_each_rank, torch_config=TorchConfig(backend="gloo"), run_config=run_config,
            scaling_config=ray.train.ScalingConfig(num_workers=2),
        )

    ray.init(num_cpus=3, include_dashboard=False)
    tune.Tuner(fit if os.environ["RAY_TRAIN_V2_ENABLED"] == "1" else trainer()).fit()
"""
DATA = """
    import os, threading, time
    import ray, ray.data
    from ray import tune

    def decode(batch, epoch):
        if epoch == 3 and "HANG" in os.environ:
            threading.Event().wait()
        time.sleep(1 if epoch == 3 else 0)
        return batch

    def fit(config):
        for epoch in range(5):
            blocks = ray.data.range(64, override_num_blocks=16 if epoch == 3 else 1)
            blocks.map_batches(decode, fn_args=[epoch]).materialize()
            tune.report({"loss": 0})

    ray.init(num_cpus=2, include_dashboard=False)
    tune.run(fit, verbose=0)
"""
QUICK = {"OTEL_TUNE_STALL_AFTER": "5", "GLOO_SOCKET_IFNAME": "lo"}
train_versions = pytest.mark.parametrize("is_v2", ["1", "0"], ids=["v2", "v1"])


def titles(report):
    (trial,) = report["trials"]
    return {(each["role"], each["ordinal"]) for each in trial["processes"]}


def stall(workspace, script, naming):
    script.wait_for_output(" trial_stalled: ")
    wait_until(lambda: naming in str(workspace.report()["findings"]), naming)
    report = workspace.report()
    (finding,) = [f for f in report["findings"] if f["summary"] in false_alarms(report)]
    return finding


def test_healthy_rllib_shows_its_runners_and_learner_and_saves_nothing_of_ours(workspace):
    workspace.run(RLLIB, **QUICK, OTEL_TUNE_COPY="0")
    report = workspace.report()
    assert false_alarms(report) == []
    assert titles(report) >= {("env_runner", 1), ("env_runner", 2), ("learner", 0)}
    saved = list((workspace.folder / "saved").rglob("*.pkl"))
    assert saved
    assert [path for path in saved if b"otel_tune" in path.read_bytes()] == []


def test_an_env_runner_that_rllib_has_given_up_on_is_a_stall(workspace):
    finding = stall(workspace, workspace.start(RLLIB, **QUICK, HANG="1"), "given_up")
    assert finding["evidence"]["held_up_by"] == "env runner 2"
    assert "ask_simulator (train.py:" in finding["summary"]


@train_versions
def test_a_healthy_torch_trainer_shows_its_ranks(workspace, is_v2):
    workspace.run(TORCH, **QUICK, RAY_TRAIN_V2_ENABLED=is_v2)
    assert false_alarms(workspace.report()) == []
    assert titles(workspace.report()) >= {("rank", 0), ("rank", 1)}


@train_versions
def test_the_rank_that_never_reaches_the_backward_pass_is_named(workspace, is_v2):
    script = workspace.start(TORCH, **QUICK, RAY_TRAIN_V2_ENABLED=is_v2, HANG="1")
    finding = stall(workspace, script, "read_shard")
    assert "Rank 1 never reached the backward pass" in finding["summary"]


def test_the_rank_that_the_backward_pass_always_waits_for_is_a_straggler(workspace):
    workspace.run(TORCH, **QUICK, RAY_TRAIN_V2_ENABLED="1", SLOW="1")
    (finding,) = [f for f in workspace.report()["findings"] if f["kind"] == "straggler"]
    assert finding["evidence"]["rank"] == 1
    assert "read_shard" in finding["summary"]


def test_a_long_pass_of_ray_data_is_no_stall(workspace):
    workspace.run(DATA, **QUICK)
    assert "trial_stalled" not in {finding["kind"] for finding in workspace.report()["findings"]}
    assert ("task", None) in titles(workspace.report())


def test_a_hung_task_of_ray_data_is_found(workspace):
    finding = stall(workspace, workspace.start(DATA, **QUICK, HANG="1"), "decode (train.py:")
    assert finding["evidence"]["chain"][-1]["role"] == "task"
