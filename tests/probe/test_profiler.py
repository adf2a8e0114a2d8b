"""The sampler, on real threads. How close its shares come is for `benchmarks.profiler`."""

import contextlib
import fcntl
import gc
import io
import json
import multiprocessing
import os
import pickle
import random
import select
import sys
import threading
import time
import weakref
from time import sleep

import pytest

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.profile import Purpose, Scope, Sponsor, Stage
from otel_tune.model.tally import Tally
from otel_tune.probe.profile.folding import StackFolder
from otel_tune.probe.profile.ledger import Focus
from otel_tune.probe.profile.metronome import SHORT_INTERVAL
from otel_tune.probe.profile.profiler import Job, Profiler
from otel_tune.probe.profile.trial import Steps
from otel_tune.probe.stacks import snapshot_of
from tests.support.waiting import wait_until


def profiler_threads():
    names = []
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            names.append(file.read().strip())
    return names.count("otel-tune-prof")


@contextlib.contextmanager
def profiling(**options):
    tally, thread = Tally(1000), threading.current_thread()
    focus = Focus(thread, Scope.TRIAL, Stage.LATE, Sponsor(0), time.monotonic())
    profiler = Profiler(
        Job(lambda: focus, lambda post: tally.absorb(post.profile), lambda: 0.0, 0.01, **options)
    )
    profiler.start()
    try:
        yield tally
    finally:
        profiler.stop()
        wait_until(lambda: not profiler_threads(), "the profiler's thread to end")


def samples_in(tally, scope=Scope.TRIAL):
    return sum(spent.samples for place, spent in list(tally.places.items()) if place.scope is scope)


def profile_of(*actions, samples=30):
    with profiling() as tally:
        deadline = time.monotonic() + 60
        while samples_in(tally) < samples and time.monotonic() < deadline:
            for action in actions:
                action()
    return Profile.of(tally)


def share_of(profile, name):
    return profile.share(sum(f.spent.seconds for f in profile.functions() if f.function == name))


def compute(seconds=0.002):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass


def block():
    select.select([], [], [], 0.002)


@pytest.mark.slow
def test_python_between_calls_that_release_the_gil_is_seen():
    """A thread that only sleeps and samples finds under a twentieth of its samples there."""
    assert share_of(profile_of(compute, block, samples=300), "compute") > 0.15


@pytest.mark.slow
def test_a_call_that_keeps_the_gil_is_credited_with_the_samples_that_it_held_up():
    def hold():
        sum(range(10_000_000))

    profile = profile_of(hold, samples=6)
    assert profile.total.seconds > 3 * profile.total.samples * 0.01


@pytest.mark.slow
def test_running_is_told_from_blocked():
    computing, blocked = profile_of(compute), profile_of(lambda: select.select([], [], [], 0.2))
    assert computing.total.blocked < computing.total.seconds / 2
    assert blocked.total.blocked > blocked.total.seconds / 2
    assert [next(iter(each.categories())) for each in (computing, blocked)] == [
        "compute",
        "waiting",
    ]


@pytest.mark.slow
def test_the_interpreter_is_left_as_it_was():
    state = (sys.getswitchinterval(), gc.isenabled(), random.getstate(), threading.enumerate())
    descriptors = set(os.listdir("/proc/self/fd"))
    profile_of(compute, block)
    assert (sys.getswitchinterval(), gc.isenabled(), random.getstate()) == state[:3]
    assert threading.enumerate() == state[3]
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


@pytest.fixture
def switch_interval():
    usual = sys.getswitchinterval()
    yield usual
    sys.setswitchinterval(usual)


@pytest.mark.slow
def test_a_switch_interval_that_the_user_has_set_is_never_touched(switch_interval):
    sys.setswitchinterval(0.002)
    seen = set()
    profile_of(block, lambda: seen.add(sys.getswitchinterval()))
    assert seen == {0.002}


def test_ours_does_not_stay_if_the_users_code_puts_it_back(switch_interval):
    with profiling():
        sys.setswitchinterval(SHORT_INTERVAL)
        wait_until(lambda: sys.getswitchinterval() == switch_interval, "the usual interval")


def test_a_snapshot_keeps_no_variable_alive():
    def with_a_model():
        model = threading.Event()
        return weakref.ref(model), snapshot_of(threading.get_ident())

    model, snapshot = with_a_model()
    assert model() is None
    assert "with_a_model" in [code.co_name for code, _, _ in snapshot]


def test_nor_does_it_while_it_lets_go_of_the_gil():
    models, may_return = [], threading.Event()

    def with_a_model():
        model = threading.Event()
        models.append(weakref.ref(model))
        may_return.wait()

    def meanwhile():
        may_return.set()
        thread.join()
        models.append(models[0]())
        yield

    thread = threading.Thread(target=with_a_model)
    thread.start()
    wait_until(lambda: models, "the model")
    assert snapshot_of(thread.ident, after=meanwhile())
    assert models[1] is None


@pytest.mark.slow
def test_a_busy_helper_thread_is_sampled_and_an_idle_one_is_not():
    done = threading.Event()

    def prefetch():
        while not done.is_set():
            compute()

    threads = [threading.Thread(target=prefetch), threading.Thread(target=done.wait)]
    with profiling(others=Scope.THREADS) as tally:
        for thread in threads:
            thread.start()
        try:
            wait_until(lambda: samples_in(tally, Scope.THREADS) >= 2, "samples of other threads")
        finally:
            done.set()
    assert {
        spot.frame.function.split(".")[-1] for spot in Profile.of(tally, Scope.THREADS).hotspots()
    } <= {"prefetch", "compute"}


def augment(done):
    while not done.is_set():
        compute()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_profiled_without_its_parents_frames():
    context = multiprocessing.get_context("fork")
    done = context.Event()
    with profiling(follows_forks=True) as tally:
        child = context.Process(target=augment, args=(done,))
        child.start()
        try:
            wait_until(lambda: samples_in(tally, Scope.CHILDREN) >= 3, "the child's samples")
        finally:
            done.set()
            child.join()
    assert child.exitcode == 0
    assert {place.stack[0].function for place in tally.places if place.scope is Scope.CHILDREN} == {
        "augment"
    }


class Caught(Exception):
    pass


class Spy:
    """Takes a snapshot from inside a C function."""

    def _catch(self, *_):
        self.snapshot = snapshot_of(threading.get_ident())
        while self.snapshot[0][0].co_name != "_catch":
            del self.snapshot[0]
        del self.snapshot[0]
        raise Caught

    __index__ = fileno = __reduce__ = _catch


def local_import(spy):
    import pickle

    pickle.dump(spy, io.BytesIO())


@pytest.mark.parametrize(
    ("call", "leaf", "purpose"),
    [
        (lambda spy: time.sleep(spy), "time.sleep", Purpose.WAITING),
        (lambda spy: sleep(spy), "time.sleep", Purpose.WAITING),
        (lambda spy: fcntl.flock(spy, fcntl.LOCK_EX | len("a")), "fcntl.flock", Purpose.LOCK),
        (lambda spy: pickle.dump(spy, io.BytesIO(), protocol=4), "pickle.dump", Purpose.WRITING),
        (local_import, "pickle.dump", Purpose.WRITING),
        (lambda spy: time.sleep(hex(spy)), "<lambda>", None),
        (lambda spy: json.loads(pickle.dumps(spy)), "<lambda>", None),
    ],
)
def test_a_call_to_c_is_named_from_the_bytecode(call, leaf, purpose):
    spy = Spy()
    with pytest.raises(Caught):
        call(spy)
    folded = StackFolder().fold(spy.snapshot)
    assert (folded.stack[-1].function, folded.purpose) == (leaf, purpose)


@pytest.mark.parametrize(("seconds", "early"), [(10.0, 5), (0.5, 10)])
def test_steps_are_early_until_there_are_five_that_took_five_seconds(seconds, early):
    steps, stages = Steps(0), []
    for _ in range(12):
        stages.append(steps.stage)
        steps.add(seconds)
    assert stages == [Stage.FIRST_STEP, *[Stage.EARLY] * early, *[Stage.LATE] * (11 - early)]
