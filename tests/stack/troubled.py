"""A Tune script that fills every panel, and goes on until it is killed."""

import threading
import time
from pathlib import Path

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

FATES = {"hangs": "RUNNING", "fails": "ERROR", "pauses": "PAUSED", "steady": "RUNNING"}


def has_met_its_fate(trial):
    steps = trial.last_result.get("training_iteration", 0)
    return steps >= 2 and trial.status == FATES[trial.config["role"]]


class Upload(tune.Callback):
    def on_trial_result(self, iteration, trials, trial, result, **info):
        # Not before, since a driver that is never idle can pass over a trial for ever.
        if all(map(has_met_its_fate, trials)):
            time.sleep(0.5)


class Pauser(FIFOScheduler):
    """Pauses one trial, resumes it, and then leaves it paused."""

    def on_trial_result(self, tune_controller, trial, result):
        return self.PAUSE if trial.config["role"] == "pauses" else self.CONTINUE

    def choose_trial_to_run(self, tune_controller):
        for trial in tune_controller.get_trials():
            resumes = trial.status == "PAUSED" and trial.last_result["training_iteration"] < 2
            if trial.status == "PENDING" or resumes:
                return trial
        return None


def wait_for_ever():
    threading.Event().wait()


@ray.remote(num_cpus=0)
class Loader:
    def load(self):
        wait_for_ever()


class Model(tune.Trainable):
    def step(self):
        time.sleep(0.05)
        if self.config["role"] == "hangs" and self.iteration == 2:
            self.loader = Loader.remote()
            ray.get(self.loader.load.remote())
        if self.config["role"] == "fails" and self.iteration == 2:
            raise ValueError("it broke")
        return {"loss": self.config["lr"] / (self.iteration + 1)}

    def save_checkpoint(self, checkpoint_dir):
        Path(checkpoint_dir, "weights").write_bytes(bytes(100_000))

    def load_checkpoint(self, checkpoint_dir):
        Path(checkpoint_dir, "weights").read_bytes()


ray.init(num_cpus=6, num_gpus=2, include_dashboard=False, log_to_driver=False)
tune.Tuner(
    tune.with_resources(Model, {"cpu": 1, "gpu": 0.25}),
    param_space={
        "role": tune.grid_search(["hangs", "fails", "pauses", "steady", "steady"]),
        "lr": 0.1,
    },
    tune_config=tune.TuneConfig(metric="loss", mode="min", scheduler=Pauser()),
    # The demo has this name too.
    run_config=tune.RunConfig(name="demo", verbose=0, callbacks=[Upload()]),
).fit()
