"""Profiled time by category, as a span's attributes."""

import math
from collections import defaultdict

from otel_tune.model.profile import Category, Inside
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import Attributes
from otel_tune.timeline.phases import Interval, Phase

# Finer than any profile can tell.
DIGITS = 4


class StepSplits:
    """The sum over the steps whose split is known. It is never scaled up to the others."""

    __slots__ = ("_by_category", "_covered", "_samples", "_steps")

    def __init__(self) -> None:
        self._by_category: defaultdict[Category, float] = defaultdict(float)
        self._covered = 0.0
        self._samples = self._steps = 0

    def add(self, interval: Interval, inside: Inside) -> None:
        if interval.phase is Phase.TRAINING and inside.shares:
            self._steps += 1
            self._samples += inside.samples
            self._covered += interval.seconds
            for category, share in inside.shares.items():
                self._by_category[category] += share * interval.seconds

    def attributes(self) -> Attributes:
        if not self._covered:
            return {}
        sums = split(self._by_category, self._covered, self._samples)
        return sums | {r.PROFILE_STEPS: self._steps}


def split(by_category: dict[Category, float], covered: float, samples: int) -> Attributes:
    attributes: Attributes = {r.PROFILE_SAMPLES: samples, r.PROFILE_COVERED: round(covered, DIGITS)}
    for category, seconds in by_category.items():
        attributes[r.PROFILE_SECONDS + category] = round(seconds, DIGITS)
        attributes[r.PROFILE_SHARE + category] = round(seconds / covered, DIGITS)
    return attributes


def split_of_call(interval: Interval, inside: Inside) -> Attributes:
    if not (inside.shares and inside.samples and interval.seconds):
        return {r.PROFILE_SAMPLES: inside.samples}
    seconds = {category: share * interval.seconds for category, share in inside.shares.items()}
    attributes = split(seconds, interval.seconds, inside.samples)
    largest = max(inside.shares, key=inside.shares.__getitem__)
    # Two standard errors, or a search over many short steps would find some by chance.
    is_over_half = inside.shares[largest] > 0.5 + 1 / math.sqrt(inside.samples)
    if is_over_half and interval.phase is Phase.TRAINING:
        attributes[r.STEP_MOSTLY] = largest.value
    return attributes
