"""Tell whether a thread is running, waiting for a core or blocked."""

import contextlib
import os
import time

from otel_tune.probe.procfs import cpu_of_thread, scheduling

# A thread that has run this much of the time since the last sample is taken to be running now.
ALWAYS_RUNNING = 0.97
# The kernel is asked this often how much of its runnable time the thread has waited for a core.
CORE_WAITS_EVERY = 0.5
# Enough for the id, the name and the state. What a child process reads counts as its progress.
_STAT_BYTES = 32


class ThreadState:
    """Follows one thread of this process."""

    def __init__(self, native_id: int) -> None:
        self.native_id = native_id
        self.core_wait_share = 0.0
        """Of its runnable time, lately."""
        self.busy_at = self._read_at = self._scheduling_at = time.monotonic()
        self._cpu = self._read_cpu()
        self._scheduling = scheduling(os.getpid(), native_id)
        self._stat: int | None = None
        self._was_runnable = True

    def cpu_share(self) -> float:
        """Of the time since it was last asked."""
        now, cpu = time.monotonic(), self._read_cpu()
        share = (cpu - self._cpu) / max(1e-6, now - self._read_at)
        self._read_at, self._cpu = now, cpu
        if share > 0.01:
            self.busy_at = now
        return min(1.0, max(0.0, share))

    def is_runnable(self) -> bool:
        """The CPU clock goes first, since a read costs the trial one more switch of the GIL."""
        share = self.cpu_share()
        if share >= ALWAYS_RUNNING:
            self._was_runnable = True
        elif share or self._was_runnable:
            state = self._read_state()
            self._was_runnable = state == b"R" if state else share >= 0.5
        if self._was_runnable and self._read_at - self._scheduling_at >= CORE_WAITS_EVERY:
            self._measure_core_waits()
        return self._was_runnable

    def close(self) -> None:
        if self._stat is not None:
            with contextlib.suppress(OSError):
                os.close(self._stat)

    def _read_cpu(self) -> float:
        seconds = cpu_of_thread(self.native_id)
        return time.process_time() - time.thread_time() if seconds is None else seconds

    def _read_state(self) -> bytes:
        """One system call, so a thread that wanted the GIL is awake, and has got no further."""
        try:
            if self._stat is None:
                self._stat = os.open(f"/proc/self/task/{self.native_id}/stat", os.O_RDONLY)
            return os.pread(self._stat, _STAT_BYTES, 0).rpartition(b") ")[2][:1]
        except OSError:
            return b""

    def _measure_core_waits(self) -> None:
        before, self._scheduling = self._scheduling, scheduling(os.getpid(), self.native_id)
        self._scheduling_at = self._read_at
        if before and self._scheduling:
            waited = self._scheduling.waited - before.waited
            self.core_wait_share = waited / (waited + self._scheduling.ran - before.ran or 1.0)
