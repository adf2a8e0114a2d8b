"""Hand a run's news to the outboxes and the listeners, none of which can hold the recorder up."""

import time
from collections.abc import Iterator, Sequence

import msgspec

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import Severity
from otel_tune.report.actions import action_lines
from otel_tune.report.as_json import experiment_json, finding_json
from otel_tune.report.loaded import finding_from
from otel_tune.report.overview import headline, verdict
from otel_tune.runtime.notices.news import NewsDesk, Occasion
from otel_tune.runtime.notices.notice import MAX_FINDINGS, Json, Notice
from otel_tune.runtime.notices.outbox import Item, Outbox
from otel_tune.runtime.notices.receivers import UnusableAddressError, open_receiver
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import warn_once
from otel_tune.util.listeners import LISTENERS

# The most that the end of a run waits for the last notice, and for a listener's call.
LAST_NOTICE_WITHIN = 2.0
LISTENER_PATIENCE = 1.0
MAX_ACTIONS = 2


def address_name(number: int, addresses: Sequence[str]) -> str:
    which = f"address {number}" if len(addresses) > 1 else "the address"
    return f"{which} in OTEL_TUNE_NOTIFY"


class Notifier:
    def __init__(self, timeline: Timeline, addresses: Sequence[str]) -> None:
        self._timeline = timeline
        self._desk = NewsDesk(timeline)
        self._outboxes = list(_outboxes(addresses))
        self._closed_at: float | None = None

    def start(self) -> None:
        for outbox in self._outboxes:
            outbox.thread.start()

    def review(self, findings: Sequence[Finding]) -> None:
        for listener in LISTENERS:
            listener.report_error()
        if not (self._outboxes or LISTENERS) or not (news := list(self._desk.review(findings))):
            return
        for each in news:
            for listener in LISTENERS if each.occasion is Occasion.RAISED else ():
                listener.tell(finding_from(_row(each.finding)))
        if self._outboxes:
            experiment = _plain(experiment_json(self._timeline, findings))
            items = {n.finding.key: Item(n.occasion, _row(n.finding), n.remark) for n in news}
            for outbox in self._outboxes:
                outbox.put(experiment, items)

    def close(self, findings: Sequence[Finding] | None) -> None:
        """Send the summary, unless the run has no final findings."""
        self._closed_at, last = time.monotonic(), None
        try:
            if self._outboxes and findings is not None:
                last = self._summary(findings)
        finally:
            for outbox in self._outboxes:
                outbox.close(last)

    def wait(self, deadline: float) -> None:
        deadline = min(deadline, (self._closed_at or 0.0) + LAST_NOTICE_WITHIN)
        for outbox in self._outboxes:
            outbox.wait(max(0.0, deadline - time.monotonic()))
        for listener in LISTENERS:
            listener.wait(LISTENER_PATIENCE, deadline)
        for listener in LISTENERS:
            listener.report_error()

    def _summary(self, findings: Sequence[Finding]) -> Notice:
        timeline = self._timeline
        serious = [finding for finding in findings if finding.severity is not Severity.NOTE]
        remarks = f"It {_how_it_went(timeline)}.", verdict(timeline, findings)
        return Notice(
            Occasion.ENDED,
            _plain(experiment_json(timeline, findings)),
            list(map(_row, serious[:MAX_FINDINGS])),
            [*remarks, *action_lines(timeline, MAX_ACTIONS)],
            len(serious[MAX_FINDINGS:]),
        )


def _how_it_went(timeline: Timeline) -> str:
    return headline(timeline).removeprefix(timeline.plan.name).strip()


def _outboxes(addresses: Sequence[str]) -> Iterator[Outbox]:
    for number, address in enumerate(addresses, 1):
        name = address_name(number, addresses)
        try:
            if address not in addresses[: number - 1]:
                yield Outbox(name, open_receiver(address))
        except UnusableAddressError as problem:
            warn_once(f"{name} {problem}. It gets no notices.")


def _row(finding: Finding) -> Json:
    return _plain(finding_json(finding))


def _plain(shape: msgspec.Struct) -> Json:
    """Through JSON and back, which has no NaN for a receiver to refuse."""
    return msgspec.json.decode(msgspec.json.encode(shape), type=Json)
