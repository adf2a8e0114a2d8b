"""What the driver makes of the posts in a probe's mailbox."""

import pytest

from otel_tune.inspector.call_monitor import Subject, Vigil
from otel_tune.model import events as e
from otel_tune.model.evidence import Look, Sighting, Wait, Worker

WORKER = Worker("node", 7, "n0")


def follow(post_at, until, has_history=True, worker=None):
    vigil = Vigil(Subject(0, 0, 0.0, False, 30.0, has_history, worker), stall_after=30)
    return vigil, [event for now in range(6, until) for event in vigil.read(post_at(now), now)]


def every_five_seconds(**seen):
    return lambda now: Sighting(now // 5, WORKER, now // 5 * 5.0, 6.0, **seen)


def test_a_long_healthy_call_costs_the_journal_a_few_records():
    vigil, events = follow(every_five_seconds(advancing_by="computing"), until=9 * 3600)
    assert {type(event) for event in events} == {e.Sighted}
    assert len(events) < 15
    assert not vigil.wants_look(9 * 3600)


def test_a_post_left_from_the_previous_call_is_not_believed():
    vigil, events = follow(lambda now: Sighting(3, WORKER, 5.5, 6.0, finished=True), until=40)
    assert [type(event) for event in events] == [e.WentSilent]
    assert (vigil.wants_look(30), vigil.wants_look(37)) == (False, True)


@pytest.mark.parametrize(("state", "again"), [("alive", True), ("gil_held", False)])
def test_a_silence_is_looked_at_again_only_if_it_is_unexplained_and_has_doubled(state, again):
    vigil, _ = follow(lambda now: Sighting(3, WORKER, 5.5, 6.0, finished=True), until=40)
    vigil.looked = True
    vigil.saw(Look(state), 40)
    assert (vigil.wants_look(70), vigil.wants_look(75)) == (False, again)


def test_a_new_silence_does_not_inherit_the_last_ones_patience():
    vigil, _ = follow(lambda now: Sighting(1, WORKER, 5.5, 6.0), until=611)
    vigil.saw(Look("alive"), 610)
    for now in range(620, 660):
        list(vigil.read(Sighting(2, WORKER, 620.0, 6.0), now))
    assert vigil.wants_look(660)


def test_a_call_with_no_probe_is_never_silent():
    assert follow(lambda now: None, until=100)[1] == []


def test_a_probe_that_is_known_to_be_there_and_never_posts_is_silent():
    vigil, events = follow(lambda now: None, until=100, worker=WORKER)
    assert [(type(event), event.worker) for event in events] == [(e.WentSilent, WORKER)]
    assert vigil.wants_look(100)


def test_a_loop_of_waits_costs_the_journal_a_few_records():
    def post(now):
        wait = Wait(has_timeout=bool(now // 5 % 2), repeats=now // 50)
        return every_five_seconds(still_for=float(now), wait=wait)(now)

    sightings = [event.sighting for event in follow(post, until=9 * 3600)[1]]
    assert len(sightings) < 70
    assert {3, 4, 5} <= {seen.wait.repeats for seen in sightings}


def test_a_wait_within_its_deadline_is_not_looked_at():
    posts = every_five_seconds(still_for=31.0, wait=Wait(True, 60.0))
    assert not follow(posts, until=50)[0].wants_look(50)


def test_without_history_only_a_deadlock_is_looked_at():
    for deadlocked in (False, True):
        posts = every_five_seconds(still_for=31.0, deadlocked=deadlocked)
        assert follow(posts, until=50, has_history=False)[0].wants_look(50) is deadlocked
