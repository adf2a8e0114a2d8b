"""Time our own code directly, where a difference between two runs would drown in noise."""

import gc
import json
import statistics
import sysconfig
import time
import timeit
from pathlib import Path
from types import SimpleNamespace

import ray
from ray import tune

import otel_tune


def figure(name, value):
    print("FIGURE", json.dumps([name, value]))


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


start_up = Path(sysconfig.get_path("purelib"), "otel_tune.pth")
figure(
    "python_start", statistics.median(timed(lambda: exec(start_up.read_text())) for _ in range(99))
)
# Importing Ray leaves a full collection of 0.1 s due, which falls on whatever allocates next.
gc.collect()
figure("switching_on", timed(otel_tune.instrument))

from otel_tune.diagnosis.progress import PROGRESS_LEVELS  # noqa: E402
from otel_tune.hooks import install  # noqa: E402
from otel_tune.probe.actor import PROBE_CONFIG, TRIAL_INFO, install_probe  # noqa: E402
from otel_tune.probe.probe import ProbeConfig  # noqa: E402

ray.init(num_cpus=1, include_dashboard=False)
spent = []
for name in ("_start_run", "_finish"):
    original = getattr(install, name)
    setattr(install, name, lambda *a, f=original, **k: spent.append(timed(lambda: f(*a, **k))))
tune.run(lambda config: {"loss": 0}, verbose=0)
figure("start_and_end", sum(spent))
otel_tune.uninstrument()


def pickled_actor_class(probed):
    class Empty(tune.Trainable):
        def step(self):
            return {}

    actor_class = ray.remote(Empty).__ray_metadata__.modified_class
    if probed:
        install_probe(actor_class)
    return ray.cloudpickle.dumps(actor_class)


@ray.remote(max_calls=1)
def in_a_fresh_worker(pickled, probe_config):
    import ray.tune

    def start():
        actor_class = ray.cloudpickle.loads(pickled)
        info = SimpleNamespace(trial_id="0", **{PROBE_CONFIG: ray.cloudpickle.loads(probe_config)})
        made.extend([actor_class.train, actor_class(config={TRIAL_INFO: info})])

    made = []
    gc.collect()
    starting = timed(start)
    train, trainable = made
    return starting, min(timeit.repeat(lambda: train(trainable), number=1000, repeat=9)) / 1000


probe_config = ProbeConfig(b"benchmark", 30.0, PROGRESS_LEVELS, True, None)
plain, probed = (
    [
        ray.get(
            in_a_fresh_worker.remote(
                pickled_actor_class(on), ray.cloudpickle.dumps(on and probe_config)
            )
        )
        for _ in range(3)
    ]
    for on in (False, True)
)
for index, name in enumerate(("actor_start", "worker_step")):
    figure(name, min(run[index] for run in probed) - min(run[index] for run in plain))
