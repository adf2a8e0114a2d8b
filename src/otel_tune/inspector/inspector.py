"""The thread that asks Ray. It is apart from the recorder because Ray can block for ever."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from otel_tune.inspector.autoscaler import AutoscalerReader
from otel_tune.inspector.call_monitor import CallMonitor, WatchedCall, inspection_with_source
from otel_tune.inspector.nested_work import NestedWork
from otel_tune.inspector.pending_task import PendingInspection
from otel_tune.inspector.profile_reader import ProfileReader
from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.model.evidence import ProbeSample, Stack
from otel_tune.probe.kv_store import NAMESPACE, actor_key, run_prefix
from otel_tune.probe.nested.watcher import WatcherConfig
from otel_tune.ray_compat import capabilities, cluster
from otel_tune.ray_compat.gcs import Gcs
from otel_tune.ray_compat.preload import preload
from otel_tune.util.guard import guard, warn_once
from otel_tune.util.settings import Settings

TICK = 0.5
# These bound what watching costs, however many trials are overdue.
MAX_READS_PER_TICK = 60
STILL_READS_PER_SECOND = 20
MAX_INSPECTIONS_AT_ONCE = 2
MAX_INSPECTIONS_PER_STACK = 3
# Asking takes at most this share of the time, so a slow GCS is asked less.
ASKING_SHARE = 0.02
SLOW_ANSWER = 0.5
RARE_QUESTIONS_EVERY = 10.0
MAX_STACKS_REMEMBERED = 1000


class WatchList(NamedTuple):
    """What the recorder wants to know."""

    calls: tuple[WatchedCall, ...] = ()
    request: e.Request = e.Request()
    blocked: bool = False
    """Resources are in use outside the experiment while its trials wait."""
    groups: Mapping[str, int | None] = {}
    """The placement groups of Tune's actors, each with the trial that it serves, if any."""
    own_pids: frozenset[int] = frozenset()


class Inspector:
    """Polls the cluster's state and the probes' posts, and inspects stalled workers."""

    def __init__(
        self,
        run_id: str,
        settings: Settings,
        emit: Callable[[e.Event], None],
        now: Callable[[], float],
        local_post: Callable[[int], ProbeSample | None] | None,
        watcher: WatcherConfig | None = None,
    ) -> None:
        self.watch_list = WatchList()
        self.cpu_seconds = 0.0
        self.thread = threading.Thread(target=self._run, name="otel-tune-inspector", daemon=True)
        self.has_said_all = threading.Event()
        self._run_id = run_id
        self._settings = settings
        self._emit = emit
        self._now = now
        self._local_post = local_post
        self._gcs = Gcs() if not local_post and capabilities.GCS.is_available else None
        self._stopped = threading.Event()
        self._calls: tuple[WatchedCall, ...] = ()
        self._monitors: dict[tuple[int, float], CallMonitor] = {}
        self._inspections: dict[CallMonitor, PendingInspection] = {}
        self._inspection_counts: dict[Stack, int] = {}
        self._recorded: dict[type, tuple[object, ...]] = {}
        self._due: dict[str, float] = {}
        self._autoscaler = AutoscalerReader()
        self._slow = False
        self._nested: NestedWork | None = None
        if self._gcs is not None:
            with guard("preparing to inspect the cluster"):
                preload()
                self._nested = NestedWork(self._gcs, watcher, settings) if watcher else None
        self._profiles: ProfileReader | None = None
        if self._gcs is not None and settings.profile:
            self._profiles = ProfileReader(self._gcs, run_id)
            if watcher and self._nested:
                self._profiles.follow_workers(watcher.job_id, self._nested.trial_of)

    def stop(self) -> None:
        self._stopped.set()

    def last_read(self, trial: int, call_began: float) -> float:
        """When the posts on a call, and those of all workers, were last read and emitted.

        For any thread. Asking brings the next reading of that call forward.
        """
        monitor, nested = self._monitors.get((trial, call_began)), self._nested
        if monitor is None:
            return 0.0
        monitor.next_read = 0.0
        return min(monitor.read_at, nested.read_at) if nested else monitor.read_at

    def _run(self) -> None:
        while not self._stopped.is_set():
            # Guarded apart and tick by tick, so that a fault costs one reading of one kind.
            with guard("inspecting the cluster"):
                is_readable = capabilities.CLUSTER_STATE.is_available
                if self._gcs and is_readable and self._is_due("cluster", 1.0):
                    self._read_cluster(self._gcs)
            with guard("following overdue calls"):
                self._follow_calls()
            with guard("following nested work"):
                self._follow_nested_work()
            if self._is_due("profiles", 1.0):
                self._read_profiles()
            self.cpu_seconds = time.thread_time()
            self._stopped.wait(TICK)
        with guard("following nested work"):
            for event in self._nested.flush(self._now()) if self._nested else ():
                self._emit(event)
        self._read_profiles(last=True)
        self.has_said_all.set()
        # The cluster may be gone by now, and then so is all that there was to tidy.
        with contextlib.suppress(Exception):
            for inspection in self._inspections.values():
                inspection.cancel()
            if self._gcs is not None:
                self._gcs.delete_all(run_prefix(self._run_id), NAMESPACE)
            if self._profiles is not None:
                self._profiles.close()
            if self._nested is not None:
                self._nested.close()
        self._gcs = self._nested = self._profiles = None

    def _is_due(self, question: str, every: float) -> bool:
        now = self._now()
        if now < self._due.get(question, 0.0):
            return False
        self._due[question] = now + every - TICK / 10
        return True

    def _emit_if_changed(self, event: e.Event) -> None:
        state = msgspec.structs.astuple(event)[1:]
        if self._recorded.get(type(event)) != state:
            self._recorded[type(event)] = state
            self._emit(event)

    def _read_cluster(self, gcs: Gcs) -> None:
        began, state = self._now(), None
        try:
            state = cluster.read_state(gcs)
        except (AttributeError, TypeError) as error:
            warn_once(f"can't read this Ray's cluster state ({error}); lost: why trials wait.")
            self._due["cluster"] = float("inf")
        except Exception:  # No answer in time, which the latency below records.
            pass
        now = self._now()
        took = round(now - began, 4)
        self._due["cluster"] = max(self._due["cluster"], began + min(10.0, took / ASKING_SHARE))
        if self._slow or took >= SLOW_ANSWER or self._is_due("latency", 60.0):
            self._emit(e.GcsTimed(now, took))
        self._slow = took >= SLOW_ANSWER
        if state is None or not state.nodes:
            return
        watch_list = self.watch_list
        self._autoscaler.read(gcs, state, now)
        self._emit_if_changed(e.NodesSeen(now, state.nodes, self._autoscaler.autoscaling))
        free = placement.total(state.free)
        needed = placement.total(watch_list.request.bundles)
        free = {name: left for name, left in free.items() if name in needed or ":" not in name}
        slots = placement.slots(watch_list.request, state.free)
        self._emit_if_changed(
            e.UsageSeen(now, free, slots, state.demand, self._autoscaler.activity)
        )
        # Each of these leans on more of Ray's internals, and is only a detail.
        with contextlib.suppress(Exception):
            if watch_list.blocked and self._is_due("holders", 3 * RARE_QUESTIONS_EVERY):
                groups, pids = self._nested.in_trees() if self._nested else (set(), set())
                holders = cluster.read_holders(
                    groups.union(watch_list.groups), pids | watch_list.own_pids
                )
                self._emit_if_changed(e.HoldersSeen(self._now(), holders))
        with contextlib.suppress(Exception):
            if state.store_is_filling and self._is_due("spill", RARE_QUESTIONS_EVERY / 2):
                self._emit_if_changed(cluster.read_spill(self._now()))

    def _follow_nested_work(self) -> None:
        if self._nested and not self._stopped.is_set():
            calls = self._monitors.values()
            for event in self._nested.follow(self._now, self.watch_list.groups, calls):
                self._emit(event)

    def _read_profiles(self, *, last: bool = False) -> None:
        with guard("reading profiles"):
            for event in self._profiles.read(self._now(), last=last) if self._profiles else ():
                self._emit(event)

    def _follow_calls(self) -> None:
        if not (self._local_post or (self._gcs and capabilities.PROBE.is_available)):
            return  # With no probe, or no way to hear it, silence would prove nothing.
        if (calls := self.watch_list.calls) is not self._calls:
            self._calls = calls
            self._update_monitors()
        now = self._now()
        due = [monitor for monitor in self._monitors.values() if monitor.next_read <= now]
        due = sorted(due, key=lambda monitor: monitor.next_read)[:MAX_READS_PER_TICK]
        for monitor in due:
            crowd = len(self._monitors) / STILL_READS_PER_SECOND if monitor.is_known_still else 0.0
            monitor.next_read = now + max(crowd, min(3.0, self._settings.stall_after / 20))
        try:
            posts = self._read_posts([monitor.call.actor for monitor in due])
        except Exception:  # With the GCS unreachable, silence would prove nothing.
            return
        for monitor, post in zip(due, posts, strict=True):
            with guard("reading a probe's post"):
                for event in monitor.read(post, self._now()):
                    if not (self._local_post and isinstance(event, e.WentSilent)):
                        self._emit(event)
                monitor.read_at = now
        if self._gcs is not None and not self._stopped.is_set():
            self._inspect_workers()

    def _update_monitors(self) -> None:
        known, self._monitors = self._monitors, {}
        for call in self._calls:
            key = (call.trial, call.began)
            monitor = self._monitors[key] = known.get(key) or CallMonitor(
                call, self._settings.stall_after
            )
            monitor.call = call

    def _read_posts(self, actors: list[int]) -> list[ProbeSample | None]:
        if self._local_post:
            return list(map(self._local_post, actors))
        keys = [actor_key(self._run_id, actor) for actor in actors]
        found = self._gcs.get(keys, NAMESPACE) if self._gcs and keys else {}
        return [_decoded(found.get(key)) for key in keys]

    def _inspect_workers(self) -> None:
        now = self._now()
        for monitor, pending in list(self._inspections.items()):
            # Removed first, so that an inspection that raises is not polled for ever.
            del self._inspections[monitor]
            if inspection := pending.poll(now):
                monitor.saw(inspection, now)
                call = monitor.call
                self._emit(
                    e.WorkerInspected(
                        now, call.trial, call.began, inspection_with_source(inspection)
                    )
                )
            else:
                self._inspections[monitor] = pending
        for monitor in self._monitors.values():
            if len(self._inspections) >= MAX_INSPECTIONS_AT_ONCE:
                return
            if (
                monitor.latest is None
                or monitor in self._inspections
                or not monitor.needs_inspection(now)
            ):
                continue
            monitor.inspected = True
            silent, place = monitor.silent_since is not None, monitor.latest.stack
            if not silent and self._count_inspection(place) > MAX_INSPECTIONS_PER_STACK:
                continue
            self._inspections[monitor] = PendingInspection(
                monitor.latest, silent=silent, may_signal=self._settings.signals, now=now
            )

    def _count_inspection(self, place: Stack) -> int:
        """Count inspections by stack, evicting the least recently seen stack."""
        count = self._inspection_counts[place] = self._inspection_counts.pop(place, 0) + 1
        if len(self._inspection_counts) > MAX_STACKS_REMEMBERED:
            del self._inspection_counts[next(iter(self._inspection_counts))]
        return count


def _decoded(post: bytes | None) -> ProbeSample | None:
    try:
        return msgspec.convert(json.loads(post), ProbeSample) if post else None
    except (msgspec.DecodeError, ValueError):  # It must not cost the other trials their posts.
        return None
