"""Each trial hangs once, in a way of its own, and goes on from its checkpoint when it is retried.

Every process that it starts notes its pid. With OTHER_PYTHON, the trials run on a second node.
"""

import ctypes
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import ray
from ray import tune
from ray.cluster_utils import Cluster

HERE = Path.cwd()


def note(pid=None):
    (HERE / f"{pid or os.getpid()}.pid").touch()


def wait_for_ever(depth=0):
    note()
    return wait_for_ever(depth - 1) if depth else threading.Event().wait()


def in_a_child():
    note()
    # So deep a stack is so many bytes that writing it out could pass for progress.
    child = multiprocessing.get_context("fork").Process(target=wait_for_ever, args=(60,))
    child.start()
    child.join()


def in_a_program():
    program = subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True)
    note(program.pid)
    program.wait()


def with_the_gil():
    note()
    while True:
        ctypes.PyDLL(None).sleep(1000)


def spinning():
    note()
    while True:
        pass


def polling():
    note()
    while not (HERE / "never").exists():
        time.sleep(0.1)


@ray.remote(num_cpus=0)
class Decoder:
    def run(self, hangs):
        return hangs and in_a_child()


IN_A_STEP = {
    "lock": wait_for_ever,
    "child": in_a_child,
    "program": in_a_program,
    "gil": with_the_gil,
    "spin": spinning,
    "poll": polling,
    "task": lambda: ray.get(ray.remote(num_cpus=0)(in_a_child).remote()),
}


class Model(tune.Trainable):
    def hangs(self, way):
        """The first time that its own way comes up."""
        if way != self.config["way"] or (HERE / f"{way}.hung").exists():
            return False
        (HERE / f"{way}.hung").touch()
        note()
        return True

    def setup(self, config):
        self.decoder = Decoder.remote() if config["way"] == "actor" else None
        if self.hangs("setup"):
            wait_for_ever()

    def step(self):
        way, is_time = self.config["way"], self.iteration == 3
        if self.decoder:
            ray.get(self.decoder.run.remote(is_time and self.hangs("actor")))
        if is_time and way in IN_A_STEP and self.hangs(way):
            IN_A_STEP[way]()
            return {"done": True}  # Woken by the kill of its child. Tune must not be given this.
        if is_time and way == "restore" and not (HERE / "restore.hung").exists():
            raise ValueError("so that it is restored")
        with (HERE / f"{way}.steps").open("a") as steps:
            steps.write(str(self.iteration))
        return {"done": self.iteration == 4}

    def save_checkpoint(self, folder):
        if self.iteration == 3 and self.hangs("save"):
            wait_for_ever()
        return {"weights": 0}

    def load_checkpoint(self, state):
        if self.hangs("restore"):
            wait_for_ever()

    def cleanup(self):
        if self.hangs("teardown"):
            in_a_child()


# Without this, Ray 2.10 drops the checkpoint of a restore that fails.
os.environ["TUNE_RESTORE_RETRY_NUM"] = "1"
ways = os.environ["WAYS"].split()
if python := os.environ.get("OTHER_PYTHON"):
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False}
    )
    ray.init(address=cluster.address)
    own, sys.executable = sys.executable, python
    cluster.add_node(num_cpus=len(ways))
    sys.executable = own
else:
    ray.init(num_cpus=len(ways), include_dashboard=False)
analysis = tune.run(
    Model,
    config={"way": tune.grid_search(ways)},
    checkpoint_config={"checkpoint_frequency": 1},
    max_failures=2,
    verbose=0,
)


def lives(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


pids = [int(path.stem) for path in HERE.glob("*.pid")]
errors = {t.config["way"]: Path(t.error_file).read_text() for t in analysis.trials if t.error_file}
deadline = time.monotonic() + 30
while any(map(lives, pids)) and time.monotonic() < deadline:
    time.sleep(0.1)
Path("outcome.json").write_text(json.dumps({"left": list(filter(lives, pids)), "errors": errors}))
