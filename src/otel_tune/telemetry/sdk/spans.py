"""Hand span records to an SDK tracer, with our ids and times."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from otel_tune.model.version import __version__
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import SpanRecord
from otel_tune.telemetry.sdk import compat


def span_context(trace_id: int, span_id: int) -> SpanContext:
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))


def context_of(trace_id: int, span_id: int) -> Context:
    span = NonRecordingSpan(span_context(trace_id, span_id))
    return set_span_in_context(span, Context())


def root_sampling(provider: Any) -> Callable[[int], bool]:
    """Whether a trace is sampled. The root span is sent last, so ask the sampler up front."""
    sampler = compat.sampler_of(provider)

    @lru_cache(maxsize=4096)
    def is_sampled(trace_id: int) -> bool:
        return bool(sampler.should_sample(Context(), trace_id, r.TRIAL).decision.is_sampled())

    return is_sampled


class Collect(SpanProcessor):
    """A span processor that passes each finished span to a function."""

    def __init__(self, add: Callable[[ReadableSpan], None]) -> None:
        self._add = add

    def on_end(self, span: ReadableSpan) -> None:
        self._add(span)


class _GivenIds(IdGenerator):
    """Returns the ids last set on it, since `start_span` takes none."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class SpanWriter:
    def __init__(self, provider: Any, to_unix_nanos: Callable[[float], int]) -> None:
        self.is_sampled = root_sampling(provider)
        self._nanos = to_unix_nanos
        self._ids = _GivenIds()
        self._tracer = compat.tracer_with_ids(provider.get_tracer(r.SCOPE, __version__), self._ids)

    def write(self, record: SpanRecord) -> None:
        trace_id, nanos = record.root.trace_id, self._nanos
        if not (record.always_sampled or self.is_sampled(trace_id)):
            return
        self._ids.trace_id, self._ids.span_id = trace_id, record.span_id
        span = self._tracer.start_span(
            record.name,
            context_of(trace_id, record.parent_id) if record.parent_id else Context(),
            attributes=record.attributes,
            links=[Link(span_context(*link)) for link in record.links],
            start_time=nanos(record.start),
        )
        for event in record.events:
            span.add_event(event.name, event.attributes, nanos(event.at))
        if record.error is not None:
            span.set_status(StatusCode.ERROR, record.error)
        span.end(nanos(record.end))
