"""Plain Tune, Ray's tracing hook and otel-tune, on two trials that only report. Linux only.

python -m benchmarks.throughput [empty | busy] [ROUNDS] [SIDE...]

A shared machine's speed drifts by a tenth within seconds, which hides a difference of a few
hundredths. So each side has a cluster of its own, and they take turns of a second while the others
are frozen. Clocks run on meanwhile, so work done every few seconds is counted up to three times.
"""

import contextlib
import json
import os
import re
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice, permutations
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.running import Running, interval, running

SIDES = {
    "plain": {},
    "otel-tune": {"OTEL_TUNE": "1"},
    # The control: what the method makes of no difference at all.
    "plain-again": {},
    # Not run unless asked for.
    "ray-hook": {"RAY_HOOK": "1"},
}
WORKLOADS = {"empty": {}, "busy": {"BUSY": "1"}}
ROUNDS, TURNS, TURN_SECONDS = 6, 20, 1.0
ALONE_SECONDS = 15


class Reading(NamedTuple):
    results: float
    wall: float
    tunes_thread: float
    our_threads: float
    process: float
    """The whole driver, with the threads of Ray and of Tune's loggers."""


class Side:
    def __init__(self, run: Running) -> None:
        run.script.wait_for_output("WARM")
        self.run = run
        self._ours = re.findall(r"\d+", run.script.output.partition("WARM")[2].partition("\n")[0])
        home = Path(run.workspace.environ["RAY_TMPDIR"])
        self._logs = list(home.glob("ray/session_latest/artifacts/**/result.json"))
        self._pids = run.script.pids()
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        self.run.script.signal(number, self._pids)

    def turn(self, seconds: float) -> Reading:
        """The times are for one result."""
        before = self._read()
        self.signal(signal.SIGCONT)
        time.sleep(seconds)
        self.signal(signal.SIGSTOP)
        results, *spent = (end - start for start, end in zip(before, self._read(), strict=True))
        return Reading(results, *(each / results for each in spent))

    def _read(self) -> Reading:
        results = sum(map(_last_iteration, self._logs))
        ours = sum(map(self._cpu_of, self._ours))
        pid = self.run.script.process.pid
        process = sum(psutil.Process(pid).cpu_times()[:2])
        return Reading(results, time.monotonic(), self._cpu_of(pid), ours, process)

    def _cpu_of(self, thread: object) -> float:
        path = Path(f"/proc/{self.run.script.process.pid}/task/{thread}/schedstat")
        return int(path.read_text().split()[0]) / 1e9


def _last_iteration(log: Path) -> int:
    with log.open("rb") as file:
        file.seek(-4000, os.SEEK_END)
        return int(json.loads(file.read().split(b"\n")[-2])["training_iteration"])


@contextlib.contextmanager
def frozen(name: str, workload: str) -> Iterator[Side]:
    with running("empty_steps.py", **SIDES[name], **WORKLOADS[workload]) as run:
        yield Side(run)
        assert bool(run.receiver.spans()) == (name == "otel-tune")


def take_turns(names: list[str], workload: str) -> dict[str, list[Reading]]:
    """Under "alone" is a last, long turn of ours, in which periodic work has its true weight."""
    readings = defaultdict(list)
    with contextlib.ExitStack() as stack:
        sides = {name: stack.enter_context(frozen(name, workload)) for name in names}
        for side in sides.values():  # The long freeze leaves work overdue.
            side.turn(TURN_SECONDS)
        for _ in range(TURNS):
            for name, side in sides.items():
                readings[name].append(side.turn(TURN_SECONDS))
        if "otel-tune" in sides:
            readings["alone"].append(sides["otel-tune"].turn(ALONE_SECONDS))
    return readings


def whole(turns: list[Reading]) -> Reading:
    """Several turns as one. A median of turns would leave out what happens only now and then."""
    results = sum(turn.results for turn in turns)
    means = (sum(turn[i] * turn.results for turn in turns) / results for i in (1, 2, 3, 4))
    return Reading(results, *means)


def throughput(workload: str = "empty", rounds: int | str = ROUNDS, *others: str) -> None:
    names = ["plain", *(others or ("otel-tune", "plain-again"))]
    # No side always starts first, or follows the same one.
    orders = islice(cycle(permutations(names)), int(rounds))
    played = [take_turns(list(order), workload) for order in orders]
    print(f"{workload}: {rounds} rounds of {TURNS} turns each. Figures are over whole rounds.")
    plains = [whole(each["plain"]) for each in played]
    print(f"Plain Tune's results a second: {interval([1 / p.wall for p in plains], '.0f')}")
    print(f"Its CPU a result, µs: {interval([p.process * 1e6 for p in plains], '.0f')}")
    for name in names[1:]:
        pairs = [(whole(each["plain"]), whole(each[name])) for each in played]
        ratios = [plain.wall / side.wall for plain, side in pairs]
        added = [(side.tunes_thread - plain.tunes_thread) / plain.process for plain, side in pairs]
        print(name)
        print(f"  Results a second, against plain: {interval(ratios, '.3f')}")
        print(f"  CPU added to Tune's thread, against plain's driver: {interval(added, '.1%')}")
        if name == "otel-tune":
            alone = [each["alone"][0] for each in played]
            ours = [each.our_threads / (each.process - each.our_threads) for each in alone]
            both = [a + b for a, b in zip(added, ours, strict=True)]
            print(f"  CPU on our threads, against the rest of the driver: {interval(ours, '.1%')}")
            print(f"  Both: {interval(both, '.1%')}")


if __name__ == "__main__":
    throughput(*sys.argv[1:])
