import random
import re
from collections import Counter

import pytest

from otel_tune.model.evidence import Frame
from otel_tune.model.profile import Purpose, Scope, SectionRun, Spent
from otel_tune.report.profile.difference import Amount, Difference
from otel_tune.util.text import printable
from tests.support.profile_story import epoch, profiled_steps
from tests.support.profiled_runs import (
    IN_RAY,
    ODD_NAME,
    oddly_named,
    one_trial,
    with_scope,
    with_stacks,
)
from tests.support.stories import healthy
from tests.support.story import Story

LATER = {"run_id": "later", "started_unix": 1.71e9}


@pytest.fixture
def compared(cli, runs):
    def compare(*stories, arguments=()):
        for story in stories:
            story.write(runs)
        return re.sub(" +", " ", cli("compare", *arguments))

    return compare


def changes(output):
    return dict(reversed(row) for row in re.findall(r" ([+-][\d.]+ m?s) (.+)", output))


def test_a_fix_shows_by_category_and_by_function(compared):
    output = compared(one_trial(epoch(2.0)), one_trial(epoch(0.2), start=LATER))
    assert " 2.0 s 56% 0.2 s 11% -1.8 s data loading\n" in output
    assert " 1.4 s 39% 1.4 s 80% ~ compute\n" in output, "a share that grew is no change"
    assert changes(output)["Images.distort (train.py:8)"] == "-1.8 s"
    assert "backward" not in output


@pytest.mark.parametrize(("steps", "shows"), [(1, False), (200, True)])
def test_a_small_difference_needs_many_samples(compared, steps, shows):
    output = compared(one_trial(epoch(0.2), steps), one_trial(epoch(0.3), steps, start=LATER))
    assert ("data loading" in changes(output)) == shows
    assert ("No function differs by more than noise." in output) != shows
    assert ("A has too few samples (70)" in output) != shows


@pytest.mark.parametrize("samples", [30, 300, 3000])
def test_chance_alone_is_seldom_a_change(samples):
    chance, shares = random.Random(samples), [0.5, 0.3, 0.1, 0.05, 0.03, 0.02]

    def sampled():
        hits = Counter(chance.choices(shares, shares, k=samples))
        return [Amount(hits[share] / samples, 1.0, samples) for share in shares]

    pairs = [pair for _ in range(100) for pair in zip(sampled(), sampled(), strict=True)]
    assert sum(Difference("", *pair).is_real for pair in pairs) <= len(pairs) / 100


def test_more_steps_or_a_partial_profile_is_no_change(compared):
    output = compared(one_trial(), one_trial(steps=20, unsampled=60, start=LATER))
    assert changes(output) == {}
    assert "B's samples cover 25% of its time in steps." in output


def test_a_script_and_its_libraries_may_move(compared):
    def run(script, packages, **options):
        stack = Frame("load", script, 4, True), Frame("read", f"{packages}/io.py", 9, False)
        return with_stacks(one_trial(**options), (stack, Spent(2000, 50.0)))

    moved = run("/b/fixed.py", "/usr/dist-packages", start=LATER)
    assert "No function differs" in compared(run("/a/slow.py", "/env/site-packages"), moved)


def test_ranks_are_compared_where_the_trial_waits_for_them(compared):
    def run(seconds, **options):
        places = [("work:7", Purpose.COMPUTE, 60.0), ("load:3", Purpose.LOADER, seconds)]
        return with_scope(one_trial(IN_RAY, **options), Scope.RANKS, places)

    own, ranks = compared(run(20.0), run(2.0, start=LATER)).split("Summed over Ray Train's ranks")
    assert changes(own) == {}
    assert changes(ranks) == {"data loading": "-0.9 s", "load (train.py:3)": "-0.9 s"}


def test_sections_are_compared_for_each_step(compared):
    before = one_trial(sections=[SectionRun("load", 0.0, 0.8)])
    after = one_trial(steps=40, sections=[SectionRun("load", 0.0, 0.2)], start=LATER)
    assert changes(compared(before, after)) == {"load": "-0.6 s"}


def test_a_side_with_no_profile_is_named(compared):
    output = compared(healthy(), one_trial(sections=[SectionRun("load", 0.0, 0.8)], start=LATER))
    assert "A has no profile of its steps" in output
    assert changes(output) == {}


def test_two_trials_of_one_run(compared):
    story = Story()
    profiled_steps(story.trial(size=32, lr=0.1).begin(), 20, epoch(0.2)).end()
    profiled_steps(story.trial(size=224, lr=0.1).begin(), 10, epoch(2.0)).end()
    output = compared(story, arguments=["--trial", "t00000", "--trial", "t00001"])
    assert "differ in:\n size: 32 in A, 224 in B\n\n" in output
    assert changes(output)["Images.distort (train.py:8)"] == "+1.8 s"


def test_two_trials_of_two_runs(compared):
    arguments = ["5eed", "later", "--trial", "t00000", "--trial", "t00000"]
    output = compared(one_trial(), oddly_named(start=LATER), arguments=arguments)
    assert "B trial t00000 (TERMINATED) of cifar (later)" in output
    assert printable(ODD_NAME) in changes(output)


@pytest.mark.parametrize(
    ("ids", "answer", "status"),
    [
        (["t00000"], "Give --trial twice", 2),
        (["t00000", "t00000"], "the same trial", 2),
        (["t00000", "nope"], "has no trial 'nope'", 2),
        (["t00000", "t00001"], "Neither trial has a profile", 0),
        (["t00000", "t00004"], "B finished no step", 0),
    ],
)
def test_trials_that_cannot_be_compared_are_told_why(cli, runs, ids, answer, status):
    story = healthy()
    story.trial()
    story.write(runs)
    assert answer in cli("compare", *(f"--trial={each}" for each in ids), status=status)
