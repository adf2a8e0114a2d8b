"""The probe of one actor: it times each call from the driver."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from typing import NamedTuple

import ray

from otel_tune.model.evidence import CheckpointTransfer, ProbeSample, Timing, Worker
from otel_tune.model.profile import Inside, ProfilePost, Stage
from otel_tune.probe.checkpoints import note_requests, time_reads, time_saves
from otel_tune.probe.kv_store import NAMESPACE, TIMEOUT, gcs_client, profile_poster
from otel_tune.probe.mailbox import Mailbox
from otel_tune.probe.nested.watcher import WatcherConfig, start_watcher
from otel_tune.probe.profile.trial import ProfileConfig, Steps, TrialProfiler
from otel_tune.probe.sampler import OpenCall, Sampler
from otel_tune.probe.span_parent import Parent, SpanParenting
from otel_tune.probe.stack_dumps import allow_dumps, usable_descriptor

MAX_TRANSFERS = 16
# Set-up may take the GIL and keep it, so wait this long for the probe's first post.
_ANNOUNCE_WITHIN = 0.05


class ProbeConfig(NamedTuple):
    """What the driver tells the probe with each trial that it gives the actor."""

    kv_key: bytes
    stall_after: float
    progress_levels: dict[str, float]
    """By signal. They only time the posts, and spare a busy thread some measurements."""
    may_signal: bool
    parent: Parent | None
    watcher: WatcherConfig | None = None
    """None if nested work is not followed."""
    profile: ProfileConfig | None = None
    watches_requests: bool = False
    """Whether to note a function's asking for its checkpoint."""


class Probe:
    def __init__(self, probe_config: ProbeConfig) -> None:
        self.worker = Worker(
            socket.gethostname(), os.getpid(), ray.get_runtime_context().get_node_id()
        )
        self.parenting = SpanParenting()
        self.parenting.parent = probe_config.parent
        self.restoring = False
        """A function has been handed a checkpoint, and has yet to report."""
        self.sampler = Sampler(
            self.worker,
            probe_config.stall_after,
            probe_config.progress_levels,
            self._post,
            usable_descriptor,
        )
        self.sampler.on_tick = Mailbox().serve
        self._key = probe_config.kv_key
        self._transfers: list[CheckpointTransfer] = []
        self._inside: Inside | None = None
        self._unposted: list[ProfilePost] = []
        self._sees_requests = self._checkpoint_unread = False
        # Each is a feature of its own, which another Ray or system may lack.
        for time_transfers in (time_saves, time_reads):
            with contextlib.suppress(Exception):
                time_transfers(self._note, self._during_transfer)
        with contextlib.suppress(Exception):
            if probe_config.watches_requests:
                note_requests(self._checkpoint_requested)
                self._sees_requests = True
        with contextlib.suppress(Exception):
            self.parenting.follow_imports_and_threads()
        if probe_config.may_signal:
            with contextlib.suppress(Exception):
                allow_dumps()
        if probe_config.watcher:
            with contextlib.suppress(Exception):
                if watcher := start_watcher(probe_config.watcher, is_trial=True):
                    self.sampler.pending = watcher.submissions.pending
                    watcher.stop_profiling()
        self._profiler: TrialProfiler | None = None
        if profile := probe_config.profile:
            with contextlib.suppress(Exception):
                self._steps = Steps(profile.trial)
                self._profiler = TrialProfiler(profile, profile_poster(profile.key_prefix))

    def take_trial(self, probe_config: ProbeConfig) -> None:
        self.parenting.parent = probe_config.parent
        self.restoring = self._checkpoint_unread = False
        if self._profiler and probe_config.profile:
            self._unposted += self._profiler.ledger.take()
            self._steps = Steps(probe_config.profile.trial)

    def function_was_restored(self) -> None:
        self.restoring, self._checkpoint_unread = True, self._sees_requests

    def announce(self) -> None:
        self.sampler.thread.start()
        self.sampler.announced.wait(_ANNOUNCE_WITHIN)

    def begin(self, stage: Stage | None) -> OpenCall:
        """`stage` is None for a step."""
        self.parenting.attach()
        call = self.sampler.begin(stage is None)
        if self._profiler:
            self._profiler.begin(call, self._steps, stage)
        return call

    def end(self, call: OpenCall) -> float:
        seconds = self.sampler.end(call)
        if self._profiler:
            self._inside = self._profiler.end(seconds)
            if call.is_step:
                self._steps.add(seconds)
        return seconds

    def end_profile(self) -> None:
        """The process may be killed once it has answered, so the rest goes with the answer."""
        if self._profiler:
            self._unposted += self._profiler.ledger.take()

    def timing(self, seconds: float) -> Timing:
        transfers, self._transfers = self._transfers, []
        stats, self.sampler.fresh_stats = self.sampler.fresh_stats, None
        posts, self._unposted = tuple(self._unposted), []
        return Timing(round(seconds, 6), tuple(transfers), stats, inside=self._inside, posts=posts)

    def step_reply(self, seconds: float) -> float | str:
        """A bare number when that is all: Ray then sends the result without pickling."""
        self.restoring = False
        if self._transfers or self._inside or self.sampler.fresh_stats or self._checkpoint_unread:
            ignored, self._checkpoint_unread = self._checkpoint_unread, False
            return json.dumps(self.timing(seconds)._replace(ignored_checkpoint=ignored))
        return int(seconds * 1e6 + 0.5) / 1e6  # Quicker than `round`.

    @contextlib.contextmanager
    def _during_transfer(self, is_save: bool) -> Iterator[None]:
        if not (self._profiler and (is_save or self.restoring)):
            yield
            return
        outer = self._profiler.transfer
        self._profiler.transfer = Stage.SAVE if is_save else Stage.RESTORE
        try:
            yield
        finally:
            self._profiler.transfer = outer

    def _checkpoint_requested(self) -> None:
        self._checkpoint_unread = False

    def _note(self, is_save: bool, began: float, ended: float, size: int | None) -> None:
        call = self.sampler.call
        if call is None or began < call.began or len(self._transfers) >= MAX_TRANSFERS:
            return
        if is_save or self.restoring:
            transfer = CheckpointTransfer(
                is_save, round(began - call.began, 6), round(ended - began, 6), size
            )
            # A download happens inside the block that reads it.
            self._transfers = [t for t in self._transfers if t.offset < transfer.offset] + [
                transfer
            ]

    def _post(self, sample: ProbeSample) -> None:
        value = json.dumps(sample).encode()
        gcs_client().internal_kv_put(self._key, value, True, NAMESPACE, timeout=TIMEOUT)
