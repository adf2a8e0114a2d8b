"""What the page is given stays bounded, however many processes and stacks a run has."""

import json

import pytest

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import Kind, Severity
from otel_tune.report import page_config, page_estimates, page_objective, page_profile
from otel_tune.report.history import RunHistory
from otel_tune.report.page_data import MAX_PROCESS_ROWS, page_data
from otel_tune.util.settings import read_settings
from tests.support.deep_profile import deep_search
from tests.support.search_stories import falling, paused_once, search
from tests.support.story import Story
from tests.support.tree_story import train_workers


@pytest.mark.slow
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


def data_of(story, until=None, findings=(), **how):
    story.play(until, observe=lambda timeline: [RunHistory(timeline)])
    return json.loads(
        "".join(page_data(story.feed.views[0], findings, read_settings({}, print), **how))
    )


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


def test_a_config_key_is_kept_for_all_trials_or_for_none(monkeypatch):
    monkeypatch.setattr(page_config, "MAX_VALUES", 4)
    story = Story()
    story.trial(rare=1, a=1, b=1, same=0)
    story.trial(a=2, b=True, same=0)
    data = data_of(story, 1.0)
    assert (data["configKeys"], data["sharedConfig"]) == (["a", "b"], [["same", "0"]])
    assert [trial["config"] for trial in data["trials"]] == [["1", "1"], ["2", "True"]]
    assert "Only 2 of the 3 config keys that vary are on this page." in data["thinned"]


def test_curves_share_one_budget_and_keep_both_ends(monkeypatch):
    monkeypatch.setattr(page_objective, "MAX_CURVE_POINTS", 6)
    data = data_of(search([falling(1.0, 9)] * 2))
    assert [trial["curve"]["iterations"] for trial in data["trials"]] == [[1, 5, 9]] * 2
    assert any("fewer points" in line for line in data["thinned"])


def test_a_curve_has_only_the_last_pass_over_iterations_that_were_taken_again():
    curve = data_of(paused_once([7.0, 6.0], iteration=2))["trials"][0]["curve"]
    assert curve == {"iterations": [1, 2, 3, 4], "values": [1.0, 0.5, 7.0, 6.0]}


def test_a_large_run_that_is_ending_is_spared_replays_and_most_curves(monkeypatch):
    monkeypatch.setattr(page_estimates, "MAX_STAYS_IN_A_HURRY", 3)
    monkeypatch.setattr(page_objective, "MAX_CURVES_IN_A_HURRY", 1)
    story = search([falling(scale) for scale in (4, 3, 1, 2)])
    hurried, whole = data_of(story, in_a_hurry=True), data_of(story)
    assert "otel-tune report 5eed00000001" in hurried["estimates"]["whyNone"]
    assert [t["id"] for t in hurried["trials"] if t["curve"]["values"]] == ["t00000", "t00002"]
    assert whole["estimates"]["sizes"]
    assert all(trial["curve"]["values"] for trial in whole["trials"])


@pytest.mark.slow
def test_ten_thousand_profiles_add_under_400_bytes_each_before_compression():
    story = deep_search(10_000, blocks=1)
    data = data_of(story)

    profiles = [data["profile"], *(trial["profile"] for trial in data["trials"])]
    assert kept_stacks(data)[-1] == "t09999"
    assert all(profile.get("totals") or profile["places"] for profile in profiles)
    assert len(json.dumps(profiles, separators=(",", ":"))) < 400 * 10_000
