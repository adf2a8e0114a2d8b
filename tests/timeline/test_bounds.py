"""Nothing grows with a run's length, and what is dropped leaves counts and totals right."""

import gc
from collections import deque
from types import FunctionType, MethodType, ModuleType

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.progress import has_moved
from otel_tune.diagnosis.time_uses import STALLED
from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStats
from otel_tune.report import history as history
from otel_tune.report import overview
from otel_tune.report.as_json import report_data
from otel_tune.report.history import RunHistory
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.timeline import actors, crashes
from otel_tune.timeline.series import Series
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.views import Feed
from tests.support.long_run import LongRun
from tests.support.story import Story

pytestmark = pytest.mark.slow

WAYS = {
    "pauses": {},
    "reused actors": {"reuses_actors": True},
    "retries on nodes that come and go": {"fails": True, "nodes_come_and_go": True},
    "stalls": {"stalls": True},
}


def weight(*roots):
    """The references that can be reached, which unlike bytes do not depend on an allocator."""
    seen, waiting, references = set(), list(roots), 0
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            inside = [each.__self__] if isinstance(each, MethodType) else gc.get_referents(each)
            references += len(inside)
            waiting += inside
    return references


def begin(run):
    timeline = Timeline(Story(**run.plan._asdict()).start, has_moved)
    deque(map(timeline.apply, run.opening()), 0)
    return timeline


def play(run, rounds):
    timeline = begin(run)
    for number in range(rounds):
        deque(map(timeline.apply, run.round(number)), 0)
    return timeline


def finding(timeline, kind, topic=None):
    (found,) = (f for f in diagnose(timeline) if f.kind is kind and topic in (None, f.topic))
    return found


@pytest.mark.parametrize("way", WAYS)
def test_a_run_four_times_as_long_holds_no_more(way, monkeypatch):
    # Smaller limits, so that a short run reaches them all.
    for limit in ("MAX_DRIVER_CALLS", "MAX_ATTEMPTS"):
        monkeypatch.setattr(history, limit, 8)
    monkeypatch.setattr(crashes, "MAX_TRACEBACKS", 8)
    monkeypatch.setattr(actors, "MAX_ENDED", 12)
    make_series = Series.__init__
    monkeypatch.setattr(Series, "__init__", lambda series, most=0: make_series(series, 4))

    run = LongRun(2, **WAYS[way])
    timeline = Timeline(Story(**run.plan._asdict()).start, has_moved)
    feed = Feed(timeline, [RecordBuilder(timeline, lambda _: None), RunHistory(timeline, 50)])
    gauges, weights = Gauges(timeline), []
    deque(map(feed.apply, run.opening()), 0)
    for number in range(320):
        deque(map(feed.apply, run.round(number)), 0)
        if 50 <= number < 80 or number >= 290:
            gauges.read([], 0, {})
            weights.append(weight(feed, gauges))
    # One more reference in each round would add 240.
    assert max(weights[30:]) < max(weights[:30]) + 120


def test_a_trial_that_gets_many_events_while_it_waits_keeps_few_marks():
    timeline = begin(LongRun(1))
    weights = []
    for _ in range(2):
        for _ in range(100):
            timeline.apply(e.PlacementRequested(1.0, 0, e.Request()))
        weights.append(weight(timeline))
    assert weights[0] == weights[1]


def test_a_retry_loop_keeps_its_counts_and_its_latest_traceback():
    timeline = play(LongRun(3, fails=True), 100)
    errors = finding(timeline, e.Kind.TRIAL_FAILURES, "ValueError")
    assert errors.evidence.as_json()["failures"] == 150
    assert errors.evidence.as_json()["traceback"].startswith("pid=")
    report = report_data(timeline, [])
    for trial in report["trials"]:
        assert len(trial["errors"]) < 20
        assert trial["failures"] == sum(error["times"] for error in trial["errors"]) == 100
    assert "one error stands for the earlier ones" in " ".join(report["experiment"]["thinned"])


def test_a_retry_loop_keeps_its_lost_time_and_is_still_a_loop():
    story = Story(max_failures=-1, beat=100)
    trial = story.trial()
    for _ in range(50):
        trial.begin().steps(2, 4.9).fail(retry=True)
    found = finding(story.play(trial.at + 1), e.Kind.TRIAL_FAILURES)
    assert (found.severity, found.lost_seconds) == (
        e.Severity.CRITICAL,
        pytest.approx(500, rel=0.01),
    )
    assert "failed 50 times" in found.summary


def test_deaths_stay_with_their_nodes_after_both_are_forgotten():
    timeline = play(LongRun(3, fails=True, nodes_come_and_go=True), 100)
    assert len(timeline.cluster.lost) < 50
    lost = finding(timeline, e.Kind.CLUSTER_UNHEALTHY)
    assert (lost.evidence.as_json()["nodes_lost"], len(lost.trials)) == (100, 3)
    assert "and 97 more" in lost.summary
    topics = {f.topic for f in diagnose(timeline) if f.kind is e.Kind.TRIAL_FAILURES}
    assert topics == {"ValueError"}


def test_the_waits_for_a_core_of_forgotten_actors_still_count():
    timeline = play(LongRun(4), 50)
    assert len(timeline.actors) < 50
    assert (
        finding(timeline, e.Kind.CPU_CONTENTION).lost_resource_seconds["CPU"]
        == 50 * 60 * timeline.peak_concurrency
    )


def test_a_leak_outlasts_hundreds_of_later_actors_that_only_warm_up():
    story = Story(beat=1000)
    for number in range(200):
        trial = story.trial(number * 10).begin()
        for step in range(8):
            leaked, warmed = 100 * step * (number == 40), 1000 * min(step, 1)
            trial.steps(1, 1).stats(ProcessStats({}, 30 + leaked + warmed, 10**9, 0))
        trial.end()
    assert finding(story.play(), e.Kind.RESOURCE_LEAK).trials == ("t00040",)


def test_standstills_keep_their_total_and_their_longest():
    timeline = play(LongRun(1, stalls=True), 70)
    stood = sum(50 + number % 7 for number in range(70))
    past = [f for f in diagnose(timeline) if f.kind is e.Kind.TRIAL_STALLED]
    assert sum(f.lost_seconds for f in past) == pytest.approx(stood, rel=0.02)
    assert "up to 56 s" in past[0].summary
    assert overview.usage(timeline, past).seconds[STALLED] == pytest.approx(stood)
    assert "stood still many times" in " ".join(report_data(timeline, [])["experiment"]["thinned"])


def test_a_short_run_loses_nothing():
    timeline = play(LongRun(2, fails=True, stalls=True), 10)
    assert report_data(timeline, [])["experiment"]["thinned"] == []
