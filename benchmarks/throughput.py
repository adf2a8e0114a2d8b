"""Plain Tune, Ray's tracing hook and otel-tune, on two trials that only report. Linux only.

python -m benchmarks.throughput [ROUNDS] [SIDE...]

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
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.running import Running, running, spread

SIDES = {
    "plain": {},
    "otel-tune": {"OTEL_TUNE": "1"},
    "ray-hook": {"RAY_HOOK": "1"},
    # Not run unless asked for. It shows what the method makes of no difference at all.
    "plain-again": {},
}
ROUNDS, TURNS, TURN_SECONDS = 5, 30, 1.0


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
def frozen(name: str) -> Iterator[Side]:
    with running("empty_steps.py", **SIDES[name]) as run:
        yield Side(run)
        assert bool(run.receiver.spans()) == (name == "otel-tune")


def take_turns(names: list[str]) -> dict[str, list[Reading]]:
    readings = defaultdict(list)
    with contextlib.ExitStack() as stack:
        sides = {name: stack.enter_context(frozen(name)) for name in names}
        for side in sides.values():  # The long freeze leaves work overdue.
            side.turn(TURN_SECONDS)
        for _ in range(TURNS):
            for name, side in sides.items():
                readings[name].append(side.turn(TURN_SECONDS))
    return readings


def whole(turns: list[Reading]) -> Reading:
    """Several turns as one. A median of turns would leave out what happens only now and then."""
    results = sum(turn.results for turn in turns)
    means = (sum(turn[i] * turn.results for turn in turns) / results for i in (1, 2, 3, 4))
    return Reading(results, *means)


def throughput(rounds: int = ROUNDS, *others: str) -> None:
    names = ["plain", *(others or ("otel-tune", "ray-hook"))]
    # Every other round goes backwards, so that no side always follows the same one.
    played = [take_turns(names[:: -1 if index % 2 else 1]) for index in range(rounds)]
    print(f"{rounds} rounds of {TURNS} turns each. Figures are over whole rounds.")
    plains = [whole(each["plain"]) for each in played]
    print(f"Plain Tune's CPU a result, µs: {spread([p.process * 1e6 for p in plains], '.0f')}")
    print(f"  On its loop's thread: {spread([p.tunes_thread * 1e6 for p in plains], '.0f')}")
    for name in names[1:]:
        pairs = [(whole(each["plain"]), whole(each[name])) for each in played]
        turns = [pair for each in played for pair in zip(each["plain"], each[name], strict=True)]
        added = [side.tunes_thread - plain.tunes_thread for plain, side in pairs]
        ours = [side.our_threads for _, side in pairs]
        both = [(a + o, plain) for a, o, plain in zip(added, ours, plains, strict=True)]
        print(name)
        for label, values, form in (
            ("Results a second, against plain", [p.wall / s.wall for p, s in pairs], ".3f"),
            ("The same, turn by turn", [p.wall / s.wall for p, s in turns], ".3f"),
            ("CPU added to Tune's thread, µs", [each * 1e6 for each in added], ".0f"),
            ("CPU on otel-tune's threads, µs", [each * 1e6 for each in ours], ".0f"),
            ("Both, against plain Tune's driver", [b / p.process for b, p in both], ".1%"),
            ("Both, against its loop's thread", [b / p.tunes_thread for b, p in both], ".1%"),
        ):
            print(f"  {label}: {spread(values, form)}")


if __name__ == "__main__":
    throughput(*map(int, sys.argv[1:2]), *sys.argv[2:])
