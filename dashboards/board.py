"""What all the dashboards share: pickers, links to one another, and layout."""

from collections.abc import Sequence
from enum import Enum

from grafana_foundation_sdk.builders import dashboard as b
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as m
from grafana_foundation_sdk.models.common import DataSourceRef

from dashboards import promql as q
from otel_tune.telemetry import registry as r

PROMETHEUS = DataSourceRef("prometheus", "${prometheus}")
TEMPO = DataSourceRef("tempo", "${tempo}")
GRID_WIDTH = 24

Variable = Builder[m.VariableModel]
Row = tuple[int, Sequence[Builder[m.Panel]]]
"""A height, and the panels that share the width evenly."""


class Page(Enum):
    FLEET = "Fleet"
    EXPERIMENT = "Experiment"
    STALLS = "Stalls"
    BACKLOG = "Driver backlog"
    TRIALS = "Trials"
    STEPS = "Inside steps"
    PROCESSES = "Processes"

    @property
    def uid(self) -> str:
        return f"otel-tune-{self.name.lower()}"


def board(
    page: Page, description: str, rows: Sequence[Row], variables: Sequence[Variable] = ()
) -> m.Dashboard:
    is_fleet = page is Page.FLEET
    built = (
        b.Dashboard(f"Ray Tune / {page.value}")
        .uid(page.uid)
        .description(description)
        .tags(["otel-tune"])
        .time("now-6h" if is_fleet else "now-1h", "now")
        .refresh("30s")
        .tooltip(m.DashboardCursorSync.CROSSHAIR)
        .variables([*_pickers(many_runs=is_fleet), *variables])
        .links([_link(page, other) for other in Page if other is not page])
        .build()
    )
    built.panels = list(_laid_out(rows))
    for link in built.links or ():
        # The SDK always sets this, which hides the link in a menu.
        link.placement = None  # type: ignore[assignment]
    return built


def runs_where(name: str, expression: str, experiment: str = ".*") -> b.QueryVariable:
    """The ids of the runs in a query's result, in its order."""
    return (
        b.QueryVariable(name)
        .datasource(PROMETHEUS)
        .query(f"query_result({expression})")
        .regex(f'/{q.EXPERIMENT}="{experiment}", ?{q.RUN}="(?<value>[0-9a-f]+)"/')
        .refresh(m.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(m.VariableSort.DISABLED)
    )


def everything(variable: b.QueryVariable) -> b.QueryVariable:
    return variable.multi(True).include_all(True).current(m.VariableOption(True, "All", "$__all"))


def threshold(name: str, label: str, default: str, choices: str) -> Variable:
    return (
        b.CustomVariable(name)
        .label(label)
        .values(choices)
        .current(m.VariableOption(True, default, default))
    )


LONG_WAIT = threshold("long_wait", "Waits over", "1s", "100ms,1s,10s,1m")
SLOW_SAVE = threshold("slow_save", "Saves over", "5s", "100ms,1s,5s,30s,5m")


def _pickers(*, many_runs: bool) -> list[Variable]:
    heard = q.by("max", f"last_over_time({q.name(r.HEARTBEAT)}[$__range])")
    # Grafana filters the result by name, so that the name is never part of a query.
    run = (
        runs_where("run", f"sort_desc({heard})", "${experiment:regex}")
        .label("Run")
        .description("The run last heard from comes first.")
    )
    experiment = (
        b.QueryVariable("experiment")
        .label("Experiment")
        .datasource(PROMETHEUS)
        .query(f"label_values({q.name(r.HEARTBEAT)}, {q.EXPERIMENT})")
        .refresh(m.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(m.VariableSort.ALPHABETICAL_ASC)
        .all_value(".*")
    )
    return [
        b.DatasourceVariable("prometheus").label("Metrics").type("prometheus"),
        b.DatasourceVariable("tempo").label("Traces").type("tempo"),
        everything(experiment),
        everything(run) if many_runs else run,
    ]


def url(page: Page, *parameters: str) -> str:
    """A link that keeps the data sources."""
    kept = ("${prometheus:queryparam}", "${tempo:queryparam}")
    return f"/d/{page.uid}?{'&'.join([*kept, *parameters])}"


def _link(source: Page, target: Page) -> b.DashboardLink:
    # Fleet shows many runs and the others one, so the choice of run can't cross over.
    run = () if Page.FLEET in (source, target) else ("${run:queryparam}",)
    return (
        b.DashboardLink(target.value)
        .type(m.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(url(target, "${experiment:queryparam}", *run))
        .keep_time(True)
    )


def _laid_out(rows: Sequence[Row]) -> list[m.Panel]:
    placed: list[m.Panel] = []
    top = 0
    for height, panels in rows:
        edges = [GRID_WIDTH * column // len(panels) for column in range(len(panels) + 1)]
        for column, builder in enumerate(panels):
            panel = builder.build()
            panel.id_val = len(placed) + 1
            left, right = edges[column : column + 2]
            panel.grid_pos = m.GridPos(h=height, w=right - left, x=left, y=top)
            placed.append(panel)
        top += height
    return placed
