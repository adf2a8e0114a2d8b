"""Where each signal goes, by the standard variables. Imports no SDK, which may not be needed."""

import socket
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from otel_tune.telemetry.export.endpoint import GRPC, HTTP, STANDARD_PORTS, first_set, otlp_variable
from otel_tune.util.redaction import clean_text

SIGNALS = ("traces", "metrics", "logs")
CONFIG_FILE_VARIABLES = ("OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE")
# Loopback accepts or refuses at once, unless a firewall drops the packets.
GUESS_TIMEOUT = 0.25
_GLOBALS = {
    "traces": ("opentelemetry.trace", "get_tracer_provider"),
    "metrics": ("opentelemetry.metrics", "get_meter_provider"),
    "logs": ("opentelemetry._logs", "get_logger_provider"),
}


class Providers(NamedTuple):
    """What the user passed in."""

    tracer: Any = None
    meter: Any = None
    logger: Any = None
    prefer_global: bool = False


class Destination(NamedTuple):
    provider: Any = None
    """The user's. If None, we make our own for `protocol` or `console`."""
    protocol: str | None = None
    console: bool = False
    is_guess: bool = False
    """No endpoint is set, so the standard local one is used only if it answers."""


def choose_destinations(
    providers: Providers, environ: Mapping[str, str], complain: Callable[[str], None]
) -> dict[str, Destination]:
    """A configuration file replaces the variables, and reaches us as the global providers."""
    config_file = first_set(environ, *CONFIG_FILE_VARIABLES)
    chosen, overruled = {}, False
    for signal, given in zip(SIGNALS, providers, strict=False):
        if given is None and (providers.prefer_global or config_file.value):
            given = _global_provider(signal)
        if given is not None:
            chosen[signal] = Destination(given)
        elif destination := _from_environment(signal, environ, complain):
            if config_file.value:
                overruled = True
            else:
                chosen[signal] = destination
    if overruled and not chosen:
        complain(
            f"{config_file.name} is set, but no SDK has been set up from it, so nothing is "
            "exported. Unset it to export by the OTEL_EXPORTER_* variables, or start Python with "
            "opentelemetry-instrument, which reads OTEL_CONFIG_FILE in recent SDKs"
        )
    return chosen


def is_sdk_disabled(environ: Mapping[str, str]) -> bool:
    return first_set(environ, "OTEL_SDK_DISABLED").value.lower() == "true"


def without_silent_guesses(chosen: dict[str, Destination]) -> dict[str, Destination]:
    guessed = {d.protocol for d in chosen.values() if d.is_guess and d.protocol}
    silent = {protocol for protocol in guessed if not _answers(STANDARD_PORTS[protocol])}
    kept = {
        signal: d._replace(protocol=None) if d.is_guess and d.protocol in silent else d
        for signal, d in chosen.items()
    }
    return {signal: d for signal, d in kept.items() if d.provider or d.protocol or d.console}


def _answers(port: int) -> bool:
    try:
        socket.create_connection(("localhost", port), timeout=GUESS_TIMEOUT).close()
    except OSError:
        return False
    return True


def _global_provider(signal: str) -> Any:
    module, getter = _GLOBALS[signal]
    names = (module, module.replace("._", "."))
    api = next((sys.modules[name] for name in names if name in sys.modules), None)
    provider = getattr(api, getter)() if api else None
    # Until one is set, the API hands out a proxy that goes nowhere.
    return provider if hasattr(provider, "force_flush") else None


def _from_environment(
    signal: str, environ: Mapping[str, str], complain: Callable[[str], None]
) -> Destination | None:
    if is_sdk_disabled(environ):
        return None
    name, value = first_set(environ, f"OTEL_{signal.upper()}_EXPORTER")
    exporters = set((value or "otlp").lower().replace(",", " ").split())
    if unknown := exporters - {"otlp", "console", "none"}:
        exporters = exporters - unknown or {"none"}
        complain(
            f"{name}={clean_text(value)!r} is not one of otlp, console, none; "
            f"using {','.join(sorted(exporters))}"
        )
    if "none" in exporters:
        return None
    if "otlp" not in exporters:
        return Destination(console=True)

    name, value = otlp_variable(environ, signal, "PROTOCOL")
    protocol = value.lower() or HTTP
    if protocol not in (HTTP, GRPC):
        complain(f"{name}={clean_text(value)!r} is neither {HTTP} nor {GRPC}; using {HTTP}")
        protocol = HTTP
    is_guess = not otlp_variable(environ, signal, "ENDPOINT").value
    return Destination(None, protocol, "console" in exporters, is_guess)
