"""Say what detail a timeline lacks. Its counts and totals are exact all the same."""

from collections.abc import Iterator

from otel_tune.timeline.timeline import Timeline
from otel_tune.util.text import duration, plural


def omissions(timeline: Timeline) -> Iterator[str]:
    if newer := timeline.newer_records:
        yield (
            f"A later otel-tune made this recording: {plural(newer, 'line')} could not be read "
            "whole."
        )
    if timeline.compacted:
        yield (
            f"Of its first {duration(timeline.compacted.at)} the recording has only totals, "
            "because it reached OTEL_TUNE_MAX_MB."
        )
    if timeline.abridged_at is not None:
        yield (
            f"After {duration(timeline.abridged_at)} the recording has only sums, so one block "
            "there may stand for many short stretches."
        )
    crashes = [crash for trial in timeline.crashed.values() for crash in trial.crashes]
    if any(crash.times > 1 for crash in crashes):
        yield "Where a trial failed alike many times, one error stands for the earlier ones."
    if not all(crash.failure.traceback for crash in crashes):
        yield "Only the latest errors of each type have their tracebacks."
    if any(stall.times > 1 for trial in timeline.trials.values() for stall in trial.stalls):
        yield "Where a trial stood still many times, only the longest and the latest are shown."
