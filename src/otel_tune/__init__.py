"""OpenTelemetry instrumentation for Ray Tune. Everything not named here is private."""

from typing import TYPE_CHECKING

from otel_tune.api import TuneInstrumentor, instrument, load, on_finding, uninstrument
from otel_tune.api import load_ipython_extension as load_ipython_extension
from otel_tune.api import unload_ipython_extension as unload_ipython_extension
from otel_tune.model.version import __version__
from otel_tune.sections import section

__all__ = [
    "Finding",
    "RecordingError",
    "Report",
    "Trial",
    "TuneInstrumentor",
    "__version__",
    "instrument",
    "load",
    "on_finding",
    "section",
    "uninstrument",
]

if TYPE_CHECKING:
    from otel_tune.report.loaded import Finding, RecordingError, Report, Trial
else:

    def __getattr__(name: str) -> object:
        """Import `load`'s types on first use: every Ray worker may import this package."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from otel_tune.report import loaded

        return getattr(loaded, name)
