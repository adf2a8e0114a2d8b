"""The watcher's thread: it measures its process, and posts to the GCS while a run wants that."""

import contextlib
import json
import os
import random
import socket
import sys
import threading
import time
from typing import Any, NamedTuple

from otel_tune.model.evidence import Activity, ProbeSample, Signal, Worker
from otel_tune.model.nested import Farewell, Role, Usage, WorkerPost, WorkerSample
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.hidden_thread import HiddenThread
from otel_tune.probe.kv_store import (
    FAREWELL_SUFFIX,
    NAMESPACE,
    TIMEOUT,
    gcs_client,
    wanted_key,
    worker_key,
    worker_profiles_prefix,
)
from otel_tune.probe.mailbox import Mailbox
from otel_tune.probe.nested.farewell import FarewellTimer
from otel_tune.probe.nested.ids import short_id, task_ref
from otel_tune.probe.nested.open_tasks import OpenTasks
from otel_tune.probe.nested.planting import WATCHER, plant_in_exports
from otel_tune.probe.nested.rank_clock import RankClock
from otel_tune.probe.nested.roles import Training, ordinal_of, role_of, training
from otel_tune.probe.nested.submissions import Submissions
from otel_tune.probe.nested.task_log import TaskLog
from otel_tune.probe.nested.usage import measure
from otel_tune.probe.ownership import claim_packages
from otel_tune.probe.peaks import Peaks
from otel_tune.probe.process_stats import own_children
from otel_tune.probe.profile.worker import WorkerProfiler
from otel_tune.probe.sampler import first_post_after, tick_of
from otel_tune.probe.stack_dumps import allow_dumps, usable_descriptor
from otel_tune.probe.suspension import AwakeClock

MAX_PENDING = 512
# A rank is sampled at random within this range of seconds, so as not to keep step with its loop.
RANK_SAMPLE_EVERY = (0.1, 0.4)
# In units of `stall_after`. The driver has read a total by then, and remembers it for longer.
FORGET_TOTALS_AFTER = 4


class WatcherConfig(NamedTuple):
    job_id: str
    stall_after: float
    progress_levels: dict[str, float]
    may_signal: bool
    profiles: bool = False


def start_watcher(config: WatcherConfig, *, is_trial: bool = False) -> "Watcher | None":
    """A pooled worker that becomes a trial's actor keeps the watcher that it has."""
    worker: Any = sys.modules["ray._private.worker"].global_worker
    if not hasattr(worker, WATCHER):
        setattr(worker, WATCHER, None)  # First, so that a fault is not met twice.
        if is_trial or not _is_detached(worker):
            setattr(worker, WATCHER, Watcher(worker, config, is_trial))
    watcher: Watcher | None = getattr(worker, WATCHER)
    return watcher


class Starter(NamedTuple):
    """What a worker fetches and calls. Pickling it takes the whole watcher along."""

    config: WatcherConfig

    def __call__(self) -> None:
        start_watcher(self.config)


def _is_detached(worker: Any) -> bool:
    """Such an actor outlives the job, and belongs to no trial. Older releases can't tell."""
    root = getattr(worker.core_worker, "get_current_root_detached_actor_id", None)
    return root is not None and root() == worker.actor_id and not root().is_nil()


class Watcher:
    def __init__(self, worker: Any, config: WatcherConfig, is_trial: bool) -> None:
        self.submissions = Submissions(worker)
        self._ray_worker = worker
        self._stall_after = config.stall_after
        worker_id = worker.core_worker.get_worker_id().hex()
        self._key = worker_key(config.job_id, worker_id)
        self._wanted_key = wanted_key(config.job_id)
        node_id = worker.core_worker.get_current_node_id().hex()
        self._worker = Worker(socket.gethostname(), os.getpid(), node_id)
        self._is_trial = is_trial
        self._mailbox = None if is_trial else Mailbox()
        self._gpu = GpuMeter()
        self._log = TaskLog(worker, self._task_begins)
        self._farewell = FarewellTimer(self._log)
        self._profiler: WorkerProfiler | None = None
        self._wants_profile = config.profiles
        self._open = OpenTasks(self._gpu, config.progress_levels, self.submissions.pending)
        self._rank_clock = RankClock()
        self._peaks = {Signal.PROCESS_CPU: Peaks(), Signal.CALL_FINISHED: Peaks()}
        self._born = self._ticked_at = self._posted_at = time.monotonic()
        self._described_at = self._born  # Unlike the others, on a clock that counts suspensions.
        self._cpu_before: tuple[float, float] | None = None
        self._serial = self._finished = self._finished_at_post = self._suspensions = 0
        self._posted_state: dict[bytes, bool] = {}
        self._waited_at_start = 0.0
        self._has_promised = False
        self._is_wanted = True
        self._role = Role.TRIAL if is_trial else Role.TASK

        if is_trial:  # Its own calls are the probe's business.
            self._log.actor_id = short_id(worker.actor_id.binary())
        else:
            self._log.follow()
        plant_in_exports(config.job_id)
        self.submissions.follow()
        if config.may_signal:
            with contextlib.suppress(Exception):
                allow_dumps()
        HiddenThread("otel-tune-watch", self._run).start()
        if config.profiles and not is_trial:
            prefix = worker_profiles_prefix(config.job_id) + worker_id.encode()
            self._profiler = WorkerProfiler(self._log, self._role_to_profile, prefix)

    def stop_profiling(self) -> None:
        """A pooled worker has become a trial's actor, which its probe profiles."""
        if self._profiler:
            self._profiler.stop()

    def _task_begins(self) -> None:
        self._gpu.load_nvml()
        if self._profiler:
            self._profiler.task_begins()

    def _role_to_profile(self) -> Role | None:
        return self._role if self._is_wanted and self._wants_profile else None

    def _run(self) -> None:
        clock, draw = AwakeClock(), random.Random().uniform
        rank: Training | None = None
        now = self._ticked_at
        while True:
            tick = tick_of(self._stall_after)
            is_training = self._is_wanted and rank is not None and rank.thread.is_alive()
            pause = max(tick / 10, tick - (now - self._ticked_at))
            if is_training:
                pause = min(tick, draw(*RANK_SAMPLE_EVERY))
            elif self._is_wanted:
                pause = self._farewell.shorten(pause)
            time.sleep(pause)
            # A fault shows in the driver as silence, which is a finding of its own.
            with contextlib.suppress(Exception):
                now = clock.read(away_for=pause)
                rank = training() if self._role is Role.RANK else None
                if is_training and rank:
                    self._rank_clock.sample(rank, pause)
                if now - self._ticked_at >= tick * 0.9:
                    self._ticked_at = now
                    resumed = clock.suspensions != self._suspensions
                    self._suspensions = clock.suspensions
                    self._tick(now, rank, resumed)
                    if self._mailbox:
                        self._mailbox.serve()
                if self._is_wanted and self._farewell.is_due():
                    self._say_farewell()
            clock.read(away_for=0.0)

    def _tick(self, now: float, rank: Training | None, resumed: bool) -> None:
        log, stall_after = self._log, self._stall_after
        if log.finished != self._finished:
            self._finished = log.finished
            self._peaks[Signal.CALL_FINISHED].add(now, 1.0)
        if log.actor_id and self._role in (Role.TASK, Role.ACTOR):
            actor = self._actor()
            self._role = Role.ACTOR if actor is None else role_of(actor)
        if self._is_wanted:
            old_enough = time.monotonic() - tick_of(stall_after) / 2
            lasting = [task for task in list(log.running.values()) if task.began < old_enough]
            alive = rank if rank and rank.thread.is_alive() else None
            self._open.sample(now, lasting, alive, resumed=resumed)

        state, since_post = self._open.state(now, stall_after), now - self._posted_at
        period = min(stall_after / 2, (now - self._born) / 8)
        has_turned = any(is_quiet for is_quiet in state.values()) != any(
            self._posted_state.values()
        )
        has_changed = state != self._posted_state and since_post >= first_post_after(stall_after)
        if (since_post >= period or has_turned or has_changed) and (
            (is_active := self._is_active()) or self._has_promised
        ):
            self._posted_at, self._posted_state = now, state
            self._farewell.posted()
            if self._ask_if_wanted():
                next_in = period * 1.125 + 2 * tick_of(stall_after) if is_active else None
                _put(self._key, self._describe(now, since_post, next_in, rank))
            self._has_promised = is_active

    def _say_farewell(self) -> None:
        self._farewell.posted()
        if self._read_wanted():  # Settings change only with a post.
            totals = self._log.totals(FORGET_TOTALS_AFTER * self._stall_after)
            later_by = time.monotonic() - self._described_at
            _put(self._key + FAREWELL_SUFFIX, Farewell(self._serial, later_by, totals))

    def _is_active(self) -> bool:
        """An idle pooled worker posts nothing, and nor does a trial that works alone."""
        log = self._log
        if self._is_trial:
            return self.submissions.any_made() or bool(own_children(recursive=False))
        return bool(log.actor_id or log.running) or log.finished != self._finished_at_post

    def _actor(self) -> object:
        return next(iter(self._ray_worker.actors.values()), None)

    def _read_wanted(self) -> Any:
        return gcs_client().internal_kv_get(self._wanted_key, NAMESPACE, timeout=TIMEOUT)

    def _ask_if_wanted(self) -> bool:
        """Workers outlive a run, and the next one may have other settings."""
        wanted = self._read_wanted()
        self._is_wanted = bool(wanted)
        if wanted:
            self._stall_after, self._wants_profile, users_packages = json.loads(wanted)
            claim_packages(users_packages)
        return self._is_wanted

    def _describe(
        self, now: float, since_post: float, next_in: float | None, rank: Training | None
    ) -> WorkerPost:
        self._serial += 1
        self._described_at = time.monotonic()
        thread = (rank.thread if rank else threading.main_thread()).native_id or 0
        usage, children = measure(self._gpu, thread, since_post)
        usage = self._without_start_up(usage) if rank is None else usage
        self._finished_at_post = self._log.finished
        cpu = usage.cpu_seconds + sum(child.usage.cpu_seconds for child in children)
        then, cpu_then = self._cpu_before or (self._born, 0.0)
        self._peaks[Signal.PROCESS_CPU].add(now, (cpu - cpu_then) / max(now - then, 0.001))
        self._cpu_before = (now, cpu)
        peaks = {signal.value: each.as_of(now) for signal, each in self._peaks.items()}
        thread_ids, dump_fd = (thread, threading.get_native_id()), usable_descriptor()
        blank = ProbeSample(
            self._serial, self._worker, 0.0, next_in or 0.0, thread_ids=thread_ids, dump_fd=dump_fd
        )
        refs = map(task_ref, self.submissions.pending())
        return WorkerPost(
            self._serial,
            self._worker,
            next_in,
            self._log.actor_id,
            self._role,
            rank.rank if rank else ordinal_of(self._actor(), self._role),
            usage,
            WorkerSample(
                Activity(round(now - self._born, 3), peaks),
                tuple(self._open.describe(now, blank)) if self._is_wanted else (),
                has_returned=rank is not None and not rank.thread.is_alive(),
            ),
            self._log.totals(FORGET_TOTALS_AFTER * self._stall_after),
            children,
            tuple(ref.task_id for ref in refs if not ref.actor_id)[:MAX_PENDING],
            self._rank_clock.times() if rank else None,
            thread_ids,
            dump_fd,
            time.time(),
        )

    def _without_start_up(self, usage: Usage) -> Usage:
        """Workers that start together wait for cores as they import, which is no contention."""
        if not self._finished_at_post:
            self._waited_at_start = usage.waited_for_core
        return usage._replace(
            waited_for_core=round(usage.waited_for_core - self._waited_at_start, 2)
        )


def _put(key: bytes, message: WorkerPost | Farewell) -> None:
    value = json.dumps(message).encode()
    gcs_client().internal_kv_put(key, value, True, NAMESPACE, timeout=TIMEOUT)
