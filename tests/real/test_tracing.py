"""One script runs Tune in every way, and exports to a receiver. Sleeps give lower bounds only."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from otel_tune.journal.store import stored_runs
from otel_tune.report.recording import Recording
from otel_tune.telemetry import registry
from otel_tune.telemetry.records import SpanRecord
from otel_tune.telemetry.spans.builder import RecordBuilder
from tests.support.receiver import Receiver, assert_whole_trees
from tests.support.scripts import Workspace

PARENT = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("many")) as space, Receiver() as receiver:
        script = space.run(
            Path(__file__).with_name("scripts").joinpath("many_experiments.py").read_text(),
            **receiver.variables(),
            OTEL_EXPORTER_OTLP_HEADERS="x-team=vision",
            OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
            OTEL_RESOURCE_ATTRIBUTES="team=vision",
            TRACEPARENT=f"00-{PARENT[0]}-{PARENT[1]}-01",
            SLURM_JOB_ID="771",
        )
        stored = stored_runs(space.runs)[::-1]
        reports = {}
        for each in stored:
            name = each.start.plan.name + " restored" * each.start.plan.restored
            reports[name] = space.report(each.start.run_id)
        yield SimpleNamespace(
            script=script, receiver=receiver, reports=reports, stored=stored, space=space
        )


def spans_of(run, experiment, name=None):
    run_id = run.reports[experiment]["experiment"]["run_id"]
    found = [s for s in run.receiver.spans(name) if s.attributes.get("ray.tune.run.id") == run_id]
    return sorted(found, key=lambda span: (span.start, span.end))


def test_every_experiment_is_a_finished_run_of_its_own_with_a_summary(run):
    assert list(run.reports) == [
        *("planted", "reused", "fragile", "fragile restored", "bad setup", "buffered")
    ]
    assert {report["experiment"]["status"] for report in run.reports.values()} == {"finished"}
    assert sum(" finished in " in line for line in run.script.our_lines) == 6


def test_traces_are_whole_trees(run):
    assert_whole_trees(run.receiver.spans())


def test_trials_and_iterations_match_tunes_own(run):
    tunes = [line.split()[1:] for line in run.script.output.splitlines() if line.startswith("TUNE")]
    ours = [
        [name, trial["id"], str(trial["iterations"])]
        for name in ("planted", "reused", "fragile", "buffered")
        for trial in run.reports[name]["trials"]
    ]
    assert sorted(ours) == sorted(tunes)


def test_a_paused_trials_spans_come_in_the_order_of_its_life(run):
    names = [s.name.removeprefix("tune.trial.") for s in spans_of(run, "planted")]
    brief = ("tune.", "waiting_for_driver", "created", "finding")
    life = [name for name in names if not name.startswith(brief)]
    assert life == [
        *("queued", "starting", "setup", "step", "step", "saving", "paused"),
        *("queued", "starting", "setup", "restoring", "step", "saving", "stopping"),
    ]


def test_planted_sleeps_land_in_their_phases(run):
    (trial,) = run.reports["planted"]["trials"]
    planted = {
        "setup": 2 * 0.7,
        "training": 3 * 0.5,
        "saving": 2 * 0.9,
        "restoring": 1.1,
        "waiting_for_driver": 3 * 0.4,
        "stopping": 0.3,
    }
    assert {p: s for p, s in planted.items() if trial["seconds"][p] < s} == {}


def test_a_trials_phases_add_up_to_its_life(run):
    roots = run.receiver.spans("tune.trial")
    assert len(roots) == 9
    for root in roots:
        phases = [v for k, v in root.attributes.items() if k.startswith("ray.tune.seconds.")]
        assert sum(phases) == pytest.approx(root.seconds, rel=0.01)
        children = [
            span.seconds
            for span in run.receiver.spans()
            if span.parent_id == root.span_id and span.name.startswith("tune.")
        ]
        assert sum(children) == pytest.approx(root.seconds, rel=0.01)


def test_a_trial_is_found_by_id_config_objective_and_worker(run):
    (root,) = spans_of(run, "planted", "tune.trial")
    (created,) = spans_of(run, "planted", "tune.trial.created")
    for span in (root, created):
        assert span.attributes["ray.tune.config.lr"] == 0.01
        assert span.attributes["ray.tune.config.loader/workers"] == 2
        assert span.attributes["ray.tune.trial.id"] == run.reports["planted"]["trials"][0]["id"]
    assert root.attributes["ray.tune.objective.value"] == pytest.approx(1 / 3)
    assert root.attributes["ray.tune.trial.attempt"] == 2
    assert root.attributes["ray.tune.worker.pid"] != root.resource["process.pid"]
    assert len(root.attributes["ray.tune.worker.node_id"]) == 56
    nested = spans_of(run, "reused", "tune.trial")
    assert sorted(span.attributes["ray.tune.objective.value"] for span in nested) == [1, 2, 3]


def test_a_pause_is_not_an_end(run):
    events = [event for span in spans_of(run, "planted") for event in span.events]
    statuses = [
        details["ray.tune.trial.status"] for name, details in events if name == "tune.status"
    ]
    assert sorted(statuses) == ["PAUSED", "PENDING", "RUNNING", "RUNNING", "TERMINATED"]
    assert {"tune.placement.requested", "tune.placement.granted", "tune.actor.alive"} <= {
        name for name, _ in events
    }


def test_driver_calls_bear_the_users_own_class_and_method(run):
    def culprits(experiment, work):
        spans = spans_of(run, experiment, f"tune.driver.{work}")
        return {span.attributes["ray.tune.driver.culprit"] for span in spans}

    assert "Upload.on_trial_result" in culprits("planted", "callback")
    assert "AfterThree.__call__" in culprits("planted", "stopper")
    assert "Walk.suggest" in culprits("reused", "searcher")
    assert culprits("planted", "snapshot") == {"experiment_snapshot"}
    assert all(culprits("planted", work) for work in ("loop", "result", "save", "cleanup"))
    decisions = spans_of(run, "planted", "tune.driver.scheduler")
    assert "PAUSE" in {span.attributes.get("ray.tune.scheduler.decision") for span in decisions}
    waits = spans_of(run, "planted", "tune.trial.waiting_for_driver")
    assert "Upload.on_trial_result" in {s.attributes.get("ray.tune.driver.culprit") for s in waits}


def test_the_drivers_working_and_waiting_add_up_to_the_run(run):
    report = run.reports["planted"]
    busy = sum(culprit["seconds"] for culprit in report["driver"]["culprits"])
    total = busy + report["driver"]["idle_seconds"]
    assert total == pytest.approx(report["experiment"]["seconds"], rel=0.05)


def test_checkpoints_carry_their_bytes(run):
    for name in ("tune.trial.saving", "tune.trial.restoring"):
        for experiment, size in (("planted", 12_345), ("fragile", 100)):
            spans = spans_of(run, experiment, name)
            assert {span.attributes["ray.tune.checkpoint.size"] for span in spans} == {size}


def test_a_functions_saves_and_reads_are_inside_its_step_but_are_not_training(run):
    steps = {span.span_id for span in spans_of(run, "fragile", "tune.trial.step")}
    assert {span.parent_id for span in spans_of(run, "fragile", "tune.trial.saving")} <= steps
    retried = run.reports["fragile"]["trials"][0]
    assert retried["seconds"]["restoring"] >= 0.6


def test_failures_have_status_type_and_exception(run):
    survivor, failed = sorted(spans_of(run, "fragile", "tune.trial"), key=lambda s: s.is_error)
    assert (survivor.is_error, survivor.attributes["ray.tune.trial.failures"]) == (False, 1)
    assert (failed.is_error, failed.attributes["error.type"]) == (True, "KeyError")
    assert "in fragile" in dict(failed.events)["exception"]["exception.stacktrace"]
    steps = [span for span in spans_of(run, "fragile", "tune.trial.step") if span.is_error]
    assert sorted(span.attributes["error.type"] for span in steps) == [
        *("ActorDiedError", "KeyError", "KeyError")
    ]
    (root,) = spans_of(run, "bad setup", "tune.trial")
    assert root.attributes["error.type"] == "FileNotFoundError"


def test_the_users_spans_join_their_trials_trace_also_in_a_reused_actor(run):
    roots = {s.attributes["ray.tune.trial.id"]: s for s in spans_of(run, "reused", "tune.trial")}
    assert len({root.attributes["ray.tune.worker.pid"] for root in roots.values()}) < len(roots)
    own = run.receiver.spans("forward")
    assert len(own) == 6
    assert all(span.trace_id == roots[span.attributes["mine"]].trace_id for span in own)


def test_buffered_results_each_have_their_step(run):
    steps = spans_of(run, "buffered", "tune.trial.step")
    assert [span.attributes["ray.tune.trial.iteration"] for span in steps] == list(range(1, 21))
    assert min(span.seconds for span in steps) >= 0.02
    assert len(spans_of(run, "buffered", "tune.trial.waiting_for_driver")) < 20


def test_runs_link_to_their_launcher_their_past_and_their_trials(run):
    (first,) = spans_of(run, "fragile", "tune.experiment")
    (second,) = spans_of(run, "fragile restored", "tune.experiment")
    assert PARENT in first.links
    assert (first.trace_id, first.span_id) in second.links
    assert first.attributes["ray.tune.slurm.job_id"] == "771"
    assert first.attributes["ray.tune.job.id"] == "01000000"
    for trial in spans_of(run, "fragile", "tune.trial"):
        assert trial.links == [(first.trace_id, first.span_id)]
        assert (trial.trace_id, trial.span_id) in first.links


def test_standard_variables_are_honoured(run):
    assert {headers.get("x-team") for headers in run.receiver.headers} == {"vision"}
    assert {headers.get("content-encoding") for headers in run.receiver.headers} == {"gzip"}
    resource = run.receiver.spans("tune.experiment")[0].resource
    assert (resource["service.name"], resource["team"]) == ("ray-tune", "vision")


def test_every_metric_is_sent_and_none_is_labelled_by_trial(run):
    points = run.receiver.points()
    # These need nested work, sections and longer steps, which test_nested and test_profile have.
    elsewhere = ("ray.tune.process.", "ray.tune.section.", "ray.tune.profile.hotspot.")
    expected = {m.name for m in registry.METRICS if not m.name.startswith(elsewhere)}
    assert {name for name, _, _ in points if not name.startswith(elsewhere)} == expected
    allowed = {
        m.name: {*m.attributes, registry.RUN_ID, registry.EXPERIMENT_NAME} for m in registry.METRICS
    }
    assert all(set(labels) == allowed[name] for name, labels, _ in points)
    assert not any(registry.TRIAL_ID in labels for labels in allowed.values())


def test_exemplars_lead_to_spans(run):
    spans = {(span.trace_id, span.span_id) for span in run.receiver.spans()}
    points = run.receiver.points("ray.tune.trial.phase.duration")
    exemplars = {(x.trace_id.hex(), x.span_id.hex()) for _, _, p in points for x in p.exemplars}
    assert exemplars
    assert exemplars <= spans


def test_a_replay_gives_the_very_spans_of_the_live_run(run):
    records = []
    for stored in run.stored:
        recording = Recording(stored.journal)
        recording.attach(lambda timeline: RecordBuilder(timeline, records.append))
        recording.catch_up()
    replayed = [(r.name, f"{r.span_id:016x}") for r in records if isinstance(r, SpanRecord)]
    live = [(span.name, span.span_id) for span in run.receiver.spans() if span.name != "forward"]
    assert sorted(replayed) == sorted(live)


def test_a_secret_in_the_config_goes_nowhere(run):
    sent = b"".join(r.SerializeToString() for rs in run.receiver.requests.values() for r in rs)
    kept = b"".join(path.read_bytes() for path in run.space.runs.rglob("*") if path.is_file())
    assert b"wandb_api_key" in sent
    assert b"hunter2" not in sent + kept + json.dumps(run.reports).encode()


def test_tunes_own_files_hold_nothing_of_ours(run):
    results = Path(run.space.environ["HOME"], "ray_results")
    files = [p for p in results.rglob("*") if p.suffix in (".json", ".pkl", ".csv", ".txt")]
    assert {"result.json", "tuner.pkl"} <= {path.name for path in files}
    for path in files:
        if path.stem != "error" or sys.version_info >= (3, 11):  # 3.10 keeps the probe's frames.
            content = path.read_bytes()
            assert b"otel_tune" not in content, path
            assert b"otel_tune".hex().encode() not in content, path
            assert b"wrapt".hex().encode() not in content, path
