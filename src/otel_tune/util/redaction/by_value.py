"""Find secrets that are already known, however they are escaped or cut."""

import base64
import html
import json
import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from otel_tune.util.redaction.by_name import Found

MIN_LENGTH = 6
"""Anything shorter turns up in text by chance."""
# A part of a secret is hidden from this length. Shorter ones are shared, such as `sk-ant-api03-`.
MIN_FRAGMENT = 16
MAX_LENGTH = 4096
# Some 800 API keys with their spellings, in 8 MB.
MAX_CHARACTERS = 200_000
_MAX_LENGTH_ESCAPED_TWICE = 256


class KnownSecrets:
    """A bounded set of secrets to search text for. The least recently added are evicted first.

    Each spelling is indexed by its pieces of `MIN_LENGTH`, so a search takes one lookup for each
    character of the text, however many secrets there are. Searches take no lock.
    """

    def __init__(self) -> None:
        self._spellings: OrderedDict[str, set[str]] = OrderedDict()
        self._places: dict[str, tuple[tuple[str, int], ...]] = {}
        self.characters = 0
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.RLock()

    def add(self, secret: str) -> None:
        secret = secret[:MAX_LENGTH]
        with self._lock:
            if secret in self._spellings:
                self._spellings.move_to_end(secret)
                return
            spellings = self._spellings[secret] = _spellings(secret)
            for spelling in spellings:
                self.characters += len(spelling)
                for piece, offset in _pieces(spelling):
                    self._places[piece] = (*self._places.get(piece, ()), (spelling, offset))
            while self.characters > MAX_CHARACTERS and len(self._spellings) > 1:
                self._forget(self._spellings.popitem(last=False)[1])

    def clear(self) -> None:
        with self._lock:
            while self._spellings:
                self._forget(self._spellings.popitem()[1])

    def find(self, text: str) -> Iterator[Found]:
        places, covered = self._places, 0
        for position in range(len(text) - MIN_LENGTH + 1 if places else 0):
            candidates = places.get(text[position : position + MIN_LENGTH])
            if candidates and position + MIN_LENGTH > covered:
                for spelling, offset in candidates:
                    found = _common_stretch(text, position, spelling, offset)
                    if found.end - found.start >= min(len(spelling), MIN_FRAGMENT):
                        covered = max(covered, found.end)
                        yield found

    def _forget(self, spellings: set[str]) -> None:
        for spelling in spellings:
            self.characters -= len(spelling)
            for piece, offset in _pieces(spelling):
                rest = list(self._places[piece])
                rest.remove((spelling, offset))
                if rest:
                    self._places[piece] = tuple(rest)
                else:
                    del self._places[piece]


def _pieces(spelling: str) -> Iterator[tuple[str, int]]:
    last = len(spelling) - MIN_LENGTH
    for offset in (*range(0, last, MIN_LENGTH), last):
        yield spelling[offset : offset + MIN_LENGTH], offset


def _common_stretch(text: str, position: int, spelling: str, offset: int) -> Found:
    start, end, shift = position, position + MIN_LENGTH, offset - position
    while min(start, start + shift) > 0 and text[start - 1] == spelling[start - 1 + shift]:
        start -= 1
    limit = min(len(text), len(spelling) - shift)
    while end < limit and text[end] == spelling[end + shift]:
        end += 1
    return Found(start, end)


def _spellings(secret: str) -> set[str]:
    data = secret.encode(errors="replace")
    spellings = {
        secret,
        *_escaped(secret),
        repr(data)[2:-1],
        quote(data),
        quote(data, safe=""),
        quote_plus(data),
        html.escape(secret),
        secret.replace("'", "'\"'\"'"),
        secret.replace("'", "'\\''"),
    }
    if len(secret) <= _MAX_LENGTH_ESCAPED_TWICE:  # An error quotes a command that quotes it.
        spellings.update(*map(_escaped, tuple(spellings)))
    return {each for each in (*spellings, *_in_base64(data)) if len(each) >= MIN_LENGTH}


def _escaped(text: str) -> set[str]:
    return {
        *(show(text)[1:-1] for show in (repr, ascii)),
        # They escape single quotes only if the text around them has double ones.
        *(show(text + '"')[1:-2] for show in (repr, ascii)),
        json.dumps(text)[1:-1],
        json.dumps(text, ensure_ascii=False)[1:-1],
    }


def _in_base64(data: bytes) -> Iterator[str]:
    """As in Basic auth, after a user name of any length: the digits that depend only on `data`."""
    for shift, first in enumerate((0, 2, 3)):
        yield base64.b64encode(bytes(shift) + data)[first : (shift + len(data)) * 8 // 6].decode()


# Apart, so that a search with a token for each trial can't push out the environment's secrets.
FROM_ENVIRONMENT, FROM_CONFIGS = KnownSecrets(), KnownSecrets()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=FROM_ENVIRONMENT.renew_lock)
    os.register_at_fork(after_in_child=FROM_CONFIGS.renew_lock)


def find_by_value(text: str) -> list[Found]:
    return [*FROM_ENVIRONMENT.find(text), *FROM_CONFIGS.find(text)]
