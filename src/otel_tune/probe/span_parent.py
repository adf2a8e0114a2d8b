"""Make spans that the user's own OpenTelemetry creates children of the trial's root span.

The root, because a step's span may be merged away, and a user's span may outlast many steps.
OpenTelemetry is touched only once the user has imported it.
"""

import contextlib
import functools
import sys
import threading
from typing import Any, NamedTuple

from otel_tune.util.import_hook import after_import


class Parent(NamedTuple):
    trace_id: int
    span_id: int
    sampled: bool


class SpanParenting:
    """Sets the trial's root span as the current span in each thread that runs the trial."""

    def __init__(self) -> None:
        self.parent: Parent | None = None
        self._attached = threading.local()

    def follow_imports_and_threads(self) -> None:
        from ray.air._internal.util import RunnerThread

        after_import("opentelemetry.trace", self.attach)
        run = RunnerThread.run

        @functools.wraps(run)
        def attach_then_run(thread: Any) -> None:
            self.attach()
            run(thread)

        RunnerThread.run = attach_then_run

    def attach(self) -> None:
        trace: Any = sys.modules.get("opentelemetry.trace")
        parent = self.parent
        if trace is None or parent is None or getattr(self._attached, "parent", None) is parent:
            return
        with contextlib.suppress(Exception):
            flags = trace.TraceFlags(int(parent.sampled))
            context = trace.SpanContext(parent.trace_id, parent.span_id, True, flags)
            current = trace.set_span_in_context(trace.NonRecordingSpan(context))
            sys.modules["opentelemetry.context"].attach(current)
            self._attached.parent = parent
