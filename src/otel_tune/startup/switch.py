"""Whether tracing is on. Imports nothing heavy until Tune is imported: workers load this too."""

import sys
from typing import Any

from otel_tune.util.import_hook import after_import

_wanted: dict[str, Any] | None = None
"""The arguments for `Providers`, or None while tracing is off."""


def is_on() -> bool:
    return _wanted is not None


def switch_on_unless_on() -> None:
    """An earlier `instrument()` may have brought providers of its own."""
    if not is_on():
        switch_on()


def switch_off() -> None:
    global _wanted
    _wanted = None
    if install := sys.modules.get("otel_tune.hooks.install"):
        install.uninstall()


def switch_on(**providers: Any) -> None:
    global _wanted
    _wanted = providers
    after_import("ray.tune", _install)


def _install() -> None:
    from otel_tune.util.guard import guard

    if _wanted is None:
        return
    with guard("switching on"):
        from functools import partial

        from otel_tune.hooks.install import install
        from otel_tune.runtime.recorder import Recorder
        from otel_tune.telemetry.export.destinations import Providers

        install(partial(Recorder, Providers(**_wanted)))
