"""Read the committed dashboards, and fill in their variables as Grafana's manual describes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .servers import CONFIG, Prometheus

FOLDER = CONFIG.parent / "dashboards" / "grafana"
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.iterdir())}

Values = Mapping[str, str | Sequence[str]]

_BUILT_IN = {"__range": "3600s", "__rate_interval": "20s"}
_FORMATS = {
    None: lambda values: values[0],
    "pipe": "|".join,
    "regex": lambda values: f"({'|'.join(map(re.escape, values))})",
    "doublequote": lambda values: '"{}"'.format(values[0].replace('"', '\\"')),
}


def variables(board: str) -> dict[str, Any]:
    return {variable["name"]: variable for variable in BOARDS[board]["templating"]["list"]}


def fill(board: str, text: str, chosen: Values) -> str:
    """Fails on a variable that the dashboard does not have."""
    defaults = {name: v.get("current", {}).get("value") for name, v in variables(board).items()}
    known = _BUILT_IN | {name: chosen.get(name, value) for name, value in defaults.items()}

    def value(found: re.Match[str]) -> str:
        values = known[found[1] or found[2]]
        return _FORMATS[found[3]]([values] if isinstance(values, str) else values)

    return re.sub(r"\$(\w+)|\$\{(\w+)(?::(\w+))?\}", value, text)


def options(
    prometheus: Prometheus, board: str, name: str, chosen: Values, at: float | None = None
) -> list[str]:
    """What a `query_result` variable offers."""
    variable = variables(board)[name]
    query = fill(board, variable["query"], chosen).removeprefix("query_result")
    pattern = fill(board, variable["regex"][1:-1], chosen).replace("(?<value>", "(?P<value>")
    lines = [
        ",".join(f'{key}="{value}"' for key, value in sample.labels.items())
        for sample in prometheus.query(query, at)
    ]
    return [found["value"] for line in lines if (found := re.search(pattern, line))]


@dataclass(frozen=True)
class Panel:
    board: str
    model: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.board}: {self.model['title']}"

    @property
    def is_graph(self) -> bool:
        return bool(self.model["type"] == "timeseries")

    def labels_shown(self) -> set[str]:
        legends = [target.get("legendFormat", "") for target in self.model["targets"]]
        columns = [t["options"].get("renameByName") for t in self.model.get("transformations", [])]
        return set(re.findall(r"(?:ray_tune|code)_\w+", json.dumps([legends, columns])))

    def queries(self, **chosen: str | Sequence[str]) -> list[str]:
        targets = self.model["targets"]
        return [fill(self.board, t.get("expr") or t["query"], chosen) for t in targets]


def panels(source: str | None = None) -> Iterator[Panel]:
    for board, model in BOARDS.items():
        for each in model["panels"]:
            if source in (None, each["datasource"]["type"]):
                yield Panel(board, each)


def panel(name: str) -> Panel:
    [found] = [each for each in panels() if str(each) == name]
    return found
