"""The thread that exports. It is apart from the recorder because a collector can hang."""

import os
import threading
import time
from collections import Counter, deque
from typing import TYPE_CHECKING

from otel_tune.events import RunStarted
from otel_tune.guard import guard, warn_once
from otel_tune.redaction import clean_text
from otel_tune.telemetry.destinations import Destination, without_silent_guesses
from otel_tune.telemetry.otlp import hush
from otel_tune.telemetry.outbox import BATCH
from otel_tune.telemetry.records import (
    LogRecord,
    Measurement,
    Measurements,
    Points,
    Record,
    SpanRecord,
)

if TYPE_CHECKING:
    from otel_tune.telemetry.pipeline import Pipeline

THREAD_NAME = "otel-tune-export"
TICK = 1.0
# The standard 60 s would miss most of what a dashboard is opened to see.
METRICS_EVERY = 5.0
# As the SDK's own processor does. A request costs more than the few spans of one second.
SPANS_EVERY_TICKS = 5
MOST_WAITING = 100_000
# A collector that has just failed is unlikely to be back, so the user is not kept waiting.
PATIENCE_WHEN_FAILING = 1.5
_SIGNAL_OF = {
    SpanRecord: "spans",
    Measurement: "measurements",
    Measurements: "measurements",
    LogRecord: "logs",
}


class Exporter:
    def __init__(self, start: RunStarted, destinations: dict[str, Destination]) -> None:
        self.active = bool(destinations)
        self.points: Points = {}
        self.points_due = 0.0
        """From this `time.monotonic()` on, fresh `points` are wanted."""
        self.cpu_seconds = 0.0
        self.thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self.opened = threading.Event()
        self._start = start
        self._destinations = destinations
        self._waiting: deque[Record] = deque()
        # Two counts, so that each has one thread that writes it.
        self._accepted = self._written = 0
        self._dropped = Counter(dict.fromkeys(_SIGNAL_OF.values(), 0))
        self._ending = threading.Event()
        self._abandoned = False
        self._failing: set[str] = set()
        self._pipeline: Pipeline | None = None

    def accept(self, record: Record) -> None:
        if self._accepted - self._written < MOST_WAITING or type(record) is LogRecord:
            self._accepted += _size(record)
            self._waiting.append(record)
        else:
            self._dropped[_SIGNAL_OF[type(record)]] += _size(record)

    def show(self, points: Points) -> None:
        # A user's reader may collect at any moment, so they never get much older than this.
        self.points, self.points_due = points, time.monotonic() + METRICS_EVERY + TICK

    def dropped(self) -> dict[str, int]:
        dropped = dict(self._dropped)
        for signal, outbox in self._pipeline.outboxes.items() if self._pipeline else ():
            dropped["spans" if signal == "traces" else signal] += outbox.dropped
        return dropped

    def close(self, timeout: float) -> int:
        """Send what is left. Returns how many spans were never delivered."""
        self._ending.set()
        self.thread.join(min(timeout, PATIENCE_WHEN_FAILING) if self._failing else timeout)
        self._abandoned = True
        if not self.active:
            return 0
        outbox = self._pipeline.outboxes.get("traces") if self._pipeline else None
        unwritten = sum(type(record) is SpanRecord for record in self._waiting.copy())
        lost = self.dropped()["spans"] + unwritten + (outbox.waiting if outbox else 0)
        return lost if "traces" in self._destinations else 0

    def _run(self) -> None:
        hush.this_thread()
        self._destinations = without_silent_guesses(self._destinations)
        pipeline = self._open() if self._destinations else None
        self.opened.set()
        if pipeline is None:
            self.active = False
            self._waiting.clear()
            return
        with guard("exporting"):
            try:
                self._export(pipeline)
            finally:
                pipeline.shutdown()

    def _open(self) -> "Pipeline | None":
        try:
            from otel_tune.telemetry.pipeline import Pipeline

            self._pipeline = Pipeline(self._start, self._destinations)
        except Exception as error:
            warn_once(
                f"can't export ({type(error).__name__}: {clean_text(str(error))}); check the "
                "OTEL_EXPORTER_* variables. The run is still recorded."
            )
        return self._pipeline

    def _export(self, pipeline: "Pipeline") -> None:
        metrics_every, metrics_due, spans_due = _metrics_interval(), 0.0, 0.0
        last = False
        while not last and not self._abandoned:
            last = self._ending.wait(TICK)
            urgent = len(self._waiting) >= BATCH
            for _ in range(len(self._waiting)):
                pipeline.write(record := self._waiting.popleft())
                self._written += _size(record)
                urgent = urgent or type(record) is LogRecord  # It tells of a finding.
            pipeline.show(self.points)
            now, signals = time.monotonic(), ["logs"]
            if last or urgent or "traces" in self._failing or now >= spans_due:
                spans_due = now + (SPANS_EVERY_TICKS - 0.5) * TICK
                signals.insert(0, "traces")
            if last or now >= metrics_due:
                metrics_due = now + metrics_every - TICK / 2
                signals.append("metrics")
            if now + TICK >= metrics_due:
                self.points_due = now
            for signal in signals:
                if signal in self._destinations and not self._abandoned:
                    self._flush(pipeline, signal, last)
            self.cpu_seconds = time.thread_time()

    def _flush(self, pipeline: "Pipeline", signal: str, last: bool) -> None:
        if last:
            pipeline.flush_users(signal)
        if pipeline.flush(signal):
            self._failing.discard(signal)
            hush.take()
            return
        self._failing.add(signal)
        complaint = clean_text(hush.take(), 200)
        # Whatever listens on the standard port need not be a collector, nor take every signal.
        if not self._destinations[signal].is_guess and not self._abandoned:
            warn_once(
                f"can't export {signal} ({complaint}). The run is still recorded, and export is "
                "retried.",
                key=f"export {self._start.run_id}",
            )


def _size(record: Record) -> int:
    return len(record.seconds) if type(record) is Measurements else 1


def _metrics_interval() -> float:
    text = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL", "").strip()
    if text.isdecimal() and int(text):
        return int(text) / 1000
    if text:
        warn_once(
            f"OTEL_METRIC_EXPORT_INTERVAL={text!r} is not a number of milliseconds; "
            f"using {METRICS_EVERY * 1000:.0f}"
        )
    return METRICS_EVERY
