"""Replays of built runs, whose other outcomes can be worked out by hand."""

import pytest

from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStats
from otel_tune.simulator.change import Asha, Change, Refusal, without
from otel_tune.simulator.forecast import seconds_left
from otel_tune.simulator.replay import Simulator
from otel_tune.timeline.phases import Phase
from tests.support.search_stories import falling, paused_once, search
from tests.support.story import Story


def eight_trials(**options):
    """Each starts for 2 s and works for 10 s, two at a time: 48 s."""
    return search([falling(1.0, 10)] * 8, start=2.0, **options)


def seconds(story, **change):
    return Simulator(story.play()).estimate(Change(**change)).seconds


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, 48),
        ({"cluster": {"CPU": 4}}, 24),
        ({"cluster": {"CPU": 3}}, 36),
        ({"cluster": {"CPU": 100}}, 12),
        ({"cluster": {"CPU": 1}}, 96),
        ({"request": {"CPU": 0.5}}, 24),
        ({"request": {"CPU": 2}}, 96),
        ({"request": {"GPU": 1}, "cluster": {"GPU": 1}}, 96),
        ({"max_concurrent": 1}, 96),
        ({"reuse_actors": True}, 42),
        ({"cluster": {"CPU": 8}, "max_pending": 1}, 26),
        ({"cuts": without(Phase.TRAINING, 40.0).cuts}, 28),
    ],
)
def test_a_change_gives_the_length_that_follows_from_it(change, expected):
    assert seconds(eight_trials(), **change) == pytest.approx(expected)


def test_time_cut_from_a_trial_that_the_end_does_not_wait_for_saves_nothing():
    story = search([falling(1.0, 100), falling(1.0, 40)])
    assert seconds(story, cuts=without(Phase.TRAINING, {"t00001": 30.0}).cuts) == seconds(story)


def test_more_trials_on_the_same_real_cores_start_no_sooner():
    story = eight_trials()
    story.trials[-1].stats(ProcessStats({}, 0, 0, 0, cores=2.0))
    estimate = Simulator(story.play()).estimate(Change(request={"CPU": 0.25}))
    assert estimate.seconds == pytest.approx(8 * 2 / 2 + 10)
    assert any("real cores" in caveat for caveat in estimate.caveats)
    assert seconds(story, cluster={"CPU": 8}) == pytest.approx(12)


@pytest.mark.parametrize(("busy", "expected"), [(0.05, 18), (1.0, 12)], ids=["idle", "computing"])
def test_a_larger_machine_has_more_real_cores_only_if_the_steps_need_them(busy, expected):
    story = eight_trials()
    story.trials[-1].stats(ProcessStats({}, 0, 0, 0, cores=2.0))
    simulator = Simulator(story.play())
    simulator.workload.work_cores = busy
    estimate = simulator.estimate(Change(cluster={"CPU": 8}))
    assert estimate.seconds == pytest.approx(expected)
    assert any("taken to keep those" in caveat for caveat in estimate.caveats) == (busy < 1)


def test_a_larger_cluster_gains_only_what_the_driver_can_keep_up_with():
    story = eight_trials()
    for at in range(48):
        story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, at, at + 0.75)
    estimate = Simulator(story.play()).estimate(Change(cluster={"CPU": 8}))
    assert estimate.seconds == pytest.approx(36, abs=1)
    assert any("driver" in caveat for caveat in estimate.caveats)


def test_a_small_request_is_placed_while_a_large_one_waits():
    story = Story([{"CPU": 3.0}])
    for cpus, at in ((2, 0), (2, 10), (1, 0)):
        request = e.Request(({"CPU": float(cpus)},))
        story.trial(request=request).begin(at, process=0, setup=0).steps(10, 1).end()
    assert Simulator(story.play()).replay_seconds == pytest.approx(20)


def test_what_it_can_not_know_is_said():
    story = eight_trials(searcher="OptunaSearch", scheduler="MedianStoppingRule")
    caveats = " ".join(Simulator(story.play(30)).estimate(Change(cluster={"CPU": 4})).caveats)
    assert all(
        word in caveats
        for word in ("OptunaSearch", "MedianStoppingRule", "never seen", "not finished")
    )
    assert Simulator(story.play()).estimate(Change()).caveats == ()


def test_its_own_error_is_never_taken_for_a_saving():
    story = search([falling(1.0, 40), lambda trial: trial.end(), falling(1.0, 5)], lanes=1)
    story.trial().begin(52).reports(falling(1.0, 5)).end()
    simulator = Simulator(story.play())
    assert -0.25 < simulator.error < -0.05
    assert simulator.estimate(Change()).seconds == pytest.approx(simulator.recorded_seconds)


def with_a_long_gap():
    story = search([falling(1.0, 5)])
    story.trial().begin(100).reports(falling(1.0, 5)).end()
    return story


@pytest.mark.parametrize(
    ("story", "change", "words"),
    [
        (eight_trials(), Change(cluster={"CPU": 0.5}), "needs 1 CPU, which does not fit 0.5 CPU"),
        (eight_trials(), Change(request={"GPU": 1}), "does not fit 2 CPU \\+ 0 GPU"),
        (eight_trials(), Change(request={"CPU": 0}), "must ask for something"),
        (eight_trials(mode=None), Change(asha=Asha()), "needs an objective"),
        (eight_trials(), Change(asha=Asha(10)), "would stop nothing"),
        (paused_once(falling(1.0)), Change(asha=Asha()), "paused"),
        (with_a_long_gap(), Change(), "With nothing changed the replay takes"),
        (search([lambda trial: trial.fail()]), Change(), "No trial has reported"),
    ],
)
def test_it_refuses_what_it_can_not_answer(story, change, words):
    with pytest.raises(Refusal, match=words):
        Simulator(story.play()).estimate(change)


def test_asha_stops_poor_trials_at_its_rungs():
    story = search([falling(scale, 16) for scale in (0.5, 0.9, 0.1, 0.7)], lanes=1, start=0.0)
    estimate = Simulator(story.play()).estimate(Change(asha=Asha(grace_period=2)))
    assert {trial: point.iteration for trial, point in estimate.stopped.items()} == {
        "t00001": 2,
        "t00003": 2,
    }
    assert estimate.seconds == pytest.approx(16 + 2 + 16 + 2)


def test_it_says_when_asha_would_need_more_of_a_curve_than_there_is():
    lives = [falling(0.5, 16), lambda trial: trial.reports(falling(0.1, 4)).stopped_by_scheduler()]
    estimate = Simulator(search(lives).play()).estimate(Change(asha=Asha()))
    assert any("1 trial would have gone on" in caveat for caveat in estimate.caveats)


@pytest.mark.parametrize("at", [13, 20, 30, 45])
def test_the_end_is_foreseen_once_a_trial_has_finished(at):
    assert seconds_left(eight_trials().play(at)) == pytest.approx(48 - at, abs=1)


def test_before_that_only_a_known_length_or_a_budget_gives_a_forecast():
    assert seconds_left(eight_trials().play(6)) is None
    assert seconds_left(eight_trials(max_iterations=10).play(6)) == pytest.approx(42, abs=1)
    assert seconds_left(eight_trials(total_trials=None).play(20)) is None
    assert seconds_left(eight_trials(total_trials=None, time_budget=50).play(20)) == 30


def test_a_million_trials_to_come_are_foreseen_from_a_few():
    assert seconds_left(eight_trials(total_trials=10**6).play(24)) == pytest.approx(6e6, rel=0.01)
