"""Threads that `threading.enumerate()` does not list.

A Ray worker has no Python thread but its main one, so users' code may join all that it finds.
"""

import _thread
import contextlib
import threading
from collections.abc import Callable
from pathlib import Path


class HiddenThread:
    """Like a daemon. Its target must not call `threading.current_thread()`, which would list it."""

    def __init__(self, name: str, target: Callable[[], object]) -> None:
        """`name` shows in `top -H`, cut to 15 characters."""
        self._name = name
        self._target = target
        self._ended = threading.Event()

    def start(self) -> None:
        _thread.start_new_thread(self._run, ())

    def join(self, timeout: float | None = None) -> bool:
        """Returns whether it has ended."""
        return self._ended.wait(timeout)

    def _run(self) -> None:
        with contextlib.suppress(OSError):
            Path("/proc/thread-self/comm").write_bytes(self._name.encode())
        try:
            self._target()
        finally:
            self._ended.set()
