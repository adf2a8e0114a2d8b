"""Feed TRIALS trials of RESULTS results each through the real recorder.

With EVENTFUL set, they also write checkpoints and are paused.
"""

import itertools
import json
import os
import random
import re
import time
from pathlib import Path

import psutil
import ray.tune  # noqa: F401 - every real driver has it loaded, so its memory is not ours

from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, Frame
from otel_tune.model.profile import Purpose, Scope, Spent, Stage
from otel_tune.model.tally import Place, Tally
from otel_tune.runtime.recorder import Recorder
from otel_tune.telemetry.export.destinations import Providers

TRIALS, RESULTS = int(os.environ["TRIALS"]), int(os.environ["RESULTS"])
IS_EVENTFUL = bool(os.environ["EVENTFUL"])
SAVE_EVERY, PAUSE_EVERY = 10, 40
SAVE = (CheckpointTransfer(True, 0.01, 0.005, 40_000_000),)
AT_ONCE = 100
# Some ten times what Tune's driver can read.
RESULTS_A_SECOND = 4000
STACKS_A_TRIAL = 20
DEPTH = 20


def profile():
    """Stacks that share their outer half, and branch twice at each frame of the rest."""
    tally = Tally(1000)
    for _ in range(STACKS_A_TRIAL):
        lines = [random.randrange(2) * (depth >= DEPTH / 2) for depth in range(DEPTH)]
        stack = (Frame(f"layer_{n}", f"/app/m{n % 5}.py", lines[n], n < 3) for n in range(DEPTH))
        place = Place(Scope.TRIAL, Stage.EARLY, Purpose.COMPUTE, tuple(stack))
        tally.add(place, Spent(3, 0.12, 0.12))
    return tally.pack()


def start(trial):
    actors[trial] = next(actor_numbers)
    emit(e.ActorAssigned(now(), trial, actors[trial]))
    emit(e.ActorReady(now(), trial, 0.0))
    emit(e.StatusChanged(now(), trial, e.Status.RUNNING))
    emit(e.CallSent(now(), trial))


actors, actor_numbers = {}, itertools.count()
profiles = [profile() for _ in range(AT_ONCE)]
memory = psutil.Process().memory_info().rss
recorder = Recorder(Providers(), e.Plan("scale", total_trials=TRIALS), None)
recorder.start(lambda _: e.Heartbeat(recorder.now(), 1.0), lambda _: None)
emit, now, request = recorder.emit, recorder.now, e.Request(({"CPU": 1.0},))
for first in range(0, TRIALS, AT_ONCE):
    wave = range(first, min(first + AT_ONCE, TRIALS))
    for trial in wave:
        config = {"lr": 1 / (trial + 1), "width": trial % 512, "model": "resnet"}
        emit(e.TrialAdded(now(), trial, f"3f2a1_{trial:05d}", config, request=request))
        start(trial)
    for iteration in range(1, RESULTS + 1):
        time.sleep(len(wave) / RESULTS_A_SECOND)
        for trial in wave:
            saves = SAVE if IS_EVENTFUL and iteration % SAVE_EVERY == 0 else ()
            loss = 1 / (iteration + trial + 0.1)
            emit(e.StepDone(now(), trial, 0.024321, iteration, loss, saves))
            if IS_EVENTFUL and iteration % PAUSE_EVERY == 0:
                emit(e.StatusChanged(now(), trial, e.Status.PAUSED))
                emit(e.ActorEnded(now(), actors[trial]))
                start(trial)
            elif iteration < RESULTS:
                emit(e.CallSent(now(), trial))
    for trial in wave:
        emit(e.Profiled(now(), trial, profiles[trial % AT_ONCE]))
        emit(e.StatusChanged(now(), trial, e.Status.TERMINATED))
        emit(e.TrialEnded(now(), trial))
        emit(e.ActorEnded(now(), actors.pop(trial)))
began = time.monotonic()
recorder.finish(e.RunStatus.FINISHED, None)
ending, cpu = time.monotonic() - began, time.process_time() - time.thread_time()
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
print("FIGURE", json.dumps([cpu, peak - memory, ending]))
