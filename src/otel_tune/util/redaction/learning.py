"""Collect the secrets in configs and environments, so that they are known when they come back."""

import base64
import contextlib
import re
from collections import deque
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace
from urllib.parse import unquote

from otel_tune.util.redaction.by_name import USERINFO, announces_secret, find_by_name, names_secret
from otel_tune.util.redaction.by_value import FROM_CONFIGS, FROM_ENVIRONMENT, MAX_LENGTH, MIN_LENGTH

# A config may hold a whole data set, and it is read on the driver's thread.
MAX_VALUES = 5000
MAX_LIST_ITEMS = 200
MAX_TEXT = 50_000
# Below these lengths, a plain word or a number is more likely a mode or a size than a secret.
MIN_PLAIN_SECRET = 16
MIN_PLAIN_PASSWORD = 8

_PASSWORD = re.compile(r"pass|pwd", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"_(?:PASS|PAT)$")
# `METRIC_KEY` and `S3_KEY` hold names and paths, so such a variable's value must look like a key.
_KEY = re.compile(r"(?=.*\d)(?:[\w+/=-]{16,}|[\w.:-]{16,})")
# `secret_name` and `credentials: {region: ...}` describe a secret, and are not one.
_DESCRIPTION = re.compile(
    r"(?:^|[_.-])(?:(?:user|file|host)?name|path|file|dir|type|env|var|mode|method|provider|source"
    r"|region|user|host|bucket|project(?:_id)?)$",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[A-Z]?[a-z _-]+|[A-Z _-]+|[\d.,e+-]+")
_PLACEHOLDER = re.compile(
    r"<[^<>]*>|\[\w+\]|\$?\{\w+\}|\$[A-Z_]+|[*x]+|password|required|optional|disabled",
    re.IGNORECASE,
)
# A cloud key may begin with a slash too.
_PATH = re.compile(
    r"(?:~|\.{0,2}|[A-Z]:)[/\\](?![A-Za-z0-9+/]{39}$)(?:[\w./\\ @-]*|.+[/\\].*\.[a-z]\w{1,4})"
)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# A webhook's address ends in its key, or has it in the query.
_KEY_IN_URL = re.compile(r"(?<=[^/]/)(?=\w*[\dA-Z]|[\w-]*\d)[\w-]{20,}(?=$|\?)|(?<==)[^&#]{8,}")
_NOTIFY = re.compile(r"OTEL[_-]?TUNE[_-].*NOTI?FY?", re.IGNORECASE)
_AROUND_AN_ADDRESS = "\"'\u201c\u201d\u2018\u2019<>,;\ufeff\u200b"
# Apprise's addresses may hold commas, so one separates only if a scheme follows.
_BETWEEN_ADDRESSES = re.compile(r"\s+|[,;](?=\W?[a-z][a-z0-9+.-]*://)", re.IGNORECASE)
_BEFORE_THE_KEY = re.compile(r"^(?:https?://[^/?]*|[a-z][a-z0-9+.-]*://)", re.IGNORECASE)
_AUTH_SCHEME = re.compile(r"(Bearer|Basic|Token|Api-?Key|Api-Token) +(\S+)", re.IGNORECASE)


def learn_config(config: object) -> None:
    """Runs none of the user's code. Shallow values come first, in case there are too many."""
    waiting: deque[tuple[object, str]] = deque([(config, "")])
    values_left, text_left = MAX_VALUES, MAX_TEXT
    while waiting:
        value, name = waiting.popleft()
        if name and type(value) is int and value.bit_length() < 1000:  # YAML's all-digit password.
            value = str(value)
        if text := _text_of(value):
            if name or text_left > 0:
                text_left -= len(text)
                for secret in _secrets_in(name, text):
                    FROM_CONFIGS.add(secret)
        elif values_left > 0:
            children = list(islice(_children(value, name), values_left))
            values_left -= len(children)
            waiting += children


def learn_environment(environ: Mapping[str, str]) -> None:
    for variable in environ:
        # Another thread may have unset it by now.
        value = environ.get(variable, "")[:MAX_LENGTH]
        secrets = _secrets_in(variable if _holds_secret(variable, value) else "", value)
        if variable.startswith("OTEL_") and variable.endswith("_HEADERS"):
            secrets += tuple(_header_secrets(value))
        if _NOTIFY.match(variable):
            secrets += tuple(_notice_secrets(value))
        for secret in secrets:
            FROM_ENVIRONMENT.add(secret)


def split_addresses(text: str) -> list[str]:
    """A list as people type it: with spaces or commas, and perhaps quotes and brackets."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    parts = (part.strip(_AROUND_AN_ADDRESS) for part in _BETWEEN_ADDRESSES.split(text))
    return list(filter(None, parts))


def _notice_secrets(addresses: str) -> Iterator[str]:
    """Whoever knows an address can post to it. Its host alone may be needed in other messages."""
    for address in split_addresses(addresses):
        key = _BEFORE_THE_KEY.sub("", address)
        if not key.startswith("$") and len(key) >= MIN_PLAIN_PASSWORD:
            yield key
            yield from (part for part in re.split("[/?&=:@]", key) if len(part) >= MIN_PLAIN_SECRET)


def _holds_secret(variable: str, value: str) -> bool:
    if variable == "PWD":  # The shell's working folder, where `MYSQL_PWD` is a password.
        return False
    looks_like_key = variable.endswith("_KEY") and _KEY.fullmatch(value)
    return bool(names_secret(variable) or _SECRET_VARIABLE.search(variable) or looks_like_key)


def _header_secrets(headers: str) -> Iterator[str]:
    for header in headers.strip("\"' ").split(","):
        name, *rest = re.split(r"[=:]", header, maxsplit=1)
        value = unquote("".join(rest))
        # Vendors call their keys anything, such as `x-honeycomb-team`.
        if names_secret(name.strip()) or len(value) >= MIN_PLAIN_SECRET:
            yield from _secrets_in(name.strip(), value)


def _text_of(value: object) -> str:
    kind = type(value)
    if issubclass(kind, str):
        return str.__str__(value)[:MAX_LENGTH]
    return value[:MAX_LENGTH].decode(errors="replace") if type(value) is bytes else ""


def _children(value: object, name: str) -> Iterator[tuple[object, str]]:
    """Each with the name that makes it a secret, if one does."""
    kind = type(value)
    if kind in (int, float, bool, type(None)):
        return
    if kind is SimpleNamespace or kind.__module__ == "argparse" or _is_dataclass(kind):
        with contextlib.suppress(AttributeError):
            value = object.__getattribute__(value, "__dict__")
    if issubclass(type(value), dict) and isinstance(value, dict):
        for key, item in dict.items(value):
            label = _text_of(key)[-80:]
            yield item, label if names_secret(label) else name and f"{name}.{label}"[-80:]
    elif type(value) in (list, tuple, set) and isinstance(value, list | tuple | set):
        before = ""
        for item in islice(value, MAX_LIST_ITEMS):
            text = _text_of(item)
            if before in ("-u", "--user"):
                yield f"{before} {text}", name
            else:
                yield item, before if announces_secret(before) and text[:2] != "--" else name
            before = text


def _is_dataclass(kind: type) -> bool:
    return "__dataclass_fields__" in vars(kind)


@lru_cache(maxsize=512)  # Most values are the same in every trial.
def _secrets_in(name: str, text: str) -> tuple[str, ...]:
    """`name` is empty unless it says that all of the text is secret."""
    if len(text) < MIN_LENGTH:
        return ()
    named = [(found.name, text[found.start : found.end]) for found in find_by_name(text)]
    return tuple(
        secret
        for label, value in [*named, *[(name, text.strip())] * bool(name)]
        for secret in _distinctive_parts(label, value)
    )


def _distinctive_parts(name: str, value: str) -> Iterator[str]:
    """What can be hidden everywhere without taking ordinary words, numbers and paths with it."""
    if name == USERINFO:
        user, colon, password = value.partition(":")
        if colon or len(user) >= MIN_PLAIN_SECRET:  # A token may stand in for the user.
            for spelling in {password or user, unquote(password or user)}:
                yield from _distinctive_parts("password", spelling)
    elif scheme := _AUTH_SCHEME.fullmatch(value):
        yield from _distinctive_parts(name, scheme[2])
    elif _URL.match(value):
        yield from (key for key in _KEY_IN_URL.findall(value) if not _is_ordinary("key", key))
    elif not _is_ordinary(name, value):
        yield value
        if "auth" in name.lower():
            with contextlib.suppress(ValueError):
                basic = base64.b64decode(value, validate=True).decode()
                yield from _distinctive_parts(USERINFO, basic)


def _is_ordinary(name: str, value: str) -> bool:
    min_plain = MIN_PLAIN_PASSWORD if _PASSWORD.search(name) else MIN_PLAIN_SECRET
    return bool(
        len(value) < (min_plain if _PLAIN.fullmatch(value) else MIN_LENGTH)
        or _DESCRIPTION.search(name)
        or _PLACEHOLDER.fullmatch(value)
        or _PATH.fullmatch(value)
    )
