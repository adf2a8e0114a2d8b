"""Parse settings as people type them. A ValueError's text completes "NAME='value' ...".

No shell has seen a value from a YAML file or Docker's `--env-file`, so quotes and variables
arrive as they were written.
"""

import difflib
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from string import ascii_letters

from otel_tune.model.events import Kind
from otel_tune.util.redaction import clean_setting, split_addresses

SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
}
MEGABYTES = {"": 1.0} | {
    prefix + ending: base**power / 1e6
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
COUNT = {"": 1.0, "k": 1000.0}
# Each gets a thread.
MAX_NOTICE_ADDRESSES = 16

_QUOTES = "\"'\u201c\u201d\u2018\u2019"
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{(\w+)\}|%([A-Za-z_]\w*)%")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


class PartlyValid(ValueError):
    """A bad value of which a part, `usable`, can still be used."""

    def __init__(self, problem: str, usable: str) -> None:
        super().__init__(problem)
        self.usable = usable


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Take off quotes, and fill in `$X`, `${X}` and `%X%`."""
    text = text.strip()
    while len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        text = text[1:-1].strip()
    if re.search(r"\$\(|\$\{(?!\w+\})|`", text):
        raise ValueError("has shell syntax that no shell has expanded")

    def value_of(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        if found[3] and "://" in text:  # Percent-encoding, as in `%C3%A9`.
            return found[0]
        if not environ.get(name):
            # What follows a dollar sign may be part of a password.
            shown = name if found[0] in clean_setting(text) else "a variable"
            raise ValueError(f"refers to {shown}, which is not set")
        return environ[name]

    return _VARIABLE.sub(value_of, text)


def flag(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("is neither 1 nor 0")
    return text.lower() in ("1", "true", "yes", "on")


def quantity(minimum: float, units: Mapping[str, float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        unit = text.lower()[len(text.rstrip(ascii_letters)) :]
        digits = text.rstrip(ascii_letters).strip()
        if _THOUSANDS.fullmatch(digits):
            if units is not COUNT or unit:
                raise ValueError("has a comma that could mark thousands or decimals")
            digits = digits.replace(",", "")
        try:
            number = float(digits.replace(",", ".")) * units[unit]
        except (ValueError, KeyError):
            number = math.nan
        if not minimum <= number < math.inf:
            raise ValueError(f"is not a number of at least {minimum:g}")
        return number

    return parse


def folder(text: str) -> Path:
    if local := re.match(r"file:(?://(?:localhost)?)?(?=/(?!/))", text, re.IGNORECASE):
        from urllib.request import url2pathname

        text = url2pathname(text[local.end() :])
    elif re.match(r"[a-z][a-z0-9+.-]+:/", text, re.IGNORECASE):
        raise ValueError(
            "is not a folder on this machine (a copy goes to the experiment's storage_path, "
            "which may be remote)"
        )
    if '"' in text or text[0] in _QUOTES or text[-1] in _QUOTES:
        raise ValueError("has a stray quote")
    if os.sep == "/" and ("\\" in text or re.match(r"[A-Za-z]:/", text)):
        raise ValueError("has a backslash or a drive, which paths on this system do not")
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        if text.startswith("~/"):  # A container's user may have no home.
            return Path(text[2:]).absolute()
        raise ValueError("names the home of an unknown user") from None


def address(text: str) -> str:
    # It becomes a link in a report that is passed around, so it may hold no password.
    if "@" in text:
        raise ValueError("is not an address to link to, since it has a user or a password")
    if text and not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", text, re.IGNORECASE):
        raise ValueError("is not an address like http://host:port/path")
    return text.rstrip("/")


def kinds(text: str) -> tuple[Kind, ...]:
    names = re.findall(rf"[^\s,;\[\]{_QUOTES}]+", text.lower().replace("-", "_"))
    known = [kind.value for kind in Kind]
    if unknown := [name for name in names if name not in known]:
        usable = ",".join(name for name in names if name in known)
        if clean_setting(text) != text:
            raise PartlyValid("is not a list of kinds", usable)
        near = [match for name in unknown for match in difflib.get_close_matches(name, known, 1)]
        hint = f" (did you mean {', '.join(near)}?)" if near else ""
        raise PartlyValid(f"has no kind called {', '.join(unknown)}{hint}", usable)
    return tuple(map(Kind, names))


def on_stall(text: str) -> str:
    if text.lower() not in ("report", "kill"):
        raise ValueError("is neither report nor kill")
    return text.lower()


def patience(text: str) -> float:
    return math.inf if text.lower() == "never" else quantity(1, SECONDS)(text)


def notice_addresses(text: str) -> tuple[str, ...]:
    """An error never quotes an address, since each is a secret."""
    found = tuple(split_addresses(text))
    if len(found) > MAX_NOTICE_ADDRESSES:
        first = " ".join(found[:MAX_NOTICE_ADDRESSES])
        raise PartlyValid(f"has more than {MAX_NOTICE_ADDRESSES} addresses", first)
    return found
