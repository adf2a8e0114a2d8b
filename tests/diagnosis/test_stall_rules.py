"""Standstills, at real time scales."""

import pytest

from otel_tune.model import events as e
from otel_tune.model.evidence import ChildStack, Frame, Inspection
from tests.support.story import STACK, Story

GPU = e.Request(({"CPU": 1.0, "GPU": 1.0},))


def verdicts(findings):
    return [(f.kind.value, f.severity.value) for f in findings]


def stuck_after(story, steps, step_seconds, age, **seen):
    trial = story.trial().begin().steps(steps, step_seconds).send()
    trial.seen(age, **{"still_for": age - 1.0} | seen)
    return trial


@pytest.mark.parametrize("step", [0.5, 40, 25 * 60])
def test_a_still_step_is_a_stall_only_once_it_is_overdue_for_its_own_pace(step):
    limit = max(30, 3 * step)
    story = Story(beat=limit / 10, max_failures=2)
    trial = stuck_after(story, 5, step, limit + 2)
    assert story.findings(until=trial.began + limit - 1) == []
    (finding,) = story.findings(until=trial.at)
    assert verdicts([finding]) == [("trial_stalled", "warning")]
    assert "in next_batch (train.py:22)" in finding.summary
    for part in ("kill -9 1000` on node-0", "max_failures=2 Tune then retries", "/results/cifar"):
        assert part in finding.advice


def test_an_overdue_step_that_advances_is_no_finding():
    story = Story()
    trial = stuck_after(story, 5, 1, 600, still_for=0.0, advancing=True)
    assert story.findings(until=trial.at) == []


@pytest.mark.parametrize(
    ("age", "deadlocked", "severity"),
    [
        (290, False, "note"),
        (310, False, "warning"),
        (7200, False, "warning"),
        (40, True, "critical"),
    ],
)
def test_with_no_history_stillness_is_a_note_at_first_unless_it_is_a_deadlock(
    age, deadlocked, severity
):
    story = Story(beat=60)
    trial = stuck_after(story, 0, 0, age, deadlocked=deadlocked)
    assert verdicts(story.findings(until=trial.at)) == [("trial_stalled", severity)]


def test_a_trial_that_reports_once_is_judged_by_its_peers():
    story = Story(beat=10)
    story.trial().begin().steps(1, 100).end()
    trial = story.trial(at=101).begin().send().seen(200, still_for=199.0)
    assert story.alarms(until=trial.began + 290) == []
    (finding,) = story.alarms(until=trial.began + 310)
    assert "other trials' steps took 100 s" in finding.summary


def test_a_validation_pass_that_a_peer_has_had_is_expected():
    story = Story(beat=10)
    story.trial().begin().steps(9, 2).steps(1, 200).steps(200, 2)
    trial = story.trial(at=300).begin().steps(9, 2).send().seen(199, still_for=198.0)
    assert story.alarms(until=trial.at) == []


def test_a_busy_loop_gets_more_patience_than_a_wait():
    for age, expected in ((140, []), (160, [("trial_stalled", "warning")])):
        story = Story()
        trial = stuck_after(story, 5, 1, age, still_for=0.0, spinning_for=age - 1.0)
        assert verdicts(story.findings(until=trial.at)) == expected


@pytest.mark.parametrize(
    ("inspection", "state"),
    [
        (None, "unreachable"),
        (Inspection("alive"), "unreachable"),
        (Inspection("gone"), None),
        (Inspection("gil_held", STACK), "gil_held"),
        (Inspection("frozen"), "unreachable"),
        (Inspection("no_answer"), "unreachable"),
    ],
)
def test_silence_is_a_finding_unless_the_process_is_gone(inspection, state):
    story = Story()
    trial = story.trial().begin().steps(5, 1).send().silent(5, inspection)
    states = [
        finding.evidence.as_json()["state"] for finding in story.findings(until=trial.began + 60)
    ]
    assert states == [state] * bool(state)


def test_a_forked_childs_line_is_named():
    story = Story()
    child = ChildStack(5978, "python", (Frame("read_batch", "/app/train.py", 12, True),))
    trial = stuck_after(story, 5, 1, 31, children=(5978,), deadlocked=True)
    assert story.findings(until=trial.at) == []
    trial.wait(1).inspected(Inspection("alive", children=(child,)))
    (finding,) = story.findings(until=trial.at)
    assert "child process 5978 waits with no timeout in read_batch (train.py:12)" in finding.summary
    assert "spawn" in finding.advice


@pytest.mark.slow
def test_a_thousand_trials_in_one_place_are_one_finding_and_one_line():
    story = Story([{"CPU": 1000.0}], beat=25)
    for _ in range(1000):
        trial = stuck_after(story, 2, 1, 40)
    (finding,) = story.findings(until=trial.at + 60, live=True)
    assert len(finding.trials) == 1000
    assert len(story.printed) == 1


def test_a_stall_is_printed_once_and_repeated_in_the_traces_with_back_off():
    story = Story()
    trial = stuck_after(story, 5, 1, 31, deadlocked=True)
    story.play(until=trial.at + 500, live=True)
    times = [event.at for event in story.events if isinstance(event, e.Alerted)]
    assert [round(at - times[0]) for at in times] == [0, 30, 60, 120, 240, 480]
    assert [line.split(":")[1] for line in story.printed] == [" critical trial_stalled"]


def test_a_stall_that_recovers_is_announced_as_over_and_becomes_a_note():
    story = Story()
    stuck_after(story, 5, 1, 31).answer(90).steps(5, 1).end()
    (finding,) = story.findings(live=True)
    assert (finding.severity, finding.evidence.as_json()["recovered"]) == ("note", True)
    assert story.printed[-1] == "otel-tune: over: trial_stalled for t00000 has ended."


def test_a_stall_that_ends_in_a_kill_stays_a_warning_without_advice_to_kill():
    story = Story()
    stuck_after(story, 5, 1, 31).wait(60).fail(died=True)
    (finding,) = [f for f in story.alarms(live=True) if f.kind is e.Kind.TRIAL_STALLED]
    assert finding.evidence.as_json()["recovered"] is False
    assert "kill -9" not in finding.advice


def test_an_ignored_kind_is_never_raised():
    story = Story(start={"ignore": (e.Kind.TRIAL_STALLED,)})
    trial = stuck_after(story, 5, 1, 100)
    assert (story.findings(until=trial.at, live=True), story.printed) == ([], [])


def test_a_blocked_driver_is_one_finding_and_its_trials_are_not_stalled():
    story = Story()
    for _ in range(3):
        trial = story.trial().begin().steps(5, 1).send()
        trial.seen(8, finished=True)
    story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, 6, 9999, STACK)
    (finding,) = story.findings(until=200)
    assert verdicts([finding]) == [("driver_backlog", "critical")]
    assert finding.evidence.as_json()["culprit"] == "Upload.on_trial_result"


@pytest.mark.parametrize(
    ("trials", "expected"), [(4, [("nested_starvation", "critical")]), (3, [])]
)
def test_nested_work_starves_only_if_the_trials_leave_it_no_room(trials, expected):
    story = Story()
    story.demand = (e.Demand(e.Request(({"CPU": 1.0},)), 8),)
    for _ in range(trials):
        trial = stuck_after(story, 5, 1, 100, waits_on_ray=True)
    assert verdicts(story.alarms(until=trial.at)) == expected


@pytest.mark.parametrize(("limit", "is_advised"), [(None, True), (4, True), (2, False)])
def test_a_limit_on_trials_is_advised_only_if_it_is_lower_than_the_one_set(limit, is_advised):
    story = Story(max_concurrent=limit)
    story.demand = (e.Demand(e.Request(({"CPU": 1.0},)), 8),)
    for _ in range(4):
        trial = stuck_after(story, 5, 1, 100, waits_on_ray=True)
    (finding,) = story.alarms(until=trial.at)
    assert ("max_concurrent_trials=2" in finding.advice) is is_advised


@pytest.mark.parametrize(("bundles", "starved"), [(1, True), (2, False)])
def test_tasks_in_a_trials_own_group_starve_only_without_a_spare_bundle(bundles, starved):
    story = Story()
    story.demand = (e.Demand(e.Request(({"CPU": 1.0},)), 8, inside_group="group-0"),)
    trial = story.trial(request=e.Request(({"CPU": 1.0},) * bundles)).begin().send()
    trial.seen(100, still_for=99.0, waits_on_ray=True)
    assert bool(story.alarms(until=trial.at)) is starved


@pytest.mark.parametrize(
    ("nodes", "wanted", "resource", "reason"),
    [
        ([{"CPU": 4.0}], GPU, "GPU", "the cluster has 0 GPU"),
        ([{"CPU": 4.0}] * 2, e.Request(({"CPU": 6.0},)), "CPU", "the largest has 4 CPU"),
        ([{"CPU": 4.0}, {"GPU": 1.0}, {"CPU": 4.0}], GPU, "GPU", "no one node has 1 CPU + 1 GPU"),
        ([{"CPU": 4.0}], e.Request(({"CPU": 1.0},) * 2, "STRICT_SPREAD"), "CPU", "side by side"),
    ],
)
def test_an_unschedulable_request_is_explained(nodes, wanted, resource, reason):
    story = Story(nodes)
    story.trial(request=wanted)
    assert story.findings(until=29) == []
    (finding,) = story.findings(until=31)
    assert (finding.kind, finding.evidence.as_json()["resource"]) == ("unschedulable", resource)
    assert reason in finding.summary


def test_waiting_for_an_autoscaler_is_not_unschedulable():
    story = Story(autoscaling=True, beat=30)
    story.trial(request=GPU)
    assert story.findings(until=900) == []


def test_resources_held_outside_are_named_with_their_holder():
    story = Story()
    story.held_outside = {"CPU": 4.0}
    story.trial()
    story.tell(e.HoldersSeen(5, ("actor Cache (pid 7, job 01)",)))
    (finding,) = story.findings(until=40)
    assert (finding.kind, finding.evidence.as_json()["resource"]) == ("resources_held", "CPU")
    assert "actor Cache" in finding.summary


def test_a_scheduler_that_resumes_nothing_is_stuck_but_not_while_a_trial_runs():
    story = Story(scheduler="Cohorts", total_trials=2)
    story.trial().begin().steps(1, 1).pause()
    story.trial().begin().steps(100, 1).pause()
    assert story.findings(until=125) == []
    (finding,) = story.findings(until=135)
    assert finding.evidence.as_json()["culprit"] == "Cohorts.choose_trial_to_run"


def test_trials_left_with_no_order_are_the_schedulers_fault():
    story = Story(scheduler="Cohorts", total_trials=1)
    story.trial().begin().steps(3, 1)
    (finding,) = story.findings(until=40)
    assert finding.evidence.as_json()["culprit"] == "Cohorts.on_trial_result"


@pytest.mark.parametrize(("groups", "starved"), [(1, False), (2, True)])
def test_a_nested_group_is_told_from_a_queued_trials_by_counting(groups, starved):
    story = Story([{"CPU": 1.0}])
    story.demand = (e.Demand(e.Request(({"CPU": 1.0},)), groups, is_group=True),)
    trial = stuck_after(story, 5, 1, 100, waits_on_ray=True)
    story.trial()
    assert bool(story.alarms(until=trial.at)) is starved


def test_a_searcher_that_gives_nothing_is_stuck():
    story = Story(searcher="Shortlist", total_trials=5)
    trial = story.trial().begin().steps(1, 1)
    story.tell(e.StatusChanged(trial.at, 0, e.Status.TERMINATED))
    trial.send(e.Call.STOP)
    (finding,) = story.findings(until=40)
    assert (finding.kind, finding.evidence.as_json()["culprit"]) == (
        "scheduler_stuck",
        "Shortlist.suggest",
    )


def test_a_worker_that_does_not_come_up_is_a_note_and_later_an_unhealthy_cluster():
    story = Story()
    story.trial().assign(0)
    assert verdicts(story.findings(until=60)) == [("slow_startup", "note")]
    assert verdicts(story.findings(until=300)) == [("cluster_unhealthy", "warning")]


@pytest.mark.parametrize(("answers", "slow"), [([3, 3, 3, 3], True), ([3, 0.01, 3, 3], False)])
def test_a_control_store_is_slow_only_if_it_stays_so(answers, slow):
    story = Story()
    story.trial().begin().steps(60, 1)
    story.tell(*(e.GcsTimed(10.0 * i + 10, took) for i, took in enumerate(answers)))
    assert verdicts(story.findings(until=50)) == [("cluster_unhealthy", "warning")] * slow


def test_a_hang_that_tune_stops_is_never_said_to_have_recovered():
    story = Story()
    trial = stuck_after(story, 5, 1, 31, deadlocked=True).wait(600)
    story.tell(e.StatusChanged(trial.at, 0, e.Status.TERMINATED))
    trial.send(e.Call.STOP).wait(10).end()
    (finding,) = story.findings(live=True)
    assert (finding.severity, finding.evidence.as_json()["recovered"]) == ("warning", False)
    assert len(story.printed) == 1


def test_a_peers_long_step_does_not_end_an_announced_stall():
    story = Story()
    stuck_after(story, 5, 1, 31, deadlocked=True)
    story.trial().begin().steps(5, 1).steps(1, 300).steps(400, 1)
    assert verdicts(story.findings(until=600, live=True)) == [("trial_stalled", "critical")]
    assert len(story.printed) == 1


def test_under_fail_fast_the_advice_says_that_a_kill_ends_the_experiment():
    story = Story(fail_fast=True, scheme="s3://", path="bucket/cifar")
    (finding,) = story.findings(until=stuck_after(story, 5, 1, 40).at)
    assert "ends the whole experiment" in finding.advice
    assert "'s3://bucket/cifar'" in finding.advice


def test_snapshots_neither_hide_nor_end_a_stuck_scheduler():
    story = Story(total_trials=1)
    story.trial().begin().steps(1, 1).pause()
    for at in range(25, 600, 25):
        story.driver_busy("experiment_snapshot", e.Work.SNAPSHOT, at, at + 1)
    assert verdicts(story.alarms(until=590, live=True)) == [("scheduler_stuck", "critical")]
    assert len(story.printed) == 1


def test_a_trial_that_never_fitted_stays_a_warning_when_the_time_budget_ends_it():
    story = Story(beat=5, total_trials=1)
    story.trial(request=GPU).wait(600).end()
    story.tell(e.SearchFinished(610))
    assert verdicts(story.findings(live=True)) == [("unschedulable", "warning")]


def test_a_slow_callback_that_then_hangs_is_announced_again():
    story = Story()
    story.trial().begin().steps(50, 1, wait=1)
    for call in range(50):
        story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, 2 * call, 2 * call + 1)
    story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, 101, 9999)
    story.play(until=140, live=True)
    assert ["has been in" in line for line in story.printed] == [False, True]


def test_the_teardown_of_a_paused_trials_old_actor_is_watched():
    story = Story([{"CPU": 1.0}])
    trial = story.trial().begin().steps(1, 1)
    trial.began = trial.at
    story.tell(
        e.ActorDismissed(trial.at, trial.actor), e.StatusChanged(trial.at, 0, e.Status.PAUSED)
    )
    trial.seen(40, still_for=39.0, deadlocked=True)
    (finding,) = story.findings(until=trial.at, live=True)
    assert (finding.kind, finding.evidence.as_json()["phase"]) == ("trial_stalled", "stopping")
