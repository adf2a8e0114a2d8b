"""Runs that take hours, built without Ray, and sent to the real servers."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
import requests

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.model.ids import experiment_root, trial_root
from otel_tune.telemetry.export.destinations import Destination
from otel_tune.telemetry.export.endpoint import HTTP, read_endpoint
from otel_tune.telemetry.export.send_queue import SendQueue
from otel_tune.telemetry.export.transport import open_transport
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.sdk.pipeline import Pipeline
from tests.support.scripts import Workspace
from tests.support.story import Story

from . import alerts, grafana
from .servers import CONFIG, Stack, http_get, wait_for

NewStack = Callable[..., Stack]

UI = json.loads((CONFIG / "jaeger-ui.json").read_text())
MENU = {item["label"]: item["url"] for item in UI["menu"][0]["items"]}
LINKS = {pattern["key"]: pattern["url"] for pattern in UI["linkPatterns"]}

RUN = "a11ce0000001"
ODD_NAME = 'a "b" \\d+ (c|.*) `é` {x} $run'
TRIALS = ["healthy", "stalled", "failed", "long", "waiting", "saving"]
TRACES = {f"{experiment_root(RUN).trace_id:032x}": "experiment"} | {
    f"{trial_root(RUN, f't{number:05d}').trace_id:032x}": role for number, role in enumerate(TRIALS)
}
FOUND_BY = {
    "Stalled trials": {"stalled"},
    "Failed trials": {"failed"},
    "Trials over 10 min": {"long"},
    "Waits for the driver over 1 s": {"waiting"},
    "Saves over 5 s": {"saving"},
    "By hyperparameter (add a tag: ray.tune.config.lr=0.01)": set(TRIALS),
    "Experiments with findings": {"experiment"},
    "All experiments": {"experiment"},
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Workspace]:
    start = {"run_id": RUN, "started_unix": time.time() - 6 * 3600}
    story = Story(({"CPU": 6.0},), beat=5.0, start=start, name=ODD_NAME)
    healthy, stalled, failed, long, waiting, saving = (
        story.trial(role=role).begin().steps(3, 1.0) for role in TRIALS
    )
    healthy.call(e.Call.SAVE, 1.0).steps(9, 1.0, wait=0.1).end()
    stalled.send().seen(60, still_for=60, deadlocked=True).answer(90).end()
    failed.send().wait(1.0).fail()
    long.steps(700, 1.0).end()
    waiting.steps(1, 1.0, wait=3.0).end()
    saving.call(e.Call.SAVE, 8.0).end()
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


def test_a_pending_trial_alerts_and_then_its_silent_driver_does_for_a_while(
    stack: Stack, monkeypatch: pytest.MonkeyPatch
) -> None:
    run = "a11ce0000002"
    story = Story(beat=100.0, start={"run_id": run})
    story.trial(request=e.Request(({"GPU": 1.0},)))
    timeline = story.play(until=1000)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", stack.collector.http_url)
    transport = open_transport(read_endpoint("metrics", HTTP, os.environ, pytest.fail))
    queue = SendQueue("metrics", transport, lambda _, reply: pytest.fail(reply.reason))
    pipeline = Pipeline(story.start, {"metrics": Destination()}, {"metrics": queue})

    pipeline.show(Gauges(timeline).read(diagnose(timeline), 0, {}))
    assert pipeline.flush("metrics")
    transport.close()

    wait_for(lambda: "TuneTrialPendingLong" in alerts.holding(stack.prometheus, run), "the alert")
    assert alerts.holding(stack.prometheus, run, time.time() + 600) == {"TuneDriverSilent"}
    assert alerts.holding(stack.prometheus, run, time.time() + 1000) == set()
