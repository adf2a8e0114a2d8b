"""What the page is given stays bounded, however many processes a run has."""

import json

from otel_tune.report.history import RunHistory
from otel_tune.report.page_data import MAX_PROCESS_ROWS, page_data
from otel_tune.util.settings import read_settings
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
