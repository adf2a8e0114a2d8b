"""One attempt at one OTLP request, and what came of it. `SendQueue` decides what to do next.

The SDK's exporters are not used: they call any 2xx answer a success, a login page too, give no
reason for a failure, and draw their jitter from the global `random`.
"""

import enum
import importlib
import re
from importlib.metadata import entry_points
from typing import Any, NamedTuple, Protocol

from otel_tune.model.version import __version__
from otel_tune.telemetry.export.endpoint import GRPC, HTTP, BadSetting, Endpoint

USER_AGENT = f"otel-tune/{__version__}"
# gRPC servers, and the Collector over HTTP, report an oversized request in words, not with 413.
SAYS_TOO_LARGE = re.compile(r"larger than max|exceeds maximum size|(?:body|message) too large")
# Imported on demand: gRPC starts threads of its own, and does not survive a fork.
_MODULES = {
    HTTP: "otel_tune.telemetry.export.transport_http",
    GRPC: "otel_tune.telemetry.export.transport_grpc",
}


class Outcome(enum.Enum):
    ACCEPTED = enum.auto()
    PARTLY_ACCEPTED = enum.auto()
    REFUSED = enum.auto()
    """Sending it again would not help."""
    TOO_LARGE = enum.auto()
    RETRY = enum.auto()
    UNCONFIRMED = enum.auto()
    """It was sent whole and may have been taken, so sending it again could make duplicates."""


class Reply(NamedTuple):
    outcome: Outcome
    reason: str = ""
    """Follows the endpoint's address in a sentence. Holds no secret."""
    status: int | str | None = None
    """HTTP's or gRPC's, if there was an answer."""
    rejected: int = 0
    retry_after: float = 0.0


class Transport(Protocol):
    name: str
    """Where it sends to, fit to print."""

    def send(self, request: bytes) -> Reply: ...

    def close(self) -> None: ...


def import_transport(protocol: str) -> Any:
    return importlib.import_module(_MODULES[protocol])


def open_transport(endpoint: Endpoint) -> Transport:
    """Makes no connection yet. Raises `BadSetting`."""
    try:
        transport: Transport = import_transport(endpoint.protocol).OtlpTransport(endpoint)
    except BadSetting:
        raise
    except Exception as error:
        raise BadSetting(endpoint.without_secrets(f"{type(error).__name__}: {error}")) from error
    return transport


def provided_credentials(endpoint: Endpoint, expected: type) -> Any:
    """What the credential provider gives, if one is named. The SDK finds it in the same way."""
    if not (name := endpoint.credential_provider):
        return None
    for entry in entry_points(group="opentelemetry_otlp_credential_provider", name=name):
        if isinstance(credentials := entry.load()(), expected):
            return credentials
        raise BadSetting(f"the credential provider {name!r} gave no {expected.__name__}")
    raise BadSetting(f"no credential provider called {name!r} is installed")


def reply_to_success(response: Any, endpoint: Endpoint) -> Reply:
    """A successful response may still say that a part was rejected."""
    partial = response.partial_success
    rejected = sum(n for field, n in partial.ListFields() if field.name.startswith("rejected_"))
    if rejected <= 0:
        return Reply(Outcome.ACCEPTED)
    why = endpoint.without_secrets(partial.error_message) or "no reason given"
    return Reply(Outcome.PARTLY_ACCEPTED, f"rejected {rejected:,} ({why})", rejected=rejected)


def reply_to_silence(endpoint: Endpoint) -> Reply:
    return Reply(Outcome.UNCONFIRMED, f"gave no answer in {endpoint.timeout:g} s")
