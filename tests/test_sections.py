import asyncio
import inspect
import subprocess
import sys
from types import SimpleNamespace

import pytest

from otel_tune import section
from otel_tune.probe.profile import section_log
from otel_tune.probe.profile.section_log import MAX_RUNS_PER_CALL, SectionLog


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(section_log, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture
def log(clock):
    import ray  # noqa: F401  The log hangs on Ray's worker object.

    log = SectionLog()
    log.install()
    yield log
    log.uninstall()


def test_with_tracing_off_it_changes_nothing():
    @section("double")
    def double(number, *, by=2):
        """Twice."""
        return number * by

    with section("block"), pytest.raises(TypeError):
        double(None)
    assert (double(4), double.__doc__) == (8, "Twice.")
    assert str(inspect.signature(double)) == "(number, *, by=2)"


def test_a_decorator_with_no_name_is_refused_at_once():
    with pytest.raises(TypeError, match=r'takes a name, as in section\("load"\)'):
        section(print)


@pytest.mark.slow
def test_nesting_recursion_and_errors_count_once(log, clock):
    @section("walk")
    def walk(depth):
        clock.now += 1
        return walk(depth - 1) if depth else 1 / 0

    with section("epoch"), pytest.raises(ZeroDivisionError):
        walk(2)
    assert log.take_runs(1.0) == (("walk", -1, 3), ("epoch", -1, 3))
    assert (log.take_seconds(), log.take_seconds()) == ({"walk": 3, "epoch": 3}, {})


@pytest.mark.slow
def test_a_generator_is_timed_while_it_runs_and_a_coroutine_until_it_ends(log, clock):
    @section("load")
    def batches():
        clock.now += 1
        seconds = yield "first"
        clock.now += seconds
        return "done"

    @section("ask")
    async def ask():
        await asyncio.sleep(0)
        clock.now += 5

    generator = batches()
    assert next(generator) == "first"
    clock.now += 100
    with pytest.raises(StopIteration, match="done"):
        generator.send(2)
    asyncio.run(ask())
    assert log.take_seconds() == {"load": 3, "ask": 5}


@pytest.mark.slow
def test_a_name_for_every_batch_stays_bounded(log, clock):
    for number in range(5000):
        with section(f"batch {number}"):
            clock.now += 1
    seconds = log.take_seconds()
    assert (len(seconds), sum(seconds.values()), len(log.runs)) == (101, 5000, MAX_RUNS_PER_CALL)


@pytest.mark.slow
def test_it_travels_to_a_process_that_lacks_the_package():
    import ray.cloudpickle

    source = (
        "import pickle, sys; sys.modules['otel_tune'] = None; "
        "print(pickle.load(sys.stdin.buffer)('load')(abs)(-3))"
    )
    pickled = ray.cloudpickle.dumps(section)
    done = subprocess.run([sys.executable, "-c", source], input=pickled, capture_output=True)
    assert done.stdout == b"3\n", done.stderr
