"""Take the secrets out of text."""

import os
import re
from collections.abc import Iterable

from otel_tune.util.redaction.by_name import Found, find_by_name, find_userinfo
from otel_tune.util.redaction.by_value import find_by_value
from otel_tune.util.redaction.learning import learn_environment

REDACTED = "[redacted]"
MAX_CHARACTERS = 256
# Text is searched this far beyond a cut, to recognise a secret that straddles it.
_MARGIN = 512
_UP_TO_LAST_AT = re.compile(r"^(\W?[a-z][a-z0-9+.-]*://)?.*@", re.IGNORECASE | re.DOTALL)


def hide_secrets(text: str) -> str:
    return _without(text, [*find_by_name(text), *find_by_value(text)])


def hide_known_secrets(text: str) -> str:
    """For our own sentences, where `token=...` can only be part of a path or a name."""
    return _without(text, [*find_userinfo(text), *find_by_value(text)])


def clean_text(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Remove credentials, cut to length, and make sure that the text encodes as UTF-8."""
    kept = hide_secrets(text[: limit + _MARGIN])
    if len(kept) > limit or len(text) > limit + _MARGIN:
        kept = kept[: limit - 1] + "…"
    return encodable(kept)


def clean_end(text: str, limit: int) -> str:
    """As `clean_text`, keeping the end, where a traceback has its cause."""
    return encodable(hide_secrets(text[-limit - _MARGIN :])[-limit:])


def clean_address(text: str) -> str:
    """For a path or a name, which must stay as it is to be of use. Only a URI has credentials."""
    if "://" in text:
        address, mark, query = text.partition("?")
        text = _without(address, find_userinfo(address)) + mark + hide_secrets(query)
    return encodable(text)


def clean_setting(text: str) -> str:
    """For a value that could not be parsed, whose password may hold any character."""
    return clean_text(_UP_TO_LAST_AT.sub(rf"\1{REDACTED}@", text))


def clean_output(text: str) -> str:
    """For all that we print."""
    learn_environment(os.environ)
    return hide_known_secrets(text)


def _without(text: str, secrets: Iterable[Found]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, _ in sorted(secrets):
        # Text is cleaned more than once, and a bare value takes in the brackets that follow it.
        if text.startswith(REDACTED, start) and not text[start + len(REDACTED) : end].strip("])}…"):
            continue
        if start > done or not parts:
            parts += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join(parts) + text[done:]


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
