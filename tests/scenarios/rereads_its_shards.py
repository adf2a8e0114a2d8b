"""Each epoch parses the same file again, which takes most of it."""

import json
import time
from pathlib import Path

import ray
from ray import tune

SHARD = Path("shard.json").resolve()
SHARD.write_text(json.dumps([{"id": row, "words": ["a", "b"]} for row in range(20_000)]))


def read_shards():
    until = time.monotonic() + 0.8
    while time.monotonic() < until:
        rows = json.loads(SHARD.read_text())
    return rows


def fit(config):
    for epoch in range(20):
        rows = read_shards()
        time.sleep(0.2)
        tune.report({"loss": len(rows) / (epoch + 1)})


ray.init(num_cpus=1, include_dashboard=False)
tune.Tuner(fit, run_config=tune.RunConfig(verbose=0)).fit()
