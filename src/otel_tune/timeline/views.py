"""Notify views after the timeline has applied an event. An error in one view spares the rest."""

from collections.abc import Iterable

from otel_tune.model.events import Event
from otel_tune.model.summary import Entry, RunSummary, Summary
from otel_tune.timeline.restore import restore
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Change, ClosedInterval, Trial
from otel_tune.util.guard import report_fault


class View:
    """Keeps, or passes on, the detail that the timeline only sums: spans, or the page's lanes."""

    def interval_closed(self, closed: ClosedInterval) -> None:
        pass

    def trial_ended(self, trial: Trial) -> None:
        pass

    def event_applied(self, event: Event) -> None:
        """Comes after the intervals and trials that the event has ended."""

    def summary_restored(self) -> None:
        """The timeline has begun again, from the summary in a compacted journal."""


class Feed:
    """Takes entries into a timeline, and from there to its views."""

    def __init__(self, timeline: Timeline, views: Iterable[View] = ()) -> None:
        self.timeline = timeline
        self.views = list(views)

    def apply(self, entry: Entry) -> None:
        """Raises only if the timeline itself can't take the entry."""
        changes: list[Change] = []
        if isinstance(entry, Summary):
            restore(self.timeline, entry)
        else:
            changes = self.timeline.apply(entry)
        for view in self.views:
            try:
                _show(view, entry, changes)
            except Exception as fault:
                report_fault(f"updating {type(view).__name__}", fault)


def _show(view: View, entry: Entry, changes: list[Change]) -> None:
    for change in changes:
        if isinstance(change, ClosedInterval):
            view.interval_closed(change)
        else:
            view.trial_ended(change)
    if not isinstance(entry, Summary):
        view.event_applied(entry)
    elif isinstance(entry, RunSummary):
        view.summary_restored()
