"""Things that slow a run or wear it down, each beside its healthy look-alike."""

import pytest

from otel_tune.diagnosis.diagnose import RULES, diagnose
from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, Headroom, ProcessStats
from tests.support.story import ONE_CPU, Story


def in_lanes(story, trials, concurrency, life, request=ONE_CPU, **start):
    """All trials exist from the beginning, and each takes the first lane to come free."""
    free = [0.0] * concurrency
    for _ in range(trials):
        trial = story.trial(request=request, n=len(story.trials)).begin(min(free), **start)
        life(trial)
        free[free.index(min(free))] = trial.end().at
    return story


def only(findings, kind):
    assert [finding.kind.value for finding in findings] == [kind]
    return findings[0]


def test_every_kind_has_a_rule():
    assert set(RULES) == set(e.Kind)


@pytest.mark.parametrize("step", [40, 25 * 60])
def test_a_thousand_healthy_trials_on_a_full_cluster_raise_nothing(step):
    story = Story([{"CPU": 50.0}] * 2, beat=step * 2, total_trials=1000)
    in_lanes(story, 1000, 100, lambda t: t.steps(4, step * (1 + t.number % 3 / 2)), process=3)
    assert (story.alarms(live=True), story.printed) == ([], [])


def test_a_slow_callback_is_blamed_for_about_the_time_that_it_costs():
    story = in_lanes(Story(), 4, 4, lambda trial: trial.steps(50, 1, wait=3))
    for call in range(200):
        story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, call, call + 0.99)
    finding = only(story.findings(), "driver_backlog")
    assert finding.evidence.as_json()["culprit"] == "Upload.on_trial_result"
    assert finding.lost_seconds == pytest.approx(150, rel=0.05)
    assert finding.lost_resource_seconds["CPU"] == pytest.approx(600, rel=0.05)


@pytest.mark.parametrize("sampled", [False, True])
def test_a_backlog_says_when_its_figures_are_estimates(sampled):
    story = in_lanes(Story(), 4, 4, lambda trial: trial.steps(50, 1, wait=3))
    for call in range(200):
        story.driver_busy("CSVLoggerCallback.on_trial_result", e.Work.CALLBACK, call, call + 0.99)
    timeline = story.play()
    timeline.driver.ranked()[0].is_estimate = sampled
    finding = only(diagnose(timeline), "driver_backlog")
    assert finding.evidence.as_json().get("estimated", False) is sampled
    assert ("over about " in finding.summary) is sampled


def backlog_with_one_unread_answer(work):
    story = in_lanes(Story(), 3, 3, work)
    story.trial().begin().steps(1, 1).send().seen(1, finished=True)
    for call in range(200):
        story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, call, call + 0.99)
    return only(story.findings(until=150), "driver_backlog").summary


def test_a_trial_that_the_busy_driver_never_gets_to_is_named():
    summary = backlog_with_one_unread_answer(lambda trial: trial.steps(100, 1, wait=2))
    assert "Trial t00003 has been passed over for 2 min" in summary


@pytest.mark.parametrize("buffered", [0, 20])
def test_a_trial_in_a_long_queue_is_not_said_to_be_passed_over(buffered):
    def work(trial):
        for _ in range(5):
            trial.send().wait(40)
            trial.story.tell(*[e.StepDone(trial.at, trial.number, 0.01, 1, more=True)] * buffered)
            trial.answer(0.01, wait=40)

    assert "passed over" not in backlog_with_one_unread_answer(work)


def test_a_busy_driver_that_nobody_waits_for_is_no_finding():
    story = in_lanes(Story(), 4, 4, lambda trial: trial.steps(2, 100))
    for call in range(190):
        story.driver_busy("Plot.on_step_end", e.Work.CALLBACK, call, call + 0.9)
    assert story.findings() == []


def test_a_slow_shutdown_is_the_drivers_backlog():
    story = in_lanes(Story(), 4, 4, lambda trial: trial.steps(50, 1))
    story.driver_busy("Upload.on_experiment_end", e.Work.CALLBACK, 51, 75)
    assert only(story.findings(), "driver_backlog").lost_seconds == pytest.approx(24, abs=1)


@pytest.mark.parametrize("saves", [True, False])
def test_forced_snapshots_are_traced_to_num_to_keep(saves):
    save = (CheckpointTransfer(True, 0.9, 0.01, 100),) * saves
    story = in_lanes(Story(num_to_keep=1), 4, 4, lambda t: t.steps(50, 1, wait=1, transfers=save))
    for call in range(50):
        story.driver_busy("experiment_snapshot", e.Work.SNAPSHOT, 2 * call, 2 * call + 1)
    advice = only(story.findings(), "driver_backlog").advice
    assert ("num_to_keep=1 forces a snapshot" in advice) is saves


@pytest.mark.parametrize(("trials", "suggests_reuse"), [(40, True), (4, False)])
def test_reuse_is_advised_only_where_trials_share_slots(trials, suggests_reuse):
    story = in_lanes(Story(), trials, 4, lambda trial: trial.steps(1, 10), process=20)
    finding = only(story.findings(), "slow_startup")
    assert finding.evidence.as_json()["phase"] == "process"
    assert ("reuse_actors" in finding.advice) is suggests_reuse


def test_a_slow_first_wave_of_long_trials_is_never_announced():
    story = in_lanes(Story(beat=5), 4, 4, lambda trial: trial.steps(100, 40), process=50, setup=20)
    assert (story.alarms(live=True), story.printed) == ([], [])


@pytest.mark.parametrize(("seconds", "alarmed"), [(30, True), (1, False)])
def test_checkpoints_inside_report_count_by_their_share(seconds, alarmed):
    save = (CheckpointTransfer(True, 40, seconds, 10**9),)
    story = Story(is_function=True, beat=10)
    in_lanes(story, 4, 4, lambda trial: trial.steps(10, 40 + seconds, transfers=save))
    if alarmed:
        finding = only(story.findings(), "slow_checkpoint")
        assert (finding.evidence.as_json()["phase"], finding.lost_seconds) == (
            "save",
            pytest.approx(300),
        )
        assert "tune.report only every 8 steps" in finding.advice
    else:
        assert story.findings() == []


@pytest.mark.parametrize(
    ("process", "restore", "kind"), [(10, 0.1, "paused_pileup"), (0.1, 10, "slow_checkpoint")]
)
def test_resuming_is_one_finding_named_after_what_costs_most(process, restore, kind):
    def life(trial):
        for _ in range(10):
            trial.steps(1, 2).call(e.Call.SAVE, 0.1).pause().begin(process=process)
            trial.call(e.Call.RESTORE, restore)

    only(in_lanes(Story(), 4, 4, life).alarms(), kind)


def test_a_pile_of_paused_checkpoints_is_a_note():
    def life(trial):
        trial.steps(10, 40).call(e.Call.SAVE, 1, size=10**9).pause().wait(5).begin().steps(10, 40)

    finding = only(in_lanes(Story(beat=10), 4, 4, life).findings(), "paused_pileup")
    assert (finding.severity, finding.evidence.as_json()["paused_bytes"]) == ("note", 4 * 10**9)


@pytest.mark.parametrize(("slower", "alarmed"), [(10, True), (3, False)])
def test_a_straggler_is_far_slower_and_what_sets_it_apart_is_named(slower, alarmed):
    story = Story(beat=20)
    in_lanes(story, 4, 4, lambda trial: trial.steps(10, 40 * (slower if trial.number == 2 else 1)))
    if alarmed:
        finding = only(story.findings(), "straggler")
        assert (finding.trials, finding.evidence.as_json()["differs_by"]) == (("t00002",), ["n=2"])
        assert finding.lost_seconds == pytest.approx(3600)
    else:
        assert story.findings() == []


def test_a_slow_trial_that_ends_before_the_rest_holds_nothing_up():
    story = Story(beat=20)
    in_lanes(story, 60, 4, lambda trial: trial.steps(10, 100 if trial.number == 0 else 10))
    assert story.findings() == []


def test_a_trial_that_merely_runs_more_steps_is_no_straggler():
    story = in_lanes(Story(beat=20), 4, 4, lambda t: t.steps(100 if t.number == 0 else 5, 40))
    assert story.findings() == []


@pytest.mark.parametrize(("resource", "severity"), [("licence", "warning"), ("GPU", "note")])
def test_a_scarce_resource_caps_concurrency(resource, severity):
    story = Story([{"CPU": 6.0, resource: 1.0}])
    in_lanes(story, 6, 1, lambda t: t.steps(10, 10), e.Request(({"CPU": 1.0, resource: 1.0},)))
    finding = only(story.findings(), "concurrency_capped")
    assert (finding.severity, finding.evidence.as_json()["resource"]) == (severity, resource)
    assert finding.lost_seconds == pytest.approx(500, rel=0.01)


@pytest.mark.parametrize(("limit", "alarmed"), [(1, True), (3, False)])
def test_a_limit_caps_concurrency_if_it_leaves_much_idle(limit, alarmed):
    story = Story(max_concurrent=limit, total_trials=12)
    for number in range(12):
        story.trial(at=number // limit * 100.2).begin().steps(10, 10).end()
    assert [f.evidence.as_json()["limit"] for f in story.alarms()] == [
        "max_concurrent_trials"
    ] * alarmed


@pytest.mark.parametrize(("life", "alarmed"), [(20, True), (3000, False)])
def test_staging_one_at_a_time_matters_only_for_short_trials(life, alarmed):
    story = Story([{"CPU": 16.0}], max_pending=1, total_trials=16, beat=2.5, reuse_actors=True)
    for number in range(16):
        story.trial(at=number * 5.1).begin(process=5).steps(1, life).end()
    assert ("slow_ramp" in [finding.kind for finding in story.alarms()]) is alarmed


def test_a_share_of_the_cluster_held_outside_is_found():
    story = Story()
    story.held_outside = {"CPU": 3.0}
    in_lanes(story, 8, 1, lambda trial: trial.steps(10, 10))
    assert only(story.findings(), "resources_held").lost_seconds == pytest.approx(600, rel=0.05)


@pytest.mark.parametrize(("failing", "severity"), [(1, "note"), (30, "warning")])
def test_a_few_failed_trials_are_a_note_and_many_a_warning(failing, severity):
    story = Story([{"CPU": 100.0}])
    for number in range(100):
        trial = story.trial().begin().steps(10, 10)
        trial.fail() if number < failing else trial.end()
    assert only(story.findings(), "trial_failures").severity == severity


def test_retrying_for_ever_at_one_point_is_critical():
    story = Story(max_failures=-1)
    trial = story.trial()
    for _ in range(3):
        trial.begin(process=10).steps(4, 5).fail(died=True, retry=True)
    story.trial().begin().steps(1, 5).end()
    story.trial().begin().steps(1, 5).end()
    assert only(story.findings(until=trial.at + 1), "trial_failures").severity == "critical"


@pytest.mark.parametrize("autoscaling", [False, True])
def test_trials_lost_with_their_node_are_the_clusters_fault(autoscaling):
    story = Story([{"CPU": 1.0}, {"CPU": 1.0}], autoscaling=autoscaling, total_trials=1)
    story.trial().begin().steps(10, 10).fail(died=True)
    story.tell(e.NodesSeen(108, tuple(story.nodes[1:]), autoscaling), e.SearchFinished(200))
    assert only(story.findings(live=True), "cluster_unhealthy").trials == ("t00000",)
    assert not any("trial_failures" in line for line in story.printed)


def test_scaling_down_idle_nodes_is_healthy():
    story = Story([{"CPU": 1.0}, {"CPU": 1.0}], autoscaling=True)
    story.trial().begin().steps(10, 10).end()
    story.tell(e.NodesSeen(50, tuple(story.nodes[:1]), True))
    assert story.findings() == []


def stats(threads=0, **fields):
    return ProcessStats({"Writer": threads}, 10, 10**8, 0)._replace(**fields)


@pytest.mark.parametrize(
    ("counts", "leaks"),
    [([6, 12, 18, 24], True), ([6, 20, 21, 21], False), ([6, 30, 6, 30], False), ([6, 30], False)],
)
def test_threads_leak_across_experiments_only_if_they_keep_growing(counts, leaks):
    story = Story(start={"earlier": tuple(map(stats, counts[:-1]))})
    story.tell(e.StatsTaken(10, stats(counts[-1])))
    assert [f.evidence.as_json()["threads"] for f in story.findings()] == [{"Writer": 18}] * leaks


def test_a_thread_for_each_running_trial_is_no_leak():
    story = Story([{"CPU": 100.0}], beat=10)
    for number in range(100):
        story.trial(at=number).begin().steps(1, 500)
        story.tell(e.StatsTaken(number + 0.5, stats(number)))
    assert story.findings(until=200) == []


def test_memory_growing_within_one_trial_is_only_a_note():
    story = Story()
    trial = story.trial().begin()
    for step in range(12):
        trial.steps(1, 10).stats(stats(memory=10**8 * step))
    assert only(story.findings(), "resource_leak").severity == "note"


@pytest.mark.parametrize(("waited", "alarmed"), [(60, True), (10, False)])
def test_waiting_for_a_core_counts_by_its_share(waited, alarmed):
    sample = stats(cores=2.0, ran=100.0 - waited, waited_for_core=float(waited))
    story = in_lanes(Story(), 4, 4, lambda trial: trial.steps(10, 10).stats(sample))
    assert ["num_cpus=2" in finding.advice for finding in story.findings()] == [True] * alarmed


@pytest.mark.parametrize(
    ("free", "alarmed"),
    [
        ([100 - 4 * step for step in range(20)], True),
        ([5000 - 4 * step for step in range(20)], False),
        ([100 - 10 * min(step, 8) for step in range(20)], False),
    ],
    ids=["soon", "not for days", "levels off"],
)
def test_a_disk_runs_out_only_if_it_keeps_filling_and_soon(free, alarmed):
    story = Story(beat=10)
    trial = story.trial().begin()
    for left in free:
        room = Headroom("disk", "/results", left * 10**9, 10**13)
        trial.steps(1, 60).stats(stats(headroom=(room,)))
    assert [f.evidence.as_json()["resource"] for f in story.findings(until=trial.at)] == [
        "disk"
    ] * alarmed


@pytest.mark.parametrize(("later", "alarmed"), [(9 * 10**9, True), (5 * 10**9, False)])
def test_only_what_spills_during_the_run_counts(later, alarmed):
    story = Story()
    story.tell(e.SpillSeen(1, 5 * 10**9, 9.0, 10**9), e.SpillSeen(60, later, 12.0, 10**9))
    assert [f.evidence.as_json()["resource"] for f in story.findings()] == [
        "object_store"
    ] * alarmed


def test_a_limit_that_leaves_room_for_nested_workers_is_no_cap():
    story = Story([{"CPU": 16.0, "GPU": 4.0}], max_concurrent=2, total_trials=8)
    story.tell(e.UsageSeen(0.0, {"CPU": 16.0, "GPU": 4.0}))
    story.held_outside = {"GPU": 4.0}
    for number in range(8):
        story.trial(at=number // 2 * 100.2).begin().steps(10, 10).end()
    assert story.findings() == []


def test_a_disk_that_begins_to_fill_late_is_found():
    story = Story(beat=600)
    trial = story.trial().begin()
    for left in [500] * 300 + list(range(500, 20, -8)):
        room = Headroom("disk", "/results", left * 10**9, 10**12)
        trial.steps(1, 120).stats(stats(headroom=(room,)))
    only(story.findings(until=trial.at), "running_out")
