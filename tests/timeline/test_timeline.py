import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_tune.diagnosis.progress import has_moved
from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, ProbeSample, Worker
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.series import Series
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.views import Feed, View
from tests.support.story import ONE_CPU, Story


def seconds_of(story, until=None):
    timeline = story.play(until)
    spent = timeline.trials[0].seconds(timeline.now)
    return {phase.value: pytest.approx(seconds) for phase, seconds in spent.items() if seconds}


def test_the_workers_durations_split_each_call_from_the_wait_after_it():
    story = Story()
    trial = story.trial().begin(4, process=2, setup=1).steps(2, 10, wait=3)
    trial.call(e.Call.SAVE, 5).wait(1).end()
    assert seconds_of(story) == {
        "queued": 4,
        "starting": 2,
        "setup": 1,
        "training": 20,
        "saving": 5,
        "waiting_for_driver": 7,
    }


def test_a_checkpoint_inside_a_step_is_not_training():
    story = Story()
    story.trial().begin().steps(1, 10, transfers=(CheckpointTransfer(True, 6, 4, 99),)).end()
    assert (seconds_of(story)["training"], seconds_of(story)["saving"]) == (6, 4)


@pytest.mark.parametrize(("lag", "starting", "waiting"), [(3, 5, 3), (300, 8, 0), (-300, 8, 0)])
def test_a_workers_clock_places_set_up_only_when_it_could_be_right(lag, starting, waiting):
    story = Story()
    story.trial().assign(0)
    story.tell(e.ActorReady(10, 0, 2.0, lag), e.TrialEnded(10, 0))
    spent = seconds_of(story)
    assert (spent["starting"], spent["setup"]) == (starting, 2)
    assert spent.get("waiting_for_driver", 0) == waiting


def test_a_step_that_the_probe_saw_finish_is_waiting_even_before_the_driver_reads_it():
    story = Story()
    trial = story.trial().begin().send()
    seen = ProbeSample(1, trial.worker, 4.0, 5.0, finished=True)
    story.tell(e.ProbeSampled(20, 0, trial.began, seen))
    spent = seconds_of(story, until=50.2)
    assert (spent["training"], spent["waiting_for_driver"]) == (4, 46)


def test_a_probe_sample_of_an_earlier_call_is_ignored():
    story = Story()
    trial = story.trial().begin().send()
    earlier = trial.began
    trial.answer(10).send()
    story.tell(
        e.ProbeSampled(11, 0, earlier, ProbeSample(1, trial.worker, 9.0, 5.0, still_for=9.0))
    )
    assert story.play(until=12).trials[0].evidence is None


def test_paused_trials_and_their_bytes_are_counted_at_their_peak():
    story = Story()
    for _ in range(3):
        story.trial().begin().steps(1, 1).call(e.Call.SAVE, 1, size=100).pause().wait(
            5
        ).begin().end()
    timeline = story.play()
    assert (timeline.peak_paused, timeline.paused_bytes) == ((300, 3), 0)


def test_a_series_stays_small_and_keeps_both_ends():
    series = Series(limit=16)
    for value in range(10_000):
        series.add(value)
        assert (series.samples[0], series.samples[-1]) == (0, value)
        assert len(series.samples) <= 18
    assert max(b - a for a, b in zip(series.samples, series.samples[1:], strict=False)) <= 1024


durations = st.none() | st.floats(0, 50)
transfers = st.lists(
    st.builds(CheckpointTransfer, st.booleans(), st.floats(0, 9), st.floats(0, 9), st.none())
)
samples = st.builds(
    ProbeSample,
    st.just(1),
    st.just(Worker("h", 1, "n")),
    st.floats(0, 50),
    st.just(1.0),
    st.booleans(),
)
happenings = st.one_of(
    st.tuples(st.just(e.StatusChanged), st.sampled_from(e.Status)),
    st.tuples(st.just(e.ActorAssigned), st.integers(0, 2), st.booleans()),
    st.tuples(st.just(e.ActorReady), durations, st.floats(-400, 400)),
    st.tuples(st.just(e.CallSent), st.sampled_from(e.Call)),
    st.tuples(
        st.just(e.StepDone), durations, st.just(1), st.none(), transfers.map(tuple), st.booleans()
    ),
    st.tuples(st.just(e.CallDone), st.sampled_from(e.Call), durations),
    st.tuples(st.just(e.TrialFailed), st.just(e.Failure("E", ""))),
    st.tuples(st.just(e.ProbeSampled), samples),
)


@pytest.mark.slow
@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.floats(0, 20), happenings), max_size=30))
def test_whatever_happens_phases_never_overlap_and_always_add_up(script):
    pieces = []

    class Collect(View):
        def interval_closed(self, closed):
            pieces.extend(closed.interval.pieces())

    timeline = Timeline(Story().start, has_moved)
    feed = Feed(timeline, [Collect()])
    feed.apply(e.TrialAdded(0.0, 0, "t", {}, request=ONE_CPU))
    trial, now = timeline.trials[0], 0.0
    for pause, (shape, *fields) in script:
        now += pause
        feed.apply(shape(now, 0, *[trial.since] * (shape is e.ProbeSampled), *fields))
        assert min(trial.seconds(now).values()) >= 0
        assert sum(trial.seconds(now).values()) == pytest.approx(now)
    feed.apply(e.RunEnded(now, e.RunStatus.FINISHED))
    cursor = 0.0
    for _, start, end in pieces:
        assert cursor == start <= end
        cursor = end
    assert cursor == now
    assert set(trial.seconds(now)) == set(Phase)


def test_a_views_fault_reaches_neither_the_fold_nor_another_view(monkeypatch, capsys):
    class Broken(View):
        def interval_closed(self, closed):
            raise RuntimeError("planted")

    class Counting(View):
        steps = 0

        def interval_closed(self, closed):
            self.steps += closed.interval.iteration is not None

    monkeypatch.delenv("OTEL_TUNE_STRICT")
    monkeypatch.setattr("otel_tune.util.guard._said", set())
    story, counting = Story(), Counting()
    story.trial().begin().steps(5, 1).end()
    timeline = story.play(observe=lambda _: [Broken(), counting])
    assert timeline.trials[0].iterations == counting.steps == 5
    assert capsys.readouterr().err.count("internal error while updating Broken") == 1
