"""Sample the stacks and states of this process's threads."""

import random
import threading
from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.model.evidence import Stack
from otel_tune.model.profile import Purpose, Spent
from otel_tune.probe.profile.folding import Folded, StackFolder
from otel_tune.probe.profile.thread_state import ThreadState
from otel_tune.probe.stacks import Snapshot, snapshot_of

# Of more threads than this, so many are picked at random and stand for the rest.
MAX_OTHERS_AT_ONCE = 4


class Sample(NamedTuple):
    stack: Stack
    purpose: Purpose
    spent: Spent
    is_at_work: bool
    """It runs, or is in the user's code. An idle pool's thread does neither."""


class ThreadSampler:
    def __init__(self) -> None:
        self.main: ThreadState | None = None
        """Of the thread that was last given to `sample`."""
        self._folder = StackFolder()
        self._others: dict[int, ThreadState] = {}
        self._pick = random.Random().sample

    def sample(self, thread: threading.Thread, snapshot: Snapshot, seconds: float) -> Sample:
        if self.main is None or self.main.native_id != thread.native_id:
            self.close()
            self.main = ThreadState(thread.native_id or 0)
        runnable = float(self.main.is_runnable())
        return _sample(self._folder.fold(snapshot), seconds, runnable, self.main.core_wait_share)

    def sample_others(self, but: threading.Thread, seconds: float) -> Iterator[Sample]:
        """Their state is by their CPU clocks alone, so a wait for a core counts as blocked."""
        threads = [
            each
            for each in threading.enumerate()
            if each is not but and each.native_id and not each.name.startswith("otel-tune")
        ]
        picked = self._pick(threads, min(len(threads), MAX_OTHERS_AT_ONCE))
        snapshots = [snapshot_of(each.ident) for each in picked]
        if len(self._others) > len(threads):
            alive = {each.native_id for each in threads}
            self._others = {id_: state for id_, state in self._others.items() if id_ in alive}
        for thread, snapshot in zip(picked, snapshots, strict=True):
            native_id = thread.native_id or 0
            if native_id not in self._others:
                self._others[native_id] = ThreadState(native_id)
            elif snapshot:
                share = self._others[native_id].cpu_share()
                weight = seconds * len(threads) / len(picked)
                yield _sample(self._folder.fold(snapshot), weight, share, 0.0)

    def close(self) -> None:
        if self.main:
            self.main.close()
        self.main = None


def _sample(folded: Folded, seconds: float, runnable: float, core_wait_share: float) -> Sample:
    waited = seconds * runnable * core_wait_share
    spent = Spent(1, seconds, seconds * runnable - waited, waited)
    purpose = folded.purpose or (Purpose.COMPUTE if runnable >= 0.5 else Purpose.WAITING)
    return Sample(folded.stack, purpose, spent, folded.has_users_code or runnable >= 0.5)
