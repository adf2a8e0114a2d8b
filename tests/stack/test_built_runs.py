"""Runs that take hours, built without Ray, and sent to the real servers."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
import requests

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.evidence import RecordedEvidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStacks, ThreadStack
from otel_tune.model.ids import experiment_root, trial_root
from otel_tune.model.nested import Role, Usage
from otel_tune.model.profile import Purpose, Scope, SectionRun, Stage
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.export.destinations import Destination
from otel_tune.telemetry.export.endpoint import HTTP, read_endpoint
from otel_tune.telemetry.export.send_queue import SendQueue
from otel_tune.telemetry.export.transport import open_transport
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.sdk.pipeline import Pipeline
from otel_tune.timeline.timeline import Timeline
from tests.support.profile_story import profile, profiled_steps
from tests.support.scripts import Workspace
from tests.support.search_stories import LOSS, diverging, falling, high_rates_diverge
from tests.support.story import STACK, Story, TrialStory
from tests.support.tree_story import WorkerStory, train_workers, waiting_for

from . import alerts, grafana, traceql
from .servers import CONFIG, Stack, http_get, wait_for

NewStack = Callable[..., Stack]

UI = json.loads((CONFIG / "jaeger-ui.json").read_text())
MENU = {item["label"]: item["url"] for item in UI["menu"][0]["items"]}
LINKS = {pattern["key"]: pattern["url"] for pattern in UI["linkPatterns"]}

RUN = "a11ce0000001"
ODD_NAME = 'a "b" \\d+ (c|.*) `é` {x} $run'
TRIALS = ["healthy", "stalled", "failed", "long", "waiting", "saving", "nested", "loads", "sleeps"]
TRIALS += ["ended", "diverges", "redoes"]
TRACES = {f"{experiment_root(RUN).trace_id:032x}": "experiment"} | {
    f"{trial_root(RUN, f't{number:05d}').trace_id:032x}": role for number, role in enumerate(TRIALS)
}
FOUND_BY = {
    "Stalled trials": {"stalled"},
    "Trials that otel-tune ended or gave up on": {"ended"},
    "Failed trials": {"failed", "ended"},
    "Diverged trials": {"diverges"},
    "Trials with actors or child processes": {"nested"},
    "Trials over 10 min": {"long"},
    "Waits for the driver over 1 s": {"waiting"},
    "Saves over 5 s": {"saving"},
    "Steps that mostly load data": {"loads"},
    "Steps that mostly wait": {"sleeps"},
    "Trials with sections": {"loads"},
    "By hyperparameter (add a tag: ray.tune.config.lr=0.01)": set(TRIALS),
    "Experiments with findings": {"experiment"},
    "All experiments": {"experiment"},
}
LOADS = [("train:30 load:12", Purpose.LOADER, 1.5), ("train:31 fit:20", Purpose.COMPUTE, 0.5)]
SLEEPS = [("train:32 poll:40 time.sleep", Purpose.WAITING, 2.0)]
STACKS = (ProcessStacks("trial t00009", "node-0", 1000, (ThreadStack("Thread-1", STACK),)),)
SECTIONS = (SectionRun("load", 0.0, 1.5), SectionRun(ODD_NAME, 1.5, 0.0))


def add_a_tree(trial: TrialStory) -> None:
    """Ranks under a controller, a loader under a rank, and a pooled worker under an actor."""
    own = WorkerStory(trial, Role.TRIAL, "")
    controller = WorkerStory(trial, Role.CONTROLLER, "TrainController", parent=own)
    ranks = [WorkerStory(trial, Role.RANK, parent=controller, ordinal=n) for n in range(2)]
    actor = WorkerStory(trial, parent=own)
    began = trial.at
    trial.steps(1, 1.0)
    WorkerStory(trial, Role.FORKED, "python", parent=ranks[1])
    WorkerStory(trial, Role.TASK, "score", parent=actor).ran("score", trial.at, trial.at + 0.5)
    WorkerStory(trial, Role.TASK, "plot", parent=own).ran("plot", trial.at, trial.at + 0.5)
    actor.ran("Rollouts.sample", began, trial.at, calls=4)
    trial.steps(3, 1.0).end()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Workspace]:
    start = {"run_id": RUN, "started_unix": time.time() - 6 * 3600}
    story = Story(({"CPU": 12.0},), beat=5.0, start=start, name=ODD_NAME, **LOSS)
    healthy, stalled, failed, long, waiting, saving, nested, loads, sleeps, ended = (
        story.trial(role=role).begin().steps(3, 1.0) for role in TRIALS[:-2]
    )
    story.trial(role="diverges").begin().reports(diverging()).end()
    redoes = story.trial(role="redoes").begin()
    redoes.reports(falling(1.0, 10)).pause().resume().reports(falling(1.0)).end()
    healthy.call(e.Call.SAVE, 1.0).steps(9, 1.0, wait=0.1).end()
    stalled.send().seen(60, still_for=60, deadlocked=True).answer(90).end()
    failed.send().wait(1.0).fail()
    long.steps(700, 1.0).end()
    waiting.steps(1, 1.0, wait=3.0).end()
    saving.call(e.Call.SAVE, 8.0).end()
    add_a_tree(nested)
    profiled_steps(loads, 3, LOADS, sections=SECTIONS).end()
    profiled_steps(sleeps, 3, SLEEPS).end()
    ended.send().wait(1.0).killed(retry=False, stacks=STACKS)
    with Workspace(tmp_path_factory.mktemp("runs")) as workspace:
        story.write(workspace.runs)
        yield workspace


@pytest.fixture(scope="module")
def exported(stack: Stack, recorded: Workspace) -> Stack:
    done = recorded.cli("export", "--endpoint", stack.collector.http_url)
    assert done.returncode == 0, done.stderr
    sent = int(done.stderr.split()[1].replace(",", ""))
    wait_for(lambda: sum(len(stack.jaeger.trace(t)) for t in TRACES) == sent, "every span")
    return stack


def follow(stack: Stack, url: str) -> set[str]:
    """Where an address in Jaeger's UI leads."""
    parts = urlsplit(url)
    if parts.path == "/search":
        return {TRACES[found] for found in stack.jaeger.search(**dict(parse_qsl(parts.query)))}
    return {TRACES[span.trace_id] for span in stack.jaeger.trace(parts.path.split("/trace/")[1])}


def click(stack: Stack, role: str, span_name: str, tag: str) -> set[str]:
    [trace_id] = [trace_id for trace_id in TRACES if TRACES[trace_id] == role]
    tags = next(s.attributes for s in stack.jaeger.trace(trace_id) if s.name == span_name)
    assert tag in tags
    return follow(stack, re.sub(r"#\{(.*?)\}", lambda key: quote(tags[key[1]]), LINKS[tag]))


@pytest.mark.parametrize("label", MENU)
def test_a_saved_search_finds_what_it_says_and_nothing_else(exported: Stack, label: str) -> None:
    assert follow(exported, MENU[label]) == FOUND_BY[label]


def test_links_lead_from_a_trial_to_its_experiment_and_back(exported: Stack) -> None:
    assert click(exported, "failed", "tune.trial", "ray.tune.experiment.trace_id") == {"experiment"}
    assert click(exported, "long", "tune.trial.step", "ray.tune.experiment.name") == {"experiment"}
    assert click(exported, "experiment", "tune.experiment", "ray.tune.run.id") == set(TRIALS)
    assert click(exported, "saving", "tune.trial.saving", "ray.tune.trial.id") == {"saving"}


def test_jaeger_has_no_warning_to_put_on_any_span(exported: Stack) -> None:
    traces = [http_get(f"{exported.jaeger.url}/api/traces/{t}").json()["data"][0] for t in TRACES]

    warned = {span["operationName"] for t in traces for span in t["spans"] if span["warnings"]}

    assert warned == set()


def test_nested_spans_arrive_under_their_parents(exported: Stack) -> None:
    [trace_id] = [trace_id for trace_id in TRACES if TRACES[trace_id] == "nested"]
    spans = exported.jaeger.trace(trace_id)
    titles = {span.span_id: span.attributes.get(r.PROCESS_TITLE, span.name) for span in spans}

    def parents(name: str, key: str) -> dict[str, str]:
        return {s.attributes[key]: titles[s.raw["parentSpanId"]] for s in spans if s.name == name}

    processes = parents(r.TRIAL_PROCESS, r.PROCESS_TITLE)

    assert processes == {
        "Train controller": "tune.trial",
        "rank 0": "Train controller",
        "rank 1": "Train controller",
        "forked child": "rank 1",
        "actor Rollouts": "tune.trial",
    }
    assert parents(r.PROCESS_STARTED, r.PROCESS_TITLE) == {title: title for title in processes}
    assert parents(r.TRIAL_TASK, r.TASK_NAME) == {
        "Rollouts.sample": "actor Rollouts",
        "score": "actor Rollouts",
        "plot": "tune.trial",
    }


def test_the_tables_of_steps_and_sections_name_what_their_spans_carry(exported: Stack) -> None:
    [trace_id] = [trace_id for trace_id in TRACES if TRACES[trace_id] == "loads"]
    spans = exported.jaeger.trace(trace_id)
    tables = [panel for panel in grafana.panels("tempo") if panel.board == "steps"]

    for panel in tables:
        view = traceql.parse(*panel.queries(run=RUN))
        carried = [set(span.attributes) for span in spans if span.name == view.span_name]
        assert sum(view.matched | view.selected <= names for names in carried) >= 3, panel
    assert tables


def test_the_table_of_actions_names_what_their_spans_carry(exported: Stack) -> None:
    view = traceql.parse(*grafana.panel("stalls: Actions").queries(run=RUN))
    spans = exported.jaeger.trace(f"{experiment_root(RUN).trace_id:032x}")

    [action] = [span for span in spans if span.name == view.span_name]

    assert view.matched | view.selected <= set(action.attributes)


@pytest.mark.parametrize(
    ("title", "role"), [("Diverged trials", "diverges"), ("Trials that took steps again", "redoes")]
)
def test_a_table_of_wasted_trials_fits_only_its_own(exported: Stack, title: str, role: str) -> None:
    view = traceql.parse(*grafana.panel(f"trials: {title}").queries(run=RUN))
    spans = [span for trace_id in TRACES for span in exported.jaeger.trace(trace_id)]

    fitting = [s for s in spans if view.matched | view.selected <= set(s.attributes)]

    assert [(TRACES[span.trace_id], span.name) for span in fitting] == [(role, view.span_name)]


def test_jaeger_has_the_runs_split_and_finds_it_by_a_hotspot(exported: Stack) -> None:
    tags = json.dumps({r.RUN_ID: RUN, r.FUNCTION: "poll"})

    [spans] = exported.jaeger.search(operation=r.EXPERIMENT, tags=tags).values()

    [root] = [span for span in spans if span["name"] == r.EXPERIMENT]
    assert root["ray.tune.profile.share.data_loading"] == 0.375


def test_the_tables_of_processes_and_stalls_name_what_a_killed_runs_spans_carry(
    new_stack: NewStack, tmp_path: Path
) -> None:
    run, own = "a11ce0000003", new_stack(jaeger_only=True)
    own.start()
    story = Story(start={"run_id": run, "started_unix": time.time() - 3600})
    trial = story.trial().begin().steps(3, 1.0)
    actor = WorkerStory(trial, parent=WorkerStory(trial, Role.TRIAL, ""))
    trial.send().seen(60, still_for=60.0, **waiting_for(actor))
    actor.in_a_call(trial.at, still_for=60.0, deadlocked=True)
    with Workspace(tmp_path) as workspace:
        story.write(workspace.runs, 100)
        done = workspace.cli("export", "--endpoint", own.collector.http_url)
    assert done.returncode == 0, done.stderr
    sent = int(done.stderr.split()[1].replace(",", ""))
    wait_for(lambda: len(own.jaeger.spans("ray-tune")) == sent, "every span")
    tables = [panel for panel in grafana.panels("tempo") if panel.board == "processes"]

    for panel in [*tables, grafana.panel("stalls: Stalls, with their stacks")]:
        view = traceql.parse(*panel.queries(run=run))
        *_, span = (s for s in own.jaeger.spans("ray-tune") if s.name == view.span_name)
        assert view.matched | view.selected <= set(span.attributes), panel


def test_an_odd_experiment_name_is_only_text_to_the_pickers(exported: Stack) -> None:
    def runs(name: str) -> list[str]:
        return grafana.options(exported.prometheus, "experiment", "run", {"experiment": name})

    query = grafana.variables("experiment")["experiment"]["query"]
    metric, label = re.findall(r"ray_tune_\w+", query)

    assert wait_for(lambda: runs(ODD_NAME), "the run to be scraped") == [RUN]
    assert ODD_NAME in exported.prometheus.api(f"label/{label}/values", **{"match[]": metric})
    assert runs(".*") == []


def test_the_collector_takes_the_json_of_every_signal(
    recorded: Workspace, new_stack: NewStack
) -> None:
    own = new_stack(jaeger_only=True)
    own.start()

    with requests.Session() as session:
        session.trust_env = False
        for signal in ("traces", "metrics", "logs"):
            for line in recorded.cli("export", "-o", "-", "--signal", signal).stdout.splitlines():
                url = f"{own.collector.http_url}/v1/{signal}"
                response = session.post(url, line, headers={"Content-Type": "application/json"})
                assert response.ok, response.text
        metrics = session.get(f"http://{own.collector.metrics_address}/metrics").text

    wait_for(lambda: {TRACES[t] for t in own.jaeger.search()} == set(TRACES.values()), "traces")
    wait_for(lambda: "next_batch" in own.collector.log(), "the stall's log record")
    assert RUN in metrics


def test_export_straight_to_jaeger_says_that_it_takes_only_traces(
    recorded: Workspace, new_stack: NewStack
) -> None:
    jaeger = new_stack().jaeger
    jaeger.start()
    options = ("export", "--protocol", "grpc", "--endpoint", f"http://{jaeger.otlp_address}")

    everything, traces = recorded.cli(*options), recorded.cli(*options, "--signal", "traces")

    assert (everything.returncode, traces.returncode) == (1, 0)
    assert "pass --signal traces" in everything.stderr
    assert set(jaeger.search()) == set(TRACES)


def test_export_to_jaegers_web_port_is_a_failure(stack: Stack, recorded: Workspace) -> None:
    done = recorded.cli("export", "--endpoint", stack.jaeger.url)

    assert done.returncode == 1
    assert "is not an OTLP endpoint" in done.stderr


@contextmanager
def gauges_to(stack: Stack, story: Story) -> Iterator[Callable[..., None]]:
    """Gives a function that sends a timeline's metrics, as a live run does."""
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": stack.collector.http_url}
    transport = open_transport(read_endpoint("metrics", HTTP, environment, pytest.fail))
    queue = SendQueue("metrics", transport, lambda _, reply: pytest.fail(reply.reason))
    pipeline = Pipeline(story.start, {"metrics": Destination()}, {"metrics": queue})

    def send(timeline: Timeline, findings: list[Finding] | None = None) -> None:
        pipeline.show(Gauges(timeline).read(findings or diagnose(timeline), 0, {}))
        assert pipeline.flush("metrics")

    try:
        yield send
    finally:
        transport.close()


def test_the_graphs_of_processes_add_up_each_role(stack: Stack) -> None:
    run = "a11ce0000004"
    story = Story(start={"run_id": run})
    trial = story.trial().begin().steps(20, 1.0)
    _, ranks = train_workers(trial, 2)
    for rank in ranks:
        rank.seen(25.0, usage=Usage(2.0, 0.0, 300, 0.75, 4000))
        rank.seen(35.0, usage=Usage(12.0, 0.0, 300, 0.75, 4000))
    story.tell(e.StraysCounted(25.0, {"Cache": 3}))

    def shown(title: str) -> dict[str | None, float]:
        [query] = grafana.panel(f"processes: {title}").queries(run=run)
        return {
            s.labels.get("ray_tune_process_role"): s.value for s in stack.prometheus.query(query)
        }

    with gauges_to(stack, story) as send:
        send(story.play(until=30))
        counts = wait_for(lambda: shown("Processes by role"), "the first scrape")
        send(story.play(until=40))
        wait_for(lambda: shown("CPU by role").get("rank"), "the ranks' CPU time to rise")

    assert counts == {"controller": 1, "rank": 2}
    assert shown("CPU by role")["controller"] == 0
    assert shown("Memory by role")["rank"] == 600
    assert shown("GPU by role") == {"controller": 0, "rank": 1.5}
    assert shown("GPU memory by role") == {"controller": 0, "rank": 8000}
    assert shown("Stray actors") == {None: 3}


def inside_steps(
    stack: Stack, title: str, at: float | None = None, target: int = 0, **chosen: str
) -> dict[str, float]:
    """A panel's values, by the labels that it shows."""
    panel = grafana.panel(f"steps: {title}")
    samples = stack.prometheus.query(panel.queries(**chosen)[target], at)
    labels = sorted(panel.labels_shown())
    return {" ".join(s.labels[label] for label in labels): round(s.value, 6) for s in samples}


def test_inside_steps_shows_one_scopes_steps_in_every_panel(stack: Stack) -> None:
    run = "a11ce0000005"
    story = Story(start={"run_id": run})
    trial = story.trial().begin()
    profile(trial, [("setup:3", Purpose.IMPORTING, 7.0)], stage=Stage.SETUP)
    profiled_steps(trial, 8, LOADS, stage=Stage.EARLY, sections=SECTIONS)
    profiled_steps(trial, 2, SLEEPS)
    profile(trial, [("augment:7", Purpose.COMPUTE, 90.0)], scope=Scope.CHILDREN)
    shown = partial(inside_steps, stack, run=run)

    with gauges_to(stack, story) as send:
        send(story.play())
    wait_for(lambda: shown("Samples"), "the first scrape")

    assert shown("Samples") == {"": 800}
    assert shown("Loading data") == {"": 0.6}
    assert shown("Waiting for a core") == {"": 0}
    assert shown("Time by category") == {"data_loading": 12, "compute": 4, "waiting": 4}
    assert shown("Time by category, as it changes") == {
        "data_loading": 0.6,
        "compute": 0.2,
        "waiting": 0.2,
    }
    assert shown("Time by thread state") == {"running": 16, "waiting_for_core": 0, "blocked": 4}
    assert shown("Time by thread state, as it changes")["blocked"] == 0.2
    assert shown("Time by section") == {"load": 12, ODD_NAME: 0}
    assert shown("Top functions") == {
        "/app/train.py load": 12,
        "/app/train.py fit": 4,
        "/app/train.py poll": 4,
    }
    assert shown("Time by stage")["importing setup"] == 7
    assert shown("Time by stage", target=1) == {
        "importing setup": 1,
        "data_loading early": 0.75,
        "compute early": 0.25,
        "waiting late": 1,
    }
    assert shown("Time by category", scope="children") == {"compute": 90}
    assert shown("Loading data", scope="children") == {"": 0}
    assert shown("Loading data", scope="ranks") == {}
    assert shown("Loading data", time.time() + 1800) == {"": 0.6}


def test_the_graph_of_categories_forgets_what_came_before_its_window(stack: Stack) -> None:
    run = "a11ce0000006"
    story = Story(start={"run_id": run})
    trial = profiled_steps(story.trial().begin(), 5, LOADS)
    profiled_steps(profiled_steps(trial.wait(5), 1, LOADS), 1, SLEEPS)
    totals = partial(inside_steps, stack, "Time by category", run=run)

    with gauges_to(stack, story) as send:
        send(story.play(until=12))
        wait_for(totals, "the first scrape")
        between = time.time()
        send(story.play())
        wait_for(lambda: "waiting" in totals(), "the second scrape")
    [query] = grafana.panel("steps: Time by category, as it changes").queries(run=run)
    now = time.time()

    recent = stack.prometheus.query(query.replace("10m", f"{(now - between) * 1000:.0f}ms"), now)

    shares = {sample.labels["ray_tune_profile_category"]: sample.value for sample in recent}
    assert shares == {"data_loading": 0.375, "compute": 0.125, "waiting": 0.5}


def test_findings_from_the_profile_reach_the_tables_and_their_alert(stack: Stack) -> None:
    run, kinds = "a11ce0000007", ["slow_input", "over_reserved", "trial_slowing", "lock_contention"]
    story = Story(start={"run_id": run})
    evidence = RecordedEvidence({})
    findings = [
        Finding(e.Kind(kind), e.Severity.WARNING, "", "", (), evidence=evidence, lost_seconds=60.0)
        for kind in [*kinds, "slow_ramp"]
    ]

    def rows(query: str) -> set[str]:
        samples = [s for s in stack.prometheus.query(query) if s.labels["ray_tune_run_id"] == run]
        return {sample.labels["ray_tune_finding_kind"] for sample in samples if sample.value > 0}

    with gauges_to(stack, story) as send:
        send(story.play(until=100), findings)

    assert wait_for(lambda: rows(alerts.RULES["TuneTrialsWasteTime"]), "the alert") == set(kinds)
    assert rows(*grafana.panel("steps: Findings").queries(run=run)) == set(kinds)
    for board in ("fleet", "experiment"):
        assert rows(*grafana.panel(f"{board}: Findings").queries(run=run)) == {*kinds, "slow_ramp"}


def test_a_wasted_search_fills_its_panels_and_raises_its_alert(stack: Stack) -> None:
    story = high_rates_diverge()
    run = story.start.run_id

    def shown(title: str) -> list[float]:
        [query] = grafana.panel(f"experiment: {title}").queries(run=run)
        return [sample.value for sample in stack.prometheus.query(query)]

    with gauges_to(stack, story) as send:
        send(story.play(until=62))
    wait_for(lambda: "TuneSearchWasted" in alerts.holding(stack.prometheus, run), "the alert")

    uses = shown("What the reserved resources went on")
    assert shown("Diverged trials") == [3]
    assert shown("Best value") == shown("Best value so far") == [0.0005]
    assert shown("Goodput") == [pytest.approx(max(uses) / sum(uses))]
    assert shown("Time left") == [pytest.approx(story.play().now - 62, abs=3)]


def test_a_kill_is_counted_and_raises_its_alert(stack: Stack) -> None:
    run = "a11ce0000008"
    story = Story(start={"run_id": run})
    story.trial().begin().steps(20, 1.0).send().wait(5.0).killed()
    [query] = grafana.panel("stalls: Ended by otel-tune").queries(run=run)

    def kills() -> list[float]:
        return [sample.value for sample in stack.prometheus.query(query)]

    with gauges_to(stack, story) as send:
        send(story.play(until=10))
        before = wait_for(kills, "the first scrape")
        send(story.play(until=40))
    wait_for(lambda: "TuneTrialEnded" in alerts.holding(stack.prometheus, run), "the alert")

    assert (before, kills()) == ([0], [1])


def test_a_pending_trial_alerts_and_then_its_silent_driver_does_for_a_while(stack: Stack) -> None:
    run = "a11ce0000002"
    story = Story(beat=100.0, start={"run_id": run})
    story.trial(request=e.Request(({"GPU": 1.0},)))

    with gauges_to(stack, story) as send:
        send(story.play(until=1000))

    wait_for(lambda: "TuneTrialPendingLong" in alerts.holding(stack.prometheus, run), "the alert")
    assert alerts.holding(stack.prometheus, run, time.time() + 600) == {"TuneDriverSilent"}
    assert alerts.holding(stack.prometheus, run, time.time() + 1000) == set()
