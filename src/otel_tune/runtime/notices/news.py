"""Decide when a finding is news: it is raised, it worsens, or it is over."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import Action, Kind, Name, Severity
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Timeline

# In units of `stall_after`. A cost may hover around its threshold, and is not over for that.
COST_GONE_FOR = 10


class Occasion(Name):
    RAISED = "raised"
    OVER = "over"
    ENDED = "ended"
    TEST = "test"


class News(NamedTuple):
    occasion: Occasion
    finding: Finding
    remark: str = ""


class _Told(NamedTuple):
    finding: Finding
    """As it was last seen."""
    worst: Severity
    open_at: float


class NewsDesk:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._told: dict[str, _Told] = {}
        self._times_given_up = 0

    def review(self, findings: Sequence[Finding]) -> Iterator[News]:
        """Once the alerts of these findings have been applied."""
        timeline, now = self._timeline, self._timeline.now
        alerted = {key for key, alert in timeline.alerts.items() if alert.cleared_at is None}
        given_up = timeline.actions.counts[Action.GIVE_UP]
        latest = (
            a.summary for a in reversed(timeline.actions.latest) if a.action is Action.GIVE_UP
        )
        why_given_up = next(latest, "") if given_up > self._times_given_up else ""
        self._times_given_up = given_up
        for finding in findings:
            if finding.key not in alerted or finding.is_past or finding.severity is Severity.NOTE:
                continue
            told = self._told.get(finding.key)
            is_worse = told is None or finding.severity.rank > told.worst.rank
            worst = told.worst if told and not is_worse else finding.severity
            self._told[finding.key] = _Told(finding, worst, now)
            # Somebody who counts on the kills must hear that they have stopped.
            is_hang = finding.kind is Kind.TRIAL_STALLED and finding.severity is Severity.CRITICAL
            if is_worse or (why_given_up and is_hang):
                yield News(Occasion.RAISED, finding, why_given_up * is_hang)
        for key in [key for key in self._told if key not in alerted]:
            last, _, open_at = self._told[key]
            if (
                last.since is not None
                or now - open_at >= COST_GONE_FOR * timeline.start.stall_after
            ):
                del self._told[key]
                yield News(Occasion.OVER, self._as_it_ended(last, findings))

    def _as_it_ended(self, last: Finding, findings: Sequence[Finding]) -> Finding:
        """A past standstill says how it ended. One place has one for each way of ending."""
        trials = map(self._timeline.by_id.__getitem__, last.trials)
        went_on = all(trial.stalls[-1].recovered for trial in trials if trial.stalls)
        past = [
            finding
            for finding in findings
            if finding.is_past and finding.key == last.key
            if last.kind not in TRIAL_STANDSTILLS or (finding.severity is Severity.NOTE) is went_on
        ]
        return max(past, key=lambda f: len(set(f.trials).intersection(last.trials)), default=last)
