"""A trial hangs, and something has ended the probe's thread in its process."""

import ctypes
import sys
import threading
import time
import traceback

import ray
from ray import tune


def train(config):
    for _ in range(3):
        time.sleep(0.3)
        tune.report({"loss": 0})
    for ident, frame in sys._current_frames().items():
        if any(
            each.filename.endswith("probe/sampler.py") for each in traceback.extract_stack(frame)
        ):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(ident), ctypes.py_object(SystemExit)
            )
    threading.Event().wait()


ray.init(num_cpus=1, include_dashboard=False)
tune.run(train, verbose=0)
