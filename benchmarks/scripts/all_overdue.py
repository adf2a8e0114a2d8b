"""The real recorder and inspector watch 1,000 generated trials, whose posts are in a real Ray."""

import json
import time

import ray

from otel_tune.model import events as e
from otel_tune.model.evidence import Activity, Frame, Peak, ProbeSample, Signal, Worker
from otel_tune.probe.kv_store import NAMESPACE, actor_key, gcs_client
from otel_tune.runtime.recorder import Recorder
from otel_tune.telemetry.export.destinations import Providers

TRIALS, SETTLE, MEASURED = 1000, 25, 90
STACK = tuple(Frame(f"layer_{depth}", "/app/train.py", depth, True) for depth in range(8))
# What an idle process leaves in its signals: a few small peaks each.
NOISE = {s.value: tuple(Peak(9.0 - n, 1e-3 / n) for n in (1, 2, 3)) for s in list(Signal)[:6]}


@ray.remote
def post_for_every_trial(run_id, serial, age):
    """In another process, since it stands for the workers."""
    worker = Worker("node", 2**22 + 1, ray.get_runtime_context().get_node_id())  # No such pid.
    post = json.dumps(
        ProbeSample(serial, worker, age, 6.0, stack=STACK, activity=Activity(age - 1, NOISE))
    ).encode()
    for trial in range(TRIALS):
        gcs_client().internal_kv_put(actor_key(run_id, trial), post, True, NAMESPACE)


def background_cpu():
    """Ray's threads too, since they carry our questions."""
    return time.monotonic(), time.process_time() - time.thread_time()


def share_since(wall, cpu):
    return (background_cpu()[1] - cpu) / (time.monotonic() - wall)


ray.init(num_cpus=1, include_dashboard=False)
time.sleep(3)
before = background_cpu()
time.sleep(10)
rays_own = share_since(*before)

recorder = Recorder(Providers(), e.Plan("overdue", total_trials=TRIALS), None)
recorder.start(lambda _: e.Heartbeat(recorder.now(), 1.0), None)
emit, now = recorder.emit, recorder.now
for trial in range(TRIALS):
    emit(e.TrialAdded(now(), trial, f"3f2a1_{trial:05d}", {"lr": 0.1}))
    emit(e.ActorAssigned(now(), trial, trial))
    emit(e.ActorReady(now(), trial, 0.0))
    emit(e.StatusChanged(now(), trial, e.Status.RUNNING))
    emit(e.CallSent(now(), trial))
    emit(e.StepDone(now(), trial, 0.0, 1))
    emit(e.CallSent(now(), trial))

for serial in range(1, (SETTLE + MEASURED) // 5 + 1):
    time.sleep(max(0.0, serial * 5 - now()))
    if serial * 5 == SETTLE:
        before = background_cpu()
    ray.get(post_for_every_trial.remote(recorder.run_id, serial, now() - 0.1))
print("FIGURE", json.dumps([share_since(*before), rays_own]))
recorder.finish(e.RunStatus.INTERRUPTED, None)
