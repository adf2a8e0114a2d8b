"""A notice: its JSON, and its text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from otel_tune.runtime.notices.news import Occasion
from otel_tune.util.redaction import clean_output
from otel_tune.util.redaction.text import hide_known_secrets
from otel_tune.util.text import plural, printable

MAX_FINDINGS = 10
MAX_IN_TEXT = 3
# Slack splits a message past 4,000 characters.
MAX_LINE = 600
_UNSEEN = "\u200b"
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_CODE = re.compile(r"(`[^`]+`)")
# Emphasis, links and emoji. An underscore inside a word means nothing.
_MARKUP = re.compile(r"(?<![^\W_])_|_(?![^\W_])|[*~\[\]\\$#]|://|www\.|:[\w+-]+:")
_OPENS_MARKUP = re.compile(r"[<@]|\](?=\()|:(?=[\w+-]+:)")

Json = dict[str, Any]


class Notice(NamedTuple):
    occasion: Occasion
    experiment: Json
    findings: Sequence[Json] = ()
    """Like `experiment`, as in the JSON report. The most serious comes first."""
    remarks: Sequence[str] = ()
    left_out: int = 0
    """Findings besides these."""

    def as_json(self) -> Json:
        findings = self.findings[:MAX_FINDINGS]
        facts = {
            "event": self.occasion.value,
            "experiment": self.experiment,
            "finding": findings[0] if findings else None,
            "findings": findings,
        }
        return {"text": "\n".join(map(_for_chat, self._lines())), **_without_secrets(facts)}

    def as_plain_text(self) -> str:
        """For Apprise, which passes it to some chats as it is."""
        return "\n".join(_OPENS_MARKUP.sub(rf"\g<0>{_UNSEEN}", line) for line in self._lines())

    def _lines(self) -> Iterator[str]:
        for line in self._whole_lines():
            line = printable(clean_output(line))
            yield line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…"

    def _whole_lines(self) -> Iterator[str]:
        name, run_id = self.experiment["name"], self.experiment["run_id"]
        if self.occasion is Occasion.TEST:
            yield "otel-tune: this is a test. Notices about your runs will arrive here."
            return
        yield f"otel-tune: {name}, run {run_id}"
        yield from self.remarks
        for index, finding in enumerate(self.findings[:MAX_IN_TEXT]):
            if self.occasion is Occasion.OVER:
                yield f"Over: {finding['kind']}. As last seen: {finding['summary']}"
                continue
            yield f"{finding['severity'].capitalize()}: {finding['kind']}. {finding['summary']}"
            if index == 0:
                yield f"Fix: {finding['advice']}"
        more = len(self.findings[MAX_IN_TEXT:]) + self.left_out
        yield f"{plural(more, 'more finding') if more else 'More'}: `otel-tune report {run_id}`"


def _for_chat(line: str) -> str:
    """Text that Slack and Mattermost show as it is. They share no escape but code and entities."""
    parts = _CODE.split(line)
    parts[::2] = (re.sub(r"\S+", _as_code_if_markup, part.replace("`", "'")) for part in parts[::2])
    return "".join(parts).translate(_ENTITIES).replace("@", f"@{_UNSEEN}")


def _as_code_if_markup(word: re.Match[str]) -> str:
    return f"`{word[0]}`" if _MARKUP.search(word[0]) else word[0]


def _without_secrets(value: Any) -> Any:
    """A secret may have become known only after it was recorded."""
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    return hide_known_secrets(value) if isinstance(value, str) else value
