"""Turn a timeline, as it is folded, into span, measurement and log records."""

import math
from collections.abc import Callable
from typing import Any

from otel_tune.model import events as e
from otel_tune.model.evidence import Stack
from otel_tune.model.ids import trial_root
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.records import Attributes, LogRecord, Record, present
from otel_tune.telemetry.spans.budget import TokenBucket
from otel_tune.telemetry.spans.experiment import MAX_LINKS, ExperimentSpans
from otel_tune.telemetry.spans.nested import NestedSpans
from otel_tune.telemetry.spans.trace import INSTANT, Trace
from otel_tune.telemetry.spans.trial import Merged, TrialSpans
from otel_tune.telemetry.spans.wall_clock import WallClock
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Timeline
from otel_tune.timeline.trial import ClosedInterval, Trial
from otel_tune.timeline.views import View

# A finding about more trials than this gets a span only in the experiment's trace, unless a stall.
MAX_TRIALS_WITH_SPAN = 20
# Tempo cuts attributes at 2,048 bytes, and the innermost frames matter most.
MAX_STACK_LENGTH = 2000
# The last word on a trial's workers comes with the inspector's next reading after its end.
NESTED_WORK_TRAILS_BY = 15.0


def common_attributes(start: e.RunStarted) -> Attributes:
    return {r.EXPERIMENT_NAME: start.plan.name, r.RUN_ID: start.run_id}


class RecordBuilder(View):
    """The view that feeds export. It routes events to the experiment's and trials' traces."""

    def __init__(self, timeline: Timeline, send: Callable[[Record], None]) -> None:
        self._timeline = timeline
        self._wall_clock = wall_clock = WallClock()
        self._send: Callable[[Record], None] = lambda record: send(wall_clock.restamp(record))
        self._common = common_attributes(timeline.start)
        self._experiment = ExperimentSpans(timeline, self._common, self._send)
        self._trials: dict[int, TrialSpans] = {}
        self._nested: dict[int, NestedSpans] = {}
        self._just_ended: dict[int, TrialSpans] = {}
        self._rate_limit = TokenBucket(timeline.start.span_budget)
        self._merged = Merged()
        self._merged_calls = 0

    @property
    def merged_spans(self) -> int:
        return self._merged.count + self._merged_calls

    def interval_closed(self, closed: ClosedInterval) -> None:
        # None for a trial that a scheduler revived after it ended: its root span has been sent.
        if spans := self._trials.get(closed.trial.number):
            spans.interval(closed)

    def trial_ended(self, trial: Trial) -> None:
        if spans := self._trials.pop(trial.number, None):
            spans.close()
            self._just_ended[trial.number] = spans

    def event_applied(self, event: e.Event) -> None:
        match event:
            case e.DriverCall():
                self._merged_calls += self._experiment.call(event)
            case e.Heartbeat():
                self._experiment.heartbeat(event)
                self._merged.send(self._send)
                self._close_nested(event.at - NESTED_WORK_TRAILS_BY)
            case e.ProcessSeen() if nested := self._nested_of(event.process.trial):
                nested.process_seen(event.process, is_active=event.is_active)
            case e.TasksRan() if nested := self._nested_of(event.trial):
                nested.tasks_ran(event)
            case e.TrialAdded() if trial := self._timeline.live.get(event.trial):
                spans = self._open(trial)
                spans.announce(r.TRIAL_CREATED, event.at)
                if compacted := self._timeline.compacted:
                    spans.trace.leave_live_ids(compacted.times)
                if self._timeline.abridged_at is not None:
                    spans.trace.leave_live_ids()
            case e.Abridged():
                self._experiment.trace.leave_live_ids()
                for spans in self._trials.values():
                    spans.trace.leave_live_ids()
            case e.ConfigChanged() if event.trial in self._trials:
                self._trials[event.trial].announce(r.TRIAL_RECONFIGURED, event.at)
            case e.ClockShifted():
                self._wall_clock.shifted(event)
            case e.Alerted():
                self._alerted(event)
            case e.Acted():
                self._acted(event)
            case e.RunEnded():
                self._close_nested(math.inf)
                self._experiment.close(event)
                self._merged.send(self._send)

    def summary_restored(self) -> None:
        timeline = self._timeline
        assert timeline.compacted is not None
        self._experiment.trace.leave_live_ids(timeline.compacted.times)
        self._experiment.sum_up_the_past()
        for trial in timeline.trials.values():
            # Skip trials that had ended before `Tuner.restore`: the earlier run sent their traces.
            if trial.ended_at != trial.added_at:
                spans = self._open(trial)
                spans.trace.leave_live_ids(timeline.compacted.times)
                spans.sum_up_the_past()
            if trial.ended_at is not None:
                self.trial_ended(trial)
        for alert in timeline.alerts.values():
            self._alerted(alert.last)
        for acted in timeline.actions.latest:
            self._acted(acted)

    def _nested_of(self, trial: int | None) -> NestedSpans | None:
        if trial is None:
            return None
        spans = self._trials.get(trial) or self._just_ended.get(trial)
        if spans and trial not in self._nested:
            timeline = self._timeline
            self._nested[trial] = NestedSpans(timeline.trees, timeline.trials[trial], spans.trace)
        return self._nested.get(trial)

    def _close_nested(self, ended_before: float) -> None:
        for trial in list(self._just_ended):
            if self._timeline.trials[trial].since >= ended_before:
                return
            del self._just_ended[trial]
            if nested := self._nested.pop(trial, None):
                nested.close()

    def _open(self, trial: Trial) -> TrialSpans:
        spans = self._trials[trial.number] = TrialSpans(
            self._timeline, trial, self._common, self._send, self._merged, self._rate_limit
        )
        return spans

    def _alerted(self, alert: e.Alerted) -> None:
        attributes = _alert_attributes(alert)
        trace, run_id = self._experiment.trace, self._timeline.start.run_id
        tied_to = (trace.root, trace.root.span_id)
        if trace.budget.admits(vital=True):
            span_id = trace.child(
                r.EXPERIMENT_FINDING,
                alert.at,
                alert.at + INSTANT,
                attributes,
                error=alert.summary,
                links=tuple(trial_root(run_id, trial) for trial in alert.trials[:MAX_LINKS]),
                always_sampled=True,
            )
            tied_to = (trace.root, span_id)
        is_stall = alert.kind in TRIAL_STANDSTILLS
        trial_ids = alert.trials if is_stall or len(alert.trials) <= MAX_TRIALS_WITH_SPAN else ()
        for trial in map(self._timeline.by_id.__getitem__, reversed(trial_ids)):
            spans = self._trials.get(trial.number)
            if spans and (own_span := spans.alert(alert, attributes)):
                tied_to = (spans.trace.root, own_span)
        self._send(
            LogRecord(alert.at, alert.severity, alert.summary, attributes | self._common, *tied_to)
        )

    def _acted(self, acted: e.Acted) -> None:
        trial = None if acted.trial is None else self._timeline.trials[acted.trial]
        attributes = _action_attributes(acted) | ({r.TRIAL_ID: trial.id} if trial else {})
        experiment, spans = self._experiment.trace, trial and self._trials.get(trial.number)
        traces: dict[str, Trace[Any]] = {r.EXPERIMENT_ACTION: experiment}
        traces |= {r.TRIAL_ACTION: spans.trace} if spans else {}
        tied_to = (experiment.root, experiment.root.span_id)
        for name, trace in traces.items():
            if trace.budget.admits(vital=True):
                span = (name, acted.at, acted.at + INSTANT, attributes)
                tied_to = (trace.root, trace.child(*span, always_sampled=True))
        severity = e.Severity.CRITICAL if acted.action is e.Action.GIVE_UP else e.Severity.WARNING
        attributes = attributes | self._common
        self._send(LogRecord(acted.at, severity, acted.summary, attributes, *tied_to, r.ACTION_LOG))


def _action_attributes(acted: e.Acted) -> Attributes:
    stacks = (thread.stack for process in acted.stacks for thread in process.threads)
    return present(
        {
            r.ACTION_KIND: acted.action.value,
            r.ACTION_SUMMARY: acted.summary,
            r.FINDING_AGE: acted.stood_for,
            r.STACK: _stack_text(next(stacks, ()))[-MAX_STACK_LENGTH:],
        }
    )


def _alert_attributes(alert: e.Alerted) -> Attributes:
    own = next((frame for frame in reversed(alert.stack) if frame.is_users), None)
    return present(
        {
            r.FINDING_KIND: alert.kind.value,
            r.FINDING_SEVERITY: alert.severity.value,
            r.FINDING_SUMMARY: alert.summary,
            r.FINDING_ADVICE: alert.advice,
            r.FINDING_AGE: None if alert.since is None else round(alert.at - alert.since, 1),
            r.ERROR_TYPE: alert.kind.value,
            r.STACK: _stack_text(alert.stack)[-MAX_STACK_LENGTH:],
            r.FUNCTION: own.function if own else None,
            r.FILE: own.file if own else None,
            r.LINE: own.line if own else None,
            **{r.EVIDENCE + key: value for key, value in alert.details.items()},
        }
    )


def _stack_text(stack: Stack) -> str:
    return "\n".join(
        f'File "{frame.file}", line {frame.line}, in {frame.function}'
        + (f"\n  {frame.source}" if frame.source else "")
        for frame in stack
    )
