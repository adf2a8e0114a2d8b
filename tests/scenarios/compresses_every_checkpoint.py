"""A function squeezes its model with LZMA after each short epoch."""

import lzma
import random
import tempfile
import time
from pathlib import Path

import ray
from ray import tune

SAVE_EVERY = 1


def save_model(model, folder):
    with lzma.open(Path(folder, "model.xz"), "wb") as file:
        file.write(model)


def fit(config):
    model = random.randbytes(1_000_000).hex().encode()
    for epoch in range(1, 17):
        time.sleep(0.2)
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if epoch % SAVE_EVERY == 0:
                save_model(model, folder)
                checkpoint = tune.Checkpoint.from_directory(folder)
            tune.report({"loss": 1 / epoch}, checkpoint=checkpoint)


ray.init(num_cpus=1, include_dashboard=False)
tune.Tuner(fit, run_config=tune.RunConfig(verbose=0)).fit()
