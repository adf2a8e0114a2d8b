"""What the driver makes of a probe's posts."""

import pytest

from otel_tune.inspector.call_monitor import CallMonitor, WatchedCall
from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection, ProbeSample, Wait, Worker
from tests.support.samples import sample

WORKER = Worker("node", 7, "n0")


def follow(post_at, until, has_history=True, worker=None):
    monitor = CallMonitor(WatchedCall(0, 0, 0.0, False, 30.0, has_history, worker), stall_after=30)
    return monitor, [event for now in range(6, until) for event in monitor.read(post_at(now), now)]


def every_five_seconds(**seen):
    return lambda now: sample(now // 5, WORKER, now // 5 * 5.0, 6.0, **seen)


def test_a_long_healthy_call_costs_the_journal_a_few_records():
    monitor, events = follow(every_five_seconds(advancing=True), until=9 * 3600)
    assert {type(event) for event in events} == {e.ProbeSampled}
    assert len(events) < 15
    assert not monitor.needs_inspection(9 * 3600)


def test_a_post_left_from_the_previous_call_is_not_believed():
    monitor, events = follow(lambda now: ProbeSample(3, WORKER, 5.5, 6.0, finished=True), until=40)
    assert [type(event) for event in events] == [e.WentSilent]
    assert (monitor.needs_inspection(30), monitor.needs_inspection(37)) == (False, True)


@pytest.mark.parametrize(("state", "again"), [("alive", True), ("gil_held", False)])
def test_a_silence_is_looked_at_again_only_if_it_is_unexplained_and_has_doubled(state, again):
    monitor, _ = follow(lambda now: ProbeSample(3, WORKER, 5.5, 6.0, finished=True), until=40)
    monitor.inspected = True
    monitor.saw(Inspection(state), 40)
    assert (monitor.needs_inspection(70), monitor.needs_inspection(75)) == (False, again)


def test_a_new_silence_does_not_inherit_the_last_ones_patience():
    monitor, _ = follow(lambda now: ProbeSample(1, WORKER, 5.5, 6.0), until=611)
    monitor.saw(Inspection("alive"), 610)
    for now in range(620, 660):
        list(monitor.read(ProbeSample(2, WORKER, 620.0, 6.0), now))
    assert monitor.needs_inspection(660)


def test_a_call_with_no_probe_is_never_silent():
    assert follow(lambda now: None, until=100)[1] == []


def test_a_probe_that_is_known_to_be_there_and_never_posts_is_silent():
    monitor, events = follow(lambda now: None, until=100, worker=WORKER)
    assert [(type(event), event.worker) for event in events] == [(e.WentSilent, WORKER)]
    assert monitor.needs_inspection(100)


@pytest.mark.slow
def test_a_loop_of_waits_costs_the_journal_a_few_records():
    def post(now):
        wait = Wait(has_timeout=bool(now // 5 % 2), repeats=now // 50)
        return every_five_seconds(still_for=float(now), wait=wait)(now)

    samples = [event.sample for event in follow(post, until=9 * 3600)[1]]
    assert len(samples) < 70
    assert {3, 4, 5} <= {seen.wait.repeats for seen in samples}


def test_a_wait_within_its_deadline_is_not_looked_at():
    posts = every_five_seconds(still_for=31.0, wait=Wait(True, 60.0))
    assert not follow(posts, until=50)[0].needs_inspection(50)


def test_without_history_only_a_deadlock_is_looked_at():
    for deadlocked in (False, True):
        posts = every_five_seconds(still_for=31.0, deadlocked=deadlocked)
        assert follow(posts, until=50, has_history=False)[0].needs_inspection(50) is deadlocked
