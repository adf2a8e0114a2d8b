"""An ordinary Tune script with four problems. It knows nothing of otel-tune."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import ray
from ray import tune

SHARD = json.dumps([{"text": "a b c", "label": row % 2} for row in range(2000)])


class UploadResults(tune.Callback):  # type: ignore[misc]
    def on_trial_result(self, *args: Any, **info: Any) -> None:
        time.sleep(0.7)  # Problem: every trial waits while the driver does this.


def read_shards() -> None:
    done = time.monotonic() + 1.2
    while time.monotonic() < done:
        json.loads(SHARD)  # Problem: every epoch parses the same data again.


def fit_epoch() -> None:
    done = time.monotonic() + 0.2
    while time.monotonic() < done:
        sum(weight * weight for weight in range(1000))


def next_batch(cache_is_locked: bool) -> None:
    lease_ends = time.monotonic() + 15 * cache_is_locked
    while time.monotonic() < lease_ends:  # Problem: it polls a lock whose holder has died.
        time.sleep(0.1)


def train(config: dict[str, Any]) -> None:
    for epoch in range(1, 11):
        next_batch(cache_is_locked=config["width"] == 64 and epoch == 4)
        read_shards()
        fit_epoch()
        if config["width"] == 512 and epoch == 3:
            raise MemoryError("a batch of width 512 does not fit")  # Problem.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "weights").write_bytes(bytes(1000 * config["width"]))
            checkpoint = tune.Checkpoint.from_directory(folder) if epoch % 5 == 0 else None
            tune.report({"loss": 1 / epoch + config["lr"]}, checkpoint=checkpoint)


if __name__ == "__main__":
    ray.init(num_cpus=3, include_dashboard=False, logging_level="CRITICAL", log_to_driver=False)
    tune.Tuner(
        train,
        param_space={"width": tune.grid_search([32, 64, 96, 128, 256, 512]), "lr": 0.01},
        tune_config=tune.TuneConfig(metric="loss", mode="min", reuse_actors=True),
        run_config=tune.RunConfig(name="demo", verbose=0, callbacks=[UploadResults()]),
    ).fit()
