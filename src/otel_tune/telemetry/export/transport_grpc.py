"""OTLP over gRPC."""

import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc

# gRPC imports this when the first channel is made, which would be on the export thread.
import grpc._channel
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otel_tune.telemetry.export.endpoint import HTTP, STANDARD_PORTS, Endpoint, first_set, is_local
from otel_tune.telemetry.export.transport import (
    SAYS_TOO_LARGE,
    USER_AGENT,
    Outcome,
    Reply,
    provided_credentials,
    reply_to_silence,
    reply_to_success,
)
from otel_tune.telemetry.export.wire import FORMATS

# RESOURCE_EXHAUSTED joins these only if the server says when to come back.
RETRYABLE = "CANCELLED,DEADLINE_EXCEEDED,ABORTED,OUT_OF_RANGE,UNAVAILABLE,DATA_LOSS"
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}


class OtlpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.name = str(endpoint)
        self._endpoint = endpoint
        codes = first_set(os.environ, "OTEL_PYTHON_EXPORTER_OTLP_GRPC_RETRYABLE_ERROR_CODES").value
        self._retryable = (codes or RETRYABLE).upper().replace(",", " ").split()
        self._channel = _open_channel(endpoint)
        self._export = self._channel.unary_unary(FORMATS[endpoint.signal].grpc_method)

    def send(self, request: bytes) -> Reply:
        endpoint, began = self._endpoint, time.monotonic()
        try:
            body = self._export(request, endpoint.timeout, tuple(endpoint.headers.items()))
            return reply_to_success(FORMATS[endpoint.signal].response.FromString(body), endpoint)
        except DecodeError:
            return Reply(Outcome.UNCONFIRMED, "answered, but not in OTLP")
        except grpc.RpcError as error:
            # The server has the deadline too, and may end the call just before it.
            waited = time.monotonic() - began >= 0.9 * endpoint.timeout
            if waited and error.code().name in ("DEADLINE_EXCEEDED", "CANCELLED"):
                return reply_to_silence(endpoint)
            return self._read_failure(error)

    def close(self) -> None:
        self._channel.close()

    def _read_failure(self, error: Any) -> Reply:
        code, details, delay = error.code().name, error.details() or "", _retry_delay(error)
        cause = self._endpoint.without_secrets(details.rpartition("last error: ")[2])
        reason = f"failed with {code}" + (f" ({cause})" if cause else "")
        if code == "RESOURCE_EXHAUSTED" and delay is None and SAYS_TOO_LARGE.search(details):
            return Reply(Outcome.TOO_LARGE, reason, code)
        if code == "UNAVAILABLE" and self.name.endswith(f":{STANDARD_PORTS[HTTP]}"):
            reason += f"; port {STANDARD_PORTS[HTTP]} is usually for {HTTP}"
        if code in self._retryable or (code == "RESOURCE_EXHAUSTED" and delay is not None):
            return Reply(Outcome.RETRY, reason, code, retry_after=delay or 0.0)
        return Reply(Outcome.REFUSED, reason, code)


def _open_channel(endpoint: Endpoint) -> Any:
    target = endpoint.url
    if target.startswith(("http:", "https:")):
        target = urlsplit(target).netloc.rpartition("@")[2]
    options = {
        "grpc.primary_user_agent": USER_AGENT,
        "grpc.enable_http_proxy": int(not is_local("//" + target.rpartition("/")[2])),
        # Despite its name, this is how long an attempt to connect may take.
        "grpc.min_reconnect_backoff_ms": round(endpoint.connect_timeout * 1000),
        # Keep these short: `SendQueue` backs off, and a channel in backoff fails calls at once.
        "grpc.initial_reconnect_backoff_ms": 250,
        "grpc.max_reconnect_backoff_ms": 5000,
    }
    settings = list(options.items()), _COMPRESSIONS.get(endpoint.compression or "")
    if not endpoint.is_secure:
        return grpc.insecure_channel(target, *settings)
    files = endpoint.certificate, endpoint.client_key, endpoint.client_certificate
    credentials = provided_credentials(endpoint, grpc.ChannelCredentials)
    if credentials is None:
        roots, key, chain = (Path(file).read_bytes() if file else None for file in files)
        # gRPC aborts the process if it is given only one half of the pair.
        pair = (key or chain, chain) if chain else (None, None)
        credentials = grpc.ssl_channel_credentials(roots, *pair)
    return grpc.secure_channel(target, credentials, *settings)


def _retry_delay(error: Any) -> float | None:
    """Servers send `RetryInfo` among the details of the status, or under a key of its own."""
    trailers = dict(error.trailing_metadata() or ())
    try:
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        packed = (detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR))
        found = next(packed, trailers.get("google.rpc.retryinfo-bin"))
        if found is None:
            return None
        return float(RetryInfo.FromString(found).retry_delay.ToNanoseconds() / 1e9)
    except DecodeError:
        return None
