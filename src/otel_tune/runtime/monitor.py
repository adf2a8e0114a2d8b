"""Diagnose a live run as often as it can afford, and say what the inspector should look into."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.pricing import Prices
from otel_tune.inspector.inspector import WatchList
from otel_tune.model.events import Event
from otel_tune.report.terminal import closing_summary
from otel_tune.runtime.alerts import Alerter
from otel_tune.runtime.ending.schedule import KillSchedule
from otel_tune.runtime.notices.notifier import Notifier
from otel_tune.runtime.watch_list import make_watch_list
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import guard
from otel_tune.util.text import printable

# Diagnosis takes at most this share of the time, so a huge run is diagnosed less often.
REVIEW_SHARE = 0.01
# Every other tick, or every one if `stall_after` is so short that half a second matters.
USUAL_BETWEEN_REVIEWS = 0.75
SHORT_STALL = 20.0
MAX_BETWEEN_REVIEWS = 4.0


class Monitor:
    def __init__(
        self,
        timeline: Timeline,
        apply: Callable[[Iterable[Event]], None],
        say: Callable[[str], None],
        notifier: Notifier,
    ) -> None:
        self.kills: KillSchedule | None = None
        self.findings: list[Finding] = []
        self.watch_list = WatchList()
        self.next_review = 0.0
        self._timeline = timeline
        self._apply = apply
        self._say = say
        self._alerter = Alerter(timeline, say)
        self._notifier = notifier
        self._prices = Prices()

    def review(self, now: float) -> bool:
        """Returns whether a finding has come, gone or changed its severity."""
        began, before = time.thread_time(), _signature(self.findings)
        self.watch_list = make_watch_list(self._timeline)
        self.findings = diagnose(self._timeline, self._prices)
        self._apply(self._alerter.review(self.findings))
        with guard("ending stalled trials"):
            self._act()
        with guard("sending notices"):
            self._notifier.review(self.findings)
        affordable = (time.thread_time() - began) / REVIEW_SHARE
        usual = USUAL_BETWEEN_REVIEWS if self._timeline.start.stall_after > SHORT_STALL else 0.0
        self.next_review = now + min(MAX_BETWEEN_REVIEWS, max(usual, affordable))
        return _signature(self.findings) != before

    def _act(self) -> None:
        for given_up in self.kills.review(self.findings) if self.kills else ():
            self._apply([given_up])
            self._say(printable(given_up.summary.replace("otel-tune ", "otel-tune: ", 1)))

    def raise_last_alerts(self) -> None:
        """They belong inside the experiment's span, so they come before its end."""
        findings = diagnose(self._timeline, self._prices)
        self._apply(self._alerter.review(findings, last=True))
        self._notifier.review(findings)

    def conclude(self) -> None:
        self.findings = diagnose(self._timeline)

    def print_summary(self, kept_at: Path | None) -> None:
        self._say(closing_summary(self._timeline, self.findings, kept_at))


def _signature(findings: list[Finding]) -> set[object]:
    return {(finding.key, finding.severity, finding.is_past) for finding in findings}
