"""Follow a trial's metrics through their runs of NaN or infinite values."""

from otel_tune.model.events import Reading, ReadingChanged
from otel_tune.model.summary import Streak

# The hooks follow fewer at once, but a trial may go through any number of names.
MAX_METRICS = 16
NOT_FINITE = (Reading.NAN, Reading.INFINITY, Reading.MINUS_INFINITY)


class Streaks(dict[str, Streak]):
    """By metric."""

    __slots__ = ()

    def reading_changed(self, event: ReadingChanged, steps: int, attempt: int) -> None:
        reading, last = event.reading, self.get(event.metric)
        if last and last.reading is not Reading.FINITE:
            # A new attempt may bring another trial's weights, which says nothing of the metric.
            is_gap = (
                reading is Reading.FINITE and attempt == last.attempt and last.finite_before > 0
            )
            gap = max(last.longest_gap, last.length * is_gap)
            self[event.metric] = last._replace(reading=reading, longest_gap=gap)
        elif reading in NOT_FINITE:
            since_last = steps - (last.steps_before + last.length if last else 0)
            self.pop(event.metric, None)
            self[event.metric] = Streak(
                reading,
                reading,
                attempt=attempt,
                steps_before=steps,
                finite_before=max(1, since_last) * event.was_measured,
                longest_gap=last.longest_gap if last else 0,
                beside_a_loss=event.beside_a_loss,
            )
            if len(self) > MAX_METRICS:
                del self[min(self, key=lambda name: self[name].reading is not Reading.FINITE)]

    def step_done(self, at: float, iteration: int, trained: float) -> None:
        for metric, streak in self.items():
            if streak.reading in NOT_FINITE:
                if not streak.length:
                    streak = streak._replace(iteration=iteration, began=at, trained=trained)
                self[metric] = streak._replace(length=streak.length + 1)

    def value_of(self, metric: str | None) -> float | None:
        """Its value in the latest result, if that is NaN or infinite."""
        streak = self.get(metric or "")
        return float(streak.reading) if streak and streak.reading in NOT_FINITE else None
