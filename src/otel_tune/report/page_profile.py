"""The HTML report's data on the profile: the run's, and each trial's within a budget."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.profile import ENOUGH_SAMPLES, blamed_frame, uses_accelerator
from otel_tune.model.evidence import Frame
from otel_tune.model.profile import TRAINING, Category, Purpose, Scope, Stage
from otel_tune.model.tally import Tally
from otel_tune.timeline.timeline import Timeline

# Of all trials' stacks together. Every running trial has stacks, and thousands may be running.
MAX_STACK_FRAMES = 600_000
# With more trials that budget shrinks in proportion: writing them takes most of the deadline.
MANY_TRIALS = 2000
# The places that are read to total the other trials: 40 for each of 10,000.
MAX_SUMMED_PLACES = 400_000
# Trials share this many evenly, and each keeps its longest.
MAX_SECTION_ROWS = 50_000

_IN_STEPS = frozenset((*TRAINING, Stage.ANY))
_CATEGORY = {purpose: purpose.category for purpose in Purpose}

Json = dict[str, Any]
Row = tuple[object, ...]


class PageProfiles:
    def __init__(self, timeline: Timeline, findings: Sequence[Finding], ticks: int) -> None:
        """Times are given in whole ticks, `ticks` to a second."""
        self._timeline = timeline
        self._ticks = ticks
        self._frames: defaultdict[Frame, int] = defaultdict(count().__next__)
        self._with_stacks = set(_worth_their_stacks(timeline, findings))
        self._places_left = MAX_SUMMED_PLACES
        self._max_sections = max(1, MAX_SECTION_ROWS // max(1, len(timeline.profiles.by_trial)))

    def trial(self, number: int) -> Json | None:
        tally = self._timeline.profiles.by_trial.get(number)
        if tally is None or not (tally.places or tally.sections):
            return None
        sections = self._sections(tally, self._max_sections)
        if number in self._with_stacks:
            return {"places": list(self._places(tally)), **sections}
        return {"totals": self._totals(tally), **sections}

    def run(self) -> Json | None:
        """To be called after `trial`, since it has the frames of all."""
        tally = self._timeline.profiles.run
        if not (tally.places or tally.sections):
            return None
        places = list(self._places(tally))
        files: defaultdict[str, int] = defaultdict(count().__next__)
        frames = [(f.function, files[f.file], f.line, f.is_users) for f in self._frames]
        return {
            "places": places,
            **self._sections(tally, len(tally.sections)),
            "frames": frames,
            "files": list(files),
            "enoughSamples": ENOUGH_SAMPLES,
            "usesAccelerator": uses_accelerator(self._timeline),
        }

    def _places(self, tally: Tally) -> Iterator[Row]:
        index_of = self._frames.__getitem__
        for (scope, stage, purpose, stack), spent in tally.places.items():
            blamed = blamed_frame(stack)
            where = list(map(index_of, stack)), index_of(blamed) if blamed else None
            yield scope, _CATEGORY[purpose], *self._in_ticks(*spent), stage, *where

    def _totals(self, tally: Tally) -> list[Row]:
        """Of its steps, by scope and category. Empty once the budget is spent."""
        if len(tally.places) > self._places_left:
            return []
        self._places_left -= len(tally.places)
        sums: dict[tuple[Scope, Category], tuple[int, float, float, float]] = {}
        for (scope, stage, purpose, _), (samples, seconds, running, waited) in tally.places.items():
            if stage in _IN_STEPS:
                # Plain tuples, which are quicker to make than a `Spent`.
                key = scope, _CATEGORY[purpose]
                a, b, c, d = sums.get(key, (0, 0.0, 0.0, 0.0))
                sums[key] = a + samples, b + seconds, c + running, d + waited
        return [key + self._in_ticks(*spent) for key, spent in sums.items()]

    def _sections(self, tally: Tally, most: int) -> Json:
        if not (sections := tally.sections):
            return {}
        longest = sorted(sections, key=sections.__getitem__, reverse=True)[:most]
        rows = [(name, round(sections[name] * self._ticks)) for name in longest]
        return {"sections": rows, "sectionCount": len(sections)}

    def _in_ticks(self, samples: int, seconds: float, running: float, waited: float) -> Row:
        ticks = self._ticks
        return samples, round(seconds * ticks), round(running * ticks), round(waited * ticks)


def _worth_their_stacks(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[int]:
    """Trials that findings name, the worst first, and then those that were profiled last."""
    profiles = timeline.profiles
    left = MAX_STACK_FRAMES * MANY_TRIALS // max(MANY_TRIALS, len(timeline.trials))
    named = (timeline.by_id[name].number for finding in findings for name in finding.trials)
    for number in dict.fromkeys((*named, *reversed(profiles.with_stacks))):
        if number in profiles.with_stacks:
            left -= sum(len(place.stack) for place in profiles.by_trial[number].places)
            if left < 0:
                return
            yield number
