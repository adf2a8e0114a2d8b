"""OTLP's rules of delivery, over both protocols, against servers on loopback."""

import random
import socket
import ssl
import subprocess
import time
from email.utils import formatdate

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_tune.telemetry.export import send_queue as rules
from otel_tune.telemetry.export.endpoint import GRPC, HTTP, BadSetting, read_endpoint
from otel_tune.telemetry.export.transport import Outcome, open_transport
from otel_tune.telemetry.sdk.spans import span_context
from tests.support.receiver import Answer, Receiver
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

both_protocols = pytest.mark.parametrize("protocol", [HTTP, GRPC])
SCOPE = InstrumentationScope("test")
REJECTION = ExportTraceServiceResponse(
    partial_success={"rejected_spans": 3, "error_message": "too old"}
).SerializeToString()
WARNING = ExportTraceServiceResponse(partial_success={"error_message": "slow down"})
IN_A_MINUTE = RetryInfo(retry_delay={"seconds": 60})


@pytest.fixture
def connect(request, monkeypatch):
    """Makes a send queue. Each keyword is the end of an `OTEL_EXPORTER_OTLP_` variable's name."""
    monkeypatch.setattr(rules, "FIRST_BACKOFF", 0.01)
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)

    def connect(to, protocol=HTTP, signal="traces", environ=(), **settings):
        url = to if isinstance(to, str) else to.grpc_url if protocol == GRPC else to.http_url
        settings["ENDPOINT"] = url
        variables = {f"OTEL_EXPORTER_OTLP_{name}": str(value) for name, value in settings.items()}
        endpoint = read_endpoint(signal, protocol, variables | dict(environ), pytest.fail)
        queue = rules.SendQueue(signal, open_transport(endpoint), lambda *_: None)
        request.addfinalizer(queue.transport.close)
        return queue

    return connect


def send(queue, count, padding=0):
    """Adds spans that are named by their numbers, and tries once."""
    for _ in range(count):
        number = queue.added
        context, attributes = span_context(1, number + 1), {"padding": "x" * padding}
        queue.add(
            ReadableSpan(str(number), context, attributes=attributes, instrumentation_scope=SCOPE)
        )
    return queue.send()


def counts(queue):
    return queue.delivered, queue.dropped, queue.unconfirmed, queue.waiting


def numbers(receiver):
    return [int(span.name) for span in receiver.spans()]


def answer_once(receiver, answer):
    answers = [answer]
    receiver.answer = lambda *_: answers.pop() if answers else None


def protocol_of(status):
    return GRPC if isinstance(status, StatusCode) else HTTP


@pytest.mark.parametrize(
    "status",
    [
        *(429, 502, 503, 504),
        *(StatusCode.UNAVAILABLE, StatusCode.ABORTED, StatusCode.CANCELLED),
        *(StatusCode.DEADLINE_EXCEEDED, StatusCode.OUT_OF_RANGE, StatusCode.DATA_LOSS),
    ],
)
def test_what_may_be_retried_arrives_once_and_leaves_random_alone(connect, receiver, status):
    queue, before = connect(receiver, protocol_of(status)), random.getstate()
    answer_once(receiver, Answer(status))
    assert not send(queue, 3)
    wait_until(queue.send, "the retry")
    assert (numbers(receiver), counts(queue)) == ([0, 1, 2], (3, 0, 0, 0))
    assert random.getstate() == before


@pytest.mark.parametrize(
    "status",
    [
        *(400, 401, 404, 408, 500, 501),
        *(StatusCode.INVALID_ARGUMENT, StatusCode.UNAUTHENTICATED, StatusCode.INTERNAL),
        *(StatusCode.UNIMPLEMENTED, StatusCode.RESOURCE_EXHAUSTED),
    ],
)
def test_a_refused_batch_is_dropped_and_the_next_one_goes(connect, receiver, status):
    queue = connect(receiver, protocol_of(status))
    answer_once(receiver, Answer(status))
    assert send(queue, rules.MAX_BATCH_ITEMS + 2)
    assert (numbers(receiver), counts(queue)) == ([512, 513], (2, 512, 0, 0))


def test_a_batch_that_always_fails_blocks_no_other(connect, receiver):
    queue = connect(receiver)
    receiver.answer = lambda _, body: Answer(503) if b"xxx" in body else None
    send(queue, 1, padding=3)
    send(queue, 2)
    wait_until(lambda: queue.send() or queue.delivered, "the later batch")
    assert counts(queue) == (2, 0, 0, 1)


def test_backoff_doubles_up_to_a_limit(connect, receiver, monkeypatch):
    monkeypatch.setattr(rules, "FIRST_BACKOFF", 1000)
    monkeypatch.setattr(rules, "MAX_BACKOFF", 4000)
    queue, receiver.status = connect(receiver), 503
    for expected in (1000, 2000, 4000, 4000):
        queue._backoff_until = 0
        send(queue, 1)
        assert queue.next_attempt - time.monotonic() == pytest.approx(expected, rel=0.22)


def in_status_details(detail):
    status = Status(code=StatusCode.RESOURCE_EXHAUSTED.value[0])
    status.details.add().Pack(detail)
    return status.SerializeToString()


@pytest.mark.parametrize(
    ("status", "name", "value"),
    [
        (429, "Retry-After", lambda: "60"),
        (503, "Retry-After", lambda: formatdate(time.time() + 60, usegmt=True)),
        (StatusCode.UNAVAILABLE, "google.rpc.retryinfo-bin", IN_A_MINUTE.SerializeToString),
        (
            StatusCode.RESOURCE_EXHAUSTED,
            "grpc-status-details-bin",
            lambda: in_status_details(IN_A_MINUTE),
        ),
    ],
)
def test_a_delay_that_the_server_asks_for_is_honoured(connect, receiver, status, name, value):
    queue = connect(receiver, protocol_of(status))
    answer_once(receiver, Answer(status, headers=[(name, value())]))
    send(queue, 1)
    queue.skip_backoff()
    assert not send(queue, 1)
    assert 30 < queue.next_attempt - time.monotonic() <= 60
    assert receiver.spans() == []


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_senseless_retry_after_leaves_the_backoff(connect, receiver, value):
    queue = connect(receiver)
    answer_once(receiver, Answer(503, headers=[("Retry-After", value)]))
    send(queue, 1)
    wait_until(queue.send, "the retry")
    assert numbers(receiver) == [0]


def test_no_request_passes_the_byte_limit(connect, receiver):
    assert send(connect(receiver), 300, padding=10_000)
    assert numbers(receiver) == list(range(300))
    assert max(r.ByteSize() for r in receiver.requests["traces"]) <= rules.MAX_BATCH_BYTES


@both_protocols
def test_what_is_too_large_is_split_down_to_one_item(connect, protocol):
    with Receiver(grpc_options=[("grpc.max_receive_message_length", 3000)]) as receiver:
        receiver.answer = lambda _, body: Answer(413) if len(body) > 3000 else None
        queue = connect(receiver, protocol)
        queue.add(ReadableSpan("x" * 4000, span_context(1, 1), instrumentation_scope=SCOPE))
        assert send(queue, 99, padding=100)
    assert (numbers(receiver), counts(queue)) == (list(range(1, 100)), (99, 1, 0, 0))


def test_a_size_that_was_refused_is_not_tried_again(connect, receiver):
    queue, sizes = connect(receiver), []
    receiver.answer = lambda _, body: (
        sizes.append(len(body)) or (sizes[-1] > 50_000 and Answer(413)) or None
    )
    send(queue, 200, padding=1000)
    sizes.clear()
    send(queue, 200, padding=1000)
    assert max(sizes) <= 50_000
    assert numbers(receiver) == list(range(400))


def test_metrics_are_split_by_point_and_leave_no_empty_metric(connect, receiver):
    reader = InMemoryMetricReader()
    meter = MeterProvider([reader], shutdown_on_exit=False).get_meter("test")
    expected = [(name, {"n": n}) for name in ("a", "b", "c") for n in range(30)]
    counters = {name: meter.create_counter(name) for name in "abc"}
    for name, attributes in expected:
        counters[name].add(1, attributes)
    receiver.answer = lambda _, body: Answer(413) if len(body) > 1000 else None
    queue = connect(receiver, signal="metrics")
    queue.add_metrics(reader.get_metrics_data())
    assert queue.send()
    assert [point[:2] for point in receiver.points()] == expected
    for request in receiver.requests["metrics"]:
        assert all(m.sum.data_points for m in request.resource_metrics[0].scope_metrics[0].metrics)


@both_protocols
def test_a_slow_collector_gets_nothing_twice(connect, receiver, protocol):
    queue, receiver.lag = connect(receiver, protocol, TIMEOUT="1s"), 600
    send(queue, 3)
    wait_until(lambda: queue.send() and receiver.spans(), "the request")
    assert (numbers(receiver), counts(queue)) == ([0, 1, 2], (0, 0, 3, 0))


@pytest.mark.parametrize(("protocol", "scheme"), [(HTTP, "https"), (GRPC, "http")])
def test_a_handshake_that_times_out_has_sent_nothing_and_is_retried(connect, protocol, scheme):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        queue = connect(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}", protocol, TIMEOUT="2s")
        send(queue, 3)
    assert counts(queue) == (0, 0, 0, 3)


def test_a_collector_that_starts_late_gets_everything(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        queue = connect(f"127.0.0.1:{port}")
        assert not send(queue, 3)
    assert queue.last_reply.reason == "can't be reached (Connection refused)"
    with Receiver(port) as receiver:
        wait_until(queue.send, "the retry")
    assert numbers(receiver) == [0, 1, 2]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(200, REJECTION), (2, 3, 0, 0)),
        (Answer(StatusCode.OK, REJECTION), (2, 3, 0, 0)),
        (Answer(200, b'{"partialSuccess": {"rejectedSpans": "3"}}'), (2, 3, 0, 0)),
        (Answer(200, b'{"partialSuccess": {"rejectedSpans": "70"}}'), (0, 5, 0, 0)),
        (Answer(200, b"Sign in", [("Content-Type", "text/html")]), (0, 5, 0, 0)),
        (Answer(200, b"<!doctype html>"), (0, 5, 0, 0)),
        (Answer(200, b"Welcome", [("Content-Type", "text/plain")]), (0, 0, 5, 0)),
        (Answer(302, headers=[("Location", "/v1/traces")]), (0, 5, 0, 0)),
        (Answer(200, WARNING.SerializeToString()), (5, 0, 0, 0)),
        (Answer(200, b"OK\n"), (5, 0, 0, 0)),
        (Answer(200, b"{}"), (5, 0, 0, 0)),
        (Answer(202), (5, 0, 0, 0)),
    ],
)
def test_only_what_an_answer_confirms_is_delivered(connect, receiver, answer, expected):
    queue = connect(receiver, protocol_of(answer.status))
    answer_once(receiver, answer)
    assert send(queue, 5)
    assert (counts(queue), receiver.spans()) == (expected, [])


def test_a_redirect_to_another_server_takes_no_credentials(connect, receiver):
    with Receiver() as other:
        answer_once(receiver, Answer(307, headers=[("Location", f"{other.http_url}/v1/traces")]))
        send(connect(receiver.http_url.replace("//", "//me:pw@"), HEADERS="x-api-key=k"), 1)
    assert numbers(other) == [0]
    assert not {"x-api-key", "authorization"} & set(other.headers[0])


def test_a_redirect_within_the_server_keeps_the_headers_and_a_loop_ends(connect, receiver):
    queue = connect(receiver, HEADERS="x-api-key=k")
    redirect = Answer(308, headers=[("Location", "/otlp/v1/traces")])
    answer_once(receiver, redirect)
    send(queue, 1)
    receiver.answer = lambda *_: redirect
    send(queue, 2)
    assert (receiver.headers[0]["x-api-key"], counts(queue)) == ("k", (1, 2, 0, 0))


@pytest.mark.parametrize("status", [401, StatusCode.UNAUTHENTICATED])
def test_a_server_that_quotes_a_secret_is_not_quoted_in_turn(connect, receiver, status):
    protocol = protocol_of(status)
    url = receiver.variables(protocol)["OTEL_EXPORTER_OTLP_ENDPOINT"].replace("//", "//me:sesame@")
    queue = connect(url, protocol, HEADERS="x-team=Bearer%20hunter2")
    answer_once(receiver, Answer(status, b"neither hunter2 nor sesame is known"))
    send(queue, 1)
    assert "neither [redacted] nor [redacted] is known" in queue.last_reply.reason
    assert "sesame" not in queue.transport.name


@both_protocols
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_proxy_does_not_capture_loopback(connect, receiver, monkeypatch, protocol, host):
    with Receiver() as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, proxy.http_url)
        url = receiver.variables(protocol)["OTEL_EXPORTER_OTLP_ENDPOINT"]
        send(connect(url.replace("127.0.0.1", host), protocol), 1)
    assert (numbers(receiver), numbers(proxy)) == ([0], [])


def test_a_remote_endpoint_is_reached_through_the_proxy(connect, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.http_url)
    send(connect("http://collector.invalid:4318"), 1)
    assert receiver.headers[0]["host"] == "collector.invalid:4318"


def test_a_remote_grpc_endpoint_is_asked_for_at_the_proxy(connect, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        send(connect("http://collector.invalid:4317", GRPC, TIMEOUT="1s"), 1)
        proxy.settimeout(60)
        with proxy.accept()[0] as connection:
            assert connection.recv(100).startswith(b"CONNECT collector.invalid:4317")


@both_protocols
@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_compressed_requests_arrive(connect, receiver, protocol, compression):
    send(connect(receiver, protocol, COMPRESSION=compression), 2, padding=1000)
    assert numbers(receiver) == [0, 1]
    assert protocol == GRPC or receiver.headers[0]["content-encoding"] == compression


@pytest.fixture
def secure_receiver(tmp_path):
    """Demands a client certificate. One self-signed pair serves both ends."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    pair = key.read_bytes(), certificate.read_bytes()
    with Receiver(tls=tls, grpc_tls=grpc.ssl_server_credentials([pair], pair[1], True)) as receiver:
        yield receiver, key, certificate


@both_protocols
def test_tls_needs_both_certificates(connect, secure_receiver, protocol):
    receiver, key, certificate = secure_receiver
    client = {"CLIENT_KEY": key, "CLIENT_CERTIFICATE": certificate}
    assert not send(connect(receiver, protocol, **client), 1)
    assert not send(connect(receiver, protocol, CERTIFICATE=certificate), 1)
    assert send(connect(receiver, protocol, CERTIFICATE=certificate, **client), 1)
    assert numbers(receiver) == [0]


def test_a_redirect_out_of_tls_is_not_followed(connect, secure_receiver, receiver):
    secure, key, certificate = secure_receiver
    answer_once(secure, Answer(307, headers=[("Location", f"{receiver.http_url}/v1/traces")]))
    queue = connect(secure, CERTIFICATE=certificate, CLIENT_KEY=key, CLIENT_CERTIFICATE=certificate)
    send(queue, 1)
    assert (queue.last_reply.outcome, receiver.spans()) == (Outcome.REFUSED, [])


@both_protocols
def test_a_credential_provider_is_used(connect, secure_receiver, tmp_path, monkeypatch, protocol):
    receiver, key, certificate = secure_receiver
    kind = "GRPC" if protocol == GRPC else "HTTP"
    (tmp_path / f"vault_{kind}.py").write_text(
        f"""
import grpc, pathlib, requests
files = {str(certificate)!r}, {str(key)!r}, {str(certificate)!r}
def GRPC():
    return grpc.ssl_channel_credentials(*(pathlib.Path(file).read_bytes() for file in files))
def HTTP():
    session = requests.Session()
    session.trust_env, session.verify, session.cert = False, files[0], files[:2]
    return session
"""
    )
    (installed := tmp_path / "vault-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: vault\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(
        f"[opentelemetry_otlp_credential_provider]\nvault = vault_{kind}:{kind}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    variable = f"OTEL_PYTHON_EXPORTER_OTLP_{kind}_CREDENTIAL_PROVIDER"
    assert send(connect(receiver, protocol, environ={variable: "vault"}), 1)
    assert numbers(receiver) == [0]
    with pytest.raises(BadSetting, match="no credential provider called 'safe'"):
        connect(receiver, protocol, environ={variable: "safe"})
