"""Work with no room is a finding unless a node is coming for it."""

import pytest

from otel_tune.model import events as e
from tests.support.story import ONE_CPU, Story

GPU = e.Request(({"CPU": 1.0, "GPU": 1.0},))
IDLE, LAUNCHING = e.Autoscaler(False, 0.0), e.Autoscaler(True, 0.0)


def groups(request, copies):
    return (e.Demand(request, copies, is_group=True),)


def waiting(request, autoscaler):
    story = Story(autoscaling=True, beat=5)
    story.demand, story.autoscaler = groups(request, 2), autoscaler
    story.trial(request=request)
    story.trial(request=request)
    return story


def kinds(story, until):
    return [finding.kind.value for finding in story.findings(until)]


@pytest.mark.parametrize(
    ("autoscaler", "until", "raised"),
    [
        (LAUNCHING, 900, False),
        (LAUNCHING._replace(infeasible=groups(GPU, 1)), 900, False),
        (LAUNCHING._replace(infeasible=groups(ONE_CPU, 2)), 900, False),
        (LAUNCHING._replace(infeasible=groups(GPU, 2)), 35, True),
        (IDLE, 55, False),
        (IDLE, 65, True),
        (IDLE._replace(since=880.0), 900, False),
        (None, 900, False),
    ],
    ids=[
        *("launching", "room for one of two", "another's is infeasible", "infeasible"),
        *("yet to decide", "launches nothing", "has only just launched", "not known"),
    ],
)
def test_a_request_is_unschedulable_if_no_node_is_coming(autoscaler, until, raised):
    assert kinds(waiting(GPU, autoscaler), until) == ["unschedulable"] * raised


@pytest.mark.parametrize(("autoscaler", "raised"), [(LAUNCHING, False), (IDLE, True)])
def test_resources_are_held_if_no_node_is_coming(autoscaler, raised):
    story = waiting(ONE_CPU, autoscaler)
    story.held_outside = {"CPU": 4.0}
    found = [(f.kind, "max_workers" in f.advice) for f in story.findings(until=100)]
    assert found == [("resources_held", True)] * raised


@pytest.mark.parametrize(("autoscaler", "raised"), [(LAUNCHING, False), (IDLE, True)])
def test_nested_work_starves_if_no_node_is_coming(autoscaler, raised):
    story = Story([{"CPU": 1.0}], autoscaling=True, beat=5)
    story.demand, story.autoscaler = (e.Demand(ONE_CPU, 1),), autoscaler
    story.trial().begin().send().seen(100, still_for=99.0, waits_on_ray=True)
    assert ("nested_starvation" in kinds(story, 105)) is raised


@pytest.mark.parametrize(("autoscaler", "raised"), [(LAUNCHING, False), (IDLE, True)])
def test_trials_are_stranded_if_the_node_that_went_is_not_replaced(autoscaler, raised):
    story = Story([{"CPU": 1.0}, {"CPU": 1.0, "GPU": 1.0}], autoscaling=True, beat=5)
    story.demand, story.autoscaler = groups(GPU, 1), autoscaler
    story.tell(e.NodesSeen(10, tuple(story.nodes[:1]), True))
    story.trial(at=11, request=GPU)
    found = [(f.kind, f.severity) for f in story.findings(until=100)]
    assert found == [("cluster_unhealthy", "critical")] * raised
