"""When a pooled worker sends its totals out of turn: Ray may end it after an idle second."""

import threading
import time

from otel_tune.probe.nested.task_log import TaskLog

# Seconds of finished tasks. So farewells cost a small, fixed share of the work that they tell of.
WORTH_A_POST = 1.0
# A busy worker has its next task sooner than this.
IDLE_AFTER = 0.2
LOOK_EVERY = 0.25


class FarewellTimer:
    def __init__(self, log: TaskLog) -> None:
        self._log = log
        self._posted_seconds = 0.0

    def shorten(self, pause: float) -> float:
        """The watcher must not sleep through the second in which one could be sent."""
        may_fall_due = not self._log.actor_id and (self._log.running or self._has_news())
        return min(pause, LOOK_EVERY) if may_fall_due else pause

    def is_due(self) -> bool:
        log = self._log
        is_idle = not log.running and time.monotonic() - log.last_ended >= IDLE_AFTER
        # It is too late for a worker that is already exiting, as after `max_calls`.
        is_exiting = not threading.main_thread().is_alive()
        return not log.actor_id and is_idle and self._has_news() and not is_exiting

    def posted(self) -> None:
        self._posted_seconds = self._log.finished_seconds

    def _has_news(self) -> bool:
        return self._log.finished_seconds - self._posted_seconds >= WORTH_A_POST
