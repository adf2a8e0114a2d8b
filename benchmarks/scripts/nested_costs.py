"""Time the watcher's own code in real workers, where a difference of two runs would be noise."""

import gc
import json
import pickle
import statistics
import time
import timeit

import ray
from ray import tune


def figure(name, value):
    print("FIGURE", json.dumps([name, value]))


def each(action):
    return min(timeit.repeat(action, number=2000, repeat=9)) / 2000


def costs_of_a_call():
    """Of what is put around Ray's code: once where it is submitted, and once where it runs."""
    worker = ray._private.worker
    ours = worker._changeproctitle
    cells = dict(
        zip(ours.__wrapped__.__code__.co_freevars, ours.__wrapped__.__closure__, strict=True)
    )

    def under(change_title):
        with change_title("ray::nothing", "ray::IDLE"):
            pass

    running = each(lambda: under(ours)) - each(lambda: under(cells["change_title"].cell_contents))
    submit = worker.global_worker._otel_tune_watcher.submissions._noting(id, is_task=True)
    function = ray.remote(lambda: None)
    return running + each(lambda: submit(function)) - each(lambda: id(function))


@ray.remote(num_cpus=0)
class Measurer:
    def start(self, starter):
        """This actor is the driver's, and so has no watcher until now."""
        gc.collect()
        began = time.perf_counter()
        pickle.loads(starter + pickle.dumps(None))
        seconds = time.perf_counter() - began
        assert ray._private.worker.global_worker._otel_tune_watcher
        return seconds


def train(config):
    task = ray.remote(num_cpus=0)(costs_of_a_call)
    actor = ray.remote(num_cpus=0)(
        type("Caller", (), {"call": lambda _: costs_of_a_call()})
    ).remote()
    return {"task": ray.get(task.remote()), "actor_call": ray.get(actor.call.remote())}


ray.init(num_cpus=1, include_dashboard=False)
(trial,) = tune.run(train, verbose=0).trials
for name in ("task", "actor_call"):
    figure(name, trial.last_result[name])

from otel_tune.probe.nested.planting import starter  # noqa: E402

planted, starts = starter(ray.get_runtime_context().get_job_id()), []
for _ in range(9):
    # As for an actor: a process that is new, and has run no task yet.
    measurer = Measurer.remote()
    starts.append(ray.get(measurer.start.remote(planted)))
    ray.kill(measurer)
figure("actor_start", statistics.median(starts))
