"""Count the bytecode instructions that Tune's thread runs for a result, by whose they are."""

import json
import os
import sys
from collections import Counter

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from otel_tune.hooks import driver_clock, sampling

# One cycle of timed and untimed turns, which must go on though counting slows the loop.
SKIPPED, COUNTED = sampling.FIRST_TURNS, sampling.TIMED_TURNS + sampling.UNTIMED_TURNS
sampling.FAST, driver_clock.PAUSE = 0.0, 1e9
if os.environ.get("UNSAMPLED"):
    sampling.FAST = 1e9
counts, results = Counter(), 0


def count(frame, event, _):
    global results
    code = frame.f_code
    frame.f_trace_opcodes = True
    results += event == "call" and code.co_name == "_process_trial_result"
    if results <= SKIPPED:
        return None
    if event == "opcode" and results <= SKIPPED + COUNTED:
        _, ours, module = code.co_filename.rpartition("/otel_tune/")
        counts[module if ours else "Tune and its libraries"] += 1 / COUNTED
    return count


def train(config):
    for _ in range(SKIPPED + COUNTED):
        tune.report({"loss": 0.5})


ray.init(num_cpus=2, include_dashboard=False)
options = {}
if os.environ["SCHEDULER"] == "ASHA":
    options = {"metric": "loss", "mode": "min", "scheduler": ASHAScheduler(max_t=10_000)}
sys.settrace(count)
tune.run(train, num_samples=2, verbose=0, **options)
sys.settrace(None)
for figure in counts.most_common():
    print("FIGURE", json.dumps(figure))
