"""The thread that exports a live run. It is apart from the recorder because a collector can hang.

The SDK is imported only if there is somewhere to export to.
"""

import importlib
import math
import os
import threading
import time
from collections import Counter, deque
from typing import TYPE_CHECKING, NamedTuple

from otel_tune.model.events import RunStarted
from otel_tune.model.ids import Root
from otel_tune.telemetry.export.destinations import Destination, without_silent_guesses
from otel_tune.telemetry.export.endpoint import BadSetting, first_set, read_endpoint
from otel_tune.telemetry.export.transport import Outcome, Reply, import_transport, open_transport
from otel_tune.telemetry.records import (
    LogRecord,
    Measurement,
    Measurements,
    Points,
    Record,
    SpanRecord,
)
from otel_tune.util.capability import declared_in
from otel_tune.util.guard import guard, report_fault, warn_once
from otel_tune.util.redaction import clean_text
from otel_tune.util.text import plural

if TYPE_CHECKING:
    from otel_tune.telemetry.export.send_queue import SendQueue
    from otel_tune.telemetry.sdk.pipeline import Pipeline

THREAD_NAME = "otel-tune-export"
TICK = 1.0
# The standard 60 s would miss most of what a dashboard is opened to see.
METRICS_EVERY = 5.0
# As the SDK's own processor does. A request costs more than the few spans of one second.
SPANS_EVERY_TICKS = 5
# So many records in one tick are worth a request at once.
BURST = 512
MAX_WAITING = 100_000
# Opening takes milliseconds, unless a resource detector or credential provider asks a server.
OPEN_TIMEOUT = 3.0
# A collector that has just failed is unlikely to be back, so the user is not kept waiting.
CLOSE_TIMEOUT_WHEN_FAILING = 1.5
IMPORT_ATTEMPTS = 3
_DROPPED_AS = {
    SpanRecord: "spans",
    Measurement: "measurements",
    Measurements: "measurements",
    LogRecord: "logs",
}
_CONSEQUENCES = {
    Outcome.RETRY: "export is retried",
    Outcome.UNCONFIRMED: "what may have arrived is not sent again",
    Outcome.PARTLY_ACCEPTED: "export goes on without those",
    Outcome.REFUSED: "export goes on without what is refused",
    Outcome.TOO_LARGE: "export goes on without what is too large",
}


class Shortfall(NamedTuple):
    """The spans of a run that are not known to have arrived."""

    lost: int = 0
    unconfirmed: int = 0

    def describe(self) -> str:
        lost = f"{plural(self.lost, 'span')} did not reach the collector"
        unconfirmed = f"the collector did not confirm {plural(self.unconfirmed, 'span')}"
        return ", and ".join([lost] * bool(self.lost) + [unconfirmed] * bool(self.unconfirmed))


class Exporter:
    """Takes records from the recorder's thread, and sends them from a thread of its own."""

    def __init__(self, start: RunStarted, destinations: dict[str, Destination]) -> None:
        self.active = bool(destinations)
        self.points: Points = {}
        self.points_due = 0.0
        """From this `time.monotonic()` on, fresh `points` are wanted."""
        self.cpu_seconds = 0.0
        self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._opened = threading.Event()
        self._start = start
        self._destinations = destinations
        self._waiting: deque[Record] = deque()
        # Two counts, so that each has one thread that writes it.
        self._accepted = self._written = 0
        self._dropped = Counter(dict.fromkeys(_DROPPED_AS.values(), 0))
        self._unwritable = self._dropped.copy()
        self._ending = threading.Event()
        self._deadline = math.inf
        self._queues: dict[str, SendQueue] = {}
        self._pipeline: Pipeline | None = None
        self._prepare()

    # On the user's thread

    def _prepare(self) -> None:
        """The imports are done here, and not on the export thread.

        When two threads import the same packages, either can get a `_DeadlockError` or a half-made
        module, and the user's code may well import OpenTelemetry, protobuf or requests.
        """
        self._destinations = without_silent_guesses(self._destinations)
        try:
            if self._destinations:
                _import_sdk(self._destinations)
                return
        except Exception as error:
            _cannot_open(error)
        self.active = False

    def start(self) -> None:
        if self.active:
            self._thread.start()
            self._opened.wait(OPEN_TIMEOUT)

    def samples(self, root: Root) -> bool | None:
        """Whether a trace is sampled, or None if our spans go nowhere and so make no parent."""
        if self._pipeline is None or "traces" not in self._destinations:
            return None
        queue = self._queues.get("traces")
        # What listens on the standard port has turned out to be no collector.
        takes_nothing = queue and queue.dropped and not queue.delivered
        if takes_nothing and self._destinations["traces"].is_guess:
            return None
        return self._pipeline.is_sampled(root.trace_id)

    def close(self, timeout: float) -> Shortfall:
        """Send what is left, for at most `timeout` seconds."""
        if any(map(_is_failing, self._queues.values())):
            timeout = min(timeout, CLOSE_TIMEOUT_WHEN_FAILING)
        self._deadline = time.monotonic() + timeout
        self._ending.set()
        if self._thread.is_alive():
            self._thread.join(timeout)
        if not self.active or "traces" not in self._destinations:
            return Shortfall()
        lost = self.dropped()["spans"] + sum(type(r) is SpanRecord for r in self._waiting.copy())
        if queue := self._queues.get("traces"):
            in_flight = queue.in_flight
            lost += max(0, queue.waiting - in_flight)
            return Shortfall(lost, queue.unconfirmed + in_flight)
        return Shortfall(lost)

    # On the recorder's thread

    def accept(self, record: Record) -> None:
        if self._accepted - self._written < MAX_WAITING or type(record) is LogRecord:
            self._accepted += _size(record)
            self._waiting.append(record)
        else:
            self._dropped[_DROPPED_AS[type(record)]] += _size(record)

    def show(self, points: Points) -> None:
        # A user's metric reader may collect at any moment, so ask for fresh points regularly.
        self.points, self.points_due = points, time.monotonic() + METRICS_EVERY + TICK

    def dropped(self) -> dict[str, int]:
        dropped = {name: count + self._unwritable[name] for name, count in self._dropped.items()}
        for signal, queue in self._queues.items():
            name = "spans" if signal == "traces" else signal
            dropped[name] = dropped.get(name, 0) + queue.dropped
        return dropped

    # On the export thread

    def _run(self) -> None:
        try:
            self._open()
        except Exception as error:
            _cannot_open(error)
        self.active = self._pipeline is not None
        self._opened.set()
        with guard("exporting"):
            try:
                if self._pipeline:
                    self._export(self._pipeline)
                    self._send_the_rest(self._pipeline)
            finally:
                for queue in self._queues.values():
                    queue.transport.close()

    def _open(self) -> None:
        from otel_tune.telemetry.sdk.compat import suppress_instrumentation
        from otel_tune.telemetry.sdk.pipeline import Pipeline

        suppress_instrumentation()
        queues = {}
        for signal, destination in self._destinations.items():
            try:
                if destination.protocol:
                    queues[signal] = self._open_queue(signal, destination.protocol)
            except BadSetting as error:
                warn_once(f"can't export: {error}. The run is still recorded.")
        self._queues = queues
        self._destinations = {
            signal: destination
            for signal, destination in self._destinations.items()
            if signal in queues or destination.provider or destination.console
        }
        if self._destinations:
            self._pipeline = Pipeline(self._start, self._destinations, queues)

    def _open_queue(self, signal: str, protocol: str) -> "SendQueue":
        from otel_tune.telemetry.export.send_queue import SendQueue

        endpoint = read_endpoint(signal, protocol, os.environ, warn_once)
        return SendQueue(signal, open_transport(endpoint), self._complain)

    def _export(self, pipeline: "Pipeline") -> None:
        metrics_every, metrics_due, spans_due = _metrics_interval(), 0.0, 0.0
        while not self._ending.wait(TICK):
            urgent = False
            with guard("exporting"):
                urgent = self._write_waiting(pipeline)
            now = time.monotonic()
            if urgent or now >= spans_due:
                spans_due = now + (SPANS_EVERY_TICKS - 0.5) * TICK
                if not self._flush(pipeline, "traces"):
                    spans_due = now
            self._flush(pipeline, "logs")
            if now >= metrics_due:
                metrics_due = now + metrics_every - TICK / 2
                self._flush(pipeline, "metrics")
            if now + TICK >= metrics_due:
                self.points_due = now
            self.cpu_seconds = time.thread_time()

    def _send_the_rest(self, pipeline: "Pipeline") -> None:
        self._write_waiting(pipeline)
        for queue in self._queues.values():
            queue.skip_backoff()
        patient_until = min(self._deadline, time.monotonic() + CLOSE_TIMEOUT_WHEN_FAILING)
        unsent = []
        for signal in ("traces", "logs", "metrics"):
            if not self._flush(pipeline, signal, last=True):
                unsent.append(self._queues[signal])
        while unsent:
            queue = min(unsent, key=lambda queue: queue.next_attempt)
            pause = max(0.0, queue.next_attempt - time.monotonic())
            # One that is merely slow still takes what it is sent.
            is_away = queue.last_reply.outcome is Outcome.RETRY and _is_failing(queue)
            if time.monotonic() + pause >= (patient_until if is_away else self._deadline):
                unsent.remove(queue)
                continue
            time.sleep(pause)
            if self._flush(pipeline, queue.signal, last=True):
                unsent.remove(queue)

    def _write_waiting(self, pipeline: "Pipeline") -> bool:
        """Returns whether the spans should leave at once."""
        urgent = len(self._waiting) >= BURST
        for _ in range(len(self._waiting)):
            record = self._waiting.popleft()
            self._written += _size(record)
            urgent = urgent or type(record) is LogRecord  # Every log record is an alert.
            try:
                pipeline.write(record)
            except Exception as fault:
                self._unwritable[_DROPPED_AS[type(record)]] += _size(record)
                report_fault("exporting", fault)
        pipeline.show(self.points)
        return urgent

    def _flush(self, pipeline: "Pipeline", signal: str, *, last: bool = False) -> bool:
        """False if there is more to send later."""
        if signal in self._destinations and (not last or time.monotonic() < self._deadline):
            with guard("exporting"):
                if last:
                    pipeline.flush_users(signal)
                return pipeline.flush(signal)
        return True

    def _complain(self, queue: "SendQueue", reply: Reply) -> None:
        # Whatever listens on the standard port need not be a collector, nor take every signal.
        is_known = queue.delivered or reply.rejected
        if self._destinations[queue.signal].is_guess and not is_known:
            return
        if time.monotonic() < self._deadline:
            warn_once(
                f"can't export {queue.signal}: {queue.transport.name} {reply.reason}. The run is "
                f"still recorded, and {_CONSEQUENCES[reply.outcome]}.",
                key=f"export {self._start.run_id} {reply.outcome} {reply.status}",
            )


def _import_sdk(destinations: dict[str, Destination]) -> None:
    for attempts_left in reversed(range(IMPORT_ATTEMPTS)):
        try:
            importlib.import_module("otel_tune.telemetry.sdk.pipeline")
            for protocol in {d.protocol for d in destinations.values() if d.protocol}:
                importlib.import_module("otel_tune.telemetry.export.send_queue")
                import_transport(protocol)
            _check_sdk(uses_otlp=any(d.protocol for d in destinations.values()))
            return
        except (RuntimeError, ImportError, AttributeError):
            # Some other thread may be half way through the same modules.
            if not attempts_left:
                raise
            time.sleep(0.1)


def _check_sdk(*, uses_otlp: bool) -> None:
    from otel_tune.telemetry.sdk import compat

    for capability in declared_in(compat):
        # The encoder brings protobuf, which a user's own provider does not need.
        if (uses_otlp or capability is not compat.OTLP_LOGS) and capability.missing:
            warn_once(f"the OpenTelemetry SDK {capability.describe_loss()}.")


def _cannot_open(error: Exception) -> None:
    reason = clean_text(f"{type(error).__name__}: {error}")
    warn_once(f"can't export ({reason}). The run is still recorded.")


def _is_failing(queue: "SendQueue") -> bool:
    """An endpoint that says when to come back is alive, and worth waiting for."""
    return queue.failed_attempts > 0 and not queue.last_reply.retry_after


def _size(record: Record) -> int:
    return len(record.seconds) if type(record) is Measurements else 1


def _metrics_interval() -> float:
    name, text = first_set(os.environ, "OTEL_METRIC_EXPORT_INTERVAL")
    if text.isdecimal() and int(text):
        return int(text) / 1000
    if text:
        warn_once(
            f"{name}={clean_text(text)!r} is not a number of milliseconds; "
            f"using {METRICS_EVERY * 1000:.0f}"
        )
    return METRICS_EVERY
