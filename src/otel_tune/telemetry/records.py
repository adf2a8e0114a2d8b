"""Telemetry as plain values: cheap to make on one thread, for the SDK to take up on another."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_tune.model.events import Severity
from otel_tune.model.ids import Root
from otel_tune.telemetry.registry import FINDING_LOG, Metric

Attributes = dict[str, str | bool | int | float]


class SpanEvent(NamedTuple):
    at: float
    name: str
    attributes: Attributes


class SpanRecord(NamedTuple):
    """Times are seconds since the run began."""

    name: str
    root: Root
    span_id: int
    parent_id: int | None
    start: float
    end: float
    attributes: Attributes
    error: str | None = None
    events: tuple[SpanEvent, ...] = ()
    links: tuple[Root, ...] = ()
    always_sampled: bool = False


class Measurement(NamedTuple):
    """For the histogram of phases, with the span that is its exemplar."""

    phase: str
    seconds: float
    root: Root
    span_id: int


class Measurements(NamedTuple):
    """For the same histogram, of stretches whose spans were merged away."""

    phase: str
    seconds: list[float]


class LogRecord(NamedTuple):
    at: float
    severity: Severity
    body: str
    attributes: Attributes
    root: Root
    span_id: int
    event_name: str = FINDING_LOG


Record = SpanRecord | Measurement | Measurements | LogRecord
Points = Mapping[Metric, list[tuple[float, Attributes]]]


def present(attributes: Mapping[str, str | bool | int | float | None]) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None and value != ""}


def tidy(seconds: float) -> float:
    """Without the noise of summing floats, which viewers print in full."""
    return round(seconds, 9)
