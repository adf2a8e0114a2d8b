"""How serious each kind of wait is, what is said of it, and what is left when the run ends."""

import itertools
import re

import pytest

from otel_tune.diagnosis.diagnose import RULES, Rule, diagnose
from otel_tune.diagnosis.standstill import Cause
from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection, Wait
from otel_tune.model.profile import Purpose
from tests.diagnosis.test_stall_rules import GPU, stuck_after, verdicts
from tests.support.profile_story import profile, stack_of
from tests.support.step_stories import LOCK
from tests.support.story import STACK, Story
from tests.support.tree_story import WorkerStory, train_workers, waiting_for

TIMED, UNTIMED = Wait(True, 5000.0), Wait(False)
SEEN = {
    Cause.DEADLOCK: {"wait": UNTIMED, "deadlocked": True},
    Cause.UNTIMED_WAIT: {"wait": UNTIMED},
    Cause.WAIT_LOOP: {"wait": Wait(True, 1.0, repeats=9)},
    Cause.FOR_LOOP_OF_WAITS: {"wait": Wait(True, 1.0, repeats=9, in_for_loop=True)},
    Cause.TIMED_WAIT: {"wait": TIMED},
    Cause.ANOTHER_THREADS_WAIT: {"wait": UNTIMED, "other_waits": (TIMED,)},
    Cause.UNKNOWN_WAIT: {"wait": Wait(None)},
    Cause.RAY_WAIT: {"wait": UNTIMED, "waits_on_ray": True},
    Cause.UNSEEN_WORK: waiting_for(),
}
INSPECTIONS = {
    Cause.GIL_HELD: Inspection("gil_held", STACK),
    Cause.PROCESS_STOPPED: Inspection("frozen"),
    Cause.NODE_SILENT: Inspection("no_answer"),
    Cause.PROBE_SILENT: Inspection("alive", cores=0.0),
}
# With history soon after it is overdue, and at ten times that; then the same with none.
SEVERITIES = {
    Cause.DEADLOCK: "critical critical critical critical",
    Cause.UNTIMED_WAIT: "warning critical note warning",
    Cause.WAIT_LOOP: "warning critical note warning",
    Cause.FOR_LOOP_OF_WAITS: "note warning note warning",
    Cause.TIMED_WAIT: "note warning note warning",
    Cause.ANOTHER_THREADS_WAIT: "note warning note warning",
    Cause.UNKNOWN_WAIT: "note warning note warning",
    Cause.BUSY_LOCK: "note warning note warning",
    Cause.RAY_WAIT: "note note note note",
    Cause.UNSEEN_WORK: "note warning note warning",
    Cause.UNWATCHED_ACTOR: "note warning note warning",
    Cause.WAIT_CYCLE: "critical critical critical critical",
    Cause.COLLECTIVE: "note warning note warning",
    Cause.COLLECTIVE_MISMATCH: "critical critical critical critical",
    Cause.BUSY_LOOP: "warning critical note warning",
    Cause.GIL_HELD: "warning critical note warning",
    Cause.PROCESS_STOPPED: "critical critical critical critical",
    Cause.NODE_SILENT: "critical critical critical critical",
    Cause.PROBE_SILENT: "note warning note warning",
    Cause.PROBE_FAILING: "note warning note warning",
}


def on_an_idle_actor(trial, at, still_for):
    return WorkerStory(trial).sampled(at, is_watched=False)


def on_an_actor_that_calls_itself(trial, at, still_for):
    actor = WorkerStory(trial)
    return actor.in_a_call(at, still_for=still_for, **waiting_for(actor))


def on_ranks_in(*collectives):
    def start(trial, at, still_for):
        controller, ranks = train_workers(trial, len(collectives))
        for rank, name in zip(ranks, collectives, strict=True):
            rank.in_a_call(at, still_for=still_for, collective=name)
        return controller

    return start


WAITS = {
    Cause.UNWATCHED_ACTOR: on_an_idle_actor,
    Cause.WAIT_CYCLE: on_an_actor_that_calls_itself,
    Cause.COLLECTIVE: on_ranks_in("barrier", "barrier"),
    Cause.COLLECTIVE_MISMATCH: on_ranks_in("barrier", "all_reduce"),
}


def finding_for(cause, steps, age, step_seconds=1.0, trials=1):
    story = Story(beat=50)
    if cause is Cause.BUSY_LOOP:  # It counts later, but with no history is a warning as soon.
        age = age * 5 if steps else max(age, 200)
    seen = SEEN | {
        Cause.BUSY_LOOP: {"still_for": 0.0, "spinning_for": age - 1.0},
        Cause.PROBE_FAILING: {"still_for": 0.0, "failing_for": age, "sampling_error": "OSError"},
    }
    for _ in range(trials):
        if cause in INSPECTIONS:
            trial = (
                story.trial()
                .begin()
                .steps(steps, step_seconds)
                .send()
                .silent(1, INSPECTIONS[cause])
            )
        elif cause in WAITS:
            trial = story.trial().begin().steps(steps, step_seconds).send()
            worker = WAITS[cause](trial, trial.began + age, age - 1.0)
            trial.seen(age, still_for=age - 1.0, **waiting_for(worker))
        elif cause is Cause.BUSY_LOCK:
            trial = story.trial().begin().steps(steps, step_seconds).send()
            profile(trial, [(LOCK, Purpose.LOCK, 0.5)])
            trial.seen(age, still_for=age - 1.0, stack=stack_of(LOCK), wait=UNTIMED)
            story.trial().begin().steps(int(trial.began + age), 1.0).send()
        else:
            trial = stuck_after(story, steps, step_seconds, age, **seen[cause])
    (finding,) = story.findings(until=trial.began + age)
    assert finding.evidence.as_json()["cause"] == cause.name.lower()
    return finding


@pytest.mark.parametrize("cause", Cause)
def test_severity_follows_the_kind_of_wait_and_its_length(cause):
    found = [finding_for(cause, steps, age) for steps in (5, 0) for age in (40, 310)]
    assert " ".join(finding.severity for finding in found) == SEVERITIES[cause]


@pytest.mark.parametrize("cause", [Cause.TIMED_WAIT, Cause.ANOTHER_THREADS_WAIT])
@pytest.mark.parametrize("age", [40, 310, 4000])
def test_a_wait_within_its_deadline_is_not_told_to_get_one_or_to_be_killed(cause, age):
    assert not re.search("timeout|kill", finding_for(cause, 5, age).advice)


def test_a_hang_is_not_called_over_because_its_rule_fails(monkeypatch):
    story = Story(beat=5)
    stuck_after(story, 5, 1, 40, deadlocked=True)
    timeline = story.play(until=110, live=True)
    monkeypatch.delenv("OTEL_TUNE_STRICT")
    monkeypatch.setitem(RULES, e.Kind.TRIAL_STALLED, Rule(lambda run: 1 / 0, None))
    (finding,) = diagnose(timeline)
    assert (finding.severity, finding.is_past) == ("critical", False)


def test_a_short_wait_late_in_a_long_first_step_is_only_a_note():
    story = Story(beat=600)
    trial = stuck_after(story, 0, 0, 7200, still_for=40.0, wait=UNTIMED)
    assert verdicts(story.findings(until=trial.at)) == [("trial_stalled", "note")]


@pytest.mark.parametrize("cause", Cause)
def test_every_sentence_reads_right_at_its_edges(cause):
    for steps, age, trials in itertools.product((0, 1), (40, 310), (1, 2)):
        finding = finding_for(cause, steps, age, step_seconds=1e-5, trials=trials)
        text = f"{finding.summary} {finding.advice}"
        assert not re.search(r"\b0 ms|\b0\.0 s|\b1 (trials|times)|None|  | [.,;]|\.\.", text), text
        assert finding.stack or "the stack shows" not in text
        assert finding.severity == "note" or "may be normal" not in text


@pytest.mark.parametrize(("inspection", "found"), [(None, True), ("alive", True), ("gone", False)])
def test_a_silent_teardown_of_an_old_actor_is_a_finding_unless_it_has_exited(inspection, found):
    story = Story([{"CPU": 1.0}], beat=20)
    trial = story.trial().begin().steps(1, 1)
    trial.began = trial.at
    story.tell(
        e.ActorDismissed(trial.at, trial.actor), e.StatusChanged(trial.at, 0, e.Status.PAUSED)
    )
    trial.silent(5, inspection and Inspection(inspection))
    assert verdicts(story.alarms(until=400)) == [("trial_stalled", "warning")] * found


def ended(story, at, status):
    """The findings just before the run ends early, and those after."""
    timeline = story.play(until=at, live=True)
    before = diagnose(timeline)
    for number in list(timeline.holding):
        timeline.apply(e.CallSent(at, number, e.Call.STOP))
    for number in list(timeline.live):
        timeline.apply(e.TrialEnded(at + 2, number))
    timeline.apply(e.RunEnded(at + 60, status))
    return before, diagnose(timeline)


@pytest.mark.parametrize("status", [e.RunStatus.INTERRUPTED, e.RunStatus.FAILED])
@pytest.mark.parametrize("cause", [Cause.DEADLOCK, Cause.UNTIMED_WAIT, Cause.TIMED_WAIT])
def test_a_trials_open_standstill_keeps_its_severity_and_its_length(cause, status):
    story = Story(beat=5)
    for _ in range(3):
        story.trial().begin().steps(5, 1).end()
    stuck_after(story, 5, 1, 40, **SEEN[cause])
    (before,), (after,) = ended(story, 110, status)
    assert (after.kind, after.severity) == (before.kind, before.severity)
    assert "still for 106 s in next_batch (train.py:22), until the run ended" in after.summary
    assert after.lost_seconds >= before.lost_seconds or after.severity == "note"
    assert "kill -9" not in after.advice


def test_a_standstill_that_was_ended_long_before_the_interrupt_is_a_warning():
    story = Story(beat=5)
    stuck_after(story, 5, 1, 40, deadlocked=True).wait(20).fail(died=True, retry=True).begin()
    _, after = ended(story, 75, e.RunStatus.INTERRUPTED)
    assert ("trial_stalled", "warning") in verdicts(after)


def test_a_trial_that_never_fitted_stays_critical_after_an_interrupt():
    story = Story(beat=5)
    story.trial(request=GPU)
    _, (after,) = ended(story, 600, e.RunStatus.INTERRUPTED)
    assert verdicts([after]) == [("unschedulable", "critical")]
    assert after.summary.startswith("Not over after 11 min")


@pytest.mark.parametrize(("results_after", "critical"), [(0, True), (3, False)])
def test_a_hung_driver_stays_critical_unless_it_went_back_to_work(results_after, critical):
    story = Story()
    trial = story.trial().begin().steps(5, 1).send()
    story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, 6, 400, STACK)
    trial.wait(395).steps(results_after, 1)
    timeline = story.play(until=404, live=True)
    timeline.apply(e.RunEnded(405, e.RunStatus.INTERRUPTED))
    assert any(f.severity == "critical" for f in diagnose(timeline)) is critical
