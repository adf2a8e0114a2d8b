"""Tell whether a thread is running, waiting for a core or blocked."""

import contextlib
import os
import time
from collections.abc import Iterable
from typing import Any

from otel_tune.probe.procfs import cpu_of_thread, scheduling

# A thread that has run this much of the time since the last sample is taken to be running now.
ALWAYS_RUNNING = 0.9
# The kernel is asked this often how much of its runnable time the thread has waited for a core.
CORE_WAITS_EVERY = 0.5
# Enough for the id, the name and the state. What a child process reads counts as its progress.
_STAT_BYTES = 32
_NEVER: Any = ().__contains__


class ThreadState:
    """Follows one thread of this process."""

    def __init__(self, native_id: int, *, reads_state: bool = False) -> None:
        self.native_id = native_id
        self.core_wait_share = 0.0
        """Of its runnable time, lately."""
        self.busy_at = self._read_at = self._scheduling_at = time.monotonic()
        self._cpu = self._read_cpu()
        self._scheduling = scheduling(os.getpid(), native_id)
        self._stat: int | None = None
        self._text = bytearray(_STAT_BYTES)
        with contextlib.suppress(OSError):
            path = f"/proc/self/task/{native_id}/stat"
            self._stat = os.open(path, os.O_RDONLY) if reads_state else None

    def cpu_share(self) -> float:
        """Of the time since it was last asked."""
        now, cpu = time.monotonic(), self._read_cpu()
        share = (cpu - self._cpu) / max(1e-6, now - self._read_at)
        self._read_at, self._cpu = now, cpu
        if share > 0.01:
            self.busy_at = now
        return min(1.0, max(0.0, share))

    def reading(self, *, had_to_wait: bool) -> Iterable[Any]:
        """A read of its state, to be run through straight after the snapshot.

        The read lets go of the GIL, so a thread that wants it shows as runnable too. That costs
        the trial a switch, which one that had kept the GIL, and has run all along, is spared.
        """
        share = self.cpu_share()
        if (had_to_wait and share >= ALWAYS_RUNNING) or self._stat is None:
            self._text[:] = (b") R" if share >= 0.5 else b") S").rjust(_STAT_BYTES)
            return ()
        return filter(_NEVER, map(os.preadv, [self._stat], [[self._text]], [0]))

    def is_runnable(self) -> bool:
        """By the last reading."""
        is_runnable = self._text.rpartition(b") ")[2].startswith(b"R")
        if is_runnable and self._read_at - self._scheduling_at >= CORE_WAITS_EVERY:
            self._measure_core_waits()
        return is_runnable

    def close(self) -> None:
        if self._stat is not None:
            with contextlib.suppress(OSError):
                os.close(self._stat)

    def _read_cpu(self) -> float:
        seconds = cpu_of_thread(self.native_id)
        return time.process_time() - time.thread_time() if seconds is None else seconds

    def _measure_core_waits(self) -> None:
        before, self._scheduling = self._scheduling, scheduling(os.getpid(), self.native_id)
        self._scheduling_at = self._read_at
        if before and self._scheduling:
            waited = self._scheduling.waited - before.waited
            self.core_wait_share = waited / (waited + self._scheduling.ran - before.ran or 1.0)
