"""Graphs, numbers and bars from Prometheus."""

from collections.abc import Iterable, Mapping
from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, timeseries
from grafana_foundation_sdk.builders import dashboard as b
from grafana_foundation_sdk.models import common as c
from grafana_foundation_sdk.models import dashboard as m

from dashboards.board import PROMETHEUS
from dashboards.promql import label
from otel_tune.model.events import Status
from otel_tune.model.profile import Category
from otel_tune.telemetry import registry as r
from otel_tune.timeline.phases import Phase

# The same on every graph: green is work, and red is what to look into.
COLOURS: dict[str, str] = {
    Status.PENDING: "yellow",
    Status.RUNNING: "green",
    Status.PAUSED: "purple",
    Status.TERMINATED: "blue",
    Status.ERROR: "red",
    Phase.QUEUED: "yellow",
    Phase.STARTING: "orange",
    Phase.SETUP: "super-light-orange",
    Phase.TRAINING: "green",
    Phase.SAVING: "blue",
    Phase.RESTORING: "super-light-blue",
    Phase.WAITING: "red",
    Phase.PAUSED: "purple",
    Phase.STOPPING: "gray",
    Category.COMPUTE: "green",
    Category.DATA_LOADING: "orange",
    Category.COMMUNICATION: "purple",
    Category.CHECKPOINT_WRITING: "blue",
    Category.LOGGING: "yellow",
    Category.IMPORTING: "super-light-orange",
    Category.WAITING: "gray",
    r.ON_A_CORE: "green",
    r.WAITING_FOR_CORE: "red",
    r.BLOCKED: "gray",
}


def legend(attribute: str) -> str:
    return f"{{{{{label(attribute)}}}}}"


def query(expression: str, position: int = 0) -> prometheus.Dataquery:
    ref_id = ascii_uppercase[position]
    return prometheus.Dataquery().datasource(PROMETHEUS).ref_id(ref_id).expr(expression)


def graph(
    title: str,
    description: str,
    unit: str,
    series: Mapping[str, str],
    *,
    stacked: bool = False,
    exemplars: bool = False,
    from_zero: bool = True,
) -> timeseries.Panel:
    """`series` has an expression for each legend."""
    stacking = c.StackingMode.NORMAL if stacked else c.StackingMode.NONE
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .unit(unit)
        .fill_opacity(60 if stacked else 10)
        .stacking(common.StackingConfig().mode(stacking))
        .legend(common.VizLegendOptions().show_legend(True).placement(c.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(c.TooltipDisplayMode.MULTI))
    )
    if from_zero:
        panel.min(0)
    for position, (name, expression) in enumerate(series.items()):
        target = query(expression, position).range().legend_format(name)
        # Exemplars belong to the histogram, so a second query would repeat them.
        panel.with_target(target.exemplar(exemplars and position == 0))
    return panel


def coloured(panel: timeseries.Panel, names: Iterable[str]) -> timeseries.Panel:
    for name in names:
        colour = m.FieldColor(m.FieldColorModeId.FIXED, COLOURS[name])
        panel.override_by_name(str(name), [m.DynamicConfigValue("color", colour)])
    return panel


def steps(bad_from: float | None) -> b.ThresholdsConfig:
    bad = [] if bad_from is None else [m.Threshold(bad_from, "red")]
    calm = m.Threshold(None, "text")
    return b.ThresholdsConfig().mode(m.ThresholdsMode.ABSOLUTE).steps([calm, *bad])


def number(
    title: str, description: str, unit: str, expression: str, *, bad_from: float | None = None
) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .unit(unit)
        .no_value("none")
        .thresholds(steps(bad_from))
        .graph_mode(c.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(expression).instant())
    )


def bars(title: str, description: str, unit: str, name: str, expression: str) -> bargauge.Panel:
    return (
        bargauge.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .unit(unit)
        .min(0)
        .color_scheme(b.FieldColor().mode(m.FieldColorModeId.FIXED).fixed_color("blue"))
        .orientation(c.VizOrientation.HORIZONTAL)
        .display_mode(c.BarGaugeDisplayMode.BASIC)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(f"sort_desc({expression})").instant().legend_format(name))
    )
