"""Tell a metric that has turned NaN for good from one that is only not being measured."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from otel_tune.model.events import Reading, Status
from otel_tune.model.summary import Streak
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

# A streak must be this many times the metric's usual period. Evaluations that grow ever rarer
# double theirs.
PERIODS = 3
# With no other trial to go by, so many in a row are no longer taken for a first gap.
LONG_STREAK = 10
# Nor are so many taken for the wait for a first measurement, if another trial has no such wait.
VERY_LONG_STREAK = 50
# The first trials have had the longest to show how a metric behaves.
MAX_PEERS = 200
_ENDED = (Status.TERMINATED, Status.ERROR)


class Divergence(NamedTuple):
    metric: str
    streak: Streak
    seconds: float
    """In steps since then."""


class Divergences:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._gaps: dict[str, int] = {}

    def of_all(self) -> dict[Trial, Divergence]:
        suspects = (trial for trial in self._timeline.trials.values() if trial.streaks)
        return {trial: found for trial in suspects if (found := self.of(trial))}

    def of(self, trial: Trial) -> Divergence | None:
        """The objective's if it has diverged, or else the earliest."""
        objective = self._timeline.plan.metric
        found = [
            (metric != objective, streak.began, metric)
            for metric, streak in trial.streaks.items()
            if streak.reading is not Reading.FINITE
            and self._is_for_good(trial, metric, streak)
            and (metric == objective or self._spoils_the_trial(trial, metric, streak))
        ]
        if not found:
            return None
        streak = trial.streaks[metric := min(found)[2]]
        trained = trial.seconds(self._timeline.now)[Phase.TRAINING]
        return Divergence(metric, streak, max(0.0, trained - streak.trained))

    def _is_for_good(self, trial: Trial, metric: str, streak: Streak) -> bool:
        gap = max(streak.longest_gap, self._longest_gap(metric))
        is_long = streak.length >= PERIODS * (gap + 1)
        is_over = trial.status in _ENDED and not trial.was_cut_off
        if is_long and streak.finite_before <= 1 and self._never_came(trial, metric, streak):
            return True
        if not streak.finite_before:  # Its first measurement may yet come.
            is_late = is_long and (is_over or streak.length >= VERY_LONG_STREAK)
            return is_late and self._is_finite_elsewhere(metric, streak, all_along=True)
        if gap:
            return is_long
        is_sure = is_long and (is_over or streak.length >= LONG_STREAK)
        is_finite_elsewhere = self._is_finite_elsewhere(metric, streak)
        if streak.finite_before == 1:  # As when the first step is measured, and then every tenth.
            return is_sure and is_finite_elsewhere
        if is_long:
            return is_sure or is_finite_elsewhere
        return is_over and is_finite_elsewhere and self._ends_finite_elsewhere(metric)

    def _never_came(self, trial: Trial, metric: str, streak: Streak) -> bool:
        """It ran to its end with no objective, and no trial has come back from such a streak."""
        has_finished = trial.status is Status.TERMINATED and not trial.was_cut_off
        if metric != self._timeline.plan.metric or not has_finished or streak.length < LONG_STREAK:
            return False
        return not self._ever_comes_back

    def _spoils_the_trial(self, trial: Trial, metric: str, streak: Streak) -> bool:
        """Other metrics may be undefined in a sound trial, as precision is with no positives."""
        is_loss, mode = "loss" in metric.lower(), self._timeline.plan.mode
        latest, points = trial.curve.latest_finite, trial.curve.points
        if latest is None or points[-1].at <= streak.began:  # There is no objective to go by.
            return is_loss and not streak.beside_a_loss
        if latest.at <= streak.began:  # It has not moved since.
            return is_loss or self._is_finite_elsewhere(metric, streak)
        if not is_loss or mode is None:
            return False
        earlier = [p.value * mode.sign for p in points if p.at <= streak.began]
        return any(score >= latest.value * mode.sign for score in earlier)

    def _ends_finite_elsewhere(self, metric: str) -> bool:
        """If not, a last result may be left empty by design."""
        lasts = (peer.streaks.get(metric) for peer in self._peers if peer.status in _ENDED)
        return any(last is None or last.reading is Reading.FINITE for last in lasts)

    @cached_property
    def _ever_comes_back(self) -> bool:
        streaks = (peer.streaks.get(self._timeline.plan.metric or "") for peer in self._peers)
        return any(s.reading is Reading.FINITE or s.longest_gap for s in streaks if s)

    def _is_finite_elsewhere(self, metric: str, streak: Streak, *, all_along: bool = False) -> bool:
        """Another trial has a value for each of those steps, so the gap is not by design."""
        through = streak.steps_before + min(streak.length, LONG_STREAK)
        for peer in self._peers:
            if peer.history.steps < through:
                continue
            if (own := peer.streaks.get(metric)) is None or own.finite_before >= through:
                return True
            began_late = own.reading is Reading.FINITE and not own.finite_before
            if began_late and own.length <= streak.steps_before and not all_along:
                return True
        return False

    def _longest_gap(self, metric: str) -> int:
        if metric not in self._gaps:
            streaks = (peer.streaks.get(metric) for peer in self._peers)
            self._gaps[metric] = max((each.longest_gap for each in streaks if each), default=0)
        return self._gaps[metric]

    @cached_property
    def _peers(self) -> Iterable[Trial]:
        begun = (trial for trial in self._timeline.trials.values() if trial.attempts)
        return list(islice(begun, MAX_PEERS))
