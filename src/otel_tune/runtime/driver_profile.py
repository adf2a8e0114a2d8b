"""Profile the thread that runs Tune's loop."""

import threading
import time
from collections.abc import Callable

from otel_tune.model import events as e
from otel_tune.model.profile import ProfilePost, Scope, Sponsor, Stage
from otel_tune.probe.profile.ledger import Focus
from otel_tune.probe.profile.profiler import LONGEST_SLOT, Job, Profiler
from otel_tune.probe.profile.trial import post_period

# No rule reads it, so it is recorded less often than a trial's.
MIN_BETWEEN_POSTS = 15.0


class DriverProfiler:
    def __init__(self, emit: Callable[[e.Event], None], now: Callable[[], float]) -> None:
        """It starts at once, on the calling thread."""
        self._emit, self._now = emit, now
        thread = threading.current_thread()
        focus = Focus(thread, Scope.DRIVER, Stage.ANY, Sponsor(), time.monotonic())
        self._profiler = Profiler(Job(lambda: focus, self._post, self._post_every, LONGEST_SLOT))
        self._profiler.start()

    def finish(self) -> None:
        self._profiler.finish()

    def _post_every(self) -> float:
        return max(MIN_BETWEEN_POSTS, post_period(self._now()))

    def _post(self, post: ProfilePost) -> None:
        self._emit(e.Profiled(self._now(), None, post.profile))
