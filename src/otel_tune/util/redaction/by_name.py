"""Find secrets by what stands beside them: a name such as `password`, or a URL's `@`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Found(NamedTuple):
    """`text[start:end]` is a secret."""

    start: int
    end: int
    name: str = ""


USERINFO = "userinfo"
"""The name of a URL's `user:password`."""

# `token` counts only as the last word and `key` only after a qualifier, so that `max_tokens`,
# `tokenizer` and `sort_key` stay searchable.
_ANYWHERE = (
    r"passw(?:or)?d|passphrase|secret|credential|authorization|cookie|connection_?string"
    r"|(?:api|access|private|account|license|ssh|wandb|auth|subscription)[_.-]?key"
)
_AT_THE_END = r"token|(?<![a-z])(?:auth|pwd|dsn)"
_SECRET_NAME = re.compile(rf"{_ANYWHERE}|(?:{_AT_THE_END})$", re.IGNORECASE)
_NAME_IN_TEXT = re.compile(
    rf"(?:{_ANYWHERE})[\w-]{{0,30}}|(?:{_AT_THE_END}|signature|\bsig)\b", re.IGNORECASE
)
_EXCEPTION = ("Error", "Exception", "Warning")
_OPTION_BEFORE = re.compile(r"(?<![\w-])--[\w-]*\Z")

# A quote has backslashes before it once the text has been through `repr` or JSON.
_QUOTE = r"""\\{0,3}["']"""
_ANNOTATION = r""":[ \t]*[A-Za-z][\w.\[\], |]{0,40}? =[ \t]*(?=[bfru]{0,2}["'])"""
_ASSIGNS = re.compile(rf"(?:{_QUOTE}\]?)?(?:{_ANNOTATION}|[ \t]*(?:[:=!]=|=>|[=:])[ \t]*)")
_NEXT_ARGUMENT = re.compile(rf" +(?!-)|{_QUOTE}, *(?={_QUOTE}[^-])")
_SCHEME = r"(?:(?:Bearer|Basic|Token) +)?"
_VALUE = re.compile(
    # A quoted value runs to its closing quote, or to the end of a line that was cut short.
    rf"[bfru]{{0,2}}(?P<quote>{_QUOTE}){_SCHEME}(?P<quoted>(?:(?!(?P=quote))(?:\\.|.))*)"
    rf"|(?P<pair>\( *{_QUOTE}[^)\n]*\)?)"
    rf"""|{_SCHEME}(?P<bare>(?:(?!{_QUOTE})[^\s&,;])+)""",
    re.IGNORECASE,
)
# The line that a trial is stuck in may well be `token = queue.get()`.
_CODE = re.compile(r"(?:await )?[A-Za-z_][\w.]*(?:\((?:\)|[\w., =]*\)(?!\w))|\[['\"]\w+['\"]\])")
_COUNT_OR_SPECIAL_TOKEN = re.compile(r"(?:-?\d{1,7}(?:\.\d+)?|<[^<>\s]+>|\[[A-Z]+\])[)\]}.:]*")
# Tune names a trial's folder for its config: `/results/train_0_max_token=128_2025-01-31/`.
_FOLDER_BEFORE = re.compile(r"/[\w.,=-]*\Z")
_COUNT_IN_FOLDER = re.compile(r"\d{1,7}[/_]")
_BEARER = re.compile(r"\bBearer +((?=[\w.~+/-]*\d)[\w.~+/-]{8,}=*)")
_USER_OPTION = re.compile(r"""(?<![\w-])(?:-u|--user)(?:["'], *| +|=)["']?([\w.@-]+:[^\s"']+)""")

# A password may hold slashes, as cloud storage keys do. Digits and a slash are a port and a path.
_URL_USER = re.compile(r"(?<=://)([^/\s]+|[^/\s:\[]+:(?!\d+/)[^\s@]+)@")
_BARE_USER = re.compile(
    r"""(?<![^\s"'=(\[,])(?!mailto:)([\w.%+-]{1,64}:(?!//|\d+/)[^\s"']{1,256})"""
    # A host must follow: `val:recall@10` and `ray:2.61@sha256:...` have no password.
    r"@(?!sha\d+:)(?:[A-Za-z\[]|\d+\.\d+\.)"
)
# In these, `container@account` is part of the address.
_AZURE_CONTAINER = re.compile(r"(?:abfs|wasb)s?://[a-z0-9-]+\Z")


@lru_cache(maxsize=2048)  # Every trial has the same keys.
def names_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def announces_secret(item: str) -> bool:
    """Argument lists and header pairs put a secret right after its name."""
    return len(item) < 80 and bool(re.fullmatch(r"[\w.-]+", item)) and names_secret(item)


def is_model_token(name: str, value: str) -> bool:
    """Whether it is like `max_token=128` or `pad_token=<pad>`, which are hyperparameters."""
    return name.lower().endswith("token") and bool(_COUNT_OR_SPECIAL_TOKEN.fullmatch(value))


def find_userinfo(text: str) -> Iterator[Found]:
    if "@" not in text:
        return
    for pattern in (_URL_USER, _BARE_USER):
        for found in pattern.finditer(text):
            start, end = found.span(1)
            if not _AZURE_CONTAINER.search(text, max(0, start - 8), end):
                yield Found(start, end, USERINFO)


def find_by_name(text: str) -> Iterator[Found]:
    yield from find_userinfo(text)
    for found in _USER_OPTION.finditer(text):
        yield Found(*found.span(1), USERINFO)
    for found in _BEARER.finditer(text):
        yield Found(*found.span(1), "token")
    position = 0
    while name := _NAME_IN_TEXT.search(text, position):
        position = name.end()
        if secret := _value_after(name):
            position = secret.end
            yield secret


def _value_after(name: re.Match[str]) -> Found | None:
    text = name.string
    link = _ASSIGNS.match(text, name.end())
    if not link and _is_after(_OPTION_BEFORE, name):
        link = _NEXT_ARGUMENT.match(text, name.end())
    if not link or name[0].endswith(_EXCEPTION) or _CODE.match(text, link.end()):
        return None
    value = _VALUE.match(text, link.end())
    if not value or not (part := value.lastgroup) or not value[part]:
        return None
    if is_model_token(name[0], value[part]) or (
        _COUNT_IN_FOLDER.match(value[part]) and _is_after(_FOLDER_BEFORE, name)
    ):
        return None
    return Found(*value.span(part), name[0])


def _is_after(pattern: re.Pattern[str], name: re.Match[str]) -> bool:
    return bool(pattern.search(name.string, max(0, name.start() - 200), name.start()))
