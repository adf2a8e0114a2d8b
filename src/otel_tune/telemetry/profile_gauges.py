"""The values of the profile's metrics. A run that has no profile has none of their series."""

from collections import defaultdict
from collections.abc import Iterator

from otel_tune.model.profile import Category, Scope, Spent, Stage
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.hotspots import HotspotSeries
from otel_tune.telemetry.records import tidy
from otel_tune.timeline.timeline import Timeline


class ProfileGauges:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._hotspots = HotspotSeries(timeline)
        self._blocked: defaultdict[tuple[Scope, Stage], float] = defaultdict(float)

    def read(self) -> Iterator[tuple[r.Metric, float, tuple[str, ...]]]:
        """Each point, with the values of its metric's attributes."""
        profiles = self._timeline.profiles
        by_category: defaultdict[tuple[Scope, Stage, Category], float] = defaultdict(float)
        by_stage: defaultdict[tuple[Scope, Stage], Spent] = defaultdict(Spent)
        for (scope, stage, purpose), spent in profiles.totals.items():
            by_category[scope, stage, purpose.category] += spent.seconds
            by_stage[scope, stage] = by_stage[scope, stage].plus(spent)

        for (scope, stage, category), seconds in by_category.items():
            yield r.PROFILED, tidy(seconds), (scope.value, stage.value, category.value)
        for (scope, stage), spent in by_stage.items():
            where = (scope.value, stage.value)
            # It is a remainder, so it can dip, which a backend would take for a counter's reset.
            blocked = self._blocked[scope, stage] = max(self._blocked[scope, stage], spent.blocked)
            yield r.SAMPLES_TAKEN, spent.samples, where
            yield r.IN_STATE, tidy(spent.running), (*where, r.ON_A_CORE)
            yield r.IN_STATE, tidy(spent.waited_for_core), (*where, r.WAITING_FOR_CORE)
            yield r.IN_STATE, tidy(blocked), (*where, r.BLOCKED)
        for name, seconds in profiles.run.sections.items():
            yield r.IN_SECTION, tidy(seconds), (name,)
        for function_and_file, seconds in self._hotspots.read().items():
            yield r.IN_HOTSPOT, tidy(seconds), function_and_file
