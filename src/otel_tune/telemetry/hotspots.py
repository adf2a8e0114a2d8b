"""The functions in which a run's steps spend most, for its span and for a bounded gauge."""

import math

from otel_tune.diagnosis.profile import ENOUGH_SAMPLES, Hotspot, Profile
from otel_tune.model.events import RunStatus
from otel_tune.model.profile import TRAINING, Scope
from otel_tune.timeline.timeline import Timeline

TOP = 10
# Smaller ones change places by chance, and would use up the series.
MIN_SHARE = 0.02
MAX_SERIES = 50
# Ranking reads every stack of the run, on a thread that competes with Tune's loop.
RANK_EVERY = 60.0


def leaders(profile: Profile, ranked: list[Hotspot]) -> list[Hotspot]:
    if not profile.has_enough_samples:
        return []
    return [spot for spot in ranked[:TOP] if profile.share(spot.spent.seconds) >= MIN_SHARE]


class HotspotSeries:
    """A function that has once led keeps its series, or a backend would show its old value."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._seconds: dict[tuple[str, str], float] = {}
        self._ranked_at = -math.inf
        self._samples_ranked = 0

    def read(self) -> dict[tuple[str, str], float]:
        """Seconds by function and file. The line is left out, since the busiest one changes."""
        timeline = self._timeline
        samples = sum(
            spent.samples
            for (scope, stage, _), spent in timeline.profiles.totals.items()
            if scope is Scope.TRIAL and stage in TRAINING
        )
        is_last = timeline.status is not RunStatus.RUNNING
        is_due = is_last or timeline.now - self._ranked_at >= RANK_EVERY
        if is_due and samples >= ENOUGH_SAMPLES and samples != self._samples_ranked:
            self._ranked_at, self._samples_ranked = timeline.now, samples
            self._rank(Profile.of(timeline.profiles.run))
        return self._seconds

    def _rank(self, profile: Profile) -> None:
        ranked = profile.hotspots()
        named = [*self._seconds, *map(_name, leaders(profile, ranked))]
        seconds = {_name(spot): spot.spent.seconds for spot in ranked}
        kept = list(dict.fromkeys(named))[:MAX_SERIES]
        self._seconds = {name: seconds.get(name, 0.0) for name in kept}


def _name(spot: Hotspot) -> tuple[str, str]:
    return spot.frame.function, spot.frame.file
