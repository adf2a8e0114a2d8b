"""The profile's metrics: exact, never falling if they are counters, and bounded."""

import pytest

from otel_tune.model import events as e
from otel_tune.model.profile import Purpose, Scope, SectionRun, Spent, Stage
from otel_tune.model.tally import MAX_SECTIONS
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.hotspots import MAX_SERIES, RANK_EVERY
from tests.support.profile_story import packed, profile, profiled_steps
from tests.support.story import Story

METRICS = (r.PROFILED, r.IN_STATE, r.SAMPLES_TAKEN, r.IN_SECTION, r.IN_HOTSPOT)


def read(gauges, metric):
    return {
        tuple(labels[name] for name in metric.attributes): value
        for value, labels in gauges.read([], 0, {}).get(metric, ())
    }


@pytest.fixture
def timeline():
    return Story().play(until=1)


def post(timeline, places, *, after=RANK_EVERY, **how):
    timeline.apply(e.Profiled(timeline.now + after, None, packed(places, **how)))


def hotspots(gauges):
    return {function: seconds for (function, _), seconds in read(gauges, r.IN_HOTSPOT).items()}


def test_totals_are_exact_past_the_span_budget_and_keep_scopes_and_stages_apart():
    story = Story(beat=1e6, start={"span_budget": 100})
    places = [
        ("train:30 batch:12", Purpose.LOADER, 0.25),
        ("train:31 parse:14", Purpose.READING, 0.25),
        ("train:32 time.sleep", Purpose.WAITING, 0.5),
    ]
    sections = (SectionRun("load", 0.0, 0.5),)
    trial = profiled_steps(story.trial().begin(), 1000, places, sections=sections).end().wait(5)
    profile(trial, [("augment:7", Purpose.LOADER, 40.0)], scope=Scope.CHILDREN, stage=Stage.EARLY)
    gauges = Gauges(story.play())
    assert read(gauges, r.PROFILED) == {
        ("trial", "late", "data_loading"): 500,
        ("trial", "late", "waiting"): 500,
        ("children", "early", "data_loading"): 40,
    }
    assert read(gauges, r.SAMPLES_TAKEN) == {("trial", "late"): 40_000, ("children", "early"): 1600}
    assert read(gauges, r.IN_SECTION) == {("load",): 500}
    assert hotspots(gauges) == {"train": 500, "batch": 250, "parse": 250}


def test_thread_states_split_the_time_and_blocked_never_falls(timeline):
    gauges, shape = Gauges(timeline), packed([("train:30", Purpose.COMPUTE, 1.0)])

    def states_after(spent):
        stacks = (shape.stacks[0]._replace(spent=spent),)
        timeline.apply(e.Profiled(timeline.now, None, shape._replace(stacks=stacks)))
        return {state: seconds for (*_, state), seconds in read(gauges, r.IN_STATE).items()}

    assert states_after(Spent(400, 10, 5, 3)) == {"running": 5, "waiting_for_core": 3, "blocked": 2}
    assert states_after(Spent(40, 1.0, 1.01, 0.0))["blocked"] == 2


def test_a_run_with_no_profile_has_none_of_its_series(timeline):
    assert not set(METRICS) & set(Gauges(timeline).read([], 0, {}))


def test_a_hotspot_needs_enough_samples_and_a_share_worth_a_series(timeline):
    gauges = Gauges(timeline)
    post(timeline, [("fit:20", Purpose.COMPUTE, 1.0), ("log:5", Purpose.LOGGING, 0.05)])
    assert hotspots(gauges) == {}
    post(timeline, [("fit:21", Purpose.COMPUTE, 9.0)], after=1)
    assert hotspots(gauges) == {"fit": 10}


def test_hotspots_are_ranked_now_and_then_and_at_the_end(timeline):
    gauges, seen = Gauges(timeline), []
    for after in (1, 1, RANK_EVERY, 1):
        post(timeline, [("fit:20", Purpose.COMPUTE, 10.0)], after=after)
        seen.append(hotspots(gauges)["fit"])
    timeline.apply(e.RunEnded(timeline.now, e.RunStatus.FINISHED))
    assert [*seen, hotspots(gauges)["fit"]] == [10, 10, 30, 30, 40]


def test_a_former_leader_stays_up_to_date(timeline):
    gauges = Gauges(timeline)
    post(timeline, [("warm_up:3", Purpose.COMPUTE, 5.0)])
    assert hotspots(gauges) == {"warm_up": 5}
    post(timeline, [("warm_up:3", Purpose.COMPUTE, 1.0), ("fit:20", Purpose.COMPUTE, 5000.0)])
    assert hotspots(gauges) == {"warm_up": 6, "fit": 5000}


@pytest.mark.slow
def test_ever_new_leaders_and_sections_make_a_bounded_number_of_series(timeline):
    gauges, functions, sections = Gauges(timeline), set(), set()
    for turn in range(200):
        places = [(f"stage_{turn}:1", Purpose.COMPUTE, 10 * 1.1**turn)]
        post(timeline, places, sections={f"epoch {turn}": 1.0})
        functions |= set(hotspots(gauges))
        sections |= set(read(gauges, r.IN_SECTION))
    assert (len(functions), len(sections)) == (MAX_SERIES, MAX_SECTIONS + 1)
    assert sum(read(gauges, r.IN_SECTION).values()) == 200
