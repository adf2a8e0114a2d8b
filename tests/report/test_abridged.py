"""What the commands make of a journal that has passed its size cap."""

import os

from otel_tune import events as e
from tests.report.stories import running_here
from tests.support.story import Story


def steady(**options):
    story = Story(start={"stall_after": 5.0} | options)
    story.trial().begin().steps(100, 0.8).end()
    return story


def test_watch_does_not_call_a_trial_overdue_between_two_sums(cli, runs):
    story = steady(**running_here())
    story.tell(e.OwnCost(55.0, 0.1))
    story.write(runs, until=55, abridged=True)
    assert cli("watch").splitlines()[-1].split()[:3] == ["t00000", "training", "-"]
    assert "overdue" not in cli("watch")


def test_the_report_that_the_run_wrote_is_kept_and_an_earlier_one_is_not(cli, runs):
    report = steady().write(runs, abridged=True).with_name("report.html")
    report.write_text("every step")
    assert cli("report", "--html") == f"{report}\n"
    assert report.read_text() == "every step"
    os.utime(report, (0, 0))
    cli("report", "--html")
    assert report.read_text() != "every step"


def test_export_says_that_its_spans_are_not_the_live_ones(cli, runs):
    steady().write(runs, abridged=True)
    assert "the recording has only sums of steps" in cli("export", "--output", "spans.jsonl")
