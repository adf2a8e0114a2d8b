"""Reading other threads' stacks must not freeze or crash a process, or change its collector."""

import gc
import subprocess
import sys

import pytest

from otel_tune.probe.stacks import current_frames

pytestmark = pytest.mark.slow

# Two threads sample, while a third leaves garbage whose collection takes the interpreter's lock on
# its list of threads, and gives up the GIL.
SAMPLED_UNDER_COLLECTION = """
import faulthandler, gc, sys, threading, time
from otel_tune.probe.stacks import current_frames, positions

faulthandler.dump_traceback_later(60, exit=True)
sys.setswitchinterval(1e-5)
gc.set_threshold(1)

class Garbage:
    def __init__(self):
        self.state, self.cycle = threading.local(), self
    def __del__(self):
        time.sleep(0)

def litter(depth):
    return litter(depth - 1) if depth else (Garbage(), time.sleep(0))

def sample():
    for _ in range(1500):
        Garbage()
        assert all([positions(frame) for frame in current_frames().values()])

threading.excepthook = lambda failure: failures.append(failure)
failures, samplers = [], [threading.Thread(target=sample) for _ in range(2)]
for sampler in samplers:
    sampler.start()
turn = 0
while any(sampler.is_alive() for sampler in samplers):
    turn += 1
    wanted = turn % 8 > 0
    gc.enable() if wanted else gc.disable()
    litter(turn % 200)
    assert gc.isenabled() == wanted
assert not failures, failures
"""
# A collection lets the other thread return from the frames being read, which frees their memory.
# Each threshold starts it at another allocation.
WALKED_UNDER_COLLECTION = """
import gc, threading
from otel_tune.probe.stacks import current_frames, positions

def dive(depth):
    return dive(depth - 1) if depth else (parked.set(), released.wait())

for threshold in range(1, 30):
    parked, released = threading.Event(), threading.Event()
    diver = threading.Thread(target=dive, args=(800,), daemon=True)
    diver.start()
    parked.wait()
    frame = current_frames()[diver.ident]
    gc.collect()
    gc.callbacks.append(lambda *_: released.is_set() or (released.set(), diver.join()))
    gc.set_threshold(threshold)
    assert positions(frame)
    gc.callbacks.clear()
    released.set()
    diver.join()
"""


@pytest.mark.parametrize(
    "source", [SAMPLED_UNDER_COLLECTION, WALKED_UNDER_COLLECTION], ids=["sampled", "walked"]
)
def test_sampling_survives_an_eager_collector_and_leaves_its_switch_alone(source):
    command = [sys.executable, "-c", source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_refused_call_leaves_the_collector_on(monkeypatch):
    monkeypatch.setattr(sys, "_current_frames", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        current_frames()
    assert gc.isenabled()


def test_nothing_is_sampled_without_a_gil(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    assert current_frames() == {}
