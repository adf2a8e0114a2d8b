import re

from otel_tune.model.events import Kind
from tests.support.stories import CULPRIT, healthy, slow_driver
from tests.support.story import Story

LATER = {"run_id": "later", "started_unix": 1.71e9}


def lasting(seconds, steps=10, **options):
    story = Story(**options)
    story.trial().begin().steps(steps, seconds).end()
    return story


def test_a_fix_shows_as_a_finding_gone_and_a_phase_shorter(cli, runs):
    slow_driver().write(runs)
    healthy(start=LATER).write(runs)
    output = cli("compare", "5eed", "later")
    assert re.search(rf"gone +warning driver_backlog \(\d+ s\): {CULPRIT} holding up", output)
    assert re.search(r"waiting for driver +102 s +0 ms +-100%", output)
    assert "new    warning driver_backlog" in cli("compare", "later", "5eed")


def test_a_finding_in_both_runs_is_neither_gone_nor_new(cli, runs):
    slow_driver().write(runs)
    slow_driver(start=LATER).write(runs)
    output = cli("compare")
    assert "B took about as long as A." in output
    assert re.findall(r"^(gone|new|still) +\w+ driver_backlog", output, re.M) == ["still"]


def test_by_default_the_newest_run_is_compared_with_the_one_before(cli, runs):
    lasting(4.0).write(runs)
    lasting(2.0, start=LATER).write(runs)
    assert "B took 20 s less than A (-50%)." in cli("compare")


def test_a_run_that_did_less_is_not_called_faster(cli, runs):
    lasting(2.0).write(runs)
    lasting(2.0, steps=2, start=LATER).write(runs)
    assert "go by their pace: B made 28.6 steps a minute, and A 29.7." in cli("compare")


def test_a_run_with_no_step_has_no_pace(cli, runs):
    lasting(2.0).write(runs)
    lasting(2.0, start=LATER).write(runs, until=1)
    assert "B finished no step" in cli("compare")


def test_it_takes_two_runs(cli, runs):
    healthy().write(runs)
    assert "fewer than two" in cli("compare", status=2)
    assert "the same run" in cli("compare", "cifar", "cifar", status=2)


def test_a_finding_is_not_gone_from_a_run_that_had_no_chance_to_show_it(cli, runs):
    slow_driver().write(runs)
    healthy(start=LATER).write(runs, until=10)
    healthy(start={"run_id": "deaf", "ignore": (Kind.DRIVER_BACKLOG,)}).write(runs)
    assert re.search(r"unseen .*; B has not run to its end", cli("compare", "5eed", "later"))
    assert re.search(r"unseen .*; B ignores that kind", cli("compare", "5eed", "deaf"))


def test_a_renamed_run_can_still_be_the_newest(cli, runs):
    lasting(4.0).write(runs)
    lasting(2.0, start=LATER).write(runs).parent.rename(runs / "best")
    assert "B took 20 s less than A" in cli("compare")
