"""Sample how much of its time a rank spends waiting for the others."""

import os
from collections import Counter

from otel_tune.model.evidence import BACKWARD, Frame
from otel_tune.model.nested import RankTimes
from otel_tune.probe.collectives import collective_in
from otel_tune.probe.nested.roles import Training
from otel_tune.probe.procfs import read
from otel_tune.probe.stacks import Position, current_frames, positions, users_part

MAX_LINES = 200


class RankClock:
    def __init__(self) -> None:
        self._seconds = self._waited = self._stretch = self._longest = 0.0
        self._waits = self._reports = 0
        self._lines: Counter[tuple[str, str, int]] = Counter()

    def sample(self, training: Training, seconds: float) -> None:
        """`seconds` is the time that this sample stands for."""
        call_path = positions(current_frames().get(training.thread.ident or 0))
        if training.reports != self._reports:
            self._reports, self._stretch = training.reports, 0.0
        self._seconds += seconds
        if _waits_for_others(call_path, training.thread.native_id):
            self._waits += not self._stretch
            self._stretch += seconds
            self._waited += seconds
            self._longest = max(self._longest, self._stretch)
            return
        self._stretch = 0.0
        for position in users_part(call_path)[:1]:
            line = (position.code.co_name, position.code.co_filename, position.line)
            if line in self._lines or len(self._lines) < MAX_LINES:
                self._lines[line] += 1

    def times(self) -> RankTimes:
        busiest = next((Frame(*line, True) for line, _ in self._lines.most_common(1)), None)
        seconds, waited, longest = (
            round(each, 2) for each in (self._seconds, self._waited, self._longest)
        )
        return RankTimes(seconds, waited, self._waits, longest, self._reports, busiest)


def _waits_for_others(call_path: tuple[Position, ...], thread: int | None) -> bool:
    name, _ = collective_in(call_path)
    if name != BACKWARD:
        return bool(name)
    # On a CPU the backward pass sleeps only for the gradients' all-reduce. On a GPU it always does.
    state = read(f"/proc/self/task/{thread}/stat").rpartition(") ")[2][:1]
    return state == "S" and not os.environ.get("CUDA_VISIBLE_DEVICES")
