"""Hand findings and actions to an SDK logger, tied to their spans."""

import inspect
from collections.abc import Callable
from typing import Any

from otel_tune.model.events import Severity
from otel_tune.model.version import __version__
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import LogRecord
from otel_tune.telemetry.sdk import compat
from otel_tune.telemetry.sdk.spans import context_of, span_context

_LEVELS = {Severity.NOTE: "INFO", Severity.WARNING: "WARN", Severity.CRITICAL: "ERROR"}


class _Collect:
    """Poses as an exporter, because the SDK's interface for processors keeps changing."""

    def __init__(self, add: Callable[[Any], None]) -> None:
        self._add = add

    def export(self, batch: Any) -> None:
        for record in batch:
            self._add(record)

    def shutdown(self) -> None:
        pass


def make_provider(resource: Any, add: Callable[[Any], None] | None, *, console: bool) -> Any:
    _, logs_sdk, logs_export = compat.logs_modules()
    provider = logs_sdk.LoggerProvider(resource, shutdown_on_exit=False)
    if add:
        provider.add_log_record_processor(logs_export.SimpleLogRecordProcessor(_Collect(add)))
    if console:
        provider.add_log_record_processor(
            logs_export.SimpleLogRecordProcessor(compat.console_log_exporter())
        )
    return provider


class LogWriter:
    def __init__(self, provider: Any, to_unix_nanos: Callable[[float], int]) -> None:
        self._logger = provider.get_logger(r.SCOPE, __version__)
        self._nanos = to_unix_nanos

    def write(self, record: LogRecord) -> None:
        logs_api, logs_sdk, _ = compat.logs_modules()
        level, trace_id = _LEVELS[record.severity], record.root.trace_id
        fields = {
            "timestamp": self._nanos(record.at),
            "severity_text": level,
            "severity_number": logs_api.SeverityNumber[level],
            "body": record.body,
            "attributes": record.attributes,
        }
        if "body" in inspect.signature(self._logger.emit).parameters:
            context = context_of(trace_id, record.span_id)
            self._logger.emit(context=context, event_name=record.event_name, **fields)
            return
        old_style = logs_sdk.LogRecord(
            trace_id=trace_id,
            span_id=record.span_id,
            trace_flags=span_context(trace_id, record.span_id).trace_flags,
            resource=self._logger.resource,
            **fields,
        )
        self._logger.emit(old_style)
