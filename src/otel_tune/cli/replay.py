"""Send a recording through the same span builder as a live run, so that the ids are the same."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TextIO

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model.events import RunEnded, RunStatus
from otel_tune.report.recording import Recording
from otel_tune.telemetry.export.destinations import Destination
from otel_tune.telemetry.export.send_queue import MAX_BATCH_ITEMS, SendQueue
from otel_tune.telemetry.export.transport import Outcome, Reply
from otel_tune.telemetry.export.wire import as_json
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.records import Record, SpanRecord
from otel_tune.telemetry.sdk.pipeline import Pipeline
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.timeline.timeline import Timeline

# Somebody is waiting at a terminal, so an endpoint gets only so long to recover.
MAX_FAILED_ATTEMPTS = 5
MAX_PAUSE = 120.0


class GaveUp(Exception):
    """An endpoint has stopped taking requests."""

    def __init__(self, queue: SendQueue) -> None:
        self.queue = queue


class FileTransport:
    """Writes OTLP's file format: one JSON request a line."""

    def __init__(self, signal: str, file: TextIO) -> None:
        self.name = str(file.name)
        self._signal = signal
        self._file = file

    def send(self, request: bytes) -> Reply:
        try:
            self._file.write(as_json(self._signal, request) + "\n")
            self._file.flush()
        except OSError as error:
            return Reply(Outcome.REFUSED, f"can't be written ({error.strerror})")
        return Reply(Outcome.ACCEPTED)

    def close(self) -> None:
        """The caller opened the file, and closes it."""


class Replayed(NamedTuple):
    timeline: Timeline
    spans: int
    """How many were built. A sampler may have let fewer through."""


def replay(journal: Path, queues: Mapping[str, SendQueue]) -> Replayed:
    """Goes on after a refusal, as a live run does. Raises `GaveUp`."""
    recording = Recording(journal)
    timeline = recording.timeline
    destinations = dict.fromkeys(queues, Destination())
    pipeline = Pipeline(timeline.start, destinations, queues)
    records = spans = 0

    def flush(*signals: str) -> None:
        for signal in signals:
            if signal in queues:
                _drain(queues[signal])

    def write(record: Record) -> None:
        nonlocal records, spans
        pipeline.write(record)
        records += 1
        spans += type(record) is SpanRecord
        # A full send queue drops its oldest batches, so send as we go.
        if records % MAX_BATCH_ITEMS == 0:
            flush("traces", "logs")

    builder = recording.attach(lambda timeline: RecordBuilder(timeline, write))
    recording.catch_up()
    # Before the ending below, which would hide what a killed run was stuck on.
    findings = diagnose(timeline)
    if timeline.status is RunStatus.KILLED:
        recording.feed.apply(RunEnded(timeline.now, RunStatus.KILLED))
    flush("traces", "logs")
    # On a dashboard, a single sample of a live run would look like a driver gone silent.
    if timeline.status is not RunStatus.RUNNING:
        pipeline.show(Gauges(timeline).read(findings, builder.merged_spans, {}))
        pipeline.flush("metrics")
        if "metrics" in queues:
            _drain(queues["metrics"])
    return Replayed(timeline, spans)


def _drain(queue: SendQueue) -> None:
    while queue.waiting:
        pause = queue.next_attempt - time.monotonic()
        if queue.failed_attempts >= MAX_FAILED_ATTEMPTS or pause > MAX_PAUSE:
            raise GaveUp(queue)
        time.sleep(max(0.0, pause))
        queue.send()
