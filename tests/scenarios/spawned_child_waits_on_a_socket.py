"""A spawned child never hears from its peer. Beside it, a pool's workers have nothing to do."""

import multiprocessing
import pathlib
import tempfile
import time

import ray
from ray import tune

LOADER = """
def download(link):
    link.recv(1)
"""


def train(config):
    import socket
    import sys

    sys.path.insert(0, config["folder"])
    import loader

    pool = multiprocessing.get_context("fork").Pool(2)
    for epoch in range(6):
        pool.map(abs, range(4))
        time.sleep(0.3)
        tune.report({"loss": 0})
    ours, theirs = socket.socketpair()
    child = multiprocessing.get_context("spawn").Process(target=loader.download, args=(theirs,))
    child.start()
    child.join()
    ours.close()


folder = tempfile.mkdtemp(dir=".")
pathlib.Path(folder, "loader.py").write_text(LOADER)
ray.init(num_cpus=1, include_dashboard=False)
tune.run(train, config={"folder": str(pathlib.Path(folder).resolve())}, verbose=0)
