"""The spans of the processes that work for a trial."""

import pytest

from otel_tune.model.evidence import Worker
from otel_tune.telemetry import registry as r
from tests.support.story import Story
from tests.support.tree_story import WorkerStory

from .test_spans_and_metrics import spans_of


@pytest.mark.parametrize(("node", "host"), [("n0", "node-0"), ("another", None)])
def test_an_actor_that_has_not_posted_has_its_trials_host_only_on_that_node(node, host):
    story = Story()
    trial = story.trial().begin().steps(2, 1.0)
    WorkerStory(trial, worker=Worker("", 5000, node))
    trial.steps(2, 1.0).end()

    [started] = [span for span in spans_of(story) if span.name == r.PROCESS_STARTED]

    assert started.attributes.get(r.HOST) == host
