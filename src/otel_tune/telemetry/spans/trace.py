"""One trace under construction: its ids, its budget and what all its spans carry."""

from collections.abc import Callable
from typing import Generic, TypeVar

from otel_tune.model.events import Failure
from otel_tune.model.ids import Root
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import Attributes, Record, SpanEvent, SpanRecord, tidy
from otel_tune.telemetry.spans.budget import Budget, Window

T = TypeVar("T")

# The length of a span that marks a moment. Jaeger puts a warning on one of no length.
INSTANT = 1e-6
# More than a trace has spans.
IDS_PER_GENERATION = 2**32
ABRIDGED = 2**16
"""The id generation of an abridged journal. A compacted one uses its number of compactions."""


class Trace(Generic[T]):
    def __init__(
        self, root: Root, common: Attributes, budget: int, send: Callable[[Record], None]
    ) -> None:
        self.root = root
        self.common = common
        self.budget: Budget[T] = Budget(budget)
        self._send = send
        self._sequence = 0
        self._latest = 0.0

    def leave_live_ids(self, generation: int = ABRIDGED) -> None:
        """Move to a new range of span ids, since a journal at its cap replays as different spans.

        They must not reuse the ids of the live run, or of an export before the last compaction.
        """
        self._sequence += generation * IDS_PER_GENERATION

    def child(
        self,
        name: str,
        start: float,
        end: float,
        attributes: Attributes,
        *,
        parent_id: int | None = None,
        failure: Failure | None = None,
        error: str | None = None,
        events: tuple[SpanEvent, ...] = (),
        links: tuple[Root, ...] = (),
        always_sampled: bool = False,
    ) -> int:
        self._sequence += 1
        self._latest = max(self._latest, end)
        span_id = self.root.descendant(self._sequence)
        parent_id = parent_id or self.root.span_id
        span = SpanRecord(
            name,
            self.root,
            span_id,
            parent_id,
            start,
            end,
            attributes | self.common,
            error,
            events,
            links,
            always_sampled,
        )
        self._send(_failed(span, failure) if failure else span)
        return span_id

    def merged(self, name: str, window: Window[T], attributes: Attributes) -> int:
        sums = {r.SECONDS + label: tidy(seconds) for label, seconds in window.seconds.items()}
        attributes = {r.MERGED_COUNT: window.spans, **sums, **attributes}
        return self.child(name, window.start, window.end, attributes)

    def close(
        self,
        name: str,
        start: float,
        end: float,
        attributes: Attributes,
        *,
        failure: Failure | None,
        events: tuple[SpanEvent, ...] = (),
        links: tuple[Root, ...] = (),
    ) -> None:
        if self.budget.dropped:
            attributes[r.DROPPED] = self.budget.dropped
        # A finding comes from another thread, and may be stamped an instant after the end.
        end = max(end, self._latest)
        root, attributes = self.root, attributes | self.common
        span = SpanRecord(
            name, root, root.span_id, None, start, end, attributes, None, events, links
        )
        self._send(_failed(span, failure) if failure else span)


def _failed(span: SpanRecord, failure: Failure) -> SpanRecord:
    exception: Attributes = {
        "exception.type": failure.type,
        "exception.message": failure.message,
        "exception.stacktrace": failure.traceback,
    }
    return span._replace(
        attributes=span.attributes | {r.ERROR_TYPE: failure.type},
        error=failure.message or failure.type,
        events=(*span.events, SpanEvent(span.end, r.EXCEPTION, exception)),
    )
