"""Tables: of runs from Prometheus, and of spans from Tempo."""

import json
import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple
from urllib.parse import quote

from grafana_foundation_sdk.builders import common, table, tempo
from grafana_foundation_sdk.models import dashboard as m
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.tempo import SearchTableType

from dashboards.board import PROMETHEUS, TEMPO, Page, url
from dashboards.panels import query, steps
from dashboards.promql import label
from dashboards.traceql import View
from otel_tune.model.profile import Category
from otel_tune.telemetry import registry as r

MAX_TRACES = 200
MAX_SPANS_OF_A_TRACE = 5
# Tempo refuses to return more spans of one trace than this, by default.
MAX_PROCESSES_OF_A_TRIAL = 100
_PROSE = (r.FINDING_SUMMARY, r.FINDING_ADVICE, r.STACK)
_UNITS = {
    r.FINDING_AGE: "s",
    r.CHECKPOINT_BYTES: "decbytes",
    r.OBJECTIVE_VALUE: "none",
    r.ITERATION: "none",
    r.FAILURES: "none",
    r.PROFILE_SAMPLES: "none",
    r.PROFILE_SHARE + Category.DATA_LOADING: "percentunit",
    r.PROCESS_CPU: "s",
    r.PROCESS_MEMORY: "decbytes",
}
# Fields of the frame that Tempo's data source returns.
_TRACE_ID, _SPAN_ID = "traceIdHidden", "spanID"
_OPEN_TRACE = "Open trace"
_COLOURED_TEXT = m.DynamicConfigValue("custom.cellOptions", {"type": "color-text"})


class Column(NamedTuple):
    heading: str
    unit: str
    expression: str
    bad_from: float | None = None
    mappings: Sequence[m.ValueMapping] = ()
    leads_to: Page | None = None


def metric_table(
    title: str, description: str, labels: Mapping[str, str], columns: Sequence[Column], order: str
) -> table.Panel:
    """One row for each set of `labels`, which maps attributes to headings."""
    panel = _table(title, description, order).datasource(PROMETHEUS)
    headings = {label(attribute): heading for attribute, heading in labels.items()}
    for position, column in enumerate(columns):
        target = query(column.expression, position).instant().format(PromQueryFormat.TABLE)
        # Grafana names the values after their query only if there are several.
        field = f"Value #{ascii_uppercase[position]}" if len(columns) > 1 else "Value"
        headings[field] = column.heading
        panel.with_target(target).override_by_name(column.heading, _inspections(column))
    if r.RUN_ID in labels:
        panel.override_by_name(labels[r.RUN_ID], [_row_link(Page.EXPERIMENT)])
    unwanted = ["Time", *(label(a) for a in (r.EXPERIMENT_NAME, r.RUN_ID) if a not in labels)]
    merge = m.DataTransformerConfig("merge", options={})
    return panel.transformations([merge, _organize(headings, unwanted)])


def span_table(
    title: str,
    description: str,
    view: View,
    order: str = "Start time",
    *,
    per_trace: int = MAX_SPANS_OF_A_TRACE,
) -> table.Panel:
    """One row for each span, with a link to it in its trace."""
    target = (
        tempo.Dataquery()
        .datasource(TEMPO)
        .ref_id("A")
        .query_type("traceql")
        .query(view.query())
        .table_type(SearchTableType.SPANS)
        .limit(MAX_TRACES)
        .spss(per_trace)
    )
    panel = _table(title, description, order).datasource(TEMPO).with_target(target)
    panel.override_by_name(_TRACE_ID, [*_hidden(False), _trace_link()])
    panel.override_by_name(_SPAN_ID, _hidden(True))
    for attribute, heading in view.columns.items():
        if attribute in _PROSE:
            wide = {"custom.inspect": True, "custom.minWidth": 480}
            panel.override_by_name(heading, [m.DynamicConfigValue(*item) for item in wide.items()])
        elif unit := _unit_of(attribute):
            panel.override_by_name(heading, [m.DynamicConfigValue("unit", unit)])
    # The trace's own service and name come from its root, which a live trial has not yet sent.
    unwanted = ["Trace Service", "Trace Name", "Name", "name", "status", r.RUN_ID]
    if view.span in (r.TRIAL_STALL, r.TRIAL_CREATED, r.PROCESS_STARTED, r.EXPERIMENT_FINDING):
        unwanted.append("Duration")  # Theirs says nothing of the trial.
    headings = {"Start time": "Start time", _TRACE_ID: _OPEN_TRACE, **view.columns}
    # The data source gives every attribute as text, which would sort 10 before 9.
    numbers = [{"targetField": a, "destinationType": "number"} for a in view.columns if _unit_of(a)]
    convert = m.DataTransformerConfig("convertFieldType", options={"conversions": numbers})
    return panel.transformations([convert, _organize(headings, unwanted)])


def _table(title: str, description: str, order: str) -> table.Panel:
    sort = common.TableSortByFieldState().display_name(order).desc(True)
    return table.Panel().title(title).description(description).filterable(True).sort_by([sort])


def _inspections(column: Column) -> list[m.DynamicConfigValue]:
    inspections = [m.DynamicConfigValue("unit", column.unit)]
    if column.bad_from is not None or column.mappings:
        inspections += [
            _COLOURED_TEXT,
            m.DynamicConfigValue("thresholds", steps(column.bad_from).build()),
            m.DynamicConfigValue("mappings", list(column.mappings)),
        ]
    return [*inspections, _row_link(column.leads_to)] if column.leads_to else inspections


def _row_link(page: Page) -> m.DynamicConfigValue:
    address = url(page, "var-run=${__data.fields.Run}", "${__url_time_range}")
    return m.DynamicConfigValue("links", [{"title": page.value, "url": address}])


def _trace_link() -> m.DynamicConfigValue:
    """The data source's own link reads a hidden field, and is empty in a transformed table."""
    query = {"refId": "A", "queryType": "traceql", "query": "${__value.raw}"}
    pane = {
        "datasource": TEMPO.uid,
        "queries": [query | {"datasource": {"type": "tempo", "uid": TEMPO.uid}}],
        "range": {"from": "${__from}", "to": "${__to}"},
        "panelsState": {"trace": {"spanId": f"${{__data.fields.{_SPAN_ID}}}"}},
    }
    # Grafana fills in only variables that are not percent-encoded.
    parts = re.split(r"(\$\{[\w.]+\})", json.dumps({"trace": pane}, separators=(",", ":")))
    panes = "".join(part if part.startswith("$") else quote(part, safe="") for part in parts)
    address = f"/explore?schemaVersion=1&panes={panes}"
    return m.DynamicConfigValue("links", [{"title": _OPEN_TRACE, "url": address}])


def _hidden(hidden: bool) -> list[m.DynamicConfigValue]:
    """Newer releases of Grafana have the second name for it."""
    return [m.DynamicConfigValue(name, hidden) for name in ("custom.hidden", "custom.hideFrom.viz")]


def _unit_of(attribute: str) -> str | None:
    """None for text."""
    return "s" if attribute.startswith(r.SECONDS) else _UNITS.get(attribute)


def _organize(headings: Mapping[str, str], unwanted: Sequence[str]) -> m.DataTransformerConfig:
    options = {
        "renameByName": headings,
        "indexByName": {field: position for position, field in enumerate(headings)},
        "excludeByName": dict.fromkeys(unwanted, True),
    }
    return m.DataTransformerConfig("organize", options=options)
