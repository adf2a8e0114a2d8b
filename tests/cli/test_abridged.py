"""What the commands make of a journal that has reached its size cap."""

import json
import os

from otel_tune.model import events as e
from tests.support.stories import running_here
from tests.support.story import Story


def steady(**options):
    story = Story(start={"stall_after": 5.0} | options)
    story.trial().begin().steps(100, 0.8).end()
    return story


def gone_over_to_sums():
    """What earlier releases did at the cap."""
    story = Story(start={"stall_after": 5.0} | running_here())
    story.trial().begin().steps(5, 1).send()
    steps = e.Sum("training", 25, 25.0, 1.0, 0)
    story.tell(e.Abridged(5.2), e.CallsSummed(30.2, 0, (steps,), (e.Call.TRAIN,), 30, None, None))
    return story


def test_watch_and_ls_see_a_compacted_run_as_they_would_the_whole(cli, runs):
    story = steady(**running_here())
    journal = story.write(runs, until=55)
    whole = cli("watch")
    journal.unlink()
    journal.parent.rmdir()
    story.write(runs, until=55, compacted_at=55)
    assert cli("watch") == whole
    assert "running" in cli("ls")


def test_the_report_that_the_run_wrote_is_kept_and_an_earlier_one_is_not(cli, runs):
    report = steady().write(runs, compacted_at=50).with_name("report.html")
    report.write_text("every step")
    assert cli("report", "--html") == f"{report}\n"
    assert report.read_text() == "every step"
    os.utime(report, (0, 0))
    cli("report", "--html")
    assert report.read_text() != "every step"


def test_json_and_export_say_what_is_missing(cli, runs):
    compacted = steady().write(runs / "new", compacted_at=50)
    summed = gone_over_to_sums().write(runs / "old", until=55)
    for journal, words in ((compacted, "has only totals"), (summed, "has only sums")):
        (said,) = json.loads(cli("report", journal, "--json"))["experiment"]["thinned"]
        assert words in said
        assert words in cli("export", journal, "--output", journal.with_name("spans.jsonl"))


def test_watch_does_not_call_a_trial_overdue_between_two_sums(cli, runs):
    gone_over_to_sums().write(runs, until=55)
    assert cli("watch").splitlines()[-1].split()[:3] == ["t00000", "training", "-"]
    assert "overdue" not in cli("watch")
