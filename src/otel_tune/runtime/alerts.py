"""Decide when a finding becomes an alert: once on stderr, and with back-off in the traces."""

from collections.abc import Callable, Iterator, Sequence

from otel_tune.diagnosis.finding import Finding
from otel_tune.model import events as e
from otel_tune.report.terminal import alert_text, over_text
from otel_tune.timeline.timeline import Alert, Timeline

# A lasting stall is exported again at least this often, to stay within Tempo's search window.
MAX_BACK_OFF = 600.0
# Seconds that a finding other than a standstill must last, since it may drop below its threshold.
SETTLE = 10.0
# A standstill that goes missing for a moment, as while its trial is stopped, is not over.
GONE_FOR = 1.5
# Beyond this many, the finding that was printed longest ago may be printed again.
MAX_REMEMBERED = 1000


class Alerter:
    def __init__(self, timeline: Timeline, say: Callable[[str], None]) -> None:
        self._timeline = timeline
        self._say = say
        self._first_seen: dict[str, float] = {}
        self._last_seen: dict[str, float] = {}
        self._said: dict[str, e.Severity] = {}

    def review(self, findings: Sequence[Finding], *, last: bool = False) -> Iterator[e.Event]:
        """The caller applies each event. The last review prints nothing: the summary will."""
        timeline, now = self._timeline, self._timeline.now
        raised = {f.key: f for f in findings if f.severity is not e.Severity.NOTE and not f.is_past}
        self._first_seen = {key: self._first_seen.get(key, now) for key in raised}
        settle = min(SETTLE, timeline.start.stall_after)
        for key, finding in raised.items():
            self._last_seen[key] = now
            if finding.since is None and not last and now - self._first_seen[key] < settle:
                continue
            if self._is_due(finding, timeline.alerts.get(key)):
                yield _alerted(finding, now)
                said = self._said.get(key)
                if not last and (said is None or said.rank < finding.severity.rank):
                    self._said[key] = finding.severity
                    self._say(alert_text(finding))
        for key in list(self._said)[:-MAX_REMEMBERED]:
            if key not in raised:
                del self._said[key]
        self._last_seen = {key: at for key, at in self._last_seen.items() if now - at < GONE_FOR}
        for key, alert in list(timeline.alerts.items()):
            if alert.cleared_at is None and not last and key not in self._last_seen:
                yield e.AlertCleared(now, key)
                if alert.last.since is not None:
                    self._said.pop(key, None)
                    self._say(over_text(alert))

    def _is_due(self, finding: Finding, alert: Alert | None) -> bool:
        if alert is None or alert.cleared_at is not None:
            return True
        now, alerted = self._timeline.now, alert.last
        if finding.severity.rank > alerted.severity.rank:
            return True
        if finding.since is None:
            return False
        if finding.stack and not alerted.stack:
            return True
        if not set(finding.trials) <= set(alerted.trials) and now - alerted.at >= GONE_FOR:
            return True
        back_off = max(self._timeline.start.stall_after, alerted.at - alert.first.at)
        return now - alerted.at >= min(back_off, MAX_BACK_OFF)


def _alerted(finding: Finding, now: float) -> e.Alerted:
    return e.Alerted(
        now,
        finding.key,
        finding.kind,
        finding.severity,
        finding.trials,
        finding.summary,
        finding.advice,
        finding.stack,
        finding.since,
        finding.evidence.scalars(),
        finding.fix,
    )
