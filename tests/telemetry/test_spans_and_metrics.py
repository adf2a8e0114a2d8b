"""Built runs, through the real SDK and exporters to a receiver."""

import random
import socket
import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.model.ids import Root
from otel_tune.model.profile import SectionRun
from otel_tune.telemetry import registry
from otel_tune.telemetry.export import exporter as exporting
from otel_tune.telemetry.export import send_queue as queue
from otel_tune.telemetry.export.destinations import Destination, Providers, choose_destinations
from otel_tune.telemetry.export.endpoint import HTTP, STANDARD_PORTS, read_endpoint
from otel_tune.telemetry.export.exporter import Exporter, Shortfall
from otel_tune.telemetry.export.transport import open_transport
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.records import LogRecord, Measurement, Measurements, SpanRecord
from otel_tune.telemetry.sdk.pipeline import Pipeline
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.util import guard
from tests.support.profile_story import profiled_search
from tests.support.receiver import Answer, assert_whole_trees
from tests.support.search_stories import high_rates_diverge
from tests.support.story import Story
from tests.support.waiting import wait_until


@pytest.fixture
def export(monkeypatch):
    monkeypatch.setattr(exporting, "TICK", 0.02)
    monkeypatch.setattr(exporting, "OPEN_TIMEOUT", 60)
    monkeypatch.setattr(queue, "FIRST_BACKOFF", 0.02)
    monkeypatch.setattr(guard, "_said", set())

    def start(story, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        exporter = Exporter(story.start, choose_destinations(Providers(), variables, pytest.fail))
        timeline = story.play(observe=lambda t: [RecordBuilder(t, exporter.accept)], live=True)
        exporter.show(Gauges(timeline).read(diagnose(timeline), 0, exporter.dropped()))
        exporter.start()
        return exporter

    return start


def run_with_a_stall(trials=1):
    story = Story([{"CPU": 100.0}], beat=10)
    for _ in range(trials):
        story.trial(lr=0.1).begin().steps(3, 1).send().seen(40, still_for=39.0).answer(90).end()
    return story


def spans_of(story):
    records = []
    story.play(observe=lambda timeline: [RecordBuilder(timeline, records.append)])
    return [record for record in records if isinstance(record, SpanRecord)]


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_all_signals_arrive_and_the_global_random_is_left_alone(export, receiver, protocol):
    before = random.getstate()
    assert export(run_with_a_stall(), receiver.variables(protocol)).close(60) == Shortfall()
    assert random.getstate() == before
    assert_whole_trees(receiver.spans())
    stall = receiver.spans("tune.trial.stall")[0]
    assert stall.attributes["ray.tune.config.lr"] == 0.1
    assert stall.attributes["code.line.number"] == 22
    assert receiver.logs()[0].trace_id.hex() == stall.trace_id
    assert receiver.points("ray.tune.findings")


def run_with_a_profile():
    return profiled_search(sections=(SectionRun("load", 0.1, 0.2),))


@pytest.mark.slow
@pytest.mark.parametrize("run", [run_with_a_stall, run_with_a_profile, high_rates_diverge])
def test_names_in_use_are_in_the_registry(export, receiver, run):
    export(run(), receiver.variables()).close(60)
    assert_whole_trees(receiver.spans())
    families = tuple(name.partition("<")[0] for name in registry.ATTRIBUTES if "<" in name)
    for span in receiver.spans():
        assert span.name in registry.SPANS
        assert {name for name, _ in span.events} <= set(registry.SPAN_EVENTS)
        assert {k for k in span.attributes if not k.startswith(families)} <= set(
            registry.ATTRIBUTES
        )


def test_the_sampler_takes_whole_traces_and_never_a_finding(export, receiver):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    export(run_with_a_stall(40), receiver.variables() | sampler).close(60)
    assert 0 < len(receiver.spans("tune.trial")) < 40
    assert_whole_trees([span for span in receiver.spans() if not span.is_error])
    assert len({span.trace_id for span in receiver.spans("tune.trial.stall")}) == 40


def test_the_experiments_span_has_the_best_trial_and_a_goodput_that_adds_up():
    story = high_rates_diverge()
    [root] = [span.attributes for span in spans_of(story) if span.name == registry.EXPERIMENT]
    uses = {k: v for k, v in root.items() if k.startswith(registry.GOODPUT_SECONDS)}
    assert (root[registry.BEST_TRIAL], root[registry.BEST_VALUE]) == ("t00000", 0.0005)
    assert sum(uses.values()) == pytest.approx(8 * 20.5, abs=1)
    assert uses[registry.GOODPUT_SECONDS + "diverged"] == pytest.approx(4 * 17, abs=4)
    assert root[registry.GOODPUT_SHARE] == pytest.approx(max(uses.values()) / (8 * 20.5), abs=0.01)


@pytest.mark.parametrize("temporality", ["cumulative", "delta"])
def test_steps_that_are_counted_in_bulk_fill_the_histogram_as_single_ones_do(
    receiver, monkeypatch, temporality
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)
    transport = open_transport(read_endpoint("metrics", HTTP, receiver.variables(), pytest.fail))
    sending = queue.SendQueue("metrics", transport, lambda _, reply: pytest.fail(reply.reason))
    pipeline = Pipeline(Story().start, {"metrics": Destination()}, {"metrics": sending})
    for values in ([3.0, *registry.BUCKETS, 0.0, 1e9], [0.5, 0.25]):
        pipeline.write(Measurements("bulk", values))
        for value in values:
            pipeline.write(Measurements("single", [value]))
        assert pipeline.flush("metrics")
    transport.close()

    def sent(phase):
        points = receiver.points(registry.PHASE_DURATION.name)
        own = (point for _, labels, point in points if labels[registry.TRIAL_PHASE] == phase)
        return [(p.count, round(p.sum, 3), p.min, p.max, list(p.bucket_counts)) for p in own]

    assert sent("bulk") == sent("single")
    assert sent("bulk")[1][0] == (2 if temporality == "delta" else len(registry.BUCKETS) + 5)


def test_the_number_of_series_does_not_grow_with_the_trials():
    def series(trials):
        timeline = run_with_a_stall(trials).play(until=50)
        return sum(map(len, Gauges(timeline).read(diagnose(timeline), 0, {}).values()))

    assert series(1) == series(100)


def test_a_collector_that_is_busy_for_a_while_gets_everything_later(export, receiver, capfd):
    receiver.status, heard = 503, []
    exporter = export(run_with_a_stall(), receiver.variables())
    wait_until(lambda: heard.append(capfd.readouterr().err) or any(heard), "a complaint")
    receiver.status = 200
    wait_until(lambda: receiver.spans("tune.experiment") and receiver.logs(), "the retry")
    assert exporter.close(60) == Shortfall()
    assert_whole_trees(receiver.spans())
    (line,) = "".join([*heard, capfd.readouterr().err]).splitlines()
    assert line.startswith("otel-tune: can't export traces: ")


def test_a_refusal_is_said_once_and_counted(export, receiver, capfd, monkeypatch):
    monkeypatch.setattr(queue, "MAX_BATCH_ITEMS", 5)
    answers = [Answer(400, b"bad span")] * 2
    receiver.answer = lambda signal, _: answers.pop() if answers and signal == "traces" else None
    exporter = export(run_with_a_stall(3), receiver.variables())
    assert exporter.close(60) == Shortfall(lost=10)
    assert exporter.dropped()["spans"] == 10
    assert len(receiver.spans("tune.experiment")) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "answered 400 Bad Request: bad span" in line


def test_the_end_of_a_run_waits_for_a_retry_that_fits_its_deadline(export, receiver):
    answers = [Answer(429, headers=[("Retry-After", "0.3")])]
    receiver.answer = lambda *_: answers.pop() if answers else None
    assert export(run_with_a_stall(), receiver.variables()).close(60) == Shortfall()
    assert receiver.spans("tune.experiment")


def test_the_end_of_a_run_does_not_wait_for_a_retry_that_does_not(export, receiver):
    receiver.answer = lambda *_: Answer(429, headers=[("Retry-After", "3000")])
    began = time.monotonic()
    assert export(run_with_a_stall(), receiver.variables()).close(600).lost
    assert time.monotonic() - began < 300


def test_a_silent_collector_is_left_behind_and_the_loss_is_counted(export, receiver):
    receiver.lag = 600
    exporter = export(run_with_a_stall(), receiver.variables())
    wait_until(receiver.spans, "the request")
    shortfall = exporter.close(0.1)
    assert shortfall == Shortfall(unconfirmed=len(receiver.spans()))
    assert shortfall.describe() == f"the collector did not confirm {len(receiver.spans())} spans"


@pytest.mark.slow
def test_a_slow_collector_gets_everything(export, receiver):
    receiver.delay = 0.2
    assert export(run_with_a_stall(), receiver.variables()).close(60) == Shortfall()
    assert_whole_trees(receiver.spans())
    assert receiver.spans("tune.trial")


def test_what_waits_for_a_collector_is_bounded_and_the_rest_is_counted(
    export, receiver, monkeypatch
):
    monkeypatch.setattr(exporting, "MAX_WAITING", 100)
    monkeypatch.setattr(queue, "MAX_BATCH_ITEMS", 5)
    monkeypatch.setattr(queue, "MAX_QUEUED_BYTES", 5000)
    story = run_with_a_stall(30)
    lost = export(story, receiver.variables()).close(60).lost
    built = []
    story.play(observe=lambda timeline: [RecordBuilder(timeline, built.append)], live=True)
    assert 0 < sum(request.ByteSize() for request in receiver.requests["traces"]) <= 5000
    assert len(receiver.spans()) + lost == sum(isinstance(record, SpanRecord) for record in built)


@pytest.mark.filterwarnings("error")
def test_a_fault_costs_one_record_and_export_goes_on(export, receiver, monkeypatch, capfd):
    monkeypatch.delenv("OTEL_TUNE_STRICT")
    exporter = export(run_with_a_stall(), receiver.variables())
    sound = spans_of(run_with_a_stall())[0]
    exporter.accept(sound._replace(start="never"))
    exporter.accept(sound._replace(name="afterwards"))
    assert exporter.close(60) == Shortfall(lost=1)
    assert receiver.spans("afterwards")
    assert capfd.readouterr().err.count("internal error") == 1


def test_a_bad_setting_for_one_signal_costs_only_that_signal(export, receiver, capfd):
    variables = receiver.variables() | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://me:pw@"}
    exporter = export(run_with_a_stall(), variables)
    assert exporter.samples(Root(1, 1)) is None
    assert exporter.close(60) == Shortfall()
    assert receiver.logs()
    (line,) = capfd.readouterr().err.splitlines()
    assert "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is not a URL" in line


@pytest.mark.parametrize(
    ("variables", "sampled"),
    [
        ({}, True),
        ({"OTEL_TRACES_SAMPLER": "always_off"}, False),
        ({"OTEL_TRACES_EXPORTER": "none"}, None),
    ],
)
def test_users_spans_get_a_parent_only_if_ours_are_exported(export, receiver, variables, sampled):
    exporter = export(Story(), receiver.variables() | variables)
    assert exporter.samples(Root(1, 1)) is sampled
    exporter.close(60)


def test_a_standard_port_that_is_closed_gives_no_parent(export, monkeypatch, capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setitem(STANDARD_PORTS, HTTP, closed.getsockname()[1])
        exporter = export(run_with_a_stall(), {})
    assert exporter.samples(Root(1, 1)) is None
    assert (exporter.close(60), capfd.readouterr().err) == (Shortfall(), "")


@pytest.mark.parametrize(("status", "sampled"), [(200, True), (404, None)])
def test_a_standard_port_that_answers_gives_a_parent_if_it_takes_spans(
    export, receiver, monkeypatch, capfd, status, sampled
):
    receiver.status = status
    monkeypatch.setitem(STANDARD_PORTS, HTTP, int(receiver.http_url.rpartition(":")[2]))
    exporter = export(run_with_a_stall(), {})
    exporter.close(60)
    assert exporter.samples(Root(1, 1)) is sampled
    assert capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.parametrize("budget", [100, 3000])
def test_a_long_trial_keeps_its_first_slowest_and_failed_steps_and_exact_totals(budget):
    story = Story(beat=1e6, start={"span_budget": budget})
    trial = story.trial().begin().steps(9000, 1, wait=0.25).steps(1, 77).steps(9000, 1, wait=0.25)
    trial.send().wait(1).fail()
    spans = [span for span in spans_of(story) if registry.TRIAL_ID in span.attributes]
    assert len(spans) <= budget
    steps = [span for span in spans if span.name == "tune.trial.step"]
    assert {1, 2, 3, 9001} <= {span.attributes.get(registry.ITERATION) for span in steps}
    assert any(span.error for span in steps)
    (root,) = [span for span in spans if span.parent_id is None]
    merged = [span.attributes for span in spans if span.name == "tune.trial.merged"]
    whole = [span.end - span.start for span in steps if span.parent_id == root.span_id]
    training = registry.SECONDS + "training"
    assert sum(whole) + sum(sums.get(training, 0) for sums in merged) == pytest.approx(18_078)
    assert root.attributes[training] == pytest.approx(18_078)


def test_the_experiments_trace_keeps_to_the_budget_too():
    story = Story(beat=1e6)
    for second in range(1, 10_000):
        inner = e.DriverCall(second, 0.4, "Upload.on_trial_result", e.Work.CALLBACK, depth=1)
        story.tell(inner, e.DriverCall(second + 0.1, 0.6, "Tune.result", e.Work.RESULT))
    spans = spans_of(story)
    assert len(spans) <= 3000
    assert {span.parent_id for span in spans} - {None} <= {span.span_id for span in spans}


def crowd(seconds_a_step, budget=300):
    """A hundred trials side by side. None comes near its own budget."""
    story = Story([{"CPU": 100.0}], beat=5, start={"span_budget": budget})
    for _ in range(100):
        story.trial().begin().steps(40, seconds_a_step, wait=0.01).end()
    return story


def steps_in(spans):
    """By trace: how many steps have a span under the root, and how many were merged."""
    whole, merged = Counter(), Counter()
    for span in spans:
        whole[span.root] += span.name == "tune.trial.step" and span.parent_id == span.root.span_id
        merged[span.root] += span.attributes.get(registry.MERGED_STEPS, 0)
    return [(whole[root], merged[root]) for root in whole if whole[root]]


@pytest.mark.slow
def test_a_crowd_of_quick_trials_keeps_first_steps_and_counts_the_rest():
    spans = spans_of(crowd(1))
    steps = steps_in(spans)
    assert [whole + merged for whole, merged in steps] == [40] * 100
    assert min(steps) == (5, 35)
    assert len(spans) < len(spans_of(crowd(1, budget=10_000))) / 3


@pytest.mark.slow
@pytest.mark.parametrize(("seconds_a_step", "budget"), [(12, 300), (1, 10_000)])
def test_a_crowd_keeps_every_step_if_they_are_slow_or_the_budget_is_raised(seconds_a_step, budget):
    assert steps_in(spans_of(crowd(seconds_a_step, budget))) == [(40, 0)] * 100


def test_a_trial_that_was_crowded_out_gets_its_slow_steps_and_later_ones_back():
    story = crowd(1)
    story.trial().begin().steps(8, 1, wait=0.01).steps(3, 60).steps(10, 1).end()
    whole = {
        span.attributes[registry.ITERATION]
        for span in spans_of(story)
        if span.attributes.get(registry.TRIAL_ID, "").endswith("100")
        and span.name == "tune.trial.step"
        and span.parent_id == span.root.span_id
    }
    assert set(range(1, 22)) - whole == {6, 7, 8}


@pytest.mark.slow
@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 80), st.sampled_from([0.01, 1, 12])), max_size=30))
def test_no_mix_of_steps_in_a_crowd_passes_the_budget_or_loses_a_step(stretches):
    story = Story([{"CPU": 100.0}], beat=1e6, start={"span_budget": 100})
    for _ in range(8):
        trial = story.trial().begin().steps(1, 1)
        for steps, seconds in stretches:
            trial.steps(steps, seconds, wait=0.01)
        trial.end()
    spans = spans_of(story)
    assert max(Counter(span.root for span in spans).values()) <= 100
    assert list(map(sum, steps_in(spans))) == [1 + sum(steps for steps, _ in stretches)] * 8


def test_durations_that_wait_in_bulk_count_one_by_one_towards_the_bound(monkeypatch):
    monkeypatch.setattr(exporting, "MAX_WAITING", 100)
    exporter = Exporter(Story().start, {})
    for _ in range(5):
        exporter.accept(Measurements("training", [1.0] * 60))
    assert exporter.dropped()["measurements"] == 180


def test_trials_that_join_a_stall_do_not_repeat_it_for_the_others():
    story = Story([{"CPU": 100.0}], beat=2)
    for late in range(10):
        trial = story.trial().begin().steps(3, 1).steps(late * 2, 1)
        trial.send().seen(40, still_for=39.0).answer(60).end()
    records = []
    story.play(observe=lambda timeline: [RecordBuilder(timeline, records.append)], live=True)
    stalls = Counter(r.root for r in records if getattr(r, "name", "") == "tune.trial.stall")
    assert sum(isinstance(record, LogRecord) for record in records) >= 10
    assert len(stalls) == 10
    assert max(stalls.values()) <= 2


@pytest.mark.parametrize("temporality", ["cumulative", "delta"])
def test_durations_counted_in_bulk_are_as_the_sdk_would_count_them(
    receiver, monkeypatch, temporality
):
    variables = receiver.variables()
    variables["OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"] = temporality
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    start = Story().start
    transport = open_transport(read_endpoint("metrics", HTTP, variables, pytest.fail))
    queues = {"metrics": queue.SendQueue("metrics", transport, pytest.fail)}
    pipeline = Pipeline(start, choose_destinations(Providers(), variables, pytest.fail), queues)
    for durations in ([0.5, 0.0, *registry.BUCKETS, 1e6], [], [2.0], [0.25, 0.125, 7.0]):
        if durations:
            pipeline.write(Measurements("training", list(map(float, durations))))
        for seconds in durations:
            pipeline.write(Measurement("saving", float(seconds), Root(1, 1), 1))
        assert pipeline.flush("metrics")
    transport.close()

    def series(phase):
        return [
            (point.count, round(point.sum, 6), point.min, point.max, list(point.bucket_counts))
            for _, labels, point in receiver.points(registry.PHASE_DURATION.name)
            if labels[registry.TRIAL_PHASE] == phase
        ]

    assert series("training") == series("saving")
    assert series("training")[-1][0] == (3 if temporality == "delta" else 24)


def test_spans_keep_to_the_wall_clock_across_a_suspension_and_never_run_backwards():
    story, records = Story(), []
    story.trial().begin().steps(3, 10).end()
    story.tell(e.ClockShifted(15, 600, suspended=True), e.ClockShifted(25, -3600))
    story.play(observe=lambda timeline: [RecordBuilder(timeline, records.append)])
    steps = [r for r in records if getattr(r, "name", "") == "tune.trial.step"]
    assert [round(step.end - step.start) for step in steps] == [10, 610, 10]
