"""What the verdict, the closing summary, `report` and `watch` say of a profile."""

import pytest
from markdown_it import MarkdownIt

from otel_tune.model.profile import Purpose, Scope, Spent
from otel_tune.report.overview import verdict
from otel_tune.report.profile.wording import ACCELERATOR
from otel_tune.report.terminal import closing_summary
from otel_tune.util.text import printable
from tests.support.profile_story import profiled_search, stack_of
from tests.support.profiled_runs import (
    IN_RAY,
    ODD_NAME,
    ONE_GPU,
    oddly_named,
    one_trial,
    with_scope,
    with_stacks,
)
from tests.support.stories import healthy, running_here

THEIR_WORK = [("work:7", Purpose.COMPUTE, 120.0), ("sync:9", Purpose.COMMUNICATION, 40.0)]


def said(story):
    timeline = story.play()
    return verdict(timeline, []), closing_summary(timeline, [], None)


def test_a_healthy_run_is_told_where_its_steps_time_went():
    sentence, summary = said(profiled_search())
    assert sentence == (
        "No problem found: 99% of the cluster's CPU time was spent in steps, which were "
        "80% compute and 11% data loading, with 80% in run_epoch (train.py:23)."
    )
    assert summary.splitlines()[5:] == [
        "  Steps were 80% compute, 11% data loading and 6% waiting. Top places:",
        "    80%  compute       run_epoch (train.py:23)",
        "    11%  data loading  Images.distort (train.py:8)",
        "     6%  waiting       validate (train.py:26)",
    ]


def test_with_no_profile_a_step_is_not_called_training():
    for text in said(healthy()):
        assert "in steps" in text
        assert "training" not in text
        assert "sample" not in text


def test_too_few_samples_name_no_place():
    for text in said(one_trial(steps=1)):
        assert "too few samples (70)" in text
        assert "run_epoch" not in text


def test_a_profile_of_part_of_the_time_says_so():
    assert all("samples cover 25% of" in text for text in said(one_trial(steps=5, unsampled=15)))
    assert all("cover" not in text for text in said(one_trial(steps=19, unsampled=1)))


def test_only_a_run_with_an_accelerator_gets_its_caveat():
    sentence, summary = said(one_trial(request=ONE_GPU))
    assert "accelerator time shows only where" in sentence
    assert ACCELERATOR in summary
    assert all("accelerator" not in text for text in said(one_trial()))


@pytest.mark.parametrize(
    ("scope", "name"), [(Scope.RANKS, "Ray Train's ranks"), (Scope.WORKERS, "tasks and actors")]
)
def test_a_trial_that_waits_on_ray_is_told_its_workers_places(scope, name):
    sentence, summary = said(with_scope(one_trial(IN_RAY), scope, THEIR_WORK))
    assert sentence.endswith(
        f"mostly waiting for {name}, whose time was 75% compute and 25% communication, "
        "with 75% in work (train.py:7)."
    )
    assert "100%  waiting  train (train.py:50)" in summary
    assert "25%  communication  sync (train.py:9)" in summary


def test_workers_that_nobody_waits_for_stay_out_of_it():
    assert said(with_scope(one_trial(), Scope.WORKERS, THEIR_WORK)) == said(one_trial())


@pytest.mark.parametrize(("running", "waits"), [(1.0, True), (39.0, False)])
def test_children_are_named_only_if_the_trial_is_blocked_in_its_loader(running, waits):
    loading = stack_of("train:20 torch/data.py:__next__:630"), Spent(1600, 40.0, running)
    story = with_scope(with_stacks(one_trial(), loading), Scope.CHILDREN, THEIR_WORK)
    assert ("work (train.py:7)" in said(story)[1]) == waits


@pytest.mark.parametrize("command", [["report"], ["report", "--markdown"], ["watch"]])
def test_every_view_names_the_second_place_too(cli, runs, command):
    story = profiled_search(start=running_here())
    story.write(runs, until=20)
    assert "Images.distort (train.py:8)" in cli(*command)


@pytest.mark.parametrize("command", ["report", "watch", "profile"])
def test_users_names_stay_text_in_a_terminal(cli, runs, command):
    oddly_named(start=running_here()).write(runs, until=36)
    output = cli(command, color=True)
    assert printable(ODD_NAME) in output
    assert "\x1b[2J" not in output
    assert "\u202e" not in output


def test_users_names_stay_text_in_markdown(cli, runs):
    oddly_named().write(runs)
    blocks = MarkdownIt().enable("table").parse(cli("report", "--markdown"))
    inline = [child for block in blocks for child in block.children or ()]
    assert not [token for token in blocks + inline if token.type.startswith(("html", "link"))]
    assert any(token.content.startswith(f"{printable(ODD_NAME)} (") for token in inline)
