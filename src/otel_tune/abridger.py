"""Past a recording's size cap, write sums of steps in place of the steps."""

from otel_tune import events as e
from otel_tune.timeline.phases import Interval
from otel_tune.timeline.timeline import Observer, Timeline
from otel_tune.timeline.trial import Trial

SHORTEST_BETWEEN_SUMS = 30.0
# Sooner than a reader on another machine would take the silence for a kill.
LONGEST_BETWEEN_SUMS = 240.0
KEPT_DRIVER_CALL = 1.0

_ROUTINE = (e.CallSent, e.StepDone, e.CallDone)


class Abridger(Observer):
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._sums: dict[int, dict[str, e.Sum]] = {}
        self._open: dict[str, e.Sum] | None = None
        self._waited = 0.0
        self._busy: dict[str, e.Busy] = {}
        self._beat = e.Heartbeat(timeline.now)
        self._summed_at = timeline.now
        self._opening: list[e.Event] = [e.Abridged(timeline.now)]

    def in_place_of(self, event: e.Event) -> list[e.Event]:
        """What to write. Call it just before the timeline applies the event."""
        opening, self._opening = self._opening, []
        return opening + self._kept_of(event)

    def _kept_of(self, event: e.Event) -> list[e.Event]:
        self._open = None
        if isinstance(event, _ROUTINE) and self._is_routine(event):
            self._open = self._sums.setdefault(event.trial, {})
            return []
        match event:
            case e.Heartbeat():
                self._add_heartbeat(event)
                every = min(LONGEST_BETWEEN_SUMS, max(SHORTEST_BETWEEN_SUMS, event.at / 100))
                return self._everything() if event.at - self._summed_at >= every else []
            case e.DriverCall():
                return [event] if event.seconds >= KEPT_DRIVER_CALL else []
            case e.RunEnded() | e.Alerted():
                return [*self._everything(), event]
        return [*self._sums_of(getattr(event, "trial", -1)), event]

    def interval_closed(self, trial: Trial, interval: Interval) -> None:
        if self._open is None:
            return
        for part in (interval, *interval.parts):
            phase, seconds = part.phase.value, part.seconds
            was = self._open.get(phase) or e.Sum(phase, 0, 0.0, 0.0, 0)
            self._open[phase] = e.Sum(
                phase,
                was.times + 1,
                was.seconds + seconds,
                max(was.longest, part.end - part.start),
                was.size + (part.size or 0),
            )

    def _is_routine(self, event: e.CallSent | e.StepDone | e.CallDone) -> bool:
        trial = self._timeline.live.get(event.trial)
        is_stop = getattr(event, "call", None) is e.Call.STOP
        # A function's return looks like a result, and must not be summed as a step.
        is_return = isinstance(event, e.StepDone) and event.iteration is None
        if trial is None or is_stop or is_return:
            return False
        return trial.is_under_way and not trial.watch

    def _sums_of(self, number: int) -> list[e.Event]:
        if (sums := self._sums.pop(number, None)) is None:
            return []
        trial = self._timeline.trials[number]
        state = (trial.iterations, trial.objective, trial.checkpoint_bytes)
        return [
            e.CallsSummed(trial.since, number, tuple(sums.values()), tuple(trial.calls), *state)
        ]

    def _add_heartbeat(self, beat: e.Heartbeat) -> None:
        self._beat = beat
        self._waited += beat.waited
        for row in beat.busy:
            was = self._busy.get(row.culprit) or row._replace(calls=0, seconds=0.0)
            self._busy[row.culprit] = was._replace(
                calls=was.calls + row.calls, seconds=was.seconds + row.seconds
            )

    def _everything(self) -> list[e.Event]:
        events = [event for number in list(self._sums) for event in self._sums_of(number)]
        events.append(self._beat._replace(waited=self._waited, busy=tuple(self._busy.values())))
        self._waited, self._busy, self._summed_at = 0.0, {}, self._beat.at
        return events
