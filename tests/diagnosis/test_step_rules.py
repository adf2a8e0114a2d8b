"""The rules that read the profile, each beside its healthy look-alikes."""

import pytest

from otel_tune.model import events as e
from otel_tune.model.evidence import Wait
from otel_tune.model.nested import Role
from otel_tune.model.profile import Purpose, Scope, Stage
from tests.support import step_stories as stories
from tests.support.profile_story import profile, profiled_steps, stack_of
from tests.support.step_stories import FIT, LOCK
from tests.support.story import Story

LOADER = "train:30 torch/utils/data/dataloader.py:__next__:630"
GET_ITEM = f"{LOADER} Images.__getitem__:12"


def only(story, kind, **how):
    (finding,) = [f for f in story.findings(**how) if f.kind == kind]
    return finding


def kinds(story, **how):
    return [finding.kind for finding in story.findings(**how)]


def test_a_loader_in_the_training_thread_is_named_with_its_cost():
    found = only(stories.with_each_step(GET_ITEM, Purpose.LOADER, 4), "slow_input")
    assert found.severity == "warning"
    assert "80% of the trials' steps, in Images.__getitem__ (train.py:12)" in found.summary
    assert (found.lost_seconds, len(found.trials)) == (pytest.approx(80), 2)
    assert "runs in the training thread" in found.fix


@pytest.mark.parametrize(("seconds", "severities"), [(0.3, []), (0.7, ["note"])])
def test_a_fair_share_of_loading_is_no_alarm(seconds, severities):
    story = stories.with_each_step(GET_ITEM, Purpose.LOADER, seconds)
    assert [finding.severity for finding in story.findings()] == severities


def test_a_cache_that_the_first_step_fills_is_not_slow_input():
    assert "slow_input" not in kinds(stories.with_first_step(GET_ITEM, Purpose.LOADER, 60))


def test_on_a_gpu_the_cost_is_given_with_a_caveat():
    on_gpu = {"request": e.Request(({"GPU": 1.0},)), "nodes": [{"GPU": 2.0}]}
    story = stories.with_each_step(GET_ITEM, Purpose.LOADER, 4, **on_gpu)
    assert "the cost may be less" in only(story, "slow_input").summary


def test_ranks_that_load_are_counted_once_however_many_they_are():
    story = stories.with_each_step("train:40", Purpose.RAY_WAIT, 4, trials=1)
    ranks = [(GET_ITEM, Purpose.LOADER, 8 * 75), (*FIT[:2], 8 * 25)]
    profile(story.trials[0], ranks, scope=Scope.RANKS, stage=Stage.ANY)
    assert only(story, "slow_input").lost_seconds == pytest.approx(75)


def test_a_hang_in_a_loader_is_a_stall_and_not_slow_input():
    story = Story()
    trial = profiled_steps(story.trial().begin(), 5, [FIT]).send().seen(200, still_for=199.0)
    profile(trial, [(LOADER, Purpose.LOADER, 200)])
    assert kinds(story, until=210) == ["trial_stalled"]


def test_trials_that_take_turns_at_a_lock():
    found = only(stories.with_each_step(LOCK, Purpose.LOCK, 1), "lock_contention")
    assert "50% of the trials' steps, in open_cache (train.py:9)" in found.summary
    assert (found.severity, found.lost_seconds) == ("warning", pytest.approx(20))


def test_waiting_for_one_download_or_alone_is_no_contention():
    assert kinds(stories.with_first_step(LOCK, Purpose.LOCK, 60, trials=2)) == []
    assert kinds(stories.with_each_step(LOCK, Purpose.LOCK, 1, lanes=1)) == []


def test_a_lock_at_the_start_of_every_later_trial_is():
    assert kinds(stories.with_first_step(LOCK, Purpose.LOCK, 10)) == ["lock_contention"]


@pytest.mark.parametrize(("others_go_on", "severity"), [(True, "note"), (False, "warning")])
def test_a_trial_that_is_passed_over_at_a_lock_is_not_hung(others_go_on, severity):
    story = Story()
    waiter, other = (story.trial().begin() for _ in range(2))
    profiled_steps(waiter, 3, [FIT, (LOCK, Purpose.LOCK, 0.5)]).send()
    waiter.seen(100, still_for=99.0, stack=stack_of(LOCK), wait=Wait(True, repeats=50))
    other.steps(110 if others_go_on else 3, 1).end()
    assert only(story, "trial_stalled", until=106).severity == severity


def test_a_trial_that_was_once_passed_over_still_counts_towards_the_contention():
    story = stories.with_each_step(LOCK, Purpose.LOCK, 4)
    for trial in story.trials:
        about = ("stalled", e.Kind.TRIAL_STALLED, e.Severity.NOTE, (trial.id,), "", "")
        story.tell(e.Alerted(9.0, *about, since=6.0, details={"cause": "busy_lock"}))
        story.tell(e.AlertCleared(10.0, "stalled"))
    assert "lock_contention" in kinds(story)


def test_a_framework_that_gets_more_to_do_is_only_a_note():
    lengths = [0.2 * step + 0.1 for step in range(32)]
    story = stories.slowing(lengths, path="train:31 torch/nn/module.py:forward:80")
    assert only(story, "trial_slowing").severity == "note"


def test_steps_that_grow_name_what_grows():
    found = only(stories.slowing([0.2 * step + 0.1 for step in range(32)]), "trial_slowing")
    assert "What grows is replay (train.py:12)" in found.summary
    assert (found.severity, found.lost_seconds) == ("warning", pytest.approx(77, abs=5))


@pytest.mark.parametrize(
    "lengths",
    [
        [0.1] * 16 + [5.0] * 16,  # A second phase of training.
        [5.0 if step % 4 == 3 else 0.1 for step in range(32)],  # Validation.
        [min(3.0, 0.3 * step + 0.1) for step in range(64)],  # A buffer that has filled.
        [0.02 * step + 0.1 for step in range(32)],
        [0.1, 1, 2, 4, 8, 16],
    ],
)
def test_steps_that_only_vary_do_not_slow(lengths):
    assert kinds(stories.slowing(lengths)) == []


def test_steps_that_grow_by_waiting_for_a_lock_are_not_the_trials_own_slowing():
    story = stories.slowing([0.2 * step + 0.1 for step in range(32)], Purpose.LOCK, trials=2)
    assert kinds(story) == ["lock_contention"]


def test_unused_cpus_with_a_queue():
    found = only(stories.reserving(4, 1.05), "over_reserved")
    assert (found.evidence.advised, found.evidence.possible_concurrency) == (1, 8)
    assert (found.severity, found.lost_seconds) == ("warning", pytest.approx(60.6, abs=1))


def test_one_cpu_that_is_hardly_used_is_only_a_note():
    found = only(stories.reserving(1, 0.02), "over_reserved")
    assert (found.severity, found.evidence.advised) == ("note", 0.25)


@pytest.mark.parametrize(
    "how",
    [
        {"cores": 2.5},
        {"cores": 0.0},  # Not measured.
        {"trials": 2},
        {"max_concurrent": 2},
        {"request": e.Request(({"CPU": 4.0, "GPU": 1.0},)), "nodes": [{"CPU": 8.0, "GPU": 2.0}]},
        {"request": e.Request(({"CPU": 2.0}, {"CPU": 2.0}))},
    ],
)
def test_cpus_that_are_used_or_that_nobody_could_use_are_no_finding(how):
    assert "over_reserved" not in kinds(stories.reserving(4, **{"cores": 1.0} | how))


def test_the_advice_leaves_room_for_the_busiest_trial():
    story = stories.reserving(8, 1.0)
    profile(story.trials[0], [], cpu_seconds=40.0)
    assert only(story, "over_reserved").evidence.advised == 3


def test_with_an_accelerator_it_is_no_alarm():
    how = {"request": e.Request(({"CPU": 4.0, "GPU": 0.25},)), "nodes": [{"CPU": 8.0, "GPU": 1.0}]}
    assert "over_reserved" not in [f.kind for f in stories.reserving(4, 1.0, **how).alarms()]


def test_the_cpu_of_children_counts():
    story = stories.reserving(4, 0.1)
    for trial in story.trials:
        child = e.Process("c", trial.number, "", Role.FORKED, "", trial.worker, 0.0)
        child = child._replace(usage=child.usage._replace(cpu_seconds=70.0))
        story.tell(e.ProcessSeen(trial.at - 1, child))
    assert "over_reserved" not in kinds(story)


def test_a_trials_own_writing_of_checkpoints():
    found = only(stories.saving(Purpose.WRITING, reports=True), "slow_checkpoint")
    assert "in write (train.py:14)" in found.summary
    assert (found.evidence.phase, found.lost_seconds) == ("save", pytest.approx(40))
    assert "only every 20 steps" in found.fix


def test_writing_is_a_checkpoint_only_if_one_is_reported_or_it_is_a_model():
    assert kinds(stories.saving(Purpose.WRITING, reports=False)) == []
    assert kinds(stories.saving(Purpose.WRITING, reports=True, every=20)) == []
    assert kinds(stories.saving(Purpose.MODEL_SAVING, reports=False)) == ["slow_checkpoint"]


@pytest.mark.parametrize(
    ("purpose", "severity", "advice"),
    [
        (Purpose.READING, "warning", "with_parameters"),
        (Purpose.IMPORTING, "warning", "reuse_actors=True"),
        (Purpose.COMPUTE, "note", "If its result does not depend on the config"),
    ],
)
def test_work_that_every_first_step_repeats(purpose, severity, advice):
    found = only(stories.with_first_step("train:28 prepare:5", purpose, 20), "slow_startup")
    assert (found.severity, found.evidence.phase) == (severity, "first_step")
    assert found.lost_seconds == pytest.approx(60)
    assert "prepare (train.py:5)" in found.summary
    assert advice in found.fix


@pytest.mark.parametrize(
    ("purpose", "how"), [(Purpose.COMPUTE, {"steps": 1}), (Purpose.READING, {"trials": 2})]
)
def test_training_in_one_step_or_a_single_wave_is_not_repeated_work(purpose, how):
    assert kinds(stories.with_first_step("train:28 prepare:5", purpose, 20, **how)) == []


def test_a_download_by_the_first_trials_is_not_repeated_work():
    download = [FIT, ("train:28 download:5", Purpose.READING, 90)]
    story = stories.search([FIT], [FIT], first_wave=download, trials=12, steps=4)
    assert "slow_startup" not in kinds(story)


def test_captured_data_takes_the_place_of_the_drivers_backlog():
    (found,) = stories.capturing(19_000_000, 2.5).alarms()
    assert found.kind == "slow_startup"
    assert "captured 19 MB of data, chiefly the variable ROWS" in found.summary


@pytest.mark.parametrize(("size", "load_seconds"), [(20_000, 2.5), (19_000_000, 0.01)])
def test_a_trainable_that_is_small_or_quick_to_load_is_not_blamed(size, load_seconds):
    assert [f.kind for f in stories.capturing(size, load_seconds).alarms()] == ["driver_backlog"]


@pytest.mark.parametrize(("size", "key"), [(4_000_000, "predictions"), (100_000, None)])
def test_a_drivers_leak_names_the_heavy_key_if_that_can_explain_it(size, key):
    assert only(stories.growing_driver(size), "resource_leak").evidence.result_key == key


@pytest.mark.parametrize(("size", "found"), [(4_000_000, True), (100_000, False)])
def test_uneven_growth_is_a_leak_only_if_the_results_explain_it(size, found):
    assert ("resource_leak" in kinds(stories.growing_driver(size, in_jumps_of=25))) == found
