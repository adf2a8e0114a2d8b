"""Write the reference pages from the code: `python -m docs.generate`."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from otel_tune.telemetry import registry
from otel_tune.util.settings import Settings, variable

FOLDER = Path(__file__).parent


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def names(title: str, meanings: dict[str, str]) -> str:
    return table([title, "Meaning"], ([f"`{name}`", text] for name, text in meanings.items()))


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
