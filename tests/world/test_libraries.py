"""PyTorch, Ray Data, Ray Train and RLlib."""

import pytest

from tests.support.scripts import Workspace
from tests.support.waiting import wait_until
from tests.world.cases import false_alarms, report_matching_tune, run_selected


@pytest.fixture(scope="module")
def healthy(request, tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("libraries")) as space:
        run_selected(request, space, "run_libraries.py")
        yield space


@pytest.mark.parametrize("case", ["data_loader", "ray_data", "ray_train"])
def test_a_library_inside_a_trial_raises_no_false_alarm(healthy, case):
    # That loader is slow on purpose, so that its trial has to wait for busy workers.
    true_kind = "slow_input" if case == "data_loader" else None
    assert false_alarms(report_matching_tune(healthy, case), true_kind) == []


def test_a_hung_data_loader_worker_is_found_with_its_own_stack(workspace):
    source = """
        import threading
        import ray
        from ray import tune

        def read_sample():
            threading.Event().wait()

        def train(config):
            import torch

            class Samples(torch.utils.data.Dataset):
                def __len__(self):
                    return 8

                def __getitem__(self, index):
                    return read_sample() if index == 5 else torch.ones(4)

            for batch in torch.utils.data.DataLoader(Samples(), num_workers=2):
                tune.report({"sum": batch.sum().item()})

        ray.init(num_cpus=1, include_dashboard=False)
        tune.run(train, verbose=0)
    """
    workspace.start(source, OTEL_TUNE_STALL_AFTER="3").wait_for_output(" trial_stalled: ")
    wait_until(lambda: "read_sample (train.py:" in str(workspace.report()), "the child's stack")
    report = workspace.report()
    (finding,) = [f for f in report["findings"] if f["kind"] == "trial_stalled"]
    assert finding["evidence"]["state"] == "blocked"
    assert report["trials"][0]["iterations"] == 5


RLLIB = """
    import os
    import ray
    from ray import tune
    from ray.rllib.algorithms.algorithm import Algorithm
    from ray.rllib.algorithms.ppo import PPO, PPOConfig

    config = (
        PPOConfig()
        .environment("CartPole-v1")
        .env_runners(num_env_runners=0)
        .training(train_batch_size_per_learner=128, minibatch_size=64, num_epochs=1)
    )
    ray.init(num_cpus=2, include_dashboard=False)
    analysis = tune.run(
        PPO, name="tuned", config=config.to_dict(), stop={"training_iteration": 2},
        checkpoint_at_end=True, storage_path=os.path.abspath("saved"), verbose=0,
    )
    algorithm = Algorithm.from_checkpoint(analysis.trials[0].checkpoint.path)
    algorithm.stop()
    algorithm = config.build_algo()
    for _ in range(3):
        algorithm.train()
    algorithm.save(os.path.abspath("saved/by_hand"))
    algorithm.stop()
"""


def test_rllib_is_traced_under_tune_and_by_hand_and_saves_nothing_of_ours(workspace):
    workspace.run(RLLIB, OTEL_TUNE_COPY="0")
    tuned, by_hand = workspace.report("tuned"), workspace.report("train")
    assert [(t["status"], t["iterations"]) for t in tuned["trials"]] == [("TERMINATED", 2)]
    # The one that was only loaded from the checkpoint is no trial.
    assert [t["iterations"] for t in by_hand["trials"]] == [3]
    assert min(tuned["trials"][0]["seconds"]["saving"], by_hand["trials"][0]["seconds"]["saving"])
    assert false_alarms(tuned) == false_alarms(by_hand) == []

    saved = [path for path in (workspace.folder / "saved").rglob("*") if path.is_file()]
    assert sum(path.name == "algorithm_state.pkl" for path in saved) == 2
    assert [path for path in saved if b"otel_tune" in path.read_bytes()] == []
