"""What the closed stretches of all trials add up to."""

from collections import Counter

from otel_tune.timeline.phases import Interval, Phase


class Totals:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(Phase, 0.0)
        self.resume_seconds = dict.fromkeys(Phase, 0.0)
        """Spent between a pause and the end of the next step."""
        self.checkpoint_bytes = {Phase.SAVING: 0, Phase.RESTORING: 0}
        self.checkpoints: Counter[Phase] = Counter()
        self.results_read = 0
        """How many times the driver has read a trial's results, one or a buffer of them."""

    def add(self, interval: Interval, resuming: bool) -> None:
        phase = interval.phase
        self.seconds[phase] += interval.seconds
        if resuming:
            self.resume_seconds[phase] += interval.seconds
        if phase in self.checkpoint_bytes:
            self.checkpoints[phase] += interval.sum_of or 1
            self.checkpoint_bytes[phase] += interval.size or 0
        for part in interval.parts:
            self.add(part, resuming)
