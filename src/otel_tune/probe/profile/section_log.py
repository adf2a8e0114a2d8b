"""The time that this process has spent in each `otel_tune.section`."""

import sys
import threading
import time

from otel_tune.model.profile import SectionRun
from otel_tune.model.tally import MAX_SECTIONS, OTHER_SECTIONS

SECTION_LOG = "_otel_tune_sections"
"""The attribute of Ray's `global_worker` at which `section` looks for the log."""
MAX_RUNS_PER_CALL = 16


class SectionLog:
    """It takes no lock, since a section may be entered in a signal handler or after a fork."""

    def __init__(self) -> None:
        self.runs: list[tuple[str, float, float]] = []
        """The name, start and end of the first few that have ended since `take_runs`."""
        self._open: dict[tuple[int, str], list[float]] = {}
        """By thread and name: how deep it is nested in itself, and when the outermost began."""
        self._seconds: dict[str, float] = {}

    def install(self) -> None:
        setattr(sys.modules["ray._private.worker"].global_worker, SECTION_LOG, self)

    def uninstall(self) -> None:
        setattr(sys.modules["ray._private.worker"].global_worker, SECTION_LOG, None)

    def enter(self, name: str) -> None:
        self._open.setdefault((threading.get_ident(), name), [0, time.monotonic()])[0] += 1

    def leave(self, name: str) -> None:
        key = (threading.get_ident(), name)
        if (entry := self._open.get(key)) is None:  # It was entered before the log was there.
            return
        entry[0] -= 1
        if entry[0]:
            return
        del self._open[key]
        now, seconds = time.monotonic(), self._seconds
        if len(self.runs) < MAX_RUNS_PER_CALL:
            self.runs.append((name, entry[1], now))
        if name not in seconds and len(seconds) >= MAX_SECTIONS:
            name = OTHER_SECTIONS
        seconds[name] = seconds.get(name, 0.0) + now - entry[1]

    def take_seconds(self) -> dict[str, float]:
        seconds, self._seconds = self._seconds, {}
        return seconds.copy()  # Another thread may be about to add to it.

    def take_runs(self, call_began: float) -> tuple[SectionRun, ...]:
        runs, self.runs = self.runs, []
        return tuple(
            SectionRun(name, round(began - call_began, 6), round(ended - began, 6))
            for name, began, ended in runs
            if ended >= call_began
        )
