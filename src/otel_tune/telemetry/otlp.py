"""Make the SDK's exporters, and keep them from disturbing the user's process."""

import importlib
import logging
import random
import sys
import threading
from types import ModuleType
from typing import Any

from otel_tune.telemetry.destinations import GRPC, Destination

_OTLP = {
    "traces": ("trace_exporter", "OTLPSpanExporter"),
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
    "logs": ("log_exporter", "OTLPLogExporter"),
}
_CONSOLE = {
    "traces": ("trace", "ConsoleSpanExporter"),
    "metrics": ("metrics", "ConsoleMetricExporter"),
    "logs": ("logs", "ConsoleLogRecordExporter"),
}


def load(name: str) -> ModuleType:
    """Import a module. Those for logs had a leading underscore until SDK 1.46."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return importlib.import_module(name.replace(".log", "._log", 1))


def otlp_exporter_class(signal: str, protocol: str) -> Any:
    module, name = _OTLP[signal]
    transport = "grpc" if protocol == GRPC else "http"
    found = getattr(load(f"opentelemetry.exporter.otlp.proto.{transport}.{module}"), name)
    _tame_exporter_modules()
    return found


def make_exporters(signal: str, destination: Destination) -> list[Any]:
    """The exporters read endpoint, headers, TLS and compression from the environment."""
    exporters = []
    if destination.protocol:
        exporters.append(otlp_exporter_class(signal, destination.protocol)())
    if destination.console:
        module, name = _CONSOLE[signal]
        export = load(f"opentelemetry.sdk.{module}.export")
        exporters.append((getattr(export, name, None) or export.ConsoleLogExporter)())
    return exporters


class _Hush(logging.Filter):
    """Hold back what exporters log on our threads. The first complaint is said once, by us."""

    def __init__(self) -> None:
        super().__init__()
        self._local = threading.local()

    def this_thread(self) -> None:
        self._local.is_ours = True

    def take(self) -> str:
        return str(vars(self._local).pop("complaint", "no reason given"))

    def filter(self, record: logging.LogRecord) -> bool:
        if not getattr(self._local, "is_ours", False):
            return True
        if record.levelno >= logging.WARNING:
            vars(self._local).setdefault("complaint", record.getMessage())
        return False


hush = _Hush()


def _tame_exporter_modules() -> None:
    # Another thread may be importing, and only `copy` can't be interrupted.
    for name, module in sys.modules.copy().items():
        if name.startswith("opentelemetry.exporter."):
            logging.getLogger(name).addFilter(hush)
            # They draw jitter on every export, which would shift a seeded search.
            if vars(module).get("random") is random:
                vars(module)["random"] = random.Random()
