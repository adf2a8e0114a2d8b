"""An OTLP receiver on loopback, for both protocols, that decodes the real protobuf."""

import contextlib
import gzip
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_REQUESTS = {
    "traces": ("trace.v1.TraceService", ExportTraceServiceRequest),
    "metrics": ("metrics.v1.MetricsService", ExportMetricsServiceRequest),
    "logs": ("logs.v1.LogsService", ExportLogsServiceRequest),
}


def plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


@dataclass
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    attributes: dict
    is_error: bool
    events: list
    links: list
    resource: dict

    @property
    def seconds(self):
        return (self.end - self.start) / 1e9


class Answer(NamedTuple):
    """`status` is HTTP's or gRPC's. For gRPC, `headers` are trailers."""

    status: int | grpc.StatusCode
    body: bytes = b""
    headers: tuple = ()


class Receiver:
    """`status` is what HTTP answers with; None leaves the request hanging.

    `answer` sees each request's signal and body first, and may return an `Answer`. `lag` is how
    long the receiver waits, after it has kept a request, before it says so.
    """

    def __init__(self, port=0, tls=None, grpc_tls=None, grpc_options=()):
        self.answer = lambda signal, body: None
        self.lag = 0.0
        self.status = 200
        self.delay = 0.0
        self.requests = {signal: [] for signal in _REQUESTS}
        self.headers = []
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", port), self._http_handler())
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        handlers = list(map(self._grpc_handler, _REQUESTS))
        self._grpc = grpc.server(ThreadPoolExecutor(8), handlers, options=grpc_options)
        self.http_url = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"
        if grpc_tls:
            port = self._grpc.add_secure_port("127.0.0.1:0", grpc_tls)
        else:
            port = self._grpc.add_insecure_port("127.0.0.1:0")
        self.grpc_url = f"http{'s' if grpc_tls else ''}://127.0.0.1:{port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(0).wait()

    def variables(self, protocol="http/protobuf"):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.grpc_url if protocol == "grpc" else self.http_url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        }

    def spans(self, name=None):
        return [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                plain(span.attributes),
                span.status.code == span.status.STATUS_CODE_ERROR,
                [(event.name, plain(event.attributes)) for event in span.events],
                [(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
                plain(resource.resource.attributes),
            )
            for request in list(self.requests["traces"])
            for resource in request.resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if name in (None, span.name)
        ]

    def points(self, name=None):
        """Every data point received, oldest first, as (metric's name, attributes, point)."""
        return [
            (metric.name, plain(point.attributes), point)
            for request in list(self.requests["metrics"])
            for resource in request.resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if name in (None, metric.name)
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        ]

    def logs(self):
        return [
            record
            for request in list(self.requests["logs"])
            for resource in request.resource_logs
            for scope in resource.scope_logs
            for record in scope.log_records
        ]

    def _keep(self, signal, body, headers):
        self.requests[signal].append(_REQUESTS[signal][1].FromString(body))
        self.headers.append({name.lower(): value for name, value in headers})
        self._closing.wait(self.lag)

    def _grpc_handler(self, signal):
        def export(body, context):
            if answer := self.answer(signal, body):
                if answer.status is not grpc.StatusCode.OK:
                    context.set_trailing_metadata(answer.headers)
                    context.abort(answer.status, answer.body.decode())
                return answer.body
            self._keep(signal, body, context.invocation_metadata())
            return b""

        service = f"opentelemetry.proto.collector.{_REQUESTS[signal][0]}"
        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(service, methods)

    def _http_handler(receiver):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver._closing.wait(receiver.delay)
                status = receiver.status
                if status is None:
                    receiver._closing.wait()
                    return
                unpack = {"gzip": gzip.decompress, "deflate": zlib.decompress}
                body = unpack.get(self.headers["Content-Encoding"], bytes)(body)
                signal = self.path.rpartition("/")[2]
                answer = receiver.answer(signal, body)
                if answer is None and status == 200:
                    receiver._keep(signal, body, self.headers.items())
                answer = answer or Answer(status)
                with contextlib.suppress(OSError):  # The sender may have stopped waiting.
                    self.send_response(answer.status)
                    for header in (*answer.headers, ("Content-Length", len(answer.body))):
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(answer.body)

            def log_message(self, *_):
                pass

        return Handler


def assert_whole_trees(spans):
    """One root a trace, no id twice, no orphan, and every child inside its parent."""
    by_id = {(span.trace_id, span.span_id): span for span in spans}
    assert len(by_id) == len(spans)
    roots = [span.trace_id for span in spans if not span.parent_id]
    assert sorted(roots) == sorted({span.trace_id for span in spans})
    for span in spans:
        assert span.start <= span.end, span
        if span.parent_id:
            parent = by_id[span.trace_id, span.parent_id]
            assert parent.start <= span.start, (span, parent)
            assert span.end <= parent.end, (span, parent)
