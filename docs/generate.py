"""Write the reference pages from the code: `python -m docs.generate`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from msgspec import Struct

from otel_tune.diagnosis.diagnose import RULES
from otel_tune.report.as_json import EarlierRunJson, PointJson, ReportJson
from otel_tune.report.what_if.as_json import WhatIfJson
from otel_tune.telemetry import registry
from otel_tune.util.settings import Settings, variable

FOLDER = Path(__file__).parent
JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    dict: "object",
    Struct: "object",
    list: "array",
    tuple: "array",
    NoneType: "null",
}
MAX_LISTED_VALUES = 12
LISTED_APART = (EarlierRunJson, PointJson)


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def names(title: str, meanings: dict[str, str]) -> str:
    return table([title, "Meaning"], ([f"`{name}`", text] for name, text in meanings.items()))


def json_type(hint: Any) -> str:
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin in (UnionType, Union):
        return " or ".join(dict.fromkeys(map(json_type, parts)))
    if origin is Annotated:
        return json_type(parts[0])
    if origin is dict and issubclass(parts[0], Enum):
        return "object, by " + ", ".join(f"`{key}`" for key in parts[0])
    if issubclass(origin, Enum) and len(origin) <= MAX_LISTED_VALUES:
        return ", ".join(f"`{member}`" for member in origin)
    return next(name for kind, name in JSON_TYPES.items() if issubclass(origin, kind))


def meaning(hint: Any) -> str:
    annotated = hint if get_origin(hint) is Annotated else get_args(hint)[0]
    return annotated.__metadata__[0]


def report_keys(shape: type, path: str = "") -> Iterator[list[str]]:
    for name, hint in get_type_hints(shape, include_extras=True).items():
        if get_origin(hint) is Annotated:
            yield [f"`{path}{name}`", json_type(hint), meaning(hint)]
            if get_origin(inner := get_args(hint)[0]) in (UnionType, Union):
                for shape in (each for each in get_args(inner) if isinstance(each, type(Struct))):
                    yield from report_keys(shape, f"{path}{name}.")
            elif get_origin(inner) is list and get_args(inner)[0] in LISTED_APART:
                yield from report_keys(get_args(inner)[0], f"{path}{name}[].")
        elif get_origin(hint) is list:
            yield from report_keys(get_args(hint)[0], f"{path}{name}[].")
        else:
            yield from report_keys(hint, f"{path}{name}.")


def evidence_keys() -> Iterator[list[str]]:
    for kind, rule in RULES.items():
        hints = get_type_hints(rule.evidence, include_extras=True)
        for index, field in enumerate(fields(rule.evidence)):
            key, kind_of_value = f"`{field.name.removesuffix('_')}`", json_type(hints[field.name])
            if field.default is None:
                key, kind_of_value = f"{key}?", kind_of_value.removesuffix(" or null")
            yield ["" if index else f"`{kind}`", key, kind_of_value, meaning(hints[field.name])]


def tables() -> dict[str, dict[str, str]]:
    """By page, the text that goes between each pair of markers."""
    settings = (
        [
            f"`{variable(setting.name)}`",
            f"`{default}`" if (default := setting.metadata["default"]) else "",
            setting.metadata["meaning"],
        ]
        for setting in fields(Settings)
    )
    metrics = (
        [
            f"`{metric.name}`",
            metric.instrument.value,
            f"`{metric.unit}`",
            ", ".join(f"`{name}`" for name in metric.attributes),
            metric.meaning,
        ]
        for metric in registry.METRICS
    )
    return {
        "settings.md": {"settings": table(["Variable", "Default", "Meaning"], settings)},
        "json.md": {
            "report": table(["Key", "Type", "Meaning"], report_keys(ReportJson)),
            "whatif": table(["Key", "Type", "Meaning"], report_keys(WhatIfJson)),
            "evidence": table(["Kind", "Key", "Type", "Meaning"], evidence_keys()),
        },
        "telemetry.md": {
            "spans": names("Span", registry.SPANS),
            "events": names("Event", registry.SPAN_EVENTS),
            "attributes": names("Attribute", registry.ATTRIBUTES),
            "metrics": table(["Metric", "Type", "Unit", "Attributes", "Meaning"], metrics),
        },
    }


def pages() -> dict[Path, str]:
    filled = {}
    for page, parts in tables().items():
        text = (FOLDER / page).read_text(encoding="utf-8")
        for name, part in parts.items():
            opening, closing = f"<!-- generated: {name} -->\n", "\n<!-- end -->"
            before, rest = text.split(opening)
            text = before + opening + part + rest[rest.index(closing) :]
        filled[FOLDER / page] = text
    return filled


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, encoding="utf-8")
