"""A whole PyTorch search, traced and plain. Run it in the environment of `scripts/test-world`.

python -m benchmarks.pytorch_search [ROUNDS]

The sides take turns as in `throughput`. A side's time is the sum of its turns, from `Tuner(...)`
until `fit` returns, so it includes starting the actors, and writing the report.
"""

import contextlib
import signal
import sys
import time
from itertools import cycle, islice, permutations

from benchmarks.running import Running, interval, running
from benchmarks.throughput import ROUNDS, SIDES, TURN_SECONDS

NAMES = ("plain", "otel-tune", "plain-again")


def is_done(run: Running) -> bool:
    assert run.script.process.poll() is None, run.script.output
    return (run.workspace.folder / "done").exists()


def turn(run: Running) -> float:
    run.script.signal(signal.SIGCONT, run.script.pids())
    began = time.monotonic()
    while time.monotonic() - began < TURN_SECONDS and not is_done(run):
        time.sleep(0.02)
    run.script.signal(signal.SIGSTOP, run.script.pids())
    return time.monotonic() - began


def one_round(names: tuple[str, ...]) -> dict[str, float]:
    runs, seconds = {}, dict.fromkeys(names, 0.0)
    with contextlib.ExitStack() as stack:
        for name in names:
            runs[name] = run = stack.enter_context(running("pytorch_search.py", **SIDES[name]))
            run.script.wait_for_output("READY")
            run.script.signal(signal.SIGSTOP, run.script.pids())
            (run.workspace.folder / "go").touch()
        while unfinished := [name for name in names if not is_done(runs[name])]:
            for name in unfinished:
                seconds[name] += turn(runs[name])
        assert runs["otel-tune"].receiver.spans()
    return seconds


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else ROUNDS
    played = [one_round(order) for order in islice(cycle(permutations(NAMES)), rounds)]
    print(f"Plain Tune, seconds: {interval([each['plain'] for each in played], '.1f')}")
    for name in NAMES[1:]:
        speeds = [each["plain"] / each[name] for each in played]
        print(f"{name}, speed against plain: {interval(speeds, '.3f')}")
