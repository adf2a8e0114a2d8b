"""Which stalls are ended, at real time scales, and when that stops."""

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.killing import Fate
from otel_tune.diagnosis.run import Run
from otel_tune.model import events as e
from otel_tune.model.evidence import Frame, Inspection, Wait
from otel_tune.runtime.ending.schedule import KillSchedule, forewarning
from otel_tune.runtime.ending.targets import due_cases, named_target
from tests.support.samples import sample
from tests.support.stories import hang_ended
from tests.support.story import STACK, Story
from tests.support.tree_story import WorkerStory, waiting_for

NIGHT = 8 * 3600
UNTIMED = Wait(has_timeout=False)


def story_with(kill_after=600.0, **plan):
    return Story(beat=200, start={"kill_after": kill_after}, **{"max_failures": -1} | plan)


def stepping(story):
    return story.trial().begin().steps(5, 2.0).send()


def deadlock(trial, for_seconds=1000):
    return trial.seen(40, still_for=40.0, deadlocked=True).wait(for_seconds - 40)


def fates(story, until):
    run = Run(story.play(until, live=True))
    return {case.trial.id: fate for case, fate in due_cases(run)}


def test_a_deadlock_is_ended_once_it_has_stood_for_long_enough_and_only_if_asked():
    story = story_with()
    trial = deadlock(stepping(story))
    assert fates(story, trial.began + 599) == {}
    assert fates(story, trial.began + 601) == {trial.id: Fate.TO_BE_ENDED}
    unasked = story_with(None)
    assert fates(unasked, deadlock(stepping(unasked), NIGHT).at) == {}


def test_a_wait_with_no_timeout_is_certain_only_at_ten_times_overdue():
    story = story_with(5.0)
    trial = stepping(story).seen(40, still_for=40.0, wait=UNTIMED)
    assert fates(story, trial.began + 290) == {}
    assert fates(story, trial.began + 310) == {trial.id: Fate.TO_BE_ENDED}


def for_a_worker(story, timeout=None, **how):
    trial = stepping(story)
    worker = WorkerStory(trial).in_a_call(trial.began + 40, **how)
    return trial.seen(40, still_for=40.0, **waiting_for(worker, timeout=timeout))


def for_two_workers(story, silent=None, **producing):
    """The consumer has waited longest, and is the one to be blamed."""
    trial = stepping(story)
    at = trial.began + 40
    consumer = WorkerStory(trial).in_a_call(at, "consume", still_for=40.0)
    producer = WorkerStory(trial).in_a_call(at, "produce", still_for=35.0, **producing)
    if silent:
        producer.sampled(at + 1, silent_since=at).inspected(at + 2, silent)
    return trial.seen(40, still_for=40.0, **waiting_for(consumer, producer))


def starved(story):
    trial = stepping(story).seen(40, still_for=40.0, waits_on_ray=True, deadlocked=True)
    story.demand = (e.Demand(e.Request(({"CPU": 64.0},)), 1),)
    return trial


AT_A_BREAKPOINT = (*STACK[:2], Frame("set_trace", "/lib/ray/util/rpdb.py", 170, False))
SPARED = {
    "it advances": lambda s: stepping(s).seen(40, advancing=True),
    "it sleeps": lambda s: stepping(s).seen(40, still_for=40.0, wait=Wait(True, 2 * NIGHT)),
    "its wait can't be read": lambda s: stepping(s).seen(40, still_for=40.0, wait=Wait(None)),
    "it has no history": lambda s: s.trial().begin().send().seen(40, still_for=40.0, wait=UNTIMED),
    "it is stopped": lambda s: stepping(s).silent(5, Inspection("frozen")),
    "its node is silent": lambda s: stepping(s).silent(5, Inspection("no_answer")),
    "its probe is silent": lambda s: stepping(s).silent(5, Inspection("alive")),
    "it is at a breakpoint": lambda s: stepping(s).seen(
        40, still_for=40.0, wait=UNTIMED, stack=AT_A_BREAKPOINT
    ),
    "its worker advances": lambda s: for_a_worker(s, advancing=True),
    "it has a deadline": lambda s: for_a_worker(s, 2 * NIGHT, still_for=40.0, deadlocked=True),
    "another worker sleeps": lambda s: for_two_workers(s, wait=Wait(True, 2 * NIGHT)),
    "another is at a breakpoint": lambda s: for_two_workers(s, stack=AT_A_BREAKPOINT),
    "another's node is silent": lambda s: for_two_workers(s, Inspection("no_answer")),
    "it is starved": starved,
}


@pytest.mark.slow
@pytest.mark.parametrize("why", SPARED)
def test_a_trial_is_spared_all_night_if(why):
    story = story_with(5.0)
    assert fates(story, SPARED[why](story).began + NIGHT) == {}


def test_a_trial_whose_worker_hangs_is_ended():
    story = story_with()
    trial = for_a_worker(story, still_for=40.0, deadlocked=True)
    assert fates(story, trial.began + 700) == {trial.id: Fate.TO_BE_ENDED}


def test_a_trial_whose_workers_all_hang_is_ended():
    story = story_with()
    trial = for_two_workers(story)
    assert fates(story, trial.began + 700) == {trial.id: Fate.TO_BE_ENDED}


def test_a_long_sleep_does_not_count_towards_the_long_c_call_after_it():
    story = story_with()
    trial = stepping(story).seen(40, still_for=40.0, wait=Wait(True, 3600))
    trial.silent(3600, Inspection("gil_held"))
    assert fates(story, trial.began + 3700) == {}
    assert fates(story, trial.began + 4300) == {trial.id: Fate.TO_BE_ENDED}


def test_by_hand_an_old_process_that_hangs_is_meant_and_not_the_new_one():
    story = story_with()
    trial = story.trial().begin().steps(5, 2.0)
    old, left_at = trial.actor, trial.at
    story.tell(e.StatusChanged(left_at, 0, e.Status.PAUSED), e.ActorDismissed(left_at, old))
    hung = sample(1, trial.worker, 40, 5.0, still_for=40.0, deadlocked=True, stack=STACK)
    story.tell(e.ProbeSampled(left_at + 40, 0, left_at, hung))
    trial.wait(1).begin().steps(100, 2.0)
    assert named_target(Run(story.play(left_at + 20)), trial.id).actor == trial.actor
    assert named_target(Run(story.play(left_at + 60)), trial.id).actor == old


def test_a_stall_that_was_critical_is_spared_once_its_wait_has_a_deadline():
    story = story_with()
    trial = deadlock(stepping(story)).seen(500, still_for=500.0, wait=Wait(True, NIGHT))
    assert story.findings(trial.began + 900, live=True)[0].severity is e.Severity.CRITICAL
    assert fates(story, trial.began + 900) == {}


@pytest.mark.parametrize(("gain", "fate"), [(0, Fate.RETRIES_HANG), (1, Fate.TO_BE_ENDED)])
def test_a_trial_is_left_after_three_kills_unless_they_get_it_further(gain, fate):
    story = story_with()
    trial = stepping(story)
    for kill in range(1, 4):
        deadlock(trial).killed(helped=True).begin().steps(5 + gain * kill, 2.0).send()
    assert fates(story, deadlock(trial).at) == {trial.id: fate}


def everything_hangs(kills):
    """As when a shared disk is gone: the first hangs in mid-run, and the others at once."""
    story = story_with(max_failures=0)
    trial = deadlock(stepping(story))
    for _ in range(kills):
        trial = deadlock(story.trial(trial.killed(retry=False).at).begin().send())
    return story, trial


def test_killing_stops_when_the_replacements_hang_too_and_says_so_once():
    story, trial = everything_hangs(2)
    assert fates(story, trial.at) == {trial.id: Fate.TO_BE_ENDED}
    story, trial = everything_hangs(3)
    timeline = story.play(trial.at, live=True)
    findings, schedule = diagnose(timeline), KillSchedule(timeline, None)
    assert "stopped ending trials" in findings[0].advice
    (given_up,) = schedule.review(findings)
    assert (given_up.action, given_up.trial) == (e.Action.GIVE_UP, None)
    timeline.apply(given_up)
    assert list(schedule.review(findings)) == []


def test_killing_goes_on_once_a_new_trial_takes_a_step():
    story, trial = everything_hangs(3)
    story.tell(e.Acted(trial.at, e.Action.GIVE_UP, None, "otel-tune has stopped."))
    assert fates(story, trial.at + 50) == {trial.id: Fate.EVERYTHING_HANGS}
    story.trial(trial.at + 1).begin().steps(1, 2.0)
    assert fates(story, trial.at + 50) == {trial.id: Fate.TO_BE_ENDED}


def test_many_trials_that_hang_together_are_all_ended():
    story = story_with()
    *ended, last = [deadlock(stepping(story)) for _ in range(10)]
    for trial in ended:
        trial.killed()
    assert fates(story, last.at + 1) == {last.id: Fate.TO_BE_ENDED}


@pytest.mark.parametrize(
    ("plan", "outcome", "is_forewarned"),
    [
        ({"max_failures": 0}, "ERROR", True),
        ({"fail_fast": True}, "whole experiment", True),
        ({"max_failures": 2}, "retries it", False),
    ],
)
def test_what_a_kill_will_do_is_said_beforehand(plan, outcome, is_forewarned):
    story = story_with(**plan)
    (finding,) = story.findings(deadlock(stepping(story), 100).at)
    assert "once it has stood for 10 min" in finding.advice
    assert outcome in finding.advice
    assert (outcome in (forewarning(story.start) or "")) is is_forewarned


def test_after_a_kill_the_finding_is_still_the_stall():
    (finding,) = hang_ended().findings(live=True)
    assert (finding.kind, finding.severity) == (e.Kind.TRIAL_STALLED, e.Severity.WARNING)
    assert "until ended by otel-tune. A child process waited in read_batch" in finding.summary
