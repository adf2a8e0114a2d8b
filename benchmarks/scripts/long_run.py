"""Feed DAYS of a long run on SLOTS slots through the real recorder, on a clock of its own."""

import json
import os
import re
import time
from pathlib import Path

import psutil
import ray.tune  # noqa: F401 - every real driver has it loaded, so its memory is not ours

from otel_tune.model import events as e
from otel_tune.runtime import recorder as recording
from otel_tune.telemetry.export.destinations import Providers
from tests.support.long_run import LongRun

SECONDS = float(os.environ["DAYS"]) * 86400
MAX_BACKLOG = 10_000
run = LongRun(int(os.environ["SLOTS"]), **json.loads(os.environ["OPTIONS"]))


class Recorder(recording.Recorder):
    """It ticks once for each round of the run, where a real one would twice a second."""

    rounds = largest = 0

    def _run(self):
        self._inspector.stop()
        for event in run.opening():
            self.emit(event)
        number = 0
        while run.now < SECONDS:
            for event in run.round(number):
                self.emit(event)
            self._tick()
            # A real run leaves the exporter ten minutes for what a round makes.
            while len(self._telemetry.exporter._waiting) > MAX_BACKLOG:
                time.sleep(0.05)
            number += 1
            self.largest = max(self.largest, self._storage.journal.size)
        self.rounds = number
        self._stopped.wait()
        self._conclude()


memory = psutil.Process().memory_info().rss
recorder = Recorder(Providers(), run.plan, None)
recorder.now = lambda: run.now
recorder.start(lambda _: e.Heartbeat(run.now), lambda _: None)
while not recorder.rounds and recorder._thread.is_alive():
    time.sleep(0.1)
began = time.monotonic()
recorder.finish(e.RunStatus.FINISHED, None)
ending = time.monotonic() - began
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
print("FIGURE", json.dumps([recorder.rounds, peak - memory, ending, recorder.largest]))
