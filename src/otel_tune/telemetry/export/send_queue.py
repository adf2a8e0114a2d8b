"""Deliver one signal by OTLP's rules: what is retried and when, what is split, what is dropped."""

import random
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from otel_tune.telemetry.export import wire
from otel_tune.telemetry.export.transport import Outcome, Reply, Transport

MAX_BATCH_ITEMS = 512
# Under nginx's default limit of 1 MiB, and gRPC's of 4 MiB.
MAX_BATCH_BYTES = 1_000_000
# An endpoint's complaints lower that limit, but not to where every item has a request of its own.
MIN_BATCH_BYTES = 16_000
# About 40,000 spans.
MAX_QUEUED_BYTES = 16_000_000
FIRST_BACKOFF = 0.5
MAX_BACKOFF = 30.0
# A date from a server whose clock is wrong must not end export for the rest of the run.
MAX_RETRY_AFTER = 3600.0


class SendQueue:
    """Every item ends up counted as delivered, dropped or unconfirmed, or is still waiting.

    One thread adds and sends. Others may read the counts.
    """

    def __init__(
        self, signal: str, transport: Transport, on_trouble: Callable[["SendQueue", Reply], None]
    ) -> None:
        self.signal = signal
        self.transport = transport
        self.added = self.delivered = self.dropped = self.unconfirmed = self.in_flight = 0
        self.last_reply = Reply(Outcome.ACCEPTED)
        self.failed_attempts = 0
        """How many in a row had to be retried, or were not confirmed."""
        self._on_trouble = on_trouble
        self._open: list[Any] = []
        self._batches: deque[wire.Batch] = deque()
        self._max_bytes = MAX_BATCH_BYTES
        self._backoff = FIRST_BACKOFF
        self._backoff_until = self._throttled_until = 0.0
        # Drawing from the global generator would shift a seeded search.
        self._jitter = random.Random()

    @property
    def waiting(self) -> int:
        return self.added - self.delivered - self.dropped - self.unconfirmed

    @property
    def next_attempt(self) -> float:
        """The `time.monotonic()` before which `send` sends nothing."""
        return max(self._backoff_until, self._throttled_until)

    def add(self, item: Any) -> None:
        """Take a span or a log record."""
        self.added += 1
        self._open.append(item)
        if len(self._open) >= MAX_BATCH_ITEMS:
            self._seal()

    def add_metrics(self, data: Any) -> None:
        batch = wire.encode(self.signal, data)
        self.added += batch.items
        self._queue(batch)

    def send(self) -> bool:
        """Make the requests that are due, without sleeping. True if nothing is left waiting.

        Returns after a request that timed out, so that the other signals get their turn.
        """
        if time.monotonic() >= self.next_attempt:
            self._seal()
            while self._batches and self._attempt(self._batches.popleft()):
                pass
        return not self.waiting

    def skip_backoff(self) -> None:
        """For a last try. A delay that the endpoint asked for still holds."""
        self._backoff, self._backoff_until = FIRST_BACKOFF, 0.0

    def _attempt(self, batch: wire.Batch) -> bool:
        """Whether to go straight on to the next batch."""
        if len(batch.request) > self._max_bytes and batch.items > 1:
            self._split(batch)
            return True
        self.in_flight = batch.items
        try:
            reply = self.last_reply = self.transport.send(batch.request)
        except Exception:
            self.dropped += batch.items
            raise
        finally:
            self.in_flight = 0

        if reply.outcome is Outcome.TOO_LARGE and batch.items > 1:
            self._max_bytes = max(MIN_BATCH_BYTES, min(self._max_bytes, len(batch.request) // 2))
            self._split(batch)
            return True
        if reply.outcome is Outcome.RETRY:
            self._batches.append(batch)  # At the back, in case it is this batch that fails.
            self._back_off(reply.retry_after)
        else:
            self._backoff = FIRST_BACKOFF
            self._count(batch, reply)
        if reply.outcome is not Outcome.ACCEPTED:
            self._on_trouble(self, reply)
        failed = reply.outcome in (Outcome.RETRY, Outcome.UNCONFIRMED)
        self.failed_attempts = self.failed_attempts + 1 if failed else 0
        return not failed

    def _count(self, batch: wire.Batch, reply: Reply) -> None:
        if reply.outcome is Outcome.UNCONFIRMED:
            self.unconfirmed += batch.items
        elif reply.outcome in (Outcome.ACCEPTED, Outcome.PARTLY_ACCEPTED):
            rejected = min(reply.rejected, batch.items)
            self.dropped += rejected
            self.delivered += batch.items - rejected
        else:
            self.dropped += batch.items

    def _back_off(self, retry_after: float) -> None:
        now = time.monotonic()
        self._throttled_until = now + min(retry_after, MAX_RETRY_AFTER)
        self._backoff_until = now + self._backoff * self._jitter.uniform(0.8, 1.2)
        self._backoff = min(2 * self._backoff, MAX_BACKOFF)

    def _split(self, batch: wire.Batch) -> None:
        self._batches.extendleft(reversed(wire.halves(self.signal, batch)))

    def _seal(self) -> None:
        items, self._open = self._open, []
        if not items:
            return
        try:
            self._queue(wire.encode(self.signal, items))
        except Exception:
            self.dropped += len(items)
            raise

    def _queue(self, batch: wire.Batch) -> None:
        self._batches.append(batch)
        excess = sum(len(queued.request) for queued in self._batches) - MAX_QUEUED_BYTES
        while excess > 0 and len(self._batches) > 1:
            evicted = self._batches.popleft()
            self.dropped += evicted.items
            excess -= len(evicted.request)
