import pytest

from otel_tune.diagnosis.profile import Profile
from otel_tune.diagnosis.progress import has_moved
from otel_tune.model.profile import Purpose
from otel_tune.timeline.pace import MAX_BLOCKS, Pace
from otel_tune.timeline.profiles import MAX_RUN_PLACES, MAX_TRIALS_WITH_STACKS
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.views import Feed
from tests.support.profile_story import profile, profiled_search
from tests.support.story import Story


def test_stacks_are_bounded_and_every_trial_keeps_its_totals():
    story = Story(beat=100)
    for number in range(300):
        places = [(f"train:1 f{number}:{line}", Purpose.COMPUTE, 0.05) for line in range(20)]
        profile(story.trial(number).begin().steps(1, 0.5), places).end()
    profiles = story.play().profiles
    assert len(profiles.run.places) <= MAX_RUN_PLACES
    assert Profile.of(profiles.run).total.seconds == pytest.approx(300)
    assert len(profiles.with_stacks) <= MAX_TRIALS_WITH_STACKS + 1
    assert len(profiles.by_trial[0].places) == 1
    assert Profile.of(profiles.by_trial[0]).categories() == {"compute": pytest.approx(1)}


def test_a_compacted_recording_has_the_same_profile():
    story = profiled_search(steps=40)
    whole, restored = story.play(), Timeline(story.start, has_moved)
    feed = Feed(restored)
    for entry in story.compact(40)[1:]:
        feed.apply(entry)
    assert restored.profiles.run.pack() == whole.profiles.run.pack()
    assert restored.profiles.by_trial[1].pack() == whole.profiles.by_trial[1].pack()
    assert restored.trials[1].pace.means() == pytest.approx(whole.trials[1].pace.means())


def test_a_pace_spans_any_number_of_steps_and_can_be_resumed_at_each():
    pace = Pace()
    for step in range(1000):
        pace = Pace(pace.blocks, pace.steps)
        pace.add(float(step))
        assert len(pace.blocks) <= MAX_BLOCKS
    assert pace.means() == [64 * block + 31.5 for block in range(15)]
