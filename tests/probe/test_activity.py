"""What the probe measures of real threads and processes, and how that is judged."""

import contextlib
import subprocess
import sys
import threading
import time

import psutil
import pytest

from otel_tune.diagnosis.progress import PROGRESS_LEVELS, progress_of
from otel_tune.model.evidence import ProbeSample, Signal, Worker
from otel_tune.probe import activity, procfs, syscalls
from otel_tune.probe.activity import ActivityMeter
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.loops import users_loops
from otel_tune.probe.stack_dumps import parse_dump
from otel_tune.probe.stacks import positions, to_stack
from otel_tune.probe.waits import Step, WaitTracker

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def running(*bodies):
    done = threading.Event()
    threads = [threading.Thread(target=body, args=(done,)) for body in bodies]
    for thread in threads:
        thread.start()
    try:
        yield ActivityMeter(threads[0], time.monotonic(), GpuMeter(), PROGRESS_LEVELS)
    finally:
        done.set()
        for thread in threads:
            thread.join()


def comes_to(meter, condition, times=3):
    """Sample until `condition` has held several times running, or fail."""
    deadline, streak = time.monotonic() + 60, 0
    while streak < times:
        assert time.monotonic() < deadline, meter.signals(deadline)
        time.sleep(0.05)
        meter.sample(now := time.monotonic())
        streak = streak + 1 if condition(now) else 0
    return True


def progress(meter, now):
    wait, other_waits = meter.waits(now)
    facts = {"activity": meter.activity(now), "wait": wait, "other_waits": other_waits}
    return progress_of(ProbeSample(1, Worker("", 0, ""), 0.0, 0.0, **facts))


def is_still(meter, times=3):
    return comes_to(meter, lambda now: progress(meter, now).still_for > 0, times)


def advances_by(meter, signal, times=3):
    level = [(signal.value, PROGRESS_LEVELS[signal.value])]

    def advances(now):
        return progress(meter, now).is_advancing and not meter.signals(now).quiet_for(level)

    return comes_to(meter, advances, times)


def waits(done):
    done.wait()


def waits_with_a_timeout(done):
    done.wait(1000)


def polls(done):
    while not done.is_set():
        time.sleep(0.01)


def polls_many_things(done):
    while not done.is_set():
        for _ in range(3):
            time.sleep(0.01)


def spins(done):
    while not done.is_set():
        pass


def computes(done):
    for _ in iter(done.is_set, True):
        sum(range(1000))


def sleeps_through_batches(done):
    for _ in iter(done.is_set, True):
        time.sleep(0.01)


def runs_commands(done):
    for _ in iter(done.is_set, True):
        subprocess.run(["sleep", "0.02"])


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@linux_only
@pytest.mark.parametrize(
    ("bodies", "deadlocked"),
    [
        ((waits,), True),
        ((waits, polls_many_things), True),
        ((waits, waits_with_a_timeout), False),
        ((waits, sleeps_through_batches), False),
        ((waits_with_a_timeout,), False),
        ((polls,), False),
    ],
    ids=[
        "untimed",
        "ticking helper",
        "someone will wake",
        "someone is at work",
        "timed",
        "polling",
    ],
)
def test_a_wait_is_still_and_a_deadlock_only_if_nobody_will_wake(bodies, deadlocked):
    with running(*bodies) as meter:
        assert is_still(meter)
        assert progress(meter, time.monotonic()).is_deadlocked is deadlocked
        assert to_stack(meter.call_path)[0].function == bodies[0].__name__


@pytest.mark.parametrize(
    ("bodies", "signal"),
    [
        ((computes,), Signal.THREAD_CPU),
        ((runs_commands,), Signal.MOVED_ON),
        ((waits, runs_commands), Signal.OTHER_THREAD_MOVED_ON),
    ],
)
def test_work_of_any_sort_is_progress(bodies, signal):
    with running(*bodies) as meter:
        assert advances_by(meter, signal)


@linux_only
def test_a_thread_that_was_sampled_on_its_way_into_a_wait_has_not_been_answered():
    with running(waits_with_a_timeout) as meter:
        assert is_still(meter)
        tracker = WaitTracker(meter.thread.native_id)
        steps = [tracker.sample(time.monotonic(), meter.call_path, woke=True) for _ in range(2)]
    assert steps == [Step.NOTHING, Step.NOTHING]


def test_a_busy_while_loop_is_spinning_and_not_still():
    with running(spins) as meter:
        assert comes_to(meter, lambda now: progress(meter, now).spinning_for > 0)


def test_a_busy_child_is_progress():
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as child:
        try:
            with running(waits) as meter:
                assert advances_by(meter, Signal.CHILDREN_CPU)
        finally:
            child.kill()


@pytest.fixture(params=["Linux", "macOS"])
def without_proc(request, monkeypatch):
    """On macOS there are no per-thread clocks either, and psutil numbers threads its own way."""
    monkeypatch.setattr(procfs, "read", lambda path: "")
    monkeypatch.setattr(syscalls, "read", lambda path: "")
    monkeypatch.setattr(procfs, "thread_ids", lambda pid: [])
    monkeypatch.setattr(psutil.Process, "threads", lambda process: [])
    if request.param == "macOS":
        monkeypatch.setattr(activity, "cpu_by_thread", lambda: None)


def ticks(done):
    while not done.wait(0.01):
        sum(range(20_000))


@pytest.mark.parametrize(
    ("body", "has_timeout"),
    [(waits, False), (waits_with_a_timeout, True), (sleeps_through_batches, True)],
)
def test_without_proc_a_hang_beside_a_ticking_thread_is_still(without_proc, body, has_timeout):
    with running(body, ticks) as meter:
        assert is_still(meter, times=6)
        assert not progress(meter, time.monotonic()).is_deadlocked
        assert meter.waits(time.monotonic())[0].has_timeout is has_timeout


def test_without_proc_work_is_still_progress(without_proc):
    with running(computes) as meter:
        assert comes_to(meter, lambda now: progress(meter, now).is_advancing)


def test_loops_are_found_through_calls_and_handlers():
    def kind():
        return users_loops(positions(sys._getframe()))[0].is_for

    found = []
    for _ in range(1):
        while len(found) < 1:
            with contextlib.nullcontext():
                found.append(kind())
        found.append(kind())
        while True:
            try:
                found[2]
                break
            except IndexError:
                found.append(kind())
        found.append(kind())
    assert found == [False, True, False, True]


def test_a_dump_gives_the_signalled_thread_or_the_trainables_without_a_parents_frames():
    text = (
        "Thread 0x00000000000000aa (most recent call first):\n"
        '  File "/app/train.py", line 12 in clean\n'
        '  File "/app/train.py", line 30 in train\n'
        '  File "/lib/site-packages/ray/tune/function_trainable.py", line 9 in _trainable_func\n\n'
        "Current thread 0x00000000000000bb (most recent call first):\n"
        '  File "/app/train.py", line 5 in read_batch\n'
        '  File "/lib/site-packages/multiprocessing/popen_fork.py", line 71 in _launch\n'
        '  File "/app/train.py", line 20 in next_batch\n'
    )
    assert [frame.line for frame in parse_dump(text, signalled=False)] == [30, 12]
    assert [frame.line for frame in parse_dump(text, signalled=True)] == [5]
    assert parse_dump("", signalled=True) == ()


@linux_only
def test_a_signal_handler_of_the_users_is_never_replaced():
    source = (
        "import signal; from otel_tune.probe.stack_dumps import *\n"
        "signal.signal(signal.SIGURG, print); allow_dumps(); assert not usable_descriptor()\n"
        "signal.signal(signal.SIGURG, signal.SIG_DFL); allow_dumps(); assert usable_descriptor()"
    )
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0
