"""A trial's trace."""

import math
from collections import defaultdict
from collections.abc import Callable

from otel_tune.diagnosis.divergence import Divergences
from otel_tune.model import events as e
from otel_tune.model.evidence import Worker
from otel_tune.model.ids import experiment_root, trial_root
from otel_tune.model.profile import SectionRun
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import (
    Attributes,
    Measurement,
    Measurements,
    Record,
    SpanEvent,
    present,
    tidy,
)
from otel_tune.telemetry.spans.budget import TokenBucket
from otel_tune.telemetry.spans.sections import SectionSpans
from otel_tune.telemetry.spans.split import StepSplits, split_of_call
from otel_tune.telemetry.spans.trace import INSTANT, Trace
from otel_tune.timeline.phases import Interval, Mark, Phase
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Timeline
from otel_tune.timeline.trial import ClosedInterval, Trial

# However crowded the run, a trial goes on keeping its steps while they are this few or this slow.
FEW_STEPS = 5
SLOW_STEP = 10.0
# A full window waits for the rate limit, but not for ever: a live trace should show progress.
MAX_HELD_BACK = 120.0
# A shorter wait is the round trip itself, and has no culprit.
_WAIT_WITH_A_CULPRIT = 0.02
_UNPLACED = (Phase.QUEUED, Phase.PAUSED)


class Merged:
    """The stretches of all trials that got no span of their own."""

    def __init__(self) -> None:
        self.durations: defaultdict[Phase, list[float]] = defaultdict(list)
        self.unmeasured = 0
        """Those known only as part of a sum."""
        self._sent = 0

    @property
    def count(self) -> int:
        return self._sent + self.unmeasured + sum(map(len, self.durations.values()))

    def send(self, send: Callable[[Record], None]) -> None:
        for phase, durations in self.durations.items():
            self._sent += len(durations)
            send(Measurements(phase.value, durations))
        self.durations.clear()


class TrialSpans:
    """Builds the spans of one trial's trace."""

    def __init__(
        self,
        timeline: Timeline,
        trial: Trial,
        common: Attributes,
        send: Callable[[Record], None],
        merged: Merged,
        rate_limit: TokenBucket,
    ) -> None:
        start = timeline.start
        self.trace: Trace[Interval] = Trace(
            trial_root(start.run_id, trial.id),
            common | {r.TRIAL_ID: trial.id},
            start.span_budget,
            send,
        )
        self._timeline = timeline
        self._trial = trial
        self._send = send
        self._merged = merged
        self._rate_limit = rate_limit
        self._steps_kept = 0
        self._crowded_out = False
        """The rate limit was hit, so steps are merged until the next window is sent."""
        self._splits, self._window_splits = StepSplits(), StepSplits()
        self._sections: SectionSpans | None = None
        self._experiment = experiment_root(start.run_id)
        self._stall_drawn_until = self._alerted_at = 0.0
        self._last_alert: tuple[object, ...] = ()

    def _config(self) -> Attributes:
        items = self._trial.config.items()
        return {r.CONFIG + key: "None" if value is None else value for key, value in items}

    def announce(self, name: str, at: float) -> None:
        if self.trace.budget.admits():
            attributes = self._config() | self._experiment_trace()
            self.trace.child(name, at, at + INSTANT, attributes, links=(self._experiment,))
        else:
            self.trace.budget.dropped += 1

    def alert(self, alert: e.Alerted, attributes: Attributes) -> int | None:
        """Returns the span's id, if it made one."""
        news = (alert.key, alert.severity, alert.stack)
        # An alert repeats whenever a trial joins it. The trials already in it need no new span.
        is_recent = alert.at - self._alerted_at < self._timeline.start.stall_after
        if (news == self._last_alert and is_recent) or not self.trace.budget.admits(vital=True):
            return None
        self._last_alert, self._alerted_at = news, alert.at
        name, start = r.TRIAL_FINDING, alert.at
        if is_stall := alert.kind in TRIAL_STANDSTILLS:
            # The open step has no span yet, so these, end to end, are what draws the stall.
            began = max(alert.since or 0.0, self._trial.since, self._stall_drawn_until)
            name, start = r.TRIAL_STALL, min(began, alert.at)
            self._stall_drawn_until = alert.at
        # A warning such as a backlog names healthy trials, which should not look failed.
        is_error = is_stall or alert.severity is e.Severity.CRITICAL
        attributes = {k: v for k, v in attributes.items() if is_error or k != r.ERROR_TYPE}
        return self.trace.child(
            name,
            start,
            max(alert.at, start + INSTANT),
            self._config() | attributes | _worker(self._trial.worker),
            error=alert.summary if is_error else None,
            always_sampled=True,
        )

    def sum_up_the_past(self) -> None:
        """One span for all that a compacted journal has only the totals of."""
        trial = self._trial
        window = self.trace.budget.merge(None, trial.added_at, trial.since)
        for phase, seconds in trial.closed_seconds.items():
            if seconds:
                calls = trial.history.by_phase[phase].count
                window.add(
                    phase, seconds, trial.history.steps if phase is Phase.TRAINING else calls
                )
        self._merged.unmeasured += window.spans
        self._flush_window(early=True)

    def interval(self, closed: ClosedInterval) -> None:
        interval, budget = closed.interval, self.trace.budget
        if interval.sum_of:
            window = budget.merge(None, interval.start, interval.end)
            window.add(interval.phase, interval.seconds, interval.sum_of)
            self._merged.unmeasured += interval.sum_of
            self._flush_window()
            return
        if inside := interval.inside:
            self._splits.add(interval, inside)
        spans = (interval, *interval.parts) if interval.parts else (interval,)
        # The window that this ends early is paid for as two ordinary spans.
        if self._crowded_out and interval.seconds >= SLOW_STEP and budget.admits(2):
            self._flush_window(early=True)
        vital = interval.failure is not None
        has_room = budget.plain and not self._crowded_out
        if (has_room or vital) and budget.admits(len(spans), vital=vital):
            self._send_whole(closed)
            return
        window = budget.merge(interval, interval.start, interval.end)
        for span in spans:
            window.add(span.phase, span.seconds)
            self._merged.durations[span.phase].append(span.seconds)
        if inside:
            self._window_splits.add(interval, inside)
            budget.dropped += len(inside.sections)
        if window.is_full() and (
            self._rate_limit.take(2, interval.end) or window.end - window.start >= MAX_HELD_BACK
        ):
            self._flush_window()

    def _send_whole(self, closed: ClosedInterval) -> None:
        interval = closed.interval
        self.trace.budget.pace(interval.end)
        affordable = self._rate_limit.take(1 + len(interval.parts), interval.end)
        if interval.iteration is not None:
            self._steps_kept += 1
            is_routine = self._steps_kept >= FEW_STEPS and interval.seconds < SLOW_STEP
            self._crowded_out = is_routine and not affordable
        span_id = self._span(
            interval, None, closed, _events(closed.marks, interval.start, interval.end)
        )
        ids = [span_id, *(self._span(part, span_id, closed) for part in interval.parts)]
        for span, span_id in zip((interval, *interval.parts), ids, strict=True):
            self._send(Measurement(span.phase.value, span.seconds, self.trace.root, span_id))
        if interval.inside and interval.inside.sections:
            self._send_sections(closed, ids[0], interval.inside.sections)

    def _send_sections(
        self, closed: ClosedInterval, call_id: int, runs: tuple[SectionRun, ...]
    ) -> None:
        if self._sections is None:
            self._sections = SectionSpans(self.trace, self._rate_limit, self._trial.added_at)
        where = present({r.ITERATION: closed.interval.iteration, r.ATTEMPT: closed.attempt})
        self._sections.send(closed.interval, call_id, runs, where | _worker(closed.worker))

    def close(self) -> None:
        self._flush_window(early=True)
        trial, end = self._trial, self._trial.since
        attributes = present(
            {
                r.TRIAL_STATUS: trial.status.value,
                r.ITERATION: trial.iterations,
                r.ATTEMPT: trial.attempts,
                r.PAUSES: trial.pauses,
                r.FAILURES: trial.failures,
                r.TRAINABLE: self._timeline.plan.trainable,
                r.OBJECTIVE_NAME: self._timeline.plan.metric,
                r.OBJECTIVE_VALUE: trial.objective,
                r.DIVERGED: bool(trial.streaks and Divergences(self._timeline).of(trial)) or None,
                r.REDONE_SECONDS: tidy(trial.redoing.seconds) or None if trial.redoing else None,
                r.CUT_SHORT: trial.status not in (e.Status.TERMINATED, e.Status.ERROR) or None,
            }
        )
        seconds = {r.SECONDS + phase.value: tidy(s) for phase, s in trial.closed_seconds.items()}
        failed = trial.status is e.Status.ERROR and trial.crashes
        self.trace.close(
            r.TRIAL,
            trial.added_at,
            end,
            self._config()
            | seconds
            | self._splits.attributes()
            | attributes
            | _worker(self._trial.worker)
            | self._experiment_trace(),
            failure=trial.crashes[-1].failure if failed else None,
            events=_events(trial.marks, trial.added_at, end),
            links=(self._experiment,),
        )

    def _experiment_trace(self) -> Attributes:
        return {r.EXPERIMENT_TRACE_ID: f"{self._experiment.trace_id:032x}"}

    def _flush_window(self, *, early: bool = False) -> None:
        self._crowded_out = False
        if window := self.trace.budget.take_window(early=early):
            steps: Attributes = {r.MERGED_STEPS: window.counts[Phase.TRAINING]}
            splits, self._window_splits = self._window_splits, StepSplits()
            parent_id = self.trace.merged(r.TRIAL_MERGED, window, steps | splits.attributes())
            if window.slowest:
                self._span(window.slowest, parent_id)

    def _span(
        self,
        interval: Interval,
        parent_id: int | None,
        closed: ClosedInterval | None = None,
        events: tuple[SpanEvent, ...] = (),
    ) -> int:
        """Without `closed`, as for a merged window's slowest span, it has no attempt or worker."""
        phase = interval.phase
        attributes = present(
            {
                r.ITERATION: interval.iteration,
                r.OBJECTIVE_VALUE: interval.objective,
                r.CHECKPOINT_BYTES: interval.size,
                r.CUT_SHORT: interval.cut_short or None,
            }
        )
        if interval.seconds >= r.SLOW_FROM.get(phase, math.inf):
            attributes[r.SLOW_PHASE] = phase.value
        if interval.inside:
            attributes |= split_of_call(interval, interval.inside)
        if closed and phase not in _UNPLACED:
            attributes[r.ATTEMPT] = closed.attempt
            if phase is not Phase.WAITING:
                attributes |= _worker(closed.worker)
            if phase is Phase.SETUP:
                attributes[r.REUSED] = closed.actor_reused
        if phase is Phase.WAITING and interval.seconds >= _WAIT_WITH_A_CULPRIT:
            culprit = self._timeline.driver.busiest_between(interval.start, interval.end)
            attributes |= present({r.CULPRIT: culprit})
        return self.trace.child(
            r.PHASE_SPANS[phase],
            interval.start,
            interval.end,
            attributes,
            parent_id=parent_id,
            failure=interval.failure,
            events=events,
        )


def _worker(worker: Worker | None) -> Attributes:
    if worker is None:
        return {}
    return present({r.HOST: worker.host, r.PID: worker.pid, r.NODE_ID: worker.node_id})


def _events(marks: list[Mark], start: float, end: float) -> tuple[SpanEvent, ...]:
    return tuple(
        SpanEvent(
            min(max(mark.at, start), end),
            r.MARKS[mark.name],
            present({r.MARK_DETAILS[key]: value for key, value in mark.details.items()}),
        )
        for mark in marks
    )
