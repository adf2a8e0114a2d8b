"""Measurements become verdicts in the driver, so that a better rule improves old recordings."""

import pytest

from otel_tune.diagnosis import progress
from otel_tune.diagnosis.progress import PROGRESS_LEVELS, progress_of
from otel_tune.model.evidence import Activity, OtherThread, Peak, ProbeSample, Signal, Wait, Worker

EMPTY = ProbeSample(1, Worker("h", 1, "n"), 100.0, 5.0)
ASLEEP = {Signal.THREAD_CPU: [(60, 1.0)], Signal.OFF_CPU: [(0, 1.0)]}
IN_ONE_LOOP = {Signal.THREAD_CPU: [(0, 1.0)], Signal.LEFT_LOOP: [(90, 1.0)]}


def judged(peaks, wait=None, **facts):
    peaks = {signal.value: tuple(Peak(*peak) for peak in found) for signal, found in peaks.items()}
    return progress_of(EMPTY._replace(activity=Activity(100.0, peaks, **facts), wait=wait))


@pytest.mark.parametrize(("name", "level"), PROGRESS_LEVELS.items())
def test_each_signal_ends_a_standstill_at_its_level_and_not_below(name, level):
    assert judged(ASLEEP | {Signal(name): [(20, level), (0, level * 0.9)]}).still_for == 20


def test_another_level_gives_another_verdict_on_the_same_sample(monkeypatch):
    trickle = ASLEEP | {Signal.THREAD_BYTES: [(0, 500.0)]}
    assert judged(trickle).still_for == 60
    monkeypatch.setitem(progress.PROGRESS_LEVELS, Signal.THREAD_BYTES.value, 100)
    assert judged(trickle).is_advancing


@pytest.mark.parametrize(
    ("also", "call_paths_ago", "seconds"),
    [
        ({}, (0, 1), 90),
        ({Signal.THREAD_BYTES: [(7, 1e6)]}, (0,), 7),
        ({Signal.OFF_CPU: [(9, 1.0), (0, 0.5)]}, (0,), 9),
        ({}, (0, 1, 2, 3, 4), 4),
    ],
)
def test_a_loop_spins_until_it_moves_data_sleeps_or_does_varied_work(also, call_paths_ago, seconds):
    assert judged(IN_ONE_LOOP | also, call_paths_ago=call_paths_ago).spinning_for == seconds


@pytest.mark.parametrize(
    ("facts", "is_deadlocked"),
    [
        ({}, True),
        ({"blocked_in": "other"}, False),
        ({"other_threads": (OtherThread("other"),)}, False),
        ({"other_threads": (OtherThread("other", looped_ago=1),)}, True),
        ({"other_threads": (OtherThread("poll", looped_ago=70),)}, False),
        ({"children_blocked_in": ("other", "untimed")}, False),
        ({"children_blocked_in": ("untimed",), "blocked_in": "poll", "in_loader": True}, True),
        ({"children_blocked_in": ("poll", "untimed"), "in_pool": True}, False),
    ],
)
def test_an_untimed_wait_is_a_deadlock_only_if_nobody_is_due_to_wake_it(facts, is_deadlocked):
    assert judged(ASLEEP, **{"blocked_in": "untimed"} | facts).is_deadlocked is is_deadlocked


def test_waits_that_were_repeated_while_it_advanced_do_not_make_a_loop():
    assert judged(ASLEEP, Wait(True, repeats=40, repeats_ago=(62, 61, 60, 59))).wait.repeats == 1
    assert judged(ASLEEP, Wait(True, repeats=40, repeats_ago=(4, 3, 2, 1))).wait.repeats == 40


def test_an_older_recordings_verdicts_are_taken_as_they_stand():
    old = progress_of(EMPTY._replace(still_for=50.0, deadlocked=True))
    assert (old.still_for, old.is_deadlocked, old.is_advancing) == (50, True, False)
    assert progress_of(EMPTY._replace(advancing_by="computing")).is_advancing
    assert not progress_of(EMPTY._replace(advancing_by="unknown")).is_advancing
