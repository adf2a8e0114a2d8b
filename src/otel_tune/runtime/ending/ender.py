"""One run's means of ending trials."""

import time
from pathlib import Path

from otel_tune.hooks.killer import Killer
from otel_tune.inspector.inspector import Inspector
from otel_tune.runtime.ending.by_hand import CommandReader
from otel_tune.runtime.ending.procedure import LiveRun, Procedure
from otel_tune.runtime.ending.schedule import KillSchedule, forewarning
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import warn_once

# For a kill that has just been done to be answered.
_ANSWER_WITHIN = 0.2


class Ender:
    def __init__(
        self, run: LiveRun, timeline: Timeline, folder: Path, inspector: Inspector, killer: Killer
    ) -> None:
        self._procedure = Procedure(run, inspector, killer)
        self._commands = CommandReader(folder, run, self._procedure)
        self.schedule = KillSchedule(timeline, self._procedure)
        if warning := forewarning(timeline.start):
            warn_once(warning)
        self._commands.thread.start()

    def close(self, deadline: float) -> None:
        self._commands.stop()
        self._procedure.close(deadline)
        for thread in (*self._commands.jobs, self._commands.thread):
            thread.join(max(0.0, min(_ANSWER_WITHIN, deadline - time.monotonic())))
