"""The probe of one actor: it times each call from the driver."""

import contextlib
import json
import os
import socket
from typing import NamedTuple

import ray

from otel_tune.model.evidence import CheckpointTransfer, ProbeSample, Timing, Worker
from otel_tune.probe.checkpoints import time_reads, time_saves
from otel_tune.probe.kv_store import NAMESPACE, TIMEOUT, gcs_client
from otel_tune.probe.sampler import OpenCall, Sampler
from otel_tune.probe.span_parent import Parent, SpanParenting
from otel_tune.probe.stack_dumps import allow_dumps, handler_is_still_ours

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
            self._dump_fd,
        )
        self._key = probe_config.kv_key
        self._transfers: list[CheckpointTransfer] = []
        self._descriptor: int | None = None
        # Each is a feature of its own, which another Ray or system may lack.
        for time_transfers in (time_saves, time_reads):
            with contextlib.suppress(Exception):
                time_transfers(self._note)
        with contextlib.suppress(Exception):
            self.parenting.follow_imports_and_threads()
        if probe_config.may_signal:
            with contextlib.suppress(Exception):
                self._descriptor = allow_dumps()

    def take_trial(self, probe_config: ProbeConfig) -> None:
        self.parenting.parent, self.restoring = probe_config.parent, False

    def announce(self) -> None:
        self.sampler.thread.start()
        self.sampler.announced.wait(_ANNOUNCE_WITHIN)

    def begin(self, is_step: bool) -> OpenCall:
        self.parenting.attach()
        return self.sampler.begin(is_step)

    def timing(self, seconds: float) -> Timing:
        transfers, self._transfers = self._transfers, []
        stats, self.sampler.fresh_stats = self.sampler.fresh_stats, None
        return Timing(round(seconds, 6), tuple(transfers), stats)

    def step_reply(self, seconds: float) -> float | str:
        """A bare number when that is all: Ray then sends the result without pickling."""
        self.restoring = False
        if self._transfers or self.sampler.fresh_stats:
            return json.dumps(self.timing(seconds))
        return int(seconds * 1e6 + 0.5) / 1e6  # Quicker than `round`.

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

    def _dump_fd(self) -> int | None:
        return (
            self._descriptor if self._descriptor is not None and handler_is_still_ours() else None
        )

    def _post(self, sample: ProbeSample) -> None:
        value = json.dumps(sample).encode()
        gcs_client().internal_kv_put(self._key, value, True, NAMESPACE, timeout=TIMEOUT)
