"""An action reaches every output, also through a compacted journal."""

import json

import pytest

from otel_tune.model import events as e
from tests.support.stories import hang_ended, healthy, running_here


@pytest.mark.parametrize("compacted_at", [None, 730])
def test_a_kill_is_in_every_report(cli, runs, compacted_at):
    hang_ended().write(runs, compacted_at=compacted_at)
    for command in ("report", "report --markdown", "watch --once"):
        assert "At 12 min, otel-tune ended trial t00000" in cli(*command.split())
    report = json.loads(cli("report", "--json"))
    (action,) = report["actions"]
    assert (action["kind"], action["trial"]) == ("kill", "t00000")
    assert action["stacks"][0]["threads"][0]["stack"][1]["function"] == "next_batch"
    assert report["action_counts"] == {"kill": 1, "kill_by_hand": 0, "give_up": 0}
    assert [finding["kind"] for finding in report["findings"]] == ["trial_stalled"]


def test_a_week_of_kills_is_counted_and_not_kept(cli, runs):
    story = healthy()
    story.tell(*(e.Acted(n / 100, e.Action.KILL, 0, f"kill {n}") for n in range(1, 1001)))
    story.write(runs, compacted_at=5)
    report = json.loads(cli("report", "--json"))
    assert (len(report["actions"]), report["action_counts"]["kill"]) == (50, 1000)
    assert "After 990 earlier actions" in cli("report")


@pytest.mark.parametrize("verb", ["stacks", "kill"])
def test_a_command_that_no_driver_could_obey_says_why(cli, runs, verb):
    healthy().write(runs)
    assert "is not running" in cli(verb, "t00000", status=2)
    healthy(name="live", start=running_here()).write(runs, until=100)
    assert "trial t00001 has ended" in cli(verb, "t00001", status=2)
    assert "The nearest: t00002" in cli(verb, "train_t00002", "live", status=2)


@pytest.mark.browser
def test_the_page_shows_a_kill_with_its_stacks(page, show, runs):
    from playwright.sync_api import expect

    show(hang_ended().write(runs))
    expect(page.locator("#actions")).to_contain_text("At 12 min, otel-tune ended trial t00000")
    page.get_by_text("Stacks just before").click()
    expect(page.locator("#actions").get_by_text("return batches.get()")).to_be_visible()
