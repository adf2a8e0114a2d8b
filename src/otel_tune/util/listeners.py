"""The functions given to `on_finding`. Each runs apart from the run, and from the others."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from otel_tune.util.guard import warn_once
from otel_tune.util.redaction import clean_text

# For a listener that hangs. The oldest are dropped.
MAX_WAITING = 100


class Listener:
    def __init__(self, function: Callable[[Any], object]) -> None:
        self.function = function
        self._name = getattr(function, "__qualname__", type(function).__qualname__)
        self._waiting: deque[object] = deque(maxlen=MAX_WAITING)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._call_began = 0.0
        self._raised: str | None = None

    def tell(self, finding: object) -> None:
        with self._lock:
            if len(self._waiting) == MAX_WAITING:
                warn_once(f"the listener {self._name} does not keep up, and misses findings.")
            self._waiting.append(finding)
            if self._thread is None or not self._thread.is_alive():
                self._call_began = time.monotonic()
                thread = threading.Thread(target=self._run, name="otel-tune-listener", daemon=True)
                with contextlib.suppress(RuntimeError):  # Python is exiting.
                    thread.start()
                    self._thread = thread

    def wait(self, patience: float, deadline: float) -> None:
        """For it to be done, unless its present call is older than `patience`."""
        if thread := self._thread:
            thread.join(max(0.0, min(self._call_began + patience, deadline) - time.monotonic()))

    def report_error(self) -> None:
        """Not said as it happens, when it could land inside a line that another listener prints."""
        if self._raised:
            warn_once(f"the listener {self._name} raised {self._raised}", f"listener {id(self)}")

    def _run(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._thread = None
                    return
                finding, self._call_began = self._waiting.popleft(), time.monotonic()
            try:
                self.function(finding)
            except BaseException as error:
                self._raised = self._raised or f"{type(error).__name__}: {clean_text(str(error))}"


LISTENERS: list[Listener] = []


def add_listener(function: Callable[[Any], object]) -> None:
    if not any(listener.function == function for listener in LISTENERS):
        LISTENERS.append(Listener(function))
