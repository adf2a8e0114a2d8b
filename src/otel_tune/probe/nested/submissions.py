"""Know which of the tasks and actor calls that this process has submitted are still pending.

Ray lists them by parent task, and every thread has a task id of its own. So a submission only
notes that id.
"""

import functools
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from otel_tune.probe.nested.planting import take_own_id
from otel_tune.probe.stacks import drop_our_frames

MAX_PARENTS = 10_000
# Listing a hundred thousand tasks takes long, so it may take only this share of the time.
LISTING_SHARE = 0.01


class Submissions:
    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._parents: dict[Any, None] = {}
        self._pending: frozenset[bytes] = frozenset()
        self._next_listing = 0.0
        self._has_listed = False
        self._lock = threading.Lock()

    def follow(self) -> None:
        functions: Any = sys.modules["ray.remote_function"].RemoteFunction
        handles: Any = sys.modules["ray.actor"].ActorHandle
        functions._remote = self._noting(functions._remote, is_task=True)
        handles._actor_method_call = self._noting(handles._actor_method_call, is_task=False)

    def any_made(self) -> bool:
        return bool(self._parents or self._has_listed)

    def pending(self) -> frozenset[bytes]:
        """Their task ids. The probe's thread and the watcher's may both ask."""
        with self._lock:
            return self._list()

    def _list(self) -> frozenset[bytes]:
        # Once the main thread has ended, a call into Ray's core would end the process at once,
        # before the user's exit handlers have run.
        if time.monotonic() < self._next_listing or not threading.main_thread().is_alive():
            return self._pending
        began, found = time.thread_time(), set[bytes]()
        for parent in list(self._parents):
            self._has_listed = True
            self._parents.pop(parent, None)  # First, so that a submission made meanwhile stays.
            if children := self._worker.core_worker.get_pending_children_task_ids(parent):
                self._parents[parent] = None
                found.update(child.binary() for child in children)
        self._pending = frozenset(found)
        self._next_listing = time.monotonic() + (time.thread_time() - began) / LISTING_SHARE
        return self._pending

    def _noting(self, submit: Callable[..., Any], *, is_task: bool) -> Callable[..., Any]:
        worker, parents = self._worker, self._parents

        @functools.wraps(submit)
        def noted(target: Any, /, *args: Any, **kwargs: Any) -> Any:
            # Plain try blocks, since every call comes this way.
            try:
                if is_task:
                    take_own_id(target, worker)
            except Exception:
                pass
            try:
                result = submit(target, *args, **kwargs)
            except BaseException as error:
                drop_our_frames(error)
                raise
            try:
                if len(parents) < MAX_PARENTS:
                    parents[worker.core_worker.get_current_task_id()] = None
            except Exception:
                pass
            return result

        return noted
