"""The public functions. Imports nothing heavy: every Ray worker may load this."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from otel_tune.startup.switch import is_on, switch_off, switch_on, switch_on_unless_on

if TYPE_CHECKING:
    from opentelemetry._logs import LoggerProvider
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from otel_tune.report.loaded import Finding, Report

_Listener = TypeVar("_Listener", bound="Callable[[Finding], object]")


def instrument(
    tracer_provider: TracerProvider | None = None,
    meter_provider: MeterProvider | None = None,
    logger_provider: LoggerProvider | None = None,
) -> None:
    """Trace every experiment that starts from now on, as `OTEL_TUNE=1` does.

    A signal with no provider is exported as the `OTEL_*` variables say. The global providers are
    neither read nor set. Calling again replaces the providers.
    """
    switch_on(tracer=tracer_provider, meter=meter_provider, logger=logger_provider)


def uninstrument() -> None:
    """Trace no further experiment. One that is running is traced to its end."""
    switch_off()


def load(run: str | os.PathLike[str] | None = None) -> Report:
    """Read a recorded run, ended or not. Raises `RecordingError` if that can't be done.

    `run` is what `otel-tune report` takes: an id, a name, a path or a URI. The default is the
    newest run.
    """
    from otel_tune.report.loaded import load_report

    return load_report(None if run is None else os.fspath(run))


def on_finding(function: _Listener) -> _Listener:
    """Call `function` with each warning or critical `Finding`, when it is raised or worsens.

    It runs on a thread of its own, in the driver. Returns `function`, so it can be a decorator.
    """
    from inspect import iscoroutinefunction

    from otel_tune.util.listeners import add_listener

    if not callable(function) or iscoroutinefunction(function):
        raise TypeError(f"on_finding takes a plain function of one Finding, not {function!r}")
    add_listener(function)
    return function


def load_ipython_extension(shell: object) -> None:
    """`%load_ext otel_tune`."""
    switch_on_unless_on()


def unload_ipython_extension(shell: object) -> None:
    uninstrument()


class TuneInstrumentor:
    """The entry point for `opentelemetry-instrument`, whose global providers it uses.

    It has the methods of `BaseInstrumentor` without the base, whose package pins other packages.
    """

    def instrumentation_dependencies(self) -> Collection[str]:
        return ("ray",)

    @property
    def is_instrumented_by_opentelemetry(self) -> bool:
        return is_on()

    def instrument(self, **options: Any) -> None:
        switch_on(
            tracer=options.get("tracer_provider"),
            meter=options.get("meter_provider"),
            logger=options.get("logger_provider"),
            prefer_global=True,
        )

    def uninstrument(self, **options: Any) -> None:
        uninstrument()
