"""Real Tune runs, seen through the real Collector, Jaeger and Prometheus. scene.py has the plot."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path

import pytest

from otel_tune.model.ids import trial_root
from tests.support.scripts import Workspace

from . import alerts, grafana, traceql
from .scene import Scene
from .servers import Stack, StatsSample, wait_for

pytestmark = pytest.mark.ray

ENDED, SILENT, RUNNING = 0, 1, 2
# The troubled run has no real GPU, leaks no actor, wastes no steps and is not asked to end trials.
# test_built_runs.py has runs that fill these.
MAY_BE_FLAT = {
    "processes: GPU by role",
    "processes: GPU memory by role",
    "processes: Stray actors",
    "stalls: Ended by otel-tune",
    "experiment: Diverged trials",
}
WITHOUT_SPANS = {
    "stalls: Actions",
    "trials: Diverged trials",
    "trials: Trials that took steps again",
}
# There is no forecast while a trial hangs.
FORECAST = "ray_tune_experiment_remaining"


def panels(source: str) -> list[grafana.Panel]:
    """These runs have no sections and load no data. test_built_runs.py fills Inside steps."""
    return [panel for panel in grafana.panels(source) if panel.board != "steps"]


@pytest.fixture(scope="module")
def scene(bin_dir: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Scene]:
    stack = Stack(bin_dir, tmp_path_factory.mktemp("stack"))
    try:
        stack.start()
        with Workspace(tmp_path_factory.mktemp("runs")) as workspace:
            played = Scene(stack, workspace)
            played.play()
            yield played
    finally:
        stack.kill()


def shown(
    scene: Scene, panel: grafana.Panel, runs: list[str], at: float
) -> list[list[StatsSample]]:
    """What each of a panel's queries returns."""
    prometheus, queries = scene.stack.prometheus, panel.queries(run=runs)
    if panel.is_graph:
        answers = [prometheus.history(query, scene.began, at, step=1) for query in queries]
    else:
        answers = [prometheus.query(query, at) for query in queries]
    return [[sample for sample in answer if math.isfinite(sample.value)] for answer in answers]


def values(scene: Scene, panel: str, run: str, at: float) -> list[float]:
    return [sample.value for sample in shown(scene, grafana.panel(panel), [run], at)[0]]


def demo_trial(scene: Scene, width: int) -> tuple[str, str]:
    """Its id, and its trace's."""
    trials = scene.workspace.report(scene.demo)["trials"]
    [trial_id] = [trial["id"] for trial in trials if trial["config"]["width"] == width]
    return trial_id, f"{trial_root(scene.demo, trial_id).trace_id:032x}"


# Jaeger


def test_jaeger_finds_a_trial_by_id(scene: Scene) -> None:
    trial_id, trace_id = demo_trial(scene, width=96)

    tags = json.dumps({"ray.tune.trial.id": trial_id})

    assert list(scene.stack.jaeger.search(operation="tune.trial", tags=tags)) == [trace_id]


def test_jaeger_finds_a_trial_by_hyperparameters(scene: Scene) -> None:
    tags = json.dumps({"ray.tune.config.width": "128", "ray.tune.config.lr": "0.01"})

    assert list(scene.stack.jaeger.search(tags=tags)) == [demo_trial(scene, width=128)[1]]


def test_jaeger_finds_a_trial_that_is_still_hanging_with_its_stack(scene: Scene) -> None:
    [(stall, spans)] = [
        (span, spans)
        for spans in scene.stalls_while_hanging.values()
        for span in spans
        if span.get("code.function.name") == "wait_for_ever"
    ][-1:]

    assert (stall["name"], stall["ray.tune.config.role"]) == ("tune.trial.stall", "hangs")
    assert "in wait_for_ever\n  threading.Event().wait()" in stall["code.stacktrace"]
    assert "tune.trial" not in {span["name"] for span in spans}
    started = [span for span in spans if span["name"] == "tune.trial.process.started"]
    assert stall["ray.tune.evidence.held_up_pid"] in {s["ray.tune.worker.pid"] for s in started}


def test_no_span_is_lost_while_the_collector_is_down(scene: Scene) -> None:
    assert scene.built_by_end_of_outage
    assert scene.built_by_end_of_outage <= {span.span_id for span in scene.spans_before_export}


@pytest.mark.parametrize("backend", ["jaeger", "tempo_receiver"])
def test_a_replay_has_the_very_spans_that_the_live_run_sent(scene: Scene, backend: str) -> None:
    fields = ("traceId", "spanId", "parentSpanId", "name", "startTimeUnixNano")
    replayed = {tuple(map(span.get, fields)) for span in scene.recorded_spans(scene.demo)}

    def live() -> set[tuple[str | None, ...]]:
        spans = scene.spans(scene.demo, getattr(scene.stack, backend))
        return {tuple(span.raw.get(field) or None for field in fields) for span in spans}

    wait_for(lambda: len(live()) >= len(replayed), "the demo's last spans")
    assert live() == replayed


def test_exporting_a_killed_run_closes_and_marks_what_was_open(scene: Scene) -> None:
    def cut_short() -> set[tuple[str, str | None]]:
        spans = [s for s in scene.spans(scene.troubled) if s.attributes.get("ray.tune.cut_short")]
        return {(span.name, span.attributes.get("ray.tune.config.role")) for span in spans}

    expected = {("tune.experiment", None), ("tune.trial", "hangs"), ("tune.trial.step", None)}

    assert "tune.experiment" not in {span.name for span in scene.spans_before_export}
    wait_for(lambda: expected <= cut_short(), "the spans that were open")


# Tempo's views


@pytest.mark.parametrize(
    "panel", [p for p in panels("tempo") if str(p) not in WITHOUT_SPANS], ids=str
)
def test_a_view_names_only_what_one_real_span_carries(scene: Scene, panel: grafana.Panel) -> None:
    [query] = panel.queries(run=scene.demo, stuck=scene.demo)
    view = traceql.parse(query)
    spans = scene.spans(scene.demo) + scene.spans(scene.troubled)
    carried = [set(span.attributes) for span in spans if span.name == view.span_name]

    missing = [(view.matched | view.selected) - names for names in carried]

    assert min(missing, key=len) == set()


# Prometheus


@pytest.mark.parametrize("panel", panels("prometheus"), ids=str)
def test_a_troubled_run_fills_the_panel(scene: Scene, panel: grafana.Panel) -> None:
    answers = shown(scene, panel, [scene.troubled], scene.both_going)
    queries = panel.queries(run=[scene.troubled])
    answers = [each for query, each in zip(queries, answers, strict=True) if FORECAST not in query]
    above_zero = [any(sample.value > 0 for sample in answer) for answer in answers]

    assert all(answers)
    if str(panel) in MAY_BE_FLAT:
        return
    if str(panel) == "experiment: Suspended":  # This run never is.
        above_zero = [not above for above in above_zero]
    # A brief phase may fall between two scrapes, and leave one line of a graph flat.
    assert any(above_zero) if panel.is_graph else all(above_zero)


@pytest.mark.parametrize("title", ["Samples", "Time by category", "Time by thread state"])
def test_a_real_runs_profile_reaches_the_dashboard(scene: Scene, title: str) -> None:
    assert sum(values(scene, f"steps: {title}", scene.demo, scene.demo_finished)) > 0


def test_legends_and_columns_name_labels_that_the_queries_return(scene: Scene) -> None:
    for panel in panels("prometheus"):
        answers = shown(scene, panel, [scene.troubled], scene.both_going)
        returned = {label for answer in answers for sample in answer for label in sample.labels}

        assert panel.labels_shown() <= returned, panel


def test_the_landing_page_says_which_run_is_stuck_and_what_holds_its_driver(scene: Scene) -> None:
    runs, at = [scene.troubled, scene.demo], scene.both_going
    drivers = grafana.panel("fleet: Is the driver backlogged, and by what?")

    [busiest], _ = shown(scene, drivers, [scene.troubled], at)
    stuck = grafana.options(scene.stack.prometheus, "fleet", "stuck", {"run": runs}, at)

    assert busiest.labels["ray_tune_driver_culprit"] == "Upload.on_trial_result"
    assert scene.troubled in stuck


def test_an_exemplar_leads_from_a_graph_to_a_span(scene: Scene) -> None:
    query, _ = grafana.panel("backlog: Backlog wait").queries(run=scene.demo)
    names = {(span.trace_id, span.span_id): span.name for span in scene.spans(scene.demo)}

    exemplars = scene.stack.prometheus.exemplars(query)

    led_to = {names[e.labels["trace_id"], e.labels["span_id"]] for e in exemplars}
    assert led_to == {"tune.trial.waiting_for_driver"}


def test_two_drivers_with_one_experiment_name_stay_apart(scene: Scene) -> None:
    prometheus, at = scene.stack.prometheus, scene.demo_finished
    table = shown(scene, grafana.panel("fleet: Runs"), [scene.troubled, scene.demo], at)

    offered = grafana.options(prometheus, "experiment", "run", {"experiment": "demo"}, at)

    assert offered == [scene.demo, scene.troubled]
    trials = {row.labels["ray_tune_run_id"]: row.value for row in table[4]}
    assert trials == {scene.demo: 6, scene.troubled: 5}
    for run in offered:
        assert values(scene, "experiment: State", run, scene.both_going) == [RUNNING]


def test_a_troubled_run_raises_the_stall_and_backlog_alerts(scene: Scene) -> None:
    holding = alerts.holding(scene.stack.prometheus, scene.troubled, scene.both_going)

    assert holding == {"TuneTrialStalled", "TuneDriverBacklog"}


def test_a_stopped_collector_raises_its_alert(scene: Scene) -> None:
    prometheus, down = scene.stack.prometheus, alerts.RULES["TuneCollectorDown"]

    assert prometheus.query(down, scene.collector_down)
    assert not prometheus.query(down, scene.both_going)


def assert_not_stuck(scene: Scene, run: str, at: float) -> None:
    for panel in ("fleet: Stalled trials", "stalls: Stalled now", "stalls: Oldest open step"):
        assert values(scene, panel, run, at) == []
    assert grafana.options(scene.stack.prometheus, "fleet", "stuck", {"run": run}, at) == []


def test_a_finished_run_stops_alerting_at_once_and_keeps_its_findings(scene: Scene) -> None:
    at = scene.demo_finished

    assert_not_stuck(scene, scene.demo, at)
    for moment in (at, at + 600):
        assert alerts.holding(scene.stack.prometheus, scene.demo, moment) == set()
        assert values(scene, "experiment: State", scene.demo, moment) == [ENDED]
        assert values(scene, "experiment: Findings", scene.demo, moment)


def test_a_killed_run_looks_silent_and_not_stuck(scene: Scene) -> None:
    at = scene.killed_and_stale

    assert_not_stuck(scene, scene.troubled, at)
    assert alerts.holding(scene.stack.prometheus, scene.troubled, at) <= {"TuneDriverSilent"}
    assert values(scene, "experiment: State", scene.troubled, at) == [SILENT]


def test_exporting_a_killed_run_ends_it(scene: Scene) -> None:
    assert_not_stuck(scene, scene.troubled, scene.exported)
    assert values(scene, "experiment: State", scene.troubled, scene.exported) == [ENDED]
    for moment in (scene.exported, scene.exported + 120):
        assert alerts.holding(scene.stack.prometheus, scene.troubled, moment) == set()
