"""Catch this process's threads where they are. What that means is worked out later."""

import random
import threading
from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.probe.profile.thread_state import ThreadState
from otel_tune.probe.stacks import Snapshot, snapshot_of

# Of more threads than this, so many are picked at random and stand for the rest.
MAX_OTHERS_AT_ONCE = 3


class Sample(NamedTuple):
    snapshot: Snapshot
    seconds: float
    runnable: float
    """From 0 to 1. Likewise the next, which is a part of it."""
    core_wait: float


class ThreadSampler:
    def __init__(self) -> None:
        self.main: ThreadState | None = None
        """Of the thread that was last given to `look_at`."""
        self._others: dict[int, ThreadState] = {}
        self._pick = random.Random().sample

    def look_at(
        self, thread: threading.Thread, wait: Iterator[None] | None
    ) -> tuple[Snapshot, bool, float]:
        """After the wait: its stack, whether it is runnable, and how much of that is core wait."""
        if self.main is None or self.main.native_id != thread.native_id:
            self.close()
            self.main = ThreadState(thread.native_id or 0, reads_state=True)
        state = self.main
        snapshot = snapshot_of(thread.ident, wait or (), state.reading(had_to_wait=wait is None))
        return snapshot, state.is_runnable(), state.core_wait_share

    def sample_others(self, but: threading.Thread, seconds: float) -> Iterator[Sample]:
        """Their state is by their CPU clocks alone, so a wait for a core counts as blocked."""
        left_out = (but, threading.main_thread())  # Unless it is at work, it waits for Ray.
        threads = [
            each
            for each in threading.enumerate()
            if each not in left_out and each.native_id and not each.name.startswith("otel-tune")
        ]
        if len(self._others) > len(threads):
            alive = {each.native_id for each in threads}
            self._others = {id_: state for id_, state in self._others.items() if id_ in alive}
        picked = self._pick(threads, min(len(threads), MAX_OTHERS_AT_ONCE)) if threads else []
        for thread, snapshot in [(each, snapshot_of(each.ident)) for each in picked]:
            if state := self._others.get(native_id := thread.native_id or 0):
                yield Sample(snapshot, seconds * len(threads) / len(picked), state.cpu_share(), 0.0)
            else:
                self._others[native_id] = ThreadState(native_id)

    def close(self) -> None:
        if self.main:
            self.main.close()
        self.main = None
