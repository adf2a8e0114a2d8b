"""The probe of one actor: it times each call from the driver."""

import contextlib
import json
import os
import socket
from typing import NamedTuple

import ray

from otel_tune.model.evidence import Sighting, Timing, Transfer, Worker
from otel_tune.probe.checkpoints import time_reads, time_saves
from otel_tune.probe.kv_store import NAMESPACE, TIMEOUT, control_store
from otel_tune.probe.sampler import OpenCall, Watcher
from otel_tune.probe.span_parent import Parent, Parenting
from otel_tune.probe.stack_dumps import allow_dumps, handler_is_still_ours

MOST_TRANSFERS = 16
# Set-up may take the GIL and keep it, so the announcement gets this long a head start.
_ANNOUNCE_WITHIN = 0.05


class Ticket(NamedTuple):
    """What the driver tells the probe with each trial that it gives the actor."""

    mailbox_key: bytes
    stall_after: float
    signals: bool
    parent: Parent | None


class Probe:
    def __init__(self, ticket: Ticket) -> None:
        self.worker = Worker(
            socket.gethostname(), os.getpid(), ray.get_runtime_context().get_node_id()
        )
        self.parenting = Parenting()
        self.parenting.parent = ticket.parent
        self.restoring = False
        """A function has been handed a checkpoint, and has yet to report."""
        self.watcher = Watcher(self.worker, ticket.stall_after, self._post, self._dump_fd)
        self._key = ticket.mailbox_key
        self._transfers: list[Transfer] = []
        self._descriptor: int | None = None
        # Each is a feature of its own, which another Ray or system may lack.
        for time_transfers in (time_saves, time_reads):
            with contextlib.suppress(Exception):
                time_transfers(self._note)
        with contextlib.suppress(Exception):
            self.parenting.follow_imports_and_threads()
        if ticket.signals:
            with contextlib.suppress(Exception):
                self._descriptor = allow_dumps()

    def take_trial(self, ticket: Ticket) -> None:
        self.parenting.parent, self.restoring = ticket.parent, False

    def announce(self) -> None:
        self.watcher.thread.start()
        self.watcher.announced.wait(_ANNOUNCE_WITHIN)

    def begin(self, is_step: bool) -> OpenCall:
        self.parenting.attach()
        return self.watcher.begin(is_step)

    def timing(self, seconds: float) -> Timing:
        transfers, self._transfers = self._transfers, []
        vitals, self.watcher.fresh_vitals = self.watcher.fresh_vitals, None
        return Timing(round(seconds, 6), tuple(transfers), vitals)

    def step_reply(self, seconds: float) -> float | str:
        """A bare number when that is all: Ray then sends the result without pickling."""
        self.restoring = False
        if self._transfers or self.watcher.fresh_vitals:
            return json.dumps(self.timing(seconds))
        return int(seconds * 1e6 + 0.5) / 1e6  # Quicker than `round`.

    def _note(self, is_save: bool, began: float, ended: float, size: int | None) -> None:
        call = self.watcher.call
        if call is None or began < call.began or len(self._transfers) >= MOST_TRANSFERS:
            return
        if is_save or self.restoring:
            transfer = Transfer(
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

    def _post(self, sighting: Sighting) -> None:
        value = json.dumps(sighting).encode()
        control_store().internal_kv_put(self._key, value, True, NAMESPACE, timeout=TIMEOUT)
