"""A real process that is stopped, and its look-alikes: C code that keeps the GIL."""

import json
import signal
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, json, os, signal, sys, threading, time
from otel_tune.util import run_clock

run_clock.MIN_SUSPENSION, run_clock.RAN_BEFORE_STOP = 1.0, 0.0
shifts = []
clock = run_clock.RunClock(shifts.append)
clock.watch_for_suspensions()

def keep_reading():
    while True:
        time.sleep(0.05)
        clock.now()

for _ in range(2):
    threading.Thread(target=keep_reading, daemon=True).start()
began = time.monotonic()
{gap}
print(json.dumps([time.monotonic() - began - clock.now(), len(shifts)]))
"""
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses libc")]


def left_out(gap):
    done = subprocess.run([sys.executable, "-c", SCRIPT.format(gap=gap)], capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_time_for_which_a_process_was_stopped_is_left_out():
    stop_and_go = f"kill -{signal.SIGSTOP:d} $PPID; sleep 2; kill -{signal.SIGCONT:d} $PPID"
    seconds, shifts = left_out(f"os.system({stop_and_go!r})")
    assert seconds > 1.9
    assert shifts == 1


def test_a_sleep_in_c_that_keeps_the_gil_is_counted():
    seconds, shifts = left_out("ctypes.PyDLL(None).sleep(2)")
    assert seconds < 0.5
    assert shifts == 0
