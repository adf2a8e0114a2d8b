"""The SDK's names that are private, or that have moved between releases."""

import importlib
from types import ModuleType

from opentelemetry import context


def load(name: str) -> ModuleType:
    """The modules for logs had a leading underscore until SDK 1.46."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return importlib.import_module(name.replace(".log", "._log", 1))


logs_api = load("opentelemetry.logs")
logs_sdk = load("opentelemetry.sdk.logs")
logs_export = load("opentelemetry.sdk.logs.export")
ConsoleLogExporter = (
    getattr(logs_export, "ConsoleLogRecordExporter", None) or logs_export.ConsoleLogExporter
)


def suppress_instrumentation() -> None:
    """Keep the user's instrumentation of requests and gRPC from tracing this thread's calls."""
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
