"""The SDK's names that are private or have moved, with the feature that is lost without each."""

import copy
import importlib.util
import sys
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.trace import sampling

from otel_tune.util.capability import Capability


def _logs_module(name: str) -> str:
    """The modules for logs had a leading underscore until SDK 1.46."""
    try:
        is_public = importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        is_public = False
    return name if is_public else name.replace(".log", "._log", 1)


_LOGS_API = _logs_module("opentelemetry.logs")
_LOGS_SDK = _logs_module("opentelemetry.sdk.logs")
_LOGS_EXPORT = _logs_module("opentelemetry.sdk.logs.export")
_LOG_ENCODER = _logs_module("opentelemetry.exporter.otlp.proto.common.log_encoder")

SPANS = Capability(
    "exported spans",
    "opentelemetry.sdk.trace:Tracer.id_generator",
    "opentelemetry.sdk.trace:Tracer.sampler",
)
LOGS = Capability(
    "exported log records",
    f"{_LOGS_API}:SeverityNumber",
    f"{_LOGS_SDK}:LoggerProvider",
    f"{_LOGS_EXPORT}:SimpleLogRecordProcessor",
)
OTLP_LOGS = Capability("log records sent over OTLP", f"{_LOG_ENCODER}:encode_logs", needs=(LOGS,))
DEFAULT_SAMPLER = Capability(
    "OTEL_TRACES_SAMPLER's effect on a tracer provider that has no sampler",
    "opentelemetry.sdk.trace.sampling:_get_from_env_or_default",
)
SUPPRESSION = Capability(
    "keeping export's own requests out of the script's traces",
    "opentelemetry.context:_SUPPRESS_INSTRUMENTATION_KEY",
)


def logs_modules() -> tuple[Any, Any, Any]:
    """The API, the SDK and its exporters. Needs `LOGS`."""
    return sys.modules[_LOGS_API], sys.modules[_LOGS_SDK], sys.modules[_LOGS_EXPORT]


def console_log_exporter() -> Any:
    export = sys.modules[_LOGS_EXPORT]
    return (getattr(export, "ConsoleLogRecordExporter", None) or export.ConsoleLogExporter)()


def encode_logs(records: Any) -> Any:
    """Needs `OTLP_LOGS`."""
    return sys.modules[_LOG_ENCODER].encode_logs(records)


def sampler_of(provider: Any) -> Any:
    default = sampling._get_from_env_or_default if DEFAULT_SAMPLER.is_available else None
    return getattr(provider, "sampler", None) or (default() if default else sampling.ALWAYS_ON)


def tracer_with_ids(tracer: Any, id_generator: Any) -> Any:
    """Copy a shared tracer, so that it can take our ids and sample everything. Needs `SPANS`."""
    own = copy.copy(getattr(tracer, "_tracer", tracer))  # The API's proxy wraps the real one.
    own.id_generator, own.sampler = id_generator, sampling.ALWAYS_ON
    return own


def suppress_instrumentation() -> None:
    """Keep the user's instrumentation of requests and gRPC from tracing this thread's calls."""
    if SUPPRESSION.is_available:
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
