"""The probe's thread, when its process is stopped or its own sampling fails."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from msgspec import convert

from otel_tune.diagnosis.progress import PROGRESS_LEVELS, progress_of
from otel_tune.model.evidence import Inspection, ProbeSample, Worker
from otel_tune.probe import sampler as sampling
from otel_tune.probe.activity import ActivityMeter
from otel_tune.probe.inspection import inspect_worker
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PAUSE = 3
# It waits for a line, then holds the GIL in C for as long as the line says, then waits again.
TRIAL = """
import ctypes, json, sys, time
from otel_tune.model.evidence import Worker
from otel_tune.diagnosis.progress import PROGRESS_LEVELS
from otel_tune.probe.sampler import Sampler

def post(sample):
    print(json.dumps([time.monotonic(), sample]), flush=True)

sampler = Sampler(Worker("", 0, ""), 0.8, PROGRESS_LEVELS, post)
sampler.begin(is_step=False)
sampler.thread.start()
for line in sys.stdin:
    ctypes.PyDLL(None).sleep(int(line))
"""


def uncounted(interrupt):
    """How much of the time around `interrupt` is missing from the call's age, and the samples."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", TRIAL], text=True, **pipes) as trial:
        posts = ((at, convert(seen, ProbeSample)) for at, seen in map(json.loads, trial.stdout))
        began, before = next(post for post in posts if progress_of(post[1]).still_for >= 0.8)
        interrupt(trial)
        ended, after = next(post for post in posts if post[0] > began + PAUSE + 0.5)
        trial.kill()
    return ended - began - (after.seconds - before.seconds), before, after


@pytest.mark.skipif(sys.platform != "linux", reason="needs a count of each thread's wake-ups")
class TestALateProbe:
    def test_time_in_which_the_process_was_stopped_does_not_count(self):
        def suspend(trial):
            os.kill(trial.pid, signal.SIGSTOP)
            time.sleep(PAUSE)
            os.kill(trial.pid, signal.SIGCONT)

        missing, before, after = uncounted(suspend)
        assert missing > PAUSE - 1
        # Neither has waking up passed for progress.
        grown = progress_of(after).still_for - progress_of(before).still_for
        assert grown == pytest.approx(after.seconds - before.seconds, abs=0.01)

    def test_time_in_which_c_code_held_the_gil_counts(self):
        missing, _, _ = uncounted(lambda trial: print(PAUSE, file=trial.stdin, flush=True))
        assert missing < 1


def test_the_probes_thread_imports_nothing():
    """An import there can deadlock with one of the user's."""
    source = """if True:
        import json, socket, sys, threading
        from otel_tune.model.evidence import Worker
        from otel_tune.diagnosis.progress import PROGRESS_LEVELS
        from otel_tune.probe.sampler import Sampler

        imported, (ours, theirs) = [], socket.socketpair()
        post = lambda sample: sample.stats and theirs.send(b"x")
        sampler = Sampler(Worker("", 0, ""), 0.2, PROGRESS_LEVELS, post)
        sampler.folders = (".",)
        sys.addaudithook(lambda event, args: event == "import" and imported.append(args[0]))
        sampler.begin(is_step=True)
        sampler.thread.start()
        ours.recv(1)
        assert not imported, imported"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_busy_process_whose_probe_has_died_is_not_said_to_hold_the_gil():
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as trial:
        seen = ProbeSample(1, Worker("", trial.pid, ""), 0.0, 0.0, thread_ids=(trial.pid, 0))
        inspection = convert(
            json.loads(inspect_worker(seen, silent=True, may_signal=False)), Inspection
        )
        trial.kill()
    assert inspection.state == "alive"
    assert inspection.cores > 0


@pytest.fixture
def posts():
    posted, done = [], threading.Event()
    sampler = sampling.Sampler(Worker("", 0, ""), 0.2, PROGRESS_LEVELS, posted.append)
    trial = threading.Thread(target=lambda: (sampler.begin(is_step=False), done.wait()))
    trial.start()
    sampler.thread.start()
    yield posted
    sampler.stopped.set()
    done.set()
    for thread in (trial, sampler.thread):
        thread.join()


def test_a_probe_that_keeps_failing_says_so_and_takes_back_nothing(posts, monkeypatch):
    wait_until(lambda: posts and progress_of(posts[-1]).still_for >= 0.2, "a standstill")
    monkeypatch.setattr(ActivityMeter, "sample", lambda *_: 1 / 0)
    wait_until(lambda: posts[-1].failing_for >= 0.2, "a failing probe")
    last = posts[-1]
    assert (last.sampling_error, progress_of(last).is_advancing) == ("ZeroDivisionError", False)
    assert progress_of(last).still_for >= 0.2


def test_stats_that_cannot_be_read_do_not_hide_a_hang(posts, monkeypatch):
    tries = []
    monkeypatch.setattr(sampling, "read_process_stats", lambda folders: tries.append(folders) + 1)
    wait_until(lambda: tries, "a try at stats")
    since = len(posts)
    wait_until(
        lambda: any(progress_of(post).still_for >= 0.2 for post in posts[since:]), "a standstill"
    )
    assert not any(post.sampling_error for post in posts)
