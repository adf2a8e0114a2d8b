"""Advice can be followed in the run that it is given to, and would pay there."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_tune.diagnosis.smaller_request import smaller_request
from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, Headroom
from tests.support.edge_runs import STATS, in_lanes, request, steps
from tests.support.story import Story


def advice_of(story, kind, until=None):
    (finding,) = (finding for finding in story.findings(until) if finding.kind == kind)
    return finding.advice


@pytest.mark.slow
@pytest.mark.parametrize("plan", [{"is_function": True}, {"is_rllib": True}, {}])
def test_a_short_search_with_a_frameworks_start_up_is_never_warned_of(plan):
    for trials, start, work in product((1, 2, 3, 8), (5, 20), (10, 40)):
        setup = 0 if plan.get("is_function") else start / 2
        story = Story([{"CPU": 2.0}], beat=4, total_trials=trials, loads_framework=True, **plan)
        in_lanes(story, trials, 2, steps(4, work / 4), process=start - setup, setup=setup)
        assert (story.alarms(live=True), story.printed) == ([], []), (trials, start, work)


@pytest.mark.parametrize(("plan", "trials"), [({}, 1), ({}, 4), ({"is_rllib": True}, 40)])
def test_set_up_that_no_fix_would_save_is_no_finding(plan, trials):
    story = Story(beat=10, loads_framework=True, total_trials=trials, **plan)
    assert in_lanes(story, trials, 4, steps(1, 5), process=15, setup=60).findings() == []


@pytest.mark.parametrize(
    ("plan", "trials", "start", "saving", "words"),
    [
        ({"is_function": True}, 40, {"process": 20, "setup": 0}, 9 * 20, "reuse_actors=True"),
        ({"reuse_actors": True}, 40, {"process": 0, "setup": 20}, 9 * 20, "with_parameters"),
        ({}, 4, {"process": 60, "setup": 0}, 60 - 5, "runtime environment"),
        ({"loads_framework": True}, 4, {"process": 60, "setup": 0}, 60 - 20, "runtime environment"),
    ],
)
def test_start_up_costs_what_its_fix_would_save(plan, trials, start, saving, words):
    story = in_lanes(Story(beat=5, total_trials=trials, **plan), trials, 4, steps(1, 20), **start)
    (finding,) = story.alarms()
    assert (finding.kind, finding.lost_seconds) == ("slow_startup", pytest.approx(saving))
    assert words in finding.advice


def test_reuse_is_not_advised_where_every_trial_asks_for_other_resources():
    story = Story([{"CPU": 1.0, "memory": 99.0}], total_trials=10)
    for number in range(10):
        ask = request({"CPU": 1.0, "memory": number + 1.0})
        story.trial(request=ask).begin(4.5 * number, process=4).steps(1, 0.1).end()
    assert story.findings() == []


@pytest.mark.parametrize(
    ("name", "has", "asks", "cpus", "words"),
    [
        ("GPU", 4, 1, 7, "ask for 0.5 GPU in tune.with_resources, which lets 7 run"),
        ("GPU", 4, 4, 3, "ask for 1 GPU in tune.with_resources, which lets 3 run"),
        ("GPU", 1, 1, 64, "ask for 0.25 GPU in tune.with_resources, which lets 4 run"),
        ("TPU", 8, 8, 2, "ask for 4 TPU"),
        ("TPU", 1, 1, 8, "Add more TPU"),
        ("memory", 8e9, 8e9, 3, "ask for 2.6 GB memory"),
        ("licence", 1, 1, 6, "ask for 0.166 licence"),
    ],
)
def test_a_scarce_resource_is_shared_as_ray_allows(name, has, asks, cpus, words):
    story = Story([{"CPU": float(cpus), name: float(has)}], beat=10, total_trials=28)
    ask = request({"CPU": 1.0, name: float(asks)})
    in_lanes(story, 28, int(has // asks), steps(1, 100), ask)
    assert words in advice_of(story, "concurrency_capped")


def test_sharing_is_not_advised_if_the_idle_cores_are_on_other_nodes():
    nodes = [{"CPU": 1.0, "GPU": 1.0}, {"CPU": 8.0}]
    assert smaller_request(request({"CPU": 1.0, "GPU": 1.0}), "GPU", nodes, 9) is None


@given(st.lists(st.integers(1, 8), min_size=1, max_size=4), st.integers(1, 8), st.integers(2, 64))
def test_what_is_asked_for_packs_device_by_device(cards, asks, wanted):
    nodes = [{"GPU": float(count)} for count in cards]
    if smaller := smaller_request(request({"GPU": float(asks)}), "GPU", nodes, wanted):
        quantity = smaller.quantity
        assert quantity < 1 or quantity.is_integer()
        fit = sum(
            count // quantity if quantity >= 1 else count * int(1 / quantity) for count in cards
        )
        assert fit >= smaller.slots > sum(count // asks for count in cards)


@pytest.mark.parametrize(
    ("plan", "life", "advised"),
    [
        ({}, steps(50, 0.1, wait=1), True),
        ({"allows_buffering": False}, steps(50, 0.1, wait=1), False),
        ({"is_buffering": True}, steps(50, 0.1, wait=1), False),
        ({}, steps(50, 0.1, wait=1, transfers=(CheckpointTransfer(True, 0, 0.001, 9),)), False),
        ({}, steps(2, 12, wait=15), False),
        ({}, steps(1, 0.1, wait=55), False),
    ],
    ids=["free to", "refused", "already on", "saves every step", "long steps", "one report"],
)
def test_buffering_is_advised_only_where_it_would_batch(plan, life, advised):
    story = in_lanes(Story(total_trials=4, **{"allows_buffering": True} | plan), 4, 4, life)
    for call in range(50):
        story.driver_busy("TuneController._on_training_result", e.Work.RESULT, call, call + 0.9)
    assert ("TUNE_RESULT_BUFFER_LENGTH" in advice_of(story, "driver_backlog")) is advised


@pytest.mark.parametrize(
    ("work", "plan", "words"),
    [
        (e.Work.SNAPSHOT, {"snapshot_period": 900.0}, "TUNE_GLOBAL_CHECKPOINT_S"),
        (e.Work.ACTORS, {"reuse_actors": True}, "reuse_actors"),
        (e.Work.ACTORS, {"is_rllib": True}, "reuse_actors"),
    ],
)
def test_a_setting_is_advised_only_where_it_is_open(work, plan, words):
    def advice(**plan):
        story = in_lanes(Story(total_trials=8, **plan), 8, 4, steps(25, 0.1, wait=1))
        for call in range(50):
            story.driver_busy("Tune.work", work, call, call + 0.9)
        return advice_of(story, "driver_backlog")

    assert (words in advice(), words in advice(**plan)) == (True, False)


@pytest.mark.parametrize(
    ("saves", "between", "words"),
    [(1, 10, "Save less: "), (4, 50, "only every 200 steps"), (40, 1, "only every 40 steps")],
)
def test_saving_less_often_is_rarer_than_now_and_still_happens(saves, between, words):
    def life(trial):
        for _ in range(saves):
            trial.steps(between, 1).call(e.Call.SAVE, 20)

    assert words in advice_of(in_lanes(Story(beat=10), 1, 1, life), "slow_checkpoint")


@pytest.mark.parametrize(
    ("keeps", "saves", "advised"), [(None, True, True), (2, True, False), (None, False, False)]
)
def test_keeping_fewer_checkpoints_is_advised_only_where_many_are_kept(keeps, saves, advised):
    story = Story(beat=10, num_to_keep=keeps)
    trial = story.trial().begin()
    for left in range(100, 20, -4):
        trial.steps(1, 60, transfers=(CheckpointTransfer(True, 0, 0.1, 9),) * saves)
        trial.stats(STATS._replace(headroom=(Headroom("disk", "/r", left * 10**9, 10**12),)))
    assert ("num_to_keep=3" in advice_of(story, "running_out", trial.at)) is advised


def test_staging_is_not_blamed_where_every_slot_was_filled():
    story = Story(max_pending=1, total_trials=16, reuse_actors=True)
    for number in range(16):
        story.trial(at=number * 4.1).begin(process=3.9).steps(1, 13 if number > 11 else 1).end()
    assert story.play().peak_concurrency == 4
    assert "slow_ramp" not in [finding.kind for finding in story.findings()]
