"""One trial's life, as a cursor that moves through time and leaves no gap or overlap.

The driver sees only when a call was sent and when its answer was read. The worker says how long
the call took. So the call is placed at the sending, and the rest is waiting for the driver.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection, ProbeSample, Worker
from otel_tune.model.profile import Inside
from otel_tune.model.summary import Attempt, Comeback, Crash, Setback
from otel_tune.timeline import crashes, stalls
from otel_tune.timeline.curve import Curve, first_finite
from otel_tune.timeline.durations import Expectation, History, expect
from otel_tune.timeline.pace import Pace
from otel_tune.timeline.phases import PHASE_OF_CALL, Interval, Mark, Phase
from otel_tune.timeline.redoing import Redoing, Values
from otel_tune.timeline.stalls import Stall
from otel_tune.timeline.streaks import Streaks
from otel_tune.timeline.totals import Totals

# They become a span's events. Only a trial that is long queued or paused gathers more.
MAX_MARKS = 32


@dataclass(slots=True)
class CallEvidence:
    """The evidence on a call that is still open."""

    sample: ProbeSample
    seen_at: float
    silent_since: float | None = None
    inspection: Inspection | None = None
    results_read_at_finish: int | None = None
    """`Totals.results_read` when this call was first seen to be done."""


HasMoved = Callable[[ProbeSample | None, ProbeSample], bool]
"""Whether a call has advanced since an earlier sample. That is a verdict, so it is passed in."""


@dataclass(slots=True)
class ClosedInterval:
    """With what was true of the trial at that moment, which the same event may go on to change."""

    trial: "Trial"
    interval: Interval
    marks: list[Mark]
    """The moments since its previous interval."""
    attempt: int
    worker: Worker | None
    actor_reused: bool


class Shared(NamedTuple):
    """What all the trials of a run have in common."""

    peers: History
    totals: Totals
    changes: "list[Change]"
    metric: str | None
    curve_points: int


class Trial:
    # With so many attributes, a dictionary would be a quarter of what the driver keeps of a trial.
    __slots__ = (
        "_changes", "_first_step", "_inside", "_metric", "_peers", "_safe_until", "_totals",
        "actor", "actor_reused", "added_at", "attempt_began", "attempts", "calls",
        "checkpoint_bytes", "closed_seconds", "config", "crashes", "curve", "ended_at", "evidence",
        "history", "id", "iterations", "last_evidence", "marks", "nested_held", "number",
        "objective", "pace", "pauses", "phase", "redoing", "request", "requested_at", "resuming",
        "scheduler_time", "since", "stalls", "status", "status_since", "stopped_by_scheduler",
        "streaks", "was_cut_off", "worker",
    )  # fmt: skip

    def __init__(self, added: e.TrialAdded, shared: Shared) -> None:
        self.number = added.trial
        self.id = added.id
        self.config = added.config
        self.status = added.status
        self.status_since = added.at
        self.request = added.request
        self.nested_held: e.Resources = {}
        """What its tree holds besides the request, or held when it last ran."""
        self.iterations = added.iterations
        self.objective = added.objective
        self.curve = Curve(shared.curve_points)
        self.streaks = Streaks()
        self.redoing: Redoing | None = None
        """None until it has come back to an actor with steps behind it."""
        self.stopped_by_scheduler = False
        self.was_cut_off = False
        """It was ended in the middle of a step, as by a time budget."""
        self.scheduler_time: float | None = None
        self.added_at = added.at
        self.ended_at: float | None = None

        self.phase = Phase.PAUSED if added.status is e.Status.PAUSED else Phase.QUEUED
        self.since = added.at
        self.calls: list[e.Call] = []
        self.closed_seconds = dict.fromkeys(Phase, 0.0)
        self.history = History()
        self.pace = Pace()
        """Of the steps since its config last changed, without first ones."""
        self.marks: list[Mark] = []
        """Moments since the last interval closed."""

        self.requested_at: float | None = None
        self.actor: int | None = None
        self.actor_reused = False
        self.worker: Worker | None = None
        self.attempts = 0
        self.attempt_began = added.at
        self.pauses = 0
        self.resuming = False
        self.checkpoint_bytes: int | None = None
        self.crashes: list[Crash] = []
        """One may stand for several: `failures` is their number."""
        self.evidence: CallEvidence | None = None
        self.last_evidence: CallEvidence | None = None
        """The evidence on the call that was open when the trial ended."""
        self.stalls: list[Stall] = []

        self._peers, self._totals, self._changes, self._metric, _ = shared
        self._first_step = True
        self._safe_until = added.at
        self._inside: Inside | None = None

    # Reading

    @property
    def is_under_way(self) -> bool:
        """It holds an actor, and has taken its first step on it."""
        return self.actor is not None and not self._first_step

    @property
    def failures(self) -> int:
        return sum(crash.times for crash in self.crashes)

    @property
    def attempt(self) -> Attempt:
        where = (self.actor, self.actor_reused, self.worker)
        return Attempt(
            self.attempts, self.attempt_began, *where, not self._first_step, self._safe_until
        )

    @attempt.setter
    def attempt(self, attempt: Attempt) -> None:
        self.attempts, self.attempt_began = attempt.number, attempt.began
        self.actor, self.actor_reused, self.worker = attempt.actor, attempt.reused, attempt.worker
        self._first_step, self._safe_until = not attempt.has_stepped, attempt.saved_at

    @property
    def open_stall(self) -> Stall | None:
        return self.stalls[-1] if self.stalls and self.stalls[-1].ended is None else None

    @property
    def overtaken_by(self) -> int:
        """How many other results the driver has read while this trial's lay ready."""
        if self.evidence is None or self.evidence.results_read_at_finish is None:
            return 0
        return self._totals.results_read - self.evidence.results_read_at_finish

    def open_pieces(self, now: float) -> list[tuple[Phase, float, float]]:
        """The time since the cursor, split where the probe has seen more than the driver."""
        if self.ended_at is not None:
            return []
        now = max(now, self.since)
        if self.evidence:
            seen = self.evidence.sample
            if self.phase is Phase.STARTING:
                turn = self._clamp(self.evidence.seen_at - seen.seconds, now)
                ready = self._clamp(self.evidence.seen_at, now) if seen.finished else now
                pieces = [(self.phase, self.since, turn), (Phase.SETUP, turn, ready)]
                return [*pieces, (Phase.WAITING, ready, now)] if seen.finished else pieces
            if seen.finished:
                turn = self._clamp(self.since + seen.seconds, now)
                return [(self.phase, self.since, turn), (Phase.WAITING, turn, now)]
        return [(self.phase, self.since, now)]

    def current(self, now: float) -> tuple[Phase, float]:
        """The phase that a live trial is in, and for how long it has been."""
        phase, start, end = self.open_pieces(now)[-1]
        return phase, end - start

    def seconds(self, now: float) -> dict[Phase, float]:
        seconds = self.closed_seconds.copy()
        for phase, start, end in self.open_pieces(now):
            seconds[phase] += end - start
        return seconds

    def expectation(self, phase: Phase, stall_after: float) -> Expectation:
        first_step = phase is Phase.TRAINING and self._first_step
        return expect(phase, first_step, self.history, self._peers, stall_after)

    # Folding

    def mark(self, at: float, name: str, **details: e.Scalar) -> None:
        self.marks.append(Mark(at, name, details))
        del self.marks[:-MAX_MARKS]

    def status_changed(self, event: e.StatusChanged) -> None:
        if event.status is self.status:
            return
        self.status, self.status_since = event.status, event.at
        self.mark(event.at, "status", status=event.status.value)
        self.was_cut_off = event.status is e.Status.TERMINATED and e.Call.TRAIN in self.calls
        if event.status not in (e.Status.PAUSED, e.Status.PENDING):
            return
        if self.ended_at is not None:  # A scheduler has revived it.
            self.phase, self.ended_at = Phase.PAUSED, None
        paused = event.status is e.Status.PAUSED
        self._leave(event.at, Phase.PAUSED if paused else Phase.QUEUED)
        self.actor = self.requested_at = None
        if paused:
            self.pauses += 1
            self.resuming = True

    def placement_requested(self, event: e.PlacementRequested) -> None:
        self.request, self.requested_at = event.request, event.at
        self.mark(event.at, "placement_requested")

    def actor_assigned(self, event: e.ActorAssigned) -> None:
        call = e.Call.RESET if event.reused else e.Call.START
        self.mark(event.at, "actor_reused" if event.reused else "placement_granted")
        # Tune may swap an actor that is still starting for one that has just come free.
        swapped = self.actor is not None
        if (self.iterations or self.redoing) and not swapped:
            self._comes_back()
        self._leave(event.at, PHASE_OF_CALL[call])
        if not swapped:
            self.attempts += 1
            self.attempt_began = self._safe_until = self.since
        self.calls = [call]
        self.actor, self.actor_reused, self.worker = event.actor, event.reused, None
        self._first_step = True

    def _comes_back(self) -> None:
        self.redoing = self.redoing or Redoing(self.iterations, 0)
        has_crashed = bool(self.crashes) and self.crashes[-1].at >= self.attempt_began
        setback = Setback.RETRY if has_crashed else Setback.PAUSE
        is_new = any(mark.name == "config_changed" for mark in self.marks)
        # If it never got to a result last time, that comeback is still the reason.
        last = self.redoing.comeback or Comeback(setback if self.attempts else Setback.RESTORE)
        self.redoing.comeback = Comeback(last.setback, is_new or last.reconfigured)

    def _learn_of_comeback(self, **facts: Any) -> None:
        if self.redoing and self.redoing.comeback:
            self.redoing.comeback = self.redoing.comeback._replace(**facts)

    def resumed(self, event: e.Resumed) -> None:
        self._learn_of_comeback(resumed=event)

    def reading_changed(self, event: e.ReadingChanged) -> None:
        self.streaks.reading_changed(event, self.history.steps, self.attempts)

    def actor_ready(self, event: e.ActorReady) -> None:
        self.worker = event.worker or self.worker
        self.mark(event.at, "actor_alive")
        if self.phase is Phase.STARTING:
            # The lag compares two machines' clocks, so it counts only if it could be true.
            room = event.at - self.since - (event.setup_seconds or 0.0)
            lag = event.noticed_after if 0 <= event.noticed_after <= room else 0.0
            ready = self._clamp(event.at - lag, event.at)
            begun = self._clamp(ready - (event.setup_seconds or 0.0), ready)
            inside, self._inside = self._inside, None  # It is about the set-up.
            self._finish(Interval(Phase.STARTING, self.since, begun))
            self._inside = inside
        else:
            ready = self._placed(event.setup_seconds, event.at)
        self._finish(Interval(Phase.SETUP, self.since, ready))
        self.calls.clear()
        self.phase = Phase.WAITING

    def call_sent(self, event: e.CallSent) -> None:
        at, call = event.at, event.call
        if call is e.Call.STOP:
            # The stop waits behind an abandoned call, so what is known of that still holds.
            evidence = self.evidence if self.calls else None
            behind_a_call = bool(self.calls)
            self._leave(at, Phase.STOPPING)
            self.evidence = evidence if evidence and not evidence.sample.finished else None
            self.calls = [e.Call.STOP] * (1 + behind_a_call)
            return
        if not self.calls:
            if at > self.since:
                self._close(Interval(self.phase, self.since, at))
            self.phase = PHASE_OF_CALL[call]
        self.calls.append(call)

    def call_profiled(self, event: e.CallProfiled) -> None:
        self._inside = event.inside

    def step_done(self, event: e.StepDone) -> None:
        at, seconds, iteration, objective = (
            event.at,
            event.seconds,
            event.iteration,
            event.objective,
        )
        start, end = self.since, self._placed(seconds, at)
        transfers = self._place_transfers(event, end) if event.transfers else ()
        step = Interval(Phase.TRAINING, start, end, iteration, objective, transfers)
        if not self._first_step:
            if iteration is not None:
                self.pace.add(step.seconds)
            usual = self.history.by_phase[Phase.TRAINING]
            mean = usual.mean if usual.count else self.history.first_steps.mean
            if (extra := end - start - mean) > self._peers.longest_extra:
                stood_still = bool(self.stalls) and (self.stalls[-1].ended or end) > start
                self._peers.learn_extra(extra, stood_still)
        self._finish(step, iteration is not None)
        if iteration is not None:
            if self.redoing:
                self._count_redoing(self.redoing, iteration, objective, step.seconds)
            value, trained = objective, self.closed_seconds[Phase.TRAINING]
            if self.streaks:
                self.streaks.step_done(end, iteration, trained)
                value = self.streaks.value_of(self._metric) if value is None else value
            if value is not None:
                self.curve.add(end, iteration, value, trained)
            self.iterations = iteration
            self._first_step = self.resuming = False
        if objective is not None:
            self.objective = objective
        if not event.more:
            self._totals.results_read += 1
            self._answered(e.Call.TRAIN)

    def _count_redoing(
        self, redoing: Redoing, iteration: int, value: float | None, seconds: float
    ) -> None:
        if redoing.comeback:
            values = None
            if value is not None and self.objective is not None:
                first = redoing.first_value
                first = first_finite(self.curve.points) if first is None else first
                values = Values(first, self.objective, value)
            redoing.first_step(redoing.comeback, self.iterations + 1 - iteration, values)
        redoing.step_done(seconds)

    def call_done(self, event: e.CallDone) -> None:
        size = event.size
        if event.call is e.Call.RESTORE:
            self._learn_of_comeback(restored=True)
        if event.call is e.Call.SAVE:
            self._saved(size, event.at)
        elif event.call is e.Call.RESTORE and size is None:
            size = self.checkpoint_bytes
        seconds = None if self.calls.count(e.Call.STOP) > 1 else event.seconds
        end = self._placed(seconds, event.at)
        self._finish(Interval(PHASE_OF_CALL[event.call], self.since, end, size=size))
        if event.call is e.Call.STOP:
            self.calls.clear()
        self._answered(event.call)

    def calls_summed(self, event: e.CallsSummed) -> None:
        for part in event.sums:
            phase = Phase(part.phase)
            for history in (self.history, self._peers):
                history.by_phase[phase].add_many(part.times, part.seconds, part.longest)
            end = event.at if part is event.sums[-1] else self._placed(part.seconds, event.at)
            self._close(Interval(phase, self.since, end, size=part.size or None, sum_of=part.times))
        self.calls = list(event.open_calls)
        self.phase = PHASE_OF_CALL[self.calls[0]] if self.calls else Phase.WAITING
        self.iterations, self.objective = event.iterations, event.objective
        if any(part.phase == Phase.SAVING for part in event.sums):
            self._saved(event.checkpoint_bytes, event.at)

    def failed(self, event: e.TrialFailed) -> None:
        wasted = max(0.0, event.at - self._safe_until) if self.attempts else 0.0
        if len(self.crashes) >= crashes.MAX_CRASHES:
            self.crashes = crashes.thinned(self.crashes, event.at)
        phase, age = self.current(event.at)
        stood = event.at - self.open_stall.since if self.open_stall else 0.0
        cut_short = max(0.0, age - stood) * (phase is Phase.TRAINING)
        crash = Crash(event.at, event.failure, self.iterations, self.worker, wasted)
        self.crashes.append(crash._replace(cut_short=cut_short))
        self._leave(event.at, Phase.WAITING if self.attempts else self.phase, event.failure)

    def probe_sampled(self, event: e.ProbeSampled, has_moved: HasMoved) -> None:
        if not self.calls or event.call_began != self.since:
            return
        seen = event.sample
        self.worker = seen.worker
        before = self.evidence
        was_silent = before is not None and before.silent_since is not None
        moved = seen.finished or was_silent or has_moved(before.sample if before else None, seen)
        # An inspection is out of date once the call has moved.
        inspection = before.inspection if before and not moved else None
        overtaken_by = self.overtaken_by
        self.evidence = CallEvidence(seen, event.at, inspection=inspection)
        if seen.finished:
            self.evidence.results_read_at_finish = self._totals.results_read - overtaken_by
        if moved:
            self.end_stall(event.at, recovered=True)

    def went_silent(self, event: e.WentSilent) -> None:
        if not self.calls or event.call_began != self.since:
            return
        # The probe's last post may be from an earlier call, so keep only its worker.
        seen = ProbeSample(0, event.worker, event.at - self.since, 0.0)
        self.worker = event.worker
        self.evidence = self.evidence or CallEvidence(seen, event.at)
        self.evidence.silent_since, self.evidence.inspection = max(event.since, self.since), None

    def inspected(self, event: e.WorkerInspected) -> None:
        if self.evidence and event.call_began == self.since:
            self.evidence.inspection = event.inspection

    def decided(self, event: e.Decided) -> None:
        self.stopped_by_scheduler = event.decision == "STOP"
        self.mark(event.at, "decision", decision=event.decision)

    def stalled(self, alert: e.Alerted, since: float) -> None:
        if stall := self.open_stall:
            stall.alert = alert
        elif self.evidence:
            self.stalls.append(Stall(alert, max(since, self.since)))
            if len(self.stalls) > stalls.MAX_STALLS:
                self.stalls = stalls.thinned(self.stalls)

    def end_stall(self, at: float, *, recovered: bool) -> None:
        if stall := self.open_stall:
            stall.ended, stall.recovered = at, recovered

    def end(self, at: float) -> None:
        self.last_evidence = self.evidence
        self._leave(at, self.phase)
        self.evidence = None
        self.end_stall(at, recovered=False)
        self.ended_at = self.since

    def _place_transfers(self, event: e.StepDone, end: float) -> tuple[Interval, ...]:
        parts, cursor = [], self.since
        for transfer in event.transfers:
            begun = min(max(self.since + transfer.offset, cursor), end)
            cursor = min(begun + max(0.0, transfer.seconds), end)
            phase = Phase.SAVING if transfer.is_save else Phase.RESTORING
            parts.append(Interval(phase, begun, cursor, size=transfer.size))
            if transfer.is_save:
                self._saved(transfer.size, cursor)
        return tuple(parts)

    def _saved(self, size: int | None, at: float) -> None:
        self._safe_until = at
        if size is not None:
            self.checkpoint_bytes = size

    def _answered(self, call: e.Call) -> None:
        if call in self.calls:
            self.calls.remove(call)
        self.phase = PHASE_OF_CALL[self.calls[0]] if self.calls else Phase.WAITING

    def _placed(self, seconds: float | None, heard_at: float) -> float:
        """Where a call that began at the cursor ends. Untimed, it lasted until it was heard of."""
        end = heard_at if seconds is None else self.since + seconds
        return end if self.since <= end <= heard_at else self._clamp(end, heard_at)

    def _clamp(self, moment: float, latest: float) -> float:
        return max(self.since, min(moment, latest))

    def _finish(self, interval: Interval, learn: bool = True) -> None:
        """Close a call that the worker completed."""
        if learn:
            first_step = self._first_step and interval.phase is Phase.TRAINING
            for history in (self.history, self._peers):
                history.of(interval.phase, first_step).add(interval.end - interval.start)
        self.evidence = None
        interval.inside, self._inside = self._inside, None
        if self.stalls:
            self.end_stall(interval.end, recovered=True)
        self._close(interval)

    def _leave(self, at: float, phase: Phase, failure: e.Failure | None = None) -> None:
        """Abandon whatever is open, and enter `phase`."""
        *earlier, last = self.open_pieces(at)
        for piece in earlier:
            self._close(Interval(*piece))
        self._close(Interval(*last, failure=failure, cut_short=bool(self.calls) and not failure))
        if phase is not Phase.STOPPING:
            self.end_stall(at, recovered=False)
        self.calls.clear()
        self.phase, self.evidence, self._inside = phase, None, None

    def _close(self, interval: Interval) -> None:
        self.since = interval.end
        self.closed_seconds[interval.phase] += interval.seconds
        for part in interval.parts:
            self.closed_seconds[part.phase] += part.seconds
        if interval.end > interval.start or interval.failure or interval.iteration is not None:
            self._totals.add(interval, self.resuming)
            self._changes.append(
                ClosedInterval(
                    self, interval, self.marks, self.attempts, self.worker, self.actor_reused
                )
            )
            self.marks = []


Change = ClosedInterval | Trial
"""An interval that has closed, or a trial that has ended."""
