"""The committed dashboards and TraceQL, checked without Grafana or Tempo."""

from __future__ import annotations

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from otel_tune.model.profile import Category
from otel_tune.telemetry import registry

from . import grafana, traceql
from .servers import CONFIG

ROOT = CONFIG.parent
RUNS = ["5eed00000001", "5eed00000002"]

each_board = pytest.mark.parametrize("board", grafana.BOARDS)
each_view = pytest.mark.parametrize("panel", list(grafana.panels("tempo")), ids=str)


# The SDK prefers its newest schema, which an older Grafana can't import.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_committed_files_are_what_the_source_builds() -> None:
    from dashboards.build import files  # Its SDK needs Python 3.11.

    committed = [*grafana.FOLDER.iterdir(), CONFIG / "jaeger-ui.json"]

    found = {path.relative_to(ROOT).as_posix(): path.read_text() for path in committed}
    assert found == files(), "run: python -m dashboards"


def test_every_panel_has_a_description_and_every_number_a_unit() -> None:
    for panel in grafana.panels():
        assert panel.model["description"].endswith("."), panel
        if panel.model["type"] != "table":
            assert panel.model["fieldConfig"]["defaults"]["unit"], panel


def test_every_panel_that_splits_a_step_by_what_it_does_warns_of_the_gpu() -> None:
    panels = [panel.model for panel in grafana.panels() if panel.board == "steps"]

    silent = {p["title"] for p in panels if "GPU work is asynchronous" not in p["description"]}

    assert silent == {"Samples", "Waiting for a core", "Findings"}


@each_board
def test_data_sources_come_from_pickers(board: str) -> None:
    used = re.findall(r'"datasource": (\{.*?"\})', json.dumps(grafana.BOARDS[board]))

    for source in map(json.loads, used):
        picker = grafana.variables(board)[source["uid"].strip("${}")]
        assert (picker["type"], picker["query"]) == ("datasource", source["type"])
    assert used


@each_board
def test_links_lead_to_each_other_dashboard_and_nowhere_else(board: str) -> None:
    linked = set(re.findall(r'"url": "/d/([\w-]+)', json.dumps(grafana.BOARDS[board])))

    assert linked == {other["uid"] for name, other in grafana.BOARDS.items() if name != board}


def test_grafana_opens_on_the_fleet() -> None:
    service = yaml.safe_load((CONFIG / "compose.yaml").read_text())["services"]["grafana"]
    folder, _, file = service["environment"][
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"
    ].rpartition("/")

    assert f"../dashboards/grafana:{folder}:ro" in service["volumes"]
    assert json.loads((grafana.FOLDER / file).read_text())["title"] == "Ray Tune / Fleet"


def test_grafana_keeps_its_plugins_and_lets_a_visitor_follow_links_but_not_save() -> None:
    service = yaml.safe_load((CONFIG / "compose.yaml").read_text())["services"]["grafana"]
    environment = service["environment"]

    assert environment["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"
    assert environment["GF_USERS_VIEWERS_CAN_EDIT"] == "true"
    assert environment.get("GF_AUTH_ANONYMOUS_ORG_ROLE", "Viewer") == "Viewer"
    # The setting is deprecated: check that a new major release still honours it.
    assert service["image"].startswith("grafana/grafana:13.")


@each_view
def test_a_rows_link_opens_its_trace_from_a_column_that_is_shown(panel: grafana.Panel) -> None:
    [inspections] = [
        {setting["id"]: setting["value"] for setting in override["properties"]}
        for override in panel.model["fieldConfig"]["overrides"]
        if override["matcher"]["options"] == "traceIdHidden"
    ]
    [link] = inspections["links"]
    row = {"__value.raw": "7ace", "__data.fields.spanID": "5ba9", "__from": "1", "__to": "2"}
    known = row | {name: f"chosen-{name}" for name in grafana.variables(panel.board)}
    address = urlsplit(re.sub(r"\$\{(.*?)\}", lambda found: known[found[1]], link["url"]))
    [pane] = json.loads(parse_qs(address.query)["panes"][0]).values()

    assert (address.path, pane["datasource"]) == ("/explore", "chosen-tempo")
    assert [query["query"] for query in pane["queries"]] == ["7ace"]
    assert pane["panelsState"] == {"trace": {"spanId": "5ba9"}}
    assert (inspections["custom.hidden"], inspections["custom.hideFrom.viz"]) == (False, False)
    dropped = panel.model["transformations"][-1]["options"]["excludeByName"]
    assert not {"traceIdHidden", "spanID", "Span ID"} & set(dropped)


@each_view
def test_a_view_parses_and_matches_on_one_span_of_the_chosen_runs(panel: grafana.Panel) -> None:
    [query] = panel.queries(run=RUNS, stuck=RUNS)

    view = traceql.parse(query)

    assert (view.is_valid, view.filters) == (True, 1)
    assert view.span_name in registry.SPANS
    assert "|".join(RUNS) in query


def test_an_odd_hyperparameter_stays_one_attribute() -> None:
    odd = "ray.tune.config.loader/batch size } || { true"
    panel = grafana.panel("trials: Results by hyperparameter")
    [query] = panel.queries(run=RUNS, hyperparameter=odd)

    view = traceql.parse(query)

    assert (view.is_valid, view.filters, view.matched) == (True, 1, {odd, registry.RUN_ID})


def test_the_manuals_traceql_parses_and_uses_real_names() -> None:
    manual = (ROOT / "docs" / "dashboards.md").read_text()
    queries = re.findall(r"^\{ .*", manual, re.MULTILINE)

    for view in map(traceql.parse, queries):
        names = {name for name in view.matched | view.selected if registry.CONFIG not in name}
        names -= {registry.PROFILE_SHARE + category for category in Category}
        assert (view.is_valid, view.filters) == (True, 1)
        assert view.span_name in registry.SPANS
        assert names <= set(registry.ATTRIBUTES)
    assert queries


@pytest.mark.parametrize("query", ['{ name = "a" ', "{ name == 1 }", "{ true } | select("])
def test_the_grammar_refuses_a_broken_query(query: str) -> None:
    assert not traceql.parse(query).is_valid
