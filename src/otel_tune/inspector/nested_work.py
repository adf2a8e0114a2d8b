"""The inspector's part in following trials into their tasks, actors and child processes."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from otel_tune.inspector.call_monitor import CallMonitor
from otel_tune.inspector.nested_inspections import NestedInspections
from otel_tune.inspector.tree_reader import TreeReader
from otel_tune.inspector.worker_posts import WorkerPosts
from otel_tune.model import events as e
from otel_tune.probe.nested.watcher import WatcherConfig
from otel_tune.ray_compat.actor_table import ActorTable
from otel_tune.ray_compat.gcs import Gcs, GcsUnreachableError
from otel_tune.util.settings import Settings

# Readings are at least this many seconds apart,
MIN_BETWEEN_READINGS = 0.9
# and at most this share of `stall_after`, or a worker that has got to work would still seem idle.
MAX_BETWEEN_READINGS = 0.25
# Within that, they take at most these shares of a core, and of the time.
CPU_SHARE = 0.01
WAITING_SHARE = 0.05


class NestedWork:
    def __init__(self, gcs: Gcs, watcher: WatcherConfig, settings: Settings) -> None:
        self._posts = WorkerPosts(gcs, watcher)
        self._tree = TreeReader(self._posts, ActorTable(), settings.stall_after)
        self.trial_of = self._tree.trial_of
        self._inspections = NestedInspections(self._tree, settings)
        self.read_at = self._next_reading = 0.0
        self._longest_gap = MAX_BETWEEN_READINGS * settings.stall_after

    def follow(
        self,
        clock: Callable[[], float],
        groups: Mapping[str, int | None],
        calls: Iterable[CallMonitor],
    ) -> Iterator[e.Event]:
        now, cpu_before = clock(), time.thread_time()
        if now < self._next_reading:
            return
        self._next_reading = now + MIN_BETWEEN_READINGS
        still = [call for call in calls if call.is_known_still and call.latest]
        waits = filter(None, (call.latest.ray_wait for call in still if call.latest))
        yield from self._inspections.poll(now)
        try:
            yield from self._tree.read(now, groups, {ref for wait in waits for ref in wait.tasks})
        except GcsUnreachableError:  # Then silence would prove nothing.
            return
        self.read_at = now
        self._inspections.start(now, {c.call.trial for c in still if now >= c.call.overdue_at})
        affordable = max(
            (time.thread_time() - cpu_before) / CPU_SHARE, (clock() - now) / WAITING_SHARE
        )
        self._next_reading = max(self._next_reading, now + min(affordable, self._longest_gap))

    def in_trees(self) -> tuple[set[str], set[int]]:
        """The placement groups and the pids of what works for trials."""
        members = (monitor.process for monitor in self._tree.monitors.values())
        pids = {process.worker.pid for process in members if process.trial is not None}
        return set(self._tree.resources.groups), pids

    def flush(self, now: float) -> Iterator[e.Event]:
        return self._tree.flush(now)

    def close(self) -> None:
        self._posts.close()
        self._inspections.cancel()
