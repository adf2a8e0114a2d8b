"""The `OTEL_TUNE_*` settings. docs/settings.md is generated from this file."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from otel_tune.model.events import Kind
from otel_tune.util.redaction import clean_setting, learn_environment
from otel_tune.util.setting_values import (
    COUNT,
    MEGABYTES,
    SECONDS,
    PartlyValid,
    address,
    expand,
    flag,
    folder,
    kinds,
    notice_addresses,
    on_stall,
    patience,
    quantity,
)

_OUR_PREFIX = re.compile(r"OTEL[_-]?TUNE[_-]+(.+)", re.IGNORECASE)
# Kubernetes sets these in every pod, for a Service whose name begins with otel-tune.
_SERVICE_LINK = re.compile(r"_SERVICE_HOST$|_PORT(_|$)")
# How alike two names must be, from 0 to 1, for one to be a typo of the other.
_MIN_LIKENESS = 0.75


def _setting(default: str, parse: Callable[[str], object], meaning: str) -> dict[str, Any]:
    """`in_doubt`, where it is set, replaces a value that can't be read or has a mistyped name."""
    return {"default": default, "parse": parse, "meaning": meaning, "in_doubt": None}


def _permission(default: str, meaning: str) -> dict[str, Any]:
    """A switch that people turn off to protect something, so that any doubt turns it off."""
    return _setting(default, flag, meaning) | {"in_doubt": "0"}


@dataclass(frozen=True)
class Settings:
    """Each field is read from `OTEL_TUNE_<FIELD>`."""

    dir: Path = field(
        metadata=_setting("~/otel_tune_runs", folder, "Holds one folder per experiment run.")
    )
    stall_after: float = field(
        metadata=_setting(
            "30",
            quantity(1, SECONDS),
            "The least seconds that anything must stand still to count as stuck.",
        )
    )
    ignore: tuple[Kind, ...] = field(
        metadata=_setting("", kinds, "Kinds of finding never to raise, separated by commas.")
    )
    quiet: bool = field(
        metadata=_setting(
            "0", flag, "Print neither alerts nor the closing summary. Both are still recorded."
        )
    )
    notify: tuple[str, ...] = field(
        repr=False,
        metadata=_setting(
            "",
            notice_addresses,
            "Addresses for [notices](acting.md#notices), separated by spaces or commas.",
        ),
    )
    on_stall: str = field(
        metadata=_setting(
            "report", on_stall, "`kill` [ends trials](acting.md#ending-trials) that certainly hang."
        )
    )
    kill_after: float = field(
        metadata=_setting(
            "600", patience, "The seconds that such a trial must have stood still first."
        )
        | {"in_doubt": "never"}
    )
    signals: bool = field(
        metadata=_permission(
            "1",
            "Allow `SIGURG` and py-spy as a last resort for the stack of a stalled process.",
        )
    )
    nested: bool = field(
        metadata=_permission(
            "1", "Follow each trial into its child processes, Ray tasks and actors."
        )
    )
    profile: bool = field(
        metadata=_permission("1", "Sample stacks inside every step, and time `otel_tune.section`.")
    )
    capture_config: bool = field(
        metadata=_permission("1", "Record each trial's config, with secrets removed.")
    )
    span_budget: int = field(
        metadata=_setting(
            "3000",
            lambda text: int(quantity(100, COUNT)(text)),
            "The most spans in one trace. Steps beyond it are merged; totals stay exact.",
        )
    )
    max_mb: float = field(
        metadata=_setting(
            "500",
            quantity(0.01, MEGABYTES),
            "The most megabytes that a journal takes. Older steps give way to totals.",
        )
    )
    shared: bool = field(
        metadata=_permission(
            "0", "Let the umask decide who may read recordings, instead of the owner alone."
        )
    )
    copy: bool = field(
        metadata=_permission(
            "1", "Copy the recording and the report into the experiment's results folder."
        )
    )
    jaeger_url: str = field(
        metadata=_setting("", address, "Jaeger's address, for links from a report to traces.")
    )
    grafana_url: str = field(
        metadata=_setting("", address, "Grafana's address, for links from a report to traces.")
    )
    grafana_datasource: str = field(
        metadata=_setting("tempo", str, "The uid of the Tempo data source that those links open.")
    )


def variable(setting: str) -> str:
    return f"OTEL_TUNE_{setting.upper()}"


def read_settings(environ: Mapping[str, str], complain: Callable[[str], None]) -> Settings:
    """Read the settings. A bad one gets one complaint, and a usable value in its place."""
    learn_environment(environ)  # Before any complaint can quote a secret.
    values = {}
    slips = dict(_mistyped_names(environ))
    for setting in fields(Settings):
        name, parse = variable(setting.name), setting.metadata["parse"]
        default, in_doubt = setting.metadata["default"], setting.metadata["in_doubt"]
        text = environ.get(name, "").strip()
        for slip in (slip for slip, meant in slips.items() if meant == name):
            closes = in_doubt and not text
            default = in_doubt if closes else default
            effect = f" Until then that is {in_doubt}." if closes else ""
            complain(f"{slip} is not a setting; did you mean {name}?{effect}")
        try:
            values[setting.name] = parse(expand(text, environ) or default)
        except ValueError as problem:
            instead = problem.usable if isinstance(problem, PartlyValid) else in_doubt or default
            if setting.repr:
                complain(f"{name}={clean_setting(text)!r} {problem}; using {instead or 'none'}")
            else:  # A secret.
                complain(f"{name} {problem}; using {'the first of them' if instead else 'none'}")
            values[setting.name] = parse(instead)
    learn_environment({variable("notify"): " ".join(values["notify"])})  # With variables filled in.
    return Settings(**values)


def _mistyped_names(environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each with the variable that it resembles. One that resembles none may be the user's own."""
    names = [setting.name for setting in fields(Settings)]
    for given in sorted(set(environ).difference(map(variable, names))):
        if (ours := _OUR_PREFIX.fullmatch(given)) and not _SERVICE_LINK.search(given):
            typed = ours[1].lower()
            near = difflib.get_close_matches(typed, names, 1, _MIN_LIKENESS) or [
                name
                for name in names
                if typed.startswith(name) or typed.endswith(f"_{name}") or typed in name.split("_")
            ]
            if near and environ.get(given):
                yield given, variable(near[0])
