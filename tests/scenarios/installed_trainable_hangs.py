"""The trainable comes from site-packages. One trial retries for ever, and one holds the GIL."""

import importlib
import os
import site
from pathlib import Path

import ray
from ray import tune

PACKAGE = """
import itertools, re, threading, time
from ray import tune

def fetch_shard():
    for attempt in itertools.count():
        threading.Event().wait(0.4)

def parse_shard():
    re.match("(a+)+$", "a" * 64 + "b")

def train(config, rows):
    for epoch in range(rows):
        time.sleep(0.3)
        if epoch == 3:
            fetch_shard() if config["fetches"] else parse_shard()
        tune.report({"loss": 0})
"""

folder = Path("site-packages").absolute()
folder.mkdir()
(folder / "labkit.py").write_text(PACKAGE)
site.addsitedir(str(folder))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))
train = importlib.import_module("labkit").train

ray.init(num_cpus=2, include_dashboard=False)
trainable = tune.with_resources(tune.with_parameters(train, rows=6), {"cpu": 1})
tune.run(trainable, config={"fetches": tune.grid_search([True, False])}, verbose=0)
