"""OTLP's messages: encode a request, cut one in two, or write one as JSON."""

import base64
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf import json_format
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace

from otel_tune.telemetry.sdk.compat import encode_logs

# OTLP writes these in hex, where protobuf's JSON has base64.
_IDS = ("traceId", "spanId", "parentSpanId")


class Format(NamedTuple):
    """One signal's encoder, protobuf message types and gRPC method."""

    encode: Callable[[Any], Any]
    request: Any
    response: Any
    grpc_method: str
    item: str
    """The unit that OTLP's `partial_success` counts, as a noun for messages."""


FORMATS = {
    "traces": Format(
        encode_spans,
        trace.ExportTraceServiceRequest,
        trace.ExportTraceServiceResponse,
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        "span",
    ),
    "metrics": Format(
        encode_metrics,
        metrics.ExportMetricsServiceRequest,
        metrics.ExportMetricsServiceResponse,
        "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        "data point",
    ),
    "logs": Format(
        encode_logs,
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
        "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        "log record",
    ),
}


class Batch(NamedTuple):
    """A serialized export request, and how many spans, data points or log records it holds."""

    request: bytes
    items: int


def encode(signal: str, data: Any) -> Batch:
    """`data` is a list of the SDK's spans or log records, or its `MetricsData`."""
    return _batch(signal, FORMATS[signal].encode(data))


def halves(signal: str, batch: Batch) -> tuple[Batch, Batch]:
    middle = batch.items // 2
    return _part(signal, batch, 0, middle), _part(signal, batch, middle, batch.items)


def as_json(signal: str, request: bytes) -> str:
    message = FORMATS[signal].request.FromString(request)
    tree = json_format.MessageToDict(message, use_integers_for_enums=True)
    return json.dumps(_with_hex_ids(tree), separators=(",", ":"))


def _batch(signal: str, message: Any) -> Batch:
    return Batch(message.SerializeToString(), sum(map(len, _item_lists(signal, message))))


def _part(signal: str, batch: Batch, start: int, stop: int) -> Batch:
    message = FORMATS[signal].request.FromString(batch.request)
    for items in _item_lists(signal, message):
        count = len(items)
        del items[max(0, stop) :]
        del items[: max(0, start)]
        start, stop = start - count, stop - count
    # Backends reject a metric that has no points.
    for scope in _metric_scopes(message) if signal == "metrics" else ():
        for index in reversed(range(len(scope.metrics))):
            if not _points(scope.metrics[index]):
                del scope.metrics[index]
    return _batch(signal, message)


def _item_lists(signal: str, message: Any) -> list[Any]:
    if signal == "traces":
        return [scope.spans for r in message.resource_spans for scope in r.scope_spans]
    if signal == "logs":
        return [scope.log_records for r in message.resource_logs for scope in r.scope_logs]
    return [_points(metric) for scope in _metric_scopes(message) for metric in scope.metrics]


def _metric_scopes(message: Any) -> list[Any]:
    return [scope for resource in message.resource_metrics for scope in resource.scope_metrics]


def _points(metric: Any) -> Any:
    kind = metric.WhichOneof("data")
    return getattr(metric, kind).data_points if kind else []


def _with_hex_ids(node: Any) -> Any:
    if isinstance(node, list):
        return [_with_hex_ids(item) for item in node]
    if isinstance(node, dict):
        return {
            key: base64.b64decode(value).hex() if key in _IDS else _with_hex_ids(value)
            for key, value in node.items()
        }
    return node
