import random
from collections import Counter

import pytest

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.evidence import Frame
from otel_tune.model.libraries import purpose_of_function, purpose_of_stack
from otel_tune.model.profile import Purpose, Scope, Spent, Stage
from otel_tune.model.tally import MAX_SECTIONS, Place, Tally, unpack
from tests.support.profile_story import stack_of

SAMPLE = Spent(1, 0.04, 0.03, 0.005)


def scattered(tally, samples):
    """Two in five under `backward`, and all under paths that hardly repeat."""
    draw, exact = random.Random(1), Counter()
    for _ in range(samples):
        branch = "backward" if draw.random() < 0.4 else "forward"
        path = " ".join(f"m.py:layer:{draw.randrange(9)}" for _ in range(12))
        purpose = draw.choice([Purpose.COMPUTE, Purpose.LOADER])
        stack = stack_of(f"train:1 {branch}:2 {path} m.py:linear:5")
        tally.add(Place(Scope.TRIAL, Stage.LATE, purpose, stack), SAMPLE)
        exact.update([branch, purpose])
    return exact


def test_pruning_keeps_totals_heavy_branches_and_a_shared_leaf():
    tally = Tally(200)
    exact = scattered(tally, 3000)
    profile = Profile.of(tally)
    samples = {row.function: row.spent.samples for row in profile.functions()}
    assert len(tally.places) <= 200
    assert profile.total == pytest.approx((3000, 120, 90, 15))
    assert profile.spent_on(Purpose.LOADER).total.samples == exact[Purpose.LOADER]
    assert (samples["backward"], samples["linear"]) == (exact["backward"], 3000)


def test_a_short_set_up_keeps_its_stacks_beside_many_steps():
    tally, place = Tally(200), Place(Scope.TRIAL, Stage.SETUP, Purpose.READING, stack_of("a:1 b:2"))
    tally.add(place, SAMPLE)
    scattered(tally, 3000)
    assert tally.places[place] == SAMPLE


def test_packing_loses_nothing():
    tally = Tally(1000)
    scattered(tally, 50)
    tally.add(Place(Scope.DRIVER, Stage.ANY, Purpose.WAITING, ()), SAMPLE)
    tally.add(Place(Scope.RANKS, Stage.ANY, Purpose.LOCK, (Frame("é", "", 0, False),)), SAMPLE)
    assert dict(unpack(tally.pack())) == tally.places


def test_sections_beyond_the_limit_are_summed_under_one_name():
    tally = Tally(10)
    for number in range(MAX_SECTIONS + 50):
        tally.add_section(f"batch {number}", 1.0)
    assert (len(tally.sections), tally.sections["(other)"]) == (MAX_SECTIONS + 1, 50)


@pytest.mark.parametrize(
    ("path", "purpose"),
    [
        ("USER", None),
        ("USER torch.nn.modules.module:_call_impl USER", None),
        ("USER torch.autograd:backward", Purpose.COMPUTE),
        ("USER torch.utils.data.dataloader:__next__ USER PIL.Image:open", Purpose.LOADER),
        ("USER torch.utils.data.dataloader:__next__ queue:get threading:wait", Purpose.LOADER),
        ("USER torch.utils.data.dataloader:__next__ USER filelock._api:acquire", Purpose.LOCK),
        ("USER wandb.sdk.wandb_run:log socket:sendall", Purpose.LOGGING),
        ("USER torch.nn.parallel:f torch.distributed.distributed_c10d:f", Purpose.COMMUNICATION),
        ("USER torch.serialization:save zipfile:write", Purpose.MODEL_SAVING),
        ("USER torch.serialization:load", Purpose.READING),
        ("USER numpy.lib._npyio_impl:save", Purpose.WRITING),
        ("USER loggingly:log", None),
    ],
)
def test_the_purpose_of_a_stack(path, purpose):
    frames = [
        (True, None) if word == "USER" else (False, purpose_of_function(*word.split(":")))
        for word in path.split()
    ]
    assert purpose_of_stack(frames) is purpose
