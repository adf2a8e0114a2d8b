"""A result like the one before takes a short cut, which must stay short and miss nothing."""

import json
from pathlib import Path

from otel_tune.journal.reader import JournalReader
from otel_tune.model import events as e

COUNTER = Path(__file__).parents[2] / "benchmarks" / "scripts" / "instructions.py"
# The count differs by a tenth between versions of Python.
MAX_INSTRUCTIONS = 420

SCRIPT = """
    import numpy, ray
    from ray import tune

    def train(config):
        kind = {"plain": float, "numpy": numpy.float32}[config["kind"]]
        for step in range(1, 21):
            loss = "nan" if step > 10 and config["diverges"] else 1 / step
            tune.report({"score": kind(step), "loss": kind(loss)})

    ray.init(num_cpus=1, include_dashboard=False)
    space = {"kind": tune.grid_search(["plain", "numpy"]), "diverges": tune.grid_search([0, 1])}
    tune.run(train, config=space, metric="score", mode="max", reuse_actors=True, verbose=0)
"""


def test_a_result_costs_tunes_thread_few_instructions(workspace):
    output = workspace.run(COUNTER.read_text(), SCHEDULER="FIFO").output
    lines = (line.removeprefix("FIGURE ") for line in output.splitlines() if "FIGURE " in line)
    ours = {owner: count for owner, count in map(json.loads, lines) if owner.endswith(".py")}
    assert 100 < sum(ours.values()) < MAX_INSTRUCTIONS, ours


def test_a_metric_that_turns_nan_after_usual_results_is_seen(workspace):
    workspace.run(SCRIPT)
    (journal,) = workspace.runs.glob("*/journal.jsonl")
    events = list(JournalReader(journal).read())
    diverging = {x.trial for x in events if isinstance(x, e.TrialAdded) and x.config["diverges"]}
    changes = [x for x in events if isinstance(x, e.ReadingChanged)]
    assert len(changes) == len(diverging) == 2
    assert {change.trial for change in changes} == diverging
    scores = [x.objective for x in events if isinstance(x, e.StepDone) and x.objective]
    assert scores[:20] == list(range(1, 21))
