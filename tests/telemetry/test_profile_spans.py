"""The profile on spans: each call's split, sections, and the experiment's hotspots."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer
from otel_tune.model.profile import Category, Inside, Purpose, Scope, SectionRun, Stage
from otel_tune.report.recording import Recording
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import SpanRecord
from otel_tune.telemetry.spans.builder import RecordBuilder
from tests.support.profile_story import profile, profiled_search, profiled_steps
from tests.support.story import Story
from tests.support.tree_story import WorkerStory

from .test_spans_and_metrics import spans_of, steps_in

STEP = "tune.trial.step"
LOADS = [("train:30 load:12", Purpose.LOADER, 0.75), ("train:31 fit:20", Purpose.COMPUTE, 0.25)]
SECTIONS = (SectionRun("load", 0.0, 0.75), SectionRun("fit", 0.75, 0.25))


def named(spans, name):
    return [span for span in spans if span.name == name]


def split_of(span):
    prefix = "ray.tune.profile."
    return {k.removeprefix(prefix): v for k, v in span.attributes.items() if k.startswith(prefix)}


def tell_inside(trial, after, samples=40, sections=(), **shares):
    inside = Inside(samples, {Category(name): share for name, share in shares.items()}, sections)
    trial.story.tell(e.CallProfiled(round(trial.at + after, 6), trial.number, inside))
    return trial


def test_a_step_carries_its_split_of_the_time_outside_checkpoint_transfers():
    story = Story()
    trial = tell_inside(story.trial().begin(), 3, data_loading=0.75, compute=0.25)
    trial.send().answer(
        3, transfers=(CheckpointTransfer(is_save=True, offset=2, seconds=1, size=9),)
    ).end()
    spans = spans_of(story)
    [step], [save] = named(spans, STEP), named(spans, "tune.trial.saving")
    assert split_of(step) == {
        "samples": 40,
        "covered_seconds": 2,
        "seconds.data_loading": 1.5,
        "share.data_loading": 0.75,
        "seconds.compute": 0.5,
        "share.compute": 0.25,
    }
    assert split_of(save) == {}


@pytest.mark.parametrize(
    ("samples", "shares", "mostly"),
    [
        (40, {"data_loading": 0.75, "compute": 0.25}, "data_loading"),
        (4, {"data_loading": 0.75, "compute": 0.25}, None),
        (4000, {"data_loading": 0.4, "compute": 0.3, "waiting": 0.3}, None),
        (0, {}, None),
    ],
)
def test_a_step_is_mostly_one_thing_only_beyond_sampling_error(samples, shares, mostly):
    story = Story()
    tell_inside(story.trial().begin(), 1, samples, **shares).steps(1, 1).end()
    [step] = named(spans_of(story), STEP)
    assert step.attributes.get(r.STEP_MOSTLY) == mostly
    assert step.attributes[r.PROFILE_SAMPLES] == samples
    assert (r.PROFILE_COVERED in step.attributes) == bool(shares)


def test_other_calls_carry_their_own_splits_and_stay_out_of_the_steps():
    story = Story()
    trial = tell_inside(story.trial(), 1, importing=1.0).begin(setup=2)
    tell_inside(trial, 1, data_loading=1.0).call(e.Call.RESTORE, 2)
    tell_inside(trial, 1, compute=1.0).steps(1, 2)
    tell_inside(trial, 1, checkpoint_writing=1.0).call(e.Call.SAVE, 2).end()
    spans = spans_of(story)
    seconds = {
        (span.name, key.removeprefix(r.PROFILE_SECONDS)): value
        for span in spans
        for key, value in span.attributes.items()
        if key.startswith(r.PROFILE_SECONDS)
    }
    assert seconds == {
        ("tune.trial.setup", "importing"): 2,
        ("tune.trial.restoring", "data_loading"): 2,
        (STEP, "compute"): 2,
        ("tune.trial.saving", "checkpoint_writing"): 2,
        ("tune.trial", "compute"): 2,
    }
    assert [span.name for span in spans if r.STEP_MOSTLY in span.attributes] == [STEP]


def test_merged_spans_and_the_root_sum_only_the_steps_that_have_a_split():
    story = Story(beat=1e6, start={"span_budget": 100})
    trial = story.trial().begin()
    for _ in range(300):
        profiled_steps(trial, 1, LOADS).steps(2, 0.05)
        tell_inside(trial, 0.5, checkpoint_writing=1.0).call(e.Call.SAVE, 0.5)
    trial.end()
    spans = spans_of(story)
    [root], merged = named(spans, r.TRIAL), named(spans, r.TRIAL_MERGED)
    whole = [span for span in named(spans, STEP) if span.parent_id == root.span_id]
    assert split_of(root) == {
        "steps": 300,
        "samples": 12_000,
        "covered_seconds": 300,
        "seconds.data_loading": 225,
        "share.data_loading": 0.75,
        "seconds.compute": 75,
        "share.compute": 0.25,
    }
    assert sum(split_of(span).get("seconds.data_loading", 0) for span in whole + merged) == 225
    assert len(merged) > 5
    for span in merged:
        assert split_of(span)["covered_seconds"] == split_of(span)["steps"]
        assert split_of(span)["steps"] < span.attributes[r.MERGED_STEPS]


def test_a_run_with_no_profile_says_nothing_of_one():
    story = Story(start={"span_budget": 100})
    story.trial().begin().steps(200, 1).end()
    spans = spans_of(story)
    assert named(spans, r.TRIAL_MERGED)
    assert not any(map(split_of, spans))
    assert named(spans, r.EXPERIMENT)[0].events == ()


def test_a_section_lies_under_its_call_or_under_the_root_if_it_began_earlier():
    story = Story()
    sections = (SectionRun("load", 0.25, 0.5), SectionRun("warm up", -1.5, 2.25))
    trial = story.trial().begin(process=0.5, setup=0.5).steps(2, 1)
    tell_inside(trial, 1, 0, sections).steps(1, 1).end()
    spans = spans_of(story)
    [root], step = named(spans, r.TRIAL), named(spans, STEP)[-1]
    load, warm_up = named(spans, "tune.trial.section")
    assert (load.parent_id, load.start, load.end) == (step.span_id, 3.25, 3.75)
    assert (warm_up.parent_id, warm_up.start, warm_up.end) == (root.span_id, 1.5, 3.75)
    assert load.attributes == {
        "ray.tune.section.name": "load",
        r.EXPERIMENT_NAME: "cifar",
        r.RUN_ID: story.start.run_id,
        r.TRIAL_ID: trial.id,
        r.ITERATION: 3,
        r.ATTEMPT: 1,
        r.HOST: "node-0",
        r.PID: 1000,
        r.NODE_ID: "n0",
    }


@given(st.floats(-100, 100), st.floats(0, 100))
def test_a_section_never_sticks_out_of_its_parent_or_has_no_length(offset, seconds):
    story = Story()
    sections = (SectionRun("load", offset, seconds),)
    tell_inside(story.trial(at=1).begin(), 1, 0, sections).steps(1, 1).end()
    spans = spans_of(story)
    [section] = named(spans, r.TRIAL_SECTION)
    [parent] = [span for span in spans if span.span_id == section.parent_id]
    assert parent.start <= section.start < section.end <= parent.end


def long_trials(trials, steps, sections, budget):
    story = Story([{"CPU": 100.0}], beat=1e6, start={"span_budget": budget})
    for _ in range(trials):
        profiled_steps(story.trial().begin(), steps, LOADS, sections=sections).end()
    return spans_of(story)


def test_sections_run_out_first_and_cost_a_trial_none_of_its_whole_steps():
    spans = long_trials(1, 3000, SECTIONS, 3000)
    [root], sections = named(spans, r.TRIAL), named(spans, r.TRIAL_SECTION)
    [(whole, _)] = steps_in(spans)
    per_step = Counter(span.attributes[r.ITERATION] for span in sections)
    assert steps_in(spans) == steps_in(long_trials(1, 3000, (), 3000))
    assert per_step == dict.fromkeys(range(1, len(per_step) + 1), 2)
    assert 100 < len(per_step) < whole
    assert len(sections) + root.attributes[r.DROPPED] == 6000


def test_sections_leave_the_rate_limit_to_steps():
    # Four steps a second fit the limit of ten spans a second, and their sections do not.
    spans = long_trials(4, 100, SECTIONS * 4, 300)
    assert steps_in(spans) == [(100, 0)] * 4
    crowd = long_trials(40, 3, SECTIONS * 4, 300)
    assert steps_in(crowd) == [(3, 0)] * 40
    assert 0 < len(named(crowd, r.TRIAL_SECTION)) < 150


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 200), st.integers(0, 8)), min_size=1, max_size=8))
def test_no_mix_of_steps_sections_and_workers_passes_the_budget(stretches):
    story = Story(beat=1e6, start={"span_budget": 100})
    trial = story.trial().begin()
    for steps, pairs in stretches:
        profiled_steps(trial, steps, LOADS, sections=SECTIONS * pairs)
        WorkerStory(trial).ran("Rollouts.sample", trial.at - 1, trial.at)
    trial.end()
    spans = spans_of(story)
    assert max(Counter(span.root for span in spans).values()) <= 100
    assert list(map(sum, steps_in(spans))) == [sum(steps for steps, _ in stretches)]


def test_the_experiment_carries_the_split_and_hotspots_of_the_trials_own_steps():
    story = Story()
    trial = profiled_steps(story.trial().begin(), 8, LOADS).end().wait(2)
    profile(trial, [("train:33 log:5", Purpose.LOGGING, 2.0)])
    profile(trial, [("setup:3", Purpose.IMPORTING, 50.0)], stage=Stage.SETUP)
    profile(trial, [("augment:7", Purpose.LOADER, 50.0)], scope=Scope.CHILDREN)
    [experiment] = named(spans_of(story), r.EXPERIMENT)
    shares = {k: v for k, v in split_of(experiment).items() if k.startswith("share.")}
    assert shares == {"share.data_loading": 0.6, "share.compute": 0.2, "share.logging": 0.2}
    assert split_of(experiment)["covered_seconds"] == 10
    assert [event.attributes[r.FUNCTION] for event in experiment.events] == ["load", "fit", "log"]
    assert experiment.events[0][1:] == (
        "tune.profile.hotspot",
        {
            r.FUNCTION: "load",
            r.FILE: "/app/train.py",
            r.LINE: 12,
            r.PROFILE_CATEGORY: "data_loading",
            r.HOTSPOT_SECONDS: 6,
            r.HOTSPOT_SHARE: 0.6,
        },
    )


def test_too_few_samples_name_no_hotspot():
    story = Story()
    profiled_steps(story.trial().begin(), 2, LOADS).end()
    [experiment] = named(spans_of(story), r.EXPERIMENT)
    assert (split_of(experiment)["samples"], experiment.events) == (80, ())


def test_a_recording_replays_as_the_spans_of_the_live_run(tmp_path):
    story = profiled_search(steps=200, sections=SECTIONS, start={"span_budget": 200})
    live, replayed = [], []
    story.play(observe=lambda timeline: [RecordBuilder(timeline, live.append)], live=True)
    recording = Recording(story.write(tmp_path))
    recording.attach(lambda timeline: RecordBuilder(timeline, replayed.append))
    recording.catch_up()
    assert replayed == live
    assert {r.TRIAL_SECTION, r.TRIAL_MERGED} <= {s.name for s in live if type(s) is SpanRecord}
