"""Notify views after the timeline has applied an event. An error in one view spares the rest."""

from collections.abc import Iterable

from otel_tune.model.events import CallSent, Event, StepDone
from otel_tune.model.summary import Entry, RunSummary, Summary
from otel_tune.timeline.restore import restore
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import ClosedInterval, Trial
from otel_tune.util.guard import report_fault


class View:
    """Keeps, or passes on, the detail that the timeline only sums: spans, or the page's lanes."""

    def interval_closed(self, closed: ClosedInterval) -> None:
        pass

    def trial_ended(self, trial: Trial) -> None:
        pass

    def event_applied(self, event: Event) -> None:
        """Comes after the intervals and trials that the event has ended.

        Not for `CallSent` and `StepDone`: most events are these, and their intervals say it all.
        """

    def summary_restored(self) -> None:
        """The timeline has begun again, from the summary in a compacted journal."""


class Feed:
    """Takes entries into a timeline, and from there to its views."""

    def __init__(self, timeline: Timeline, views: Iterable[View] = ()) -> None:
        self.timeline = timeline
        self.views = list(views)

    def apply(self, entry: Entry) -> None:
        """Raises only if the timeline itself can't take the entry."""
        if type(entry) is StepDone or type(entry) is CallSent:
            changes, event = self.timeline.apply(entry), None
        elif isinstance(entry, Summary):
            restore(self.timeline, entry)
            changes, event = [], None
        else:
            changes, event = self.timeline.apply(entry), entry
        for view in self.views:
            try:
                for change in changes:
                    if isinstance(change, ClosedInterval):
                        view.interval_closed(change)
                    else:
                        view.trial_ended(change)
                if event is not None:
                    view.event_applied(event)
                elif type(entry) is RunSummary:
                    view.summary_restored()
            except Exception as fault:
                report_fault(f"updating {type(view).__name__}", fault)
