"""Feed huge generated runs through the real recorder, with export on, then report on them.

python -m benchmarks.scale [TRIALSxRESULTS_EACH | eventful | pbt | retries | capped]...
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.running import running
from tests.support.scripts import Workspace

# The second has ten times the trials of the first, and the third ten times its results.
SIZES = ("1000x100", "10000x100", "1000x1000")
# Each is a week on 100 slots: what happens every ten minutes, and the settings.
WEEKS = {
    "pbt": ({}, {}),
    "retries": ({"fails": True, "nodes_come_and_go": True, "stalls": True}, {}),
    "capped": ({}, {"OTEL_TUNE_MAX_MB": "1"}),
}
MAX_MEGABYTES = 100
# A process of its own, since Linux gives a child its parent's peak memory to begin with.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""


def report_cost(workspace: Workspace) -> list[float]:
    """Seconds of CPU and megabytes."""
    command = [
        sys.executable,
        "-c",
        LAUNCHER,
        sys.executable,
        "-m",
        "otel_tune",
        "report",
        "--json",
    ]
    return list(map(float, subprocess.check_output(command, env=workspace.environ).split()))


def measure(trials: int, results: int, *, eventful: bool = False) -> None:
    count = trials * results
    shape = {"TRIALS": str(trials), "RESULTS": str(results), "EVENTFUL": "1" * eventful}
    with running("generated_run.py", **shape) as run:
        ((cpu, memory, ending),) = run.figures()
        (journal,) = run.workspace.runs.glob("*/journal.jsonl")
        traces = Counter(
            span.trace_id
            for request in run.receiver.requests["traces"]
            for span in request.resource_spans[0].scope_spans[0].spans
        )
        points = run.receiver.points("ray.tune.trial.phase.duration")
        steps = max(p.count for _, labels, p in points if "training" in labels.values())
        least, middle, most = sorted(report_cost(run.workspace) for _ in range(3))
        print(
            f"{trials:,} trials, {count:,} results{', checkpoints and pauses' * eventful}",
            f"Our threads' CPU: {cpu:.1f} s, {cpu / count * 1e6:.0f} µs a result",
            f"Driver memory: {memory / 1e6:.0f} MB at its peak",
            f"Ending the run: {ending:.1f} s",
            f"Journal: {os.path.getsize(journal) / count:.0f} bytes a result",
            f"Spans: {traces.total():,}, at most {max(traces.values()):,} in a trace",
            f"Steps in the histogram: {steps:,}",
            f"report --json: {middle[0]:.1f} s ({least[0]:.1f} to {most[0]:.1f}), {most[1]:.0f} MB",
            sep="\n  ",
        )


def measure_week(name: str) -> None:
    options, settings = WEEKS[name]
    shape = {"DAYS": "7", "SLOTS": "100", "OPTIONS": json.dumps(options)}
    root = str(Path(__file__).parents[1])
    with running("long_run.py", PYTHONPATH=root, **shape, **settings) as run:
        ((rounds, memory, ending, largest),) = run.figures()
        seconds, megabytes = report_cost(run.workspace)
        print(
            f"A week on 100 slots ({name}), {rounds * 100:,} pauses or retries",
            f"Driver memory: {memory / 1e6:.0f} MB at its peak",
            f"Ending the run: {ending:.1f} s",
            f"Journal: {largest / 1e6:.2f} MB at its largest",
            f"report --json: {seconds:.1f} s, {megabytes:.0f} MB",
            sep="\n  ",
        )
    if memory > MAX_MEGABYTES * 1e6:
        sys.exit(f"That is more than {MAX_MEGABYTES} MB.")


if __name__ == "__main__":
    for case in sys.argv[1:] or (*SIZES, "eventful", *WEEKS):
        if case in WEEKS:
            measure_week(case)
        elif case == "eventful":
            measure(10_000, 100, eventful=True)
        else:
            measure(*map(int, case.split("x")))
