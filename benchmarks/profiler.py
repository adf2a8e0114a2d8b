"""The sampler beside py-spy and pyinstrument: how far off its shares are, and what it slows.

python -m benchmarks.profiler [accuracy] [slowdown]

It needs those two, which `scripts/test-world` installs, and the right to attach to a process.
"""

import contextlib
import functools
import hashlib
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pyinstrument

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.profile import Scope, Sponsor, Stage
from otel_tune.model.tally import Tally
from otel_tune.probe.profile.ledger import Focus
from otel_tune.probe.profile.profiler import LONGEST_SLOT, SHORTEST_SLOT, Job, Profiler

MINUTE = 60.0
TURN = 0.5
ROUNDS = 40
BUFFER = bytes(2_000_000)

# Once its block has ended, it has the weight of each function, callees included.
Sampler = Callable[[], contextlib.AbstractContextManager[Counter[str]]]


def in_python(depth: int = 20) -> int:
    return in_python(depth - 1) if depth else sum(abs(number) for number in range(30_000))


def in_c_without_the_gil() -> None:
    hashlib.sha512(BUFFER)


def in_c_with_the_gil() -> None:
    sum(range(100_000))


def asleep() -> None:
    time.sleep(0.002)


PARTS = (in_python, in_c_without_the_gil, in_c_with_the_gil, asleep)


@contextlib.contextmanager
def nothing() -> Iterator[Counter[str]]:
    yield Counter()


@contextlib.contextmanager
def otel_tune(slot: float = SHORTEST_SLOT) -> Iterator[Counter[str]]:
    tally, weights = Tally(1000), Counter[str]()
    focus = Focus(threading.current_thread(), Scope.TRIAL, Stage.LATE, Sponsor(0), time.monotonic())
    job = Job(lambda: focus, lambda post: tally.absorb(post.profile), lambda: 2.0, slot)
    profiler = Profiler(job._replace(others=Scope.THREADS))
    profiler.start()
    yield weights
    profiler.finish()
    for function in Profile.of(tally).functions():
        weights[function.function] += function.spent.seconds


@contextlib.contextmanager
def py_spy() -> Iterator[Counter[str]]:
    weights = Counter[str]()
    with tempfile.NamedTemporaryFile("r") as file:
        command = [str(Path(sys.executable).with_name("py-spy")), "record", "--idle"]
        command += ["--format", "raw", "--output", file.name, "--pid", str(os.getpid())]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            assert spy.stdout
            assert spy.stdout.readline(), "py-spy could not attach"
            yield weights
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        for line in file:
            stack, _, count = line.rpartition(" ")
            names = {frame.partition(" ")[0] for frame in stack.split(";")}
            weights.update(dict.fromkeys(names, int(count)))


@contextlib.contextmanager
def py_instrument() -> Iterator[Counter[str]]:
    weights = Counter[str]()
    with pyinstrument.Profiler() as profiler:
        yield weights
    for stack, seconds in profiler.last_session.frame_records:
        weights.update(dict.fromkeys({frame.partition("\0")[0] for frame in stack}, seconds))


SAMPLERS: dict[str, Sampler] = {
    "otel-tune, in a process's first minute": otel_tune,
    "otel-tune, after that": functools.partial(otel_tune, LONGEST_SLOT),
    "py-spy": py_spy,
    "pyinstrument": py_instrument,
}


def accuracy() -> None:
    """Parts of a few milliseconds take turns, and time themselves."""
    for name, sampler in SAMPLERS.items():
        truth = Counter[str]()
        with sampler() as weights:
            while truth.total() < MINUTE:
                for part in PARTS:
                    truth[part.__name__] += _timed(part, 1)
        seen = sum(weights[part] for part in truth)
        errors = {part: weights[part] / seen - truth[part] / truth.total() for part in truth}
        print(f"{name}:", *(f"{part} {100 * error:+.1f}" for part, error in errors.items()))


def slowdown() -> None:
    """In one process, the samplers take turns in a random order, so drift favours none."""
    samplers = {"plain": nothing, "plain again": nothing} | SAMPLERS
    for part in (in_python, in_c_without_the_gil):
        repeats = round(TURN * 100 / _timed(part, 100))
        times: dict[str, list[float]] = {name: [] for name in samplers}
        for _ in range(ROUNDS):
            for name in random.sample(list(samplers), len(samplers)):
                with samplers[name]():
                    times[name].append(_timed(part, repeats))
        plain = times.pop("plain")
        for name, own in times.items():
            ratios = [each / base - 1 for each, base in zip(own, plain, strict=True)]
            print(f"{part.__name__}, {name}: {_median_with_interval(ratios)}", flush=True)


def _timed(part: Callable[[], object], repeats: int) -> float:
    began = time.perf_counter()
    for _ in range(repeats):
        part()
    return time.perf_counter() - began


def _median_with_interval(values: list[float]) -> str:
    medians = [statistics.median(random.choices(values, k=len(values))) for _ in range(2000)]
    low, *_, high = statistics.quantiles(medians, n=40)
    return f"{statistics.median(values):+.1%} (95% interval {low:+.1%} to {high:+.1%})"


if __name__ == "__main__":
    for measure in (accuracy, slowdown):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            measure()
