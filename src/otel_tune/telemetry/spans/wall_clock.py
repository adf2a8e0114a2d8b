"""Put back into spans' times the suspensions that the run's own clock leaves out.

Backends search by the wall clock, and a user's own spans are stamped by it.
"""

from bisect import bisect_right
from operator import itemgetter

from otel_tune.model.events import ClockShifted
from otel_tune.telemetry.records import LogRecord, Record, SpanRecord

MAX_SHIFTS = 1000


class WallClock:
    """Converts times on the run's clock to the wall clock."""

    def __init__(self) -> None:
        self._ahead: list[tuple[float, float]] = []
        """From each time of the run on, how far ahead the wall clock is. Both only rise."""
        self._total = 0.0

    def shifted(self, event: ClockShifted) -> None:
        """A step back is not followed, since a span would then end before it began."""
        self._total += event.seconds
        if self._total > (self._ahead[-1][1] if self._ahead else 0.0):
            self._ahead.append((event.at, self._total))
            del self._ahead[:-MAX_SHIFTS]

    def restamp(self, record: Record) -> Record:
        if not self._ahead:
            return record
        if isinstance(record, SpanRecord):
            return record._replace(
                start=self._wall(record.start),
                end=self._wall(record.end),
                events=tuple(each._replace(at=self._wall(each.at)) for each in record.events),
            )
        if isinstance(record, LogRecord):
            return record._replace(at=self._wall(record.at))
        return record

    def _wall(self, at: float) -> float:
        earlier = bisect_right(self._ahead, at, key=itemgetter(0))
        return at + self._ahead[earlier - 1][1] if earlier else at
