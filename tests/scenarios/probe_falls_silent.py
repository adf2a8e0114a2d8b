"""A trial hangs, and something has ended the probe's thread in its process."""

import ctypes
import threading
import time

import ray
from ray import tune


def train(config):
    for _ in range(3):
        time.sleep(0.3)
        tune.report({"loss": 0})
    (probe,) = (thread for thread in threading.enumerate() if thread.name == "otel-tune-probe")
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(probe.ident), ctypes.py_object(SystemExit)
    )
    threading.Event().wait()


ray.init(num_cpus=1, include_dashboard=False)
tune.run(train, verbose=0)
