"""What the page is given stays bounded, however many processes and stacks a run has."""

import json

import pytest

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import Kind, Severity
from otel_tune.report import page_profile
from otel_tune.report.history import RunHistory
from otel_tune.report.page_data import MAX_PROCESS_ROWS, page_data
from otel_tune.util.settings import read_settings
from tests.support.deep_profile import deep_search
from tests.support.story import Story
from tests.support.tree_story import train_workers


def test_ten_thousand_live_trees_share_one_budget_of_rows():
    story = Story([{"CPU": 10_000.0}])
    for _ in range(10_000):
        train_workers(story.trial().begin(), 3)
    story.play(1.0, observe=lambda timeline: [RunHistory(timeline)])

    data = json.loads("".join(page_data(story.feed.views[0], [], read_settings({}, print))))

    trees = [trial["tree"] for trial in data["trials"]]
    assert sum(len(tree["rows"]) for tree in trees) == MAX_PROCESS_ROWS
    assert {tree["count"] for tree in trees} == {4}
    assert "Some of the trials' processes are left out." in data["thinned"]


def data_of(story, until=None, findings=()):
    story.play(until, observe=lambda timeline: [RunHistory(timeline)])
    return json.loads("".join(page_data(story.feed.views[0], findings, read_settings({}, print))))


def kept_stacks(data):
    return [trial["id"] for trial in data["trials"] if "places" in trial["profile"]]


def test_running_trials_share_one_budget_of_frames_and_the_latest_come_first(monkeypatch):
    monkeypatch.setattr(page_profile, "MAX_STACK_FRAMES", 3000)
    data = data_of(deep_search(150, ends=False), 101)

    rows = [row for trial in data["trials"] for row in trial["profile"].get("places", ())]
    assert 2000 < sum(len(row[-2]) for row in rows) <= 3000
    assert kept_stacks(data) == ["t00147", "t00148", "t00149"]


def test_a_trial_that_a_finding_names_keeps_its_stacks_before_later_ones(monkeypatch):
    monkeypatch.setattr(page_profile, "MAX_STACK_FRAMES", 2000)
    finding = Finding(Kind.STRAGGLER, Severity.WARNING, "", "", ("t00001",))
    assert kept_stacks(data_of(deep_search(5), findings=[finding])) == ["t00001", "t00004"]


def test_only_so_many_places_are_read_for_totals(monkeypatch):
    monkeypatch.setattr(page_profile, "MAX_STACK_FRAMES", 0)
    monkeypatch.setattr(page_profile, "MAX_SUMMED_PLACES", 60)
    data = data_of(deep_search(4))
    assert [len(trial["profile"]["totals"]) for trial in data["trials"]] == [5, 5, 0, 0]


@pytest.mark.slow
def test_ten_thousand_profiles_add_under_400_bytes_each_before_compression():
    story = deep_search(10_000, blocks=1)
    data = data_of(story)

    profiles = [data["profile"], *(trial["profile"] for trial in data["trials"])]
    assert kept_stacks(data)[-1] == "t09999"
    assert all(profile.get("totals") or profile["places"] for profile in profiles)
    assert len(json.dumps(profiles, separators=(",", ":"))) < 400 * 10_000
