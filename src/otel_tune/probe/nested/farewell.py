"""When a pooled worker must post out of turn: Ray may end it once it has been idle for a second."""

import math
import threading
import time

from otel_tune.probe.nested.task_log import TaskLog

# Seconds of finished tasks. So these posts cost a small, fixed share of the work that they tell of.
WORTH_A_POST = 1.0
# A busy worker has its next task sooner than this, and so keeps to its schedule.
IDLE_AFTER = 0.2
LOOK_EVERY = 0.25


class Farewell:
    def __init__(self, log: TaskLog) -> None:
        self._log = log
        self._posted_seconds = 0.0

    def pause_within(self, tick: float) -> float:
        """How long the watcher may sleep. It divides `tick`, so that ticks stay on time."""
        may_fall_idle = not self._log.actor_id and (self._log.running or self._has_news())
        return tick / math.ceil(tick / LOOK_EVERY) if may_fall_idle else tick

    def is_due(self) -> bool:
        log = self._log
        is_idle = not log.running and time.monotonic() - log.last_ended >= IDLE_AFTER
        # A worker that is already exiting, as after `max_calls`, is not safe to call Ray from.
        is_exiting = not threading.main_thread().is_alive()
        return not log.actor_id and is_idle and self._has_news() and not is_exiting

    def posted(self) -> None:
        self._posted_seconds = self._log.finished_seconds

    def _has_news(self) -> bool:
        return self._log.finished_seconds - self._posted_seconds >= WORTH_A_POST
