import pytest

from otel_tune import events as e
from otel_tune.diagnosis.rules import diagnose
from otel_tune.evidence import Transfer
from otel_tune.recorder import Recorder
from otel_tune.recording import Recording
from otel_tune.telemetry import registry
from otel_tune.telemetry.builder import RecordBuilder
from otel_tune.telemetry.destinations import Providers
from otel_tune.telemetry.records import SpanRecord
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from tests.support.scripts import NO_EXPORT
from tests.support.story import Story
from tests.support.waiting import wait_until


def eventful_run():
    story = Story(total_trials=3)
    story.trial().begin().steps(900, 0.2, wait=0.1, transfers=(Transfer(True, 0, 0.15, 7),)).end()
    story.trial().begin().steps(400, 0.1).send().seen(40, still_for=39.0).answer(60).steps(
        9, 1
    ).fail()
    paused = story.trial().begin().steps(500, 0.1).call(e.Call.SAVE, 2, size=5).pause().wait(9)
    paused.begin().steps(500, 0.1).end()
    for at in range(0, 200, 2):
        story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, at, at + 0.5)
    return story


def replay(events):
    timeline, records = Timeline(events[0]), []
    timeline.observers.append(RecordBuilder(timeline, records.append))
    for event in events[1:]:
        timeline.apply(event)
    return timeline, [record for record in records if isinstance(record, SpanRecord)]


def test_an_abridged_run_has_the_same_totals_and_findings():
    story = eventful_run()
    whole = story.play(live=True)
    written = story.abridge()
    replayed, spans = replay(written)

    assert len(written) < len(story.events) / 10
    for number, trial in whole.trials.items():
        assert replayed.trials[number].closed_seconds == pytest.approx(trial.closed_seconds)
        assert replayed.trials[number].iterations == trial.iterations
    assert (replayed.totals.checkpoints, replayed.totals.checkpoint_bytes) == (
        whole.totals.checkpoints,
        whole.totals.checkpoint_bytes,
    )
    assert replayed.driver.busy == pytest.approx(whole.driver.busy)
    assert [f.summary for f in diagnose(replayed)] == [f.summary for f in diagnose(whole)] != []
    assert sum(span.attributes.get(registry.MERGED_STEPS, 0) for span in spans) > 2000


def test_a_functions_return_is_not_summed_as_a_step():
    story = Story()
    trial = story.trial().begin().steps(5, 1).send().wait(1)
    story.tell(e.StepDone(trial.at, 0, 0.5, None))
    trial.end()
    story.play()
    history = replay(story.abridge())[0].history
    assert history.first_steps.count + history.by_phase[Phase.TRAINING].count == 5


def test_a_sum_never_takes_the_id_of_one_of_the_live_runs_spans():
    story = eventful_run()
    story.play(live=True)
    live, summed = (
        {span.span_id: (span.name, span.start, span.end) for span in replay(events)[1]}
        for events in (story.events, story.abridge())
    )
    shared = live.keys() & summed.keys()
    assert shared
    assert [live[key] for key in shared] == [summed[key] for key in shared]


def test_a_recorder_abridges_once_its_journal_passes_the_cap(tmp_path, monkeypatch, capfd):
    for name, value in {**NO_EXPORT, "OTEL_TUNE_DIR": tmp_path, "OTEL_TUNE_MAX_MB": 0.01}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("otel_tune.recorder.CLOSING_DEADLINE", 120)
    recorder = Recorder(Providers(), e.Plan("capped", standalone=True), None)
    emit, now = recorder.emit, recorder.now

    def steps(first, last):
        for iteration in range(first, last + 1):
            emit(e.CallSent(now(), 0))
            emit(e.StepDone(now(), 0, 0.0, iteration))

    emit(e.TrialAdded(now(), 0, "only", {}))
    emit(e.ActorAssigned(now(), 0, 0))
    emit(e.ActorReady(now(), 0))
    steps(1, 500)
    recorder.start(lambda _: e.Heartbeat(now()), lambda _: None)
    wait_until(lambda: "OTEL_TUNE_MAX_MB=0.01" in capfd.readouterr().err, "the cap")
    steps(501, 10_000)
    recorder.finish(e.RunStatus.FINISHED, None)

    (journal,) = tmp_path.glob("*/journal.jsonl")
    assert journal.stat().st_size < 40_000
    assert Recording(journal).catch_up().trials[0].iterations == 10_000
