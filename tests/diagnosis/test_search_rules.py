"""Work that buys the search nothing, and the healthy runs that look like it."""

from math import inf, nan

import numpy as np
import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.goodput import Use, goodput_of
from otel_tune.diagnosis.objective import best_of, diverged_trials
from otel_tune.model import events as e
from otel_tune.timeline.phases import HOLDING
from tests.support.search_stories import (
    ASHA,
    diverging,
    falling,
    gives_up,
    high_rates_diverge,
    paused_once,
    search,
)


def found(story, kind, until=None):
    return next((f for f in story.findings(until) if f.kind == kind), None)


def ever_diverged(story):
    """At any second of the run, or at its end."""
    end = int(max(event.at for event in story.told))
    return set().union(*(diverged_trials(story.play(at)) for at in (*range(1, end), None)))


# trial_diverged


def test_trials_that_run_on_at_nan_are_named_with_what_they_share():
    finding = found(high_rates_diverge(**ASHA), "trial_diverged")
    assert finding.severity is e.Severity.WARNING
    assert finding.trials == ("t00001", "t00003", "t00005", "t00007")
    assert finding.evidence.as_json() == {
        "metric": "loss",
        "iteration": 3,
        "steps": 68,
        "shared_settings": ["lr >= 3"],
    }
    assert "ASHA never stops a NaN" in finding.advice
    assert finding.is_replayed
    assert finding.lost_seconds == pytest.approx(68 / 2, abs=0.5)


def test_it_is_raised_while_the_trial_still_runs():
    story = search([falling(1.0, 200), diverging(steps=200)])
    assert found(story, "trial_diverged", 70).trials == ("t00001",)


@pytest.mark.parametrize("value", [inf, -inf])
def test_infinity_counts_and_is_never_the_best(value):
    story = search([falling(1.0), diverging(to=value)])
    assert "turned infinite" in found(story, "trial_diverged").summary
    assert best_of(story.play()).trial.id == "t00000"


def every(period, first=None, steps=40, between=nan):
    first = first or period
    measured = range(first, steps + 1, period)
    return [1 / step if step in measured else between for step in range(1, steps + 1)]


HEALTHY = {
    "before the first measurement": [[nan] * 15 + falling(1.0)] * 3,
    "a first measurement that comes later for some": [falling(1.0), [nan] * 15 + falling(1.0)],
    "between measurements": [every(7)] * 3,
    "the first step, and then every ninth": [every(1), every(9, first=1), every(9, first=1)],
    "ever rarer": [[1 / s if s.bit_count() == 1 else nan for s in range(1, 60)]] * 2,
    "a best so far that starts at infinity": [[inf] * 5 + falling(1.0)] * 2,
    "one bad value, in a metric that is seldom there": [
        every(1),
        [{"loss": nan} if s == 10 else {"loss": 1 / s} if s % 5 == 0 else {} for s in range(1, 41)],
    ],
    "a last result that every trial leaves empty": [[*falling(1.0), nan]] * 3,
    "the same, in trials of different lengths": [[*falling(1.0, n), nan] for n in (10, 20, 30)],
    "a part of the loss, beside an objective that is seldom there": [
        [{"train_loss": 1 / s, "kl_loss": nan if s > 4 and n else 0.5} for s in range(1, 30)]
        + [0.1]
        for n in range(2)
    ],
    "an undefined metric beside an objective that moves": [
        [{"loss": 1 / s, "precision": nan if s > 3 and n else 0.5} for s in range(1, 30)]
        for n in range(2)
    ],
    "a loss of the first phase only": [
        [{"loss": 1 / s, "warm_up_loss": nan if s > 3 else 0.5} for s in range(1, 30)]
    ]
    * 2,
}


@pytest.mark.slow
@pytest.mark.parametrize("lives", HEALTHY.values(), ids=HEALTHY)
def test_a_nan_that_is_only_a_gap_is_never_taken_for_divergence(lives):
    assert ever_diverged(search(lives, lanes=3)) == set()


DIVERGED = {
    "from the first result": [nan] * 20,
    "after one result": diverging(after=1),
    "after a late start": [nan] * 3 + diverging(after=4),
    "between rare measurements": every(4, steps=12) + [nan] * 20,
    "in results that alternate": [{"loss": 1.0}, {}, {"loss": 0.5}, {}] + [{"loss": nan}, {}] * 8,
    "in another loss, with the objective frozen": [
        {"loss": 0.5, "train_loss": nan if s > 2 else 1.0} for s in range(20)
    ],
}


@pytest.mark.parametrize("life", DIVERGED.values(), ids=DIVERGED)
def test_divergence_is_found_however_the_metric_is_reported(life):
    assert diverged_trials(search([falling(1.0, 40), life]).play()) == {"t00001"}


def test_with_no_objective_a_loss_still_counts():
    lives = [[{"train_loss": value} for value in diverging()]] * 2
    assert (
        found(search(lives, metric=None, mode=None), "trial_diverged").evidence.metric
        == "train_loss"
    )


@pytest.mark.slow
@pytest.mark.parametrize("sound", [{"accuracy": 0.9}, {"loss": 0.1}])
def test_with_no_objective_neither_a_side_metric_nor_a_part_of_the_loss_counts(sound):
    side = "aux_loss" if "loss" in sound else "precision"
    lives = [[sound | {side: value}] * 30 for value in (0.5, nan) * 2]
    assert ever_diverged(search(lives, metric=None, mode=None)) == set()


@pytest.mark.parametrize("life", [[nan] * 40, diverging(after=1, steps=40)])
def test_a_run_in_which_every_trial_is_nan_gets_no_all_clear(life):
    story = search([life] * 4)
    assert len(found(story, "trial_diverged").trials) == 4
    assert best_of(story.play()) is None


def test_a_trial_that_never_had_a_value_is_named_before_it_ends():
    story = search([falling(1.0, 200), [nan] * 200])
    assert found(story, "trial_diverged", 70).trials == ("t00001",)


def test_an_objective_may_be_an_array_with_no_axes_and_a_huge_one_is_left_out():
    lives = [list(map(np.array, life)) for life in (falling(1.0), diverging())]
    timeline = search([*lives, [10**400] * 3]).play()
    assert (best_of(timeline).value, diverged_trials(timeline)) == (0.05, {"t00001"})


def test_a_trial_that_is_stopped_at_its_first_nan_has_diverged_and_is_no_finding():
    story = search([falling(1.0), diverging(after=5, steps=6)])
    assert diverged_trials(story.play()) == {"t00001"}
    assert found(story, "trial_diverged") is None


def test_a_setting_that_fits_only_by_chance_is_not_named():
    configs = [{"seed": 0.11}, {"seed": 0.93}, {"seed": 0.52}]
    story = search([falling(1.0), diverging(), falling(1.0)], configs=configs)
    assert found(story, "trial_diverged").evidence.shared_settings == []


def test_a_choice_that_a_few_sound_trials_have_too_is_named():
    configs = [{"optimizer": "sgd" if n < 6 else "adam"} for n in range(16)]
    story = search([diverging() if n < 5 else falling(1.0) for n in range(16)], configs=configs)
    assert (
        "They all have optimizer=sgd, like 1 of 11 others."
        in found(story, "trial_diverged").summary
    )


# progress_lost

WHOLE = falling(1.0)
LOST = {
    "none_written": (paused_once(WHOLE), 20),
    "too_few": (paused_once(WHOLE[2:], iteration=2), 16),
    "never_loaded": (paused_once(WHOLE, iteration=10, ignored=True), 20),
}


@pytest.mark.parametrize("cause", LOST)
def test_lost_progress_is_put_down_to_its_cause(cause):
    story, steps = LOST[cause]
    finding = found(story, "progress_lost")
    assert finding.evidence.as_json() == {
        "cause": cause,
        "after": ["pause"],
        "times": 2,
        "steps": steps,
    }
    assert finding.lost_seconds == pytest.approx(steps / 2, rel=0.1)


def test_a_class_that_loads_nothing_shows_by_its_objective():
    story = paused_once(WHOLE, iteration=10, options={"is_function": False})
    assert "load_checkpoint" in found(story, "progress_lost").advice


RESUMED = {
    "from its latest checkpoint": paused_once(WHOLE[10:], iteration=10),
    "from its own file, by the objective": paused_once(WHOLE[10:]),
    "from its own file, by its epoch": paused_once([1.0] * 10, counter=(9, 10)),
    "from its own file, though given a checkpoint": paused_once(
        WHOLE[10:], iteration=10, ignored=True
    ),
    "from another trial's checkpoint": paused_once(WHOLE[2:], iteration=2, borrowed=True),
    "with its weights, and a loop that begins again": paused_once(
        [-1.0] * 10, iteration=10, counter=(9, 0)
    ),
    "the same, with an objective that slips": paused_once([0.5] * 10, iteration=10, counter=(9, 0)),
    "with an objective that jumps": paused_once([0.99, *WHOLE[11:]], iteration=10),
}


@pytest.mark.parametrize("story", RESUMED.values(), ids=RESUMED)
def test_a_trial_that_goes_on_from_where_it_was_has_lost_nothing(story):
    assert goodput_of(story.play(), []).seconds[Use.REDONE] == 0


def test_a_retry_from_scratch_is_lost_progress_unless_it_only_fails_again():
    def recovers(trial):
        trial.reports(WHOLE[:15]).fail(retry=True).resume().reports(WHOLE).end()

    def loops(trial):
        for _ in range(3):
            trial.reports(WHOLE[:15]).fail(retry=True).resume()
        trial.reports(WHOLE[:15]).fail()

    assert found(search([recovers] * 2), "progress_lost").evidence.after == ["retry"]
    assert found(search([loops] * 2), "progress_lost") is None


# scheduler_ineffective


def with_scheduler(lives, **stopping):
    return search(lives, **ASHA | {"early_stopping": ASHA["early_stopping"]._replace(**stopping)})


CURVES = [falling(scale) for scale in (0.1, 0.5, 0.9, 0.3, 0.7, 0.6) * 3]
INEFFECTIVE = {
    "one report": (with_scheduler([[0.5]] * 6), "one_report"),
    "the metric only in the last": (with_scheduler([[{}] * 9 + [0.5]] * 6), "one_report"),
    "no time": (with_scheduler(CURVES, time_attr="epoch"), "missing_key"),
    "no metric": (with_scheduler(CURVES, metric="val_loss"), "missing_key"),
    "a long grace period": (with_scheduler(CURVES, grace_period=20, max_t=100), "grace_period"),
}


@pytest.mark.parametrize("name", INEFFECTIVE)
def test_a_scheduler_that_could_stop_nothing_is_told_why(name):
    story, cause = INEFFECTIVE[name]
    assert found(story, "scheduler_ineffective").evidence.cause == cause


def test_its_cost_is_what_asha_would_have_saved():
    finding = found(INEFFECTIVE["no time"][0], "scheduler_ineffective")
    assert finding.severity is e.Severity.WARNING
    assert finding.lost_seconds > 90  # Of 185 s.


def test_a_scheduler_that_stops_trials_at_its_first_rung_is_never_called_ineffective():
    def stopped(trial):
        trial.reports(falling(1.0, 4)).stopped_by_scheduler()

    story = with_scheduler([stopped] * 4 + [falling(0.1)] + [stopped] * 4)
    assert [at for at in (*range(1, 30), None) if found(story, "scheduler_ineffective", at)] == []


def test_nor_is_one_whose_survivor_has_yet_to_report_again():
    def stopped(trial):
        trial.reports([0.9], 100).stopped_by_scheduler()

    def survives(trial):
        trial.reports([0.5], 100).reports([0.4], 400).end()

    def is_cut_off(trial):
        trial.reports([0.5], 100).send().wait(400).end()

    for survivor in (survives, is_cut_off):
        story = with_scheduler([survivor] + [stopped] * 4, grace_period=1)
        assert [at for at in (350, 450, None) if found(story, "scheduler_ineffective", at)] == []
    assert found(with_scheduler([is_cut_off] * 4), "scheduler_ineffective") is None


def test_one_that_finds_every_trial_worth_keeping_is_no_finding():
    assert (
        found(with_scheduler([falling(1 / n) for n in range(1, 7)]), "scheduler_ineffective")
        is None
    )


# search_ended_early


def test_a_searcher_that_gives_up_is_named():
    finding = found(gives_up(), "search_ended_early")
    assert (
        finding.summary == "Bayes ended the search after 5 trials, where num_samples asks for 40."
    )


def test_a_stopper_a_whole_grid_and_a_few_skipped_trials_are_no_finding():
    stopped = search([[1.0]] * 5, searcher="Bayes", total_trials=40)
    grid = gives_up(6, configs=[{"a": a, "b": b} for a in (0.1, 0.2, 0.3) for b in "xy"])
    for story in (stopped, grid, gives_up(36), gives_up(asked=None)):
        assert found(story, "search_ended_early") is None


# The best trial, and goodput


def test_the_best_trial_goes_by_latest_values_and_says_when_its_value_first_came():
    lives = [[0.1, 0.9], [0.5, 0.3, 0.3, 0.3], [0.01, 0.001, nan, nan, nan]]
    best = best_of(search(lives, lanes=3).play())
    assert (best.trial.id, best.value, best.seconds) == ("t00001", 0.3, 2.5)
    assert best_of(search(lives, mode=e.Mode.MAX).play()).trial.id == "t00000"
    assert best_of(search(lives, mode=None).play()) is None


def test_goodput_puts_each_reserved_second_in_one_use():
    def fails(trial):
        trial.reports(WHOLE[:5]).send().wait(2).fail()

    def crashes_and_redoes(trial):
        trial.reports(WHOLE[:6]).send().wait(0.5).fail(retry=True).resume().reports(WHOLE).end()

    def stalls(trial):
        trial.reports(WHOLE[:3]).send().seen(40, still_for=40.0).answer(60).call(
            e.Call.SAVE, 3
        ).end()

    timeline = search([WHOLE, diverging(), fails, crashes_and_redoes, stalls]).play(live=True)
    goodput = goodput_of(timeline, diagnose(timeline))
    assert goodput.reserved == pytest.approx(sum(timeline.seconds()[phase] for phase in HOLDING))
    assert {
        use.value: round(spent, 1) for use, spent in goodput.seconds.items() if spent > 0.01
    } == {
        "useful": 46.0,
        "starting": 2.7,
        "checkpoints": 3.0,
        "stalled": 60.0,
        "failed": 7.5,
        "diverged": 17.0,
        "redone": 6.0,
    }
