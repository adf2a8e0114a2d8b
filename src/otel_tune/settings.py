"""The `OTEL_TUNE_*` settings. docs/settings.md is generated from this file."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from otel_tune.events import Kind


def _flag(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("is neither 1 nor 0")
    return text.lower() in ("1", "true", "yes", "on")


def _at_least(least: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not least <= number < math.inf:
            raise ValueError(f"is not a number of at least {least:g}")
        return number

    return parse


def _folder(text: str) -> Path:
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        if text.startswith("~/"):  # A container's user may have no home.
            return Path(text[2:]).absolute()
        raise ValueError("names the home of an unknown user") from None


def _address(text: str) -> str:
    # It becomes a link in a report that is passed around, so it may hold no password.
    if text and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text, re.IGNORECASE):
        raise ValueError("is not an address like http://host:port/path")
    return text.rstrip("/")


class _PartlyValid(ValueError):
    def __init__(self, problem: str, usable: str) -> None:
        super().__init__(problem)
        self.usable = usable


def _kinds(text: str) -> tuple[Kind, ...]:
    names = text.lower().replace(",", " ").split()
    known = {kind.value for kind in Kind}
    if unknown := [name for name in names if name not in known]:
        usable = ",".join(name for name in names if name in known)
        raise _PartlyValid(f"has no kind called {', '.join(unknown)}", usable)
    return tuple(map(Kind, names))


def _setting(default: str, parse: Callable[[str], object], meaning: str) -> dict[str, Any]:
    return {"default": default, "parse": parse, "meaning": meaning}


@dataclass(frozen=True)
class Settings:
    """Each field is read from `OTEL_TUNE_<FIELD>`."""

    dir: Path = field(
        metadata=_setting("~/otel_tune_runs", _folder, "Holds one folder per experiment run.")
    )
    stall_after: float = field(
        metadata=_setting(
            "30",
            _at_least(1),
            "The least seconds that anything must stand still to count as stuck.",
        )
    )
    ignore: tuple[Kind, ...] = field(
        metadata=_setting("", _kinds, "Kinds of finding never to raise, separated by commas.")
    )
    quiet: bool = field(
        metadata=_setting(
            "0", _flag, "Print neither alerts nor the closing summary. Both are still recorded."
        )
    )
    signals: bool = field(
        metadata=_setting(
            "1",
            _flag,
            "Allow `SIGURG` and py-spy as a last resort for the stack of a stalled process.",
        )
    )
    capture_config: bool = field(
        metadata=_setting("1", _flag, "Record each trial's config, with secrets removed.")
    )
    span_budget: int = field(
        metadata=_setting(
            "3000",
            lambda text: int(_at_least(100)(text)),
            "The most spans in one trace. Steps beyond it are merged; totals stay exact.",
        )
    )
    max_mb: float = field(
        metadata=_setting(
            "500",
            _at_least(0.01),
            "The most megabytes that a journal takes. Older steps give way to totals.",
        )
    )
    shared: bool = field(
        metadata=_setting(
            "0", _flag, "Let the umask decide who may read recordings, instead of the owner alone."
        )
    )
    copy: bool = field(
        metadata=_setting(
            "1", _flag, "Copy the recording and the report into the experiment's results folder."
        )
    )
    jaeger_url: str = field(
        metadata=_setting("", _address, "Jaeger's address, for links from a report to traces.")
    )
    grafana_url: str = field(
        metadata=_setting("", _address, "Grafana's address, for links from a report to traces.")
    )
    grafana_datasource: str = field(
        metadata=_setting("tempo", str, "The uid of the Tempo data source that those links open.")
    )


def variable(setting: str) -> str:
    return f"OTEL_TUNE_{setting.upper()}"


def read_settings(environ: Mapping[str, str], complain: Callable[[str], None]) -> Settings:
    """Read the settings. A bad one gets one complaint, and a usable value in its place."""
    values = {}
    for setting in fields(Settings):
        name, parse = variable(setting.name), setting.metadata["parse"]
        text = environ.get(name, "").strip() or setting.metadata["default"]
        try:
            values[setting.name] = parse(text)
        except ValueError as problem:
            instead = getattr(problem, "usable", setting.metadata["default"])
            complain(f"{name}={text!r} {problem}; using {instead or 'none'}")
            values[setting.name] = parse(instead)
    return Settings(**values)
