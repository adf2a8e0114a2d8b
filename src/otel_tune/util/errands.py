"""Have a function run by the thread that owns what it touches."""

import contextlib
from collections import deque
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar

T = TypeVar("T")


class UnansweredError(Exception):
    """The owner is busy or has ended. The function has not been run, and never will be."""


class Errands:
    def __init__(self) -> None:
        self.waiting: deque[tuple[futures.Future[Any], Callable[[], object]]] = deque()
        self._is_closed = False

    def ask(self, function: Callable[[], T], within: float) -> T:
        """On any other thread."""
        future: futures.Future[T] = futures.Future()
        self.waiting.append((future, function))
        with contextlib.suppress(futures.CancelledError, futures.TimeoutError):
            future.exception(0.0 if self._is_closed else within)
        if future.cancel():
            with contextlib.suppress(ValueError):
                self.waiting.remove((future, function))
            raise UnansweredError
        return future.result()

    def run(self) -> None:
        """On the owner's thread. An error goes to the one that asked."""
        for future, function in self.waiting.copy():
            with contextlib.suppress(ValueError):
                self.waiting.remove((future, function))
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except Exception as error:
                    future.set_exception(error)
                except BaseException:  # Such as Ctrl-C, which is for the owner.
                    future.set_exception(UnansweredError())
                    raise

    def close(self) -> None:
        self._is_closed = True
        for future, _ in self.waiting.copy():
            future.cancel()
