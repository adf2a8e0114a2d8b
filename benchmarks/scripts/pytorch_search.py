"""A search over a small network's learning rate, with a checkpoint after every epoch."""

import os
import tempfile
import time
from pathlib import Path

import ray
from ray import tune


def train(config):
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    torch.manual_seed(0)
    inputs = torch.randn(8192, 256)
    batches = DataLoader(TensorDataset(inputs, inputs[:, :10].argmax(1)), 64, shuffle=True)
    layers = (nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))
    model = nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), config["lr"], momentum=0.9)
    for _ in range(12):
        for features, labels in batches:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(features), labels)
            loss.backward()
            optimizer.step()
        with tempfile.TemporaryDirectory() as folder:
            torch.save(model.state_dict(), Path(folder, "model.pt"))
            tune.report({"loss": loss.item()}, checkpoint=tune.Checkpoint.from_directory(folder))


ray.init(num_cpus=2, include_dashboard=False)
print("READY")
while not os.path.exists("go"):
    time.sleep(0.01)
results = tune.Tuner(
    train,
    param_space={"lr": tune.grid_search([0.001, 0.003, 0.01, 0.03])},
    tune_config=tune.TuneConfig(metric="loss", mode="min"),
    run_config=tune.RunConfig(storage_path=os.path.abspath("results"), verbose=0),
).fit()
assert not results.errors
Path("done").touch()
time.sleep(600)
