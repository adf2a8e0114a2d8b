"""One run's main thread: it folds the hooks' events, and drives storage, alerts and export."""

import os
import secrets
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from otel_tune.diagnosis.progress import PROGRESS_LEVELS, has_moved
from otel_tune.diagnosis.run import Run
from otel_tune.hooks.killer import Killer
from otel_tune.hooks.sink import HeartbeatSource, LocalPosts, Unstamped
from otel_tune.inspector.call_monitor import with_source
from otel_tune.inspector.inspector import Inspector
from otel_tune.model import events as e
from otel_tune.probe.kv_store import actor_key, trial_profiles_prefix
from otel_tune.probe.probe import ProbeConfig
from otel_tune.probe.process_stats import read_process_stats
from otel_tune.probe.profile.trial import ProfileConfig
from otel_tune.ray_compat import capabilities
from otel_tune.runtime.driver_profile import DriverProfiler
from otel_tune.runtime.ending.ender import Ender
from otel_tune.runtime.live_telemetry import LiveTelemetry, Providers
from otel_tune.runtime.monitor import Monitor
from otel_tune.runtime.notices.notifier import Notifier
from otel_tune.runtime.run_start import remember_for_later_runs, run_started, watcher_config
from otel_tune.runtime.storage import Storage
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.views import Feed
from otel_tune.util.errands import Errands
from otel_tune.util.guard import guard, report_fault, say, warn_once
from otel_tune.util.redaction.events import redact_event
from otel_tune.util.run_clock import RunClock
from otel_tune.util.settings import read_settings

TICK = 0.5
HEARTBEAT_EVERY = 1.0
# The most by which we delay the end of a run, whatever hangs.
CLOSING_DEADLINE = 4.5
# The inspector stops at once, unless Ray is holding it up.
LAST_FACTS_WITHIN = 0.3
MAX_WAITING_EVENTS = 500_000
LOOK_WITHIN = 20.0

T = TypeVar("T")


class Recorder:
    """The hooks' `Sink` for a live run."""

    progress_levels = PROGRESS_LEVELS

    def __init__(
        self, providers: Providers, plan: e.Plan, filesystem: Any, lead: float = 0.0
    ) -> None:
        self.run_id = secrets.token_hex(6)
        self.settings = settings = read_settings(os.environ, warn_once)
        # Bounded, in case the thread that drains it has died.
        self._events: deque[e.Event | Unstamped] = deque(maxlen=MAX_WAITING_EVENTS)
        self.emit: Callable[[e.Event | Unstamped], None] = self._events.append
        self.clock = RunClock(self.emit, lead)
        self.now = self.clock.now
        start = run_started(self.run_id, self.clock.started_unix, plan, settings)
        self._watcher = watcher_config(plan, settings)
        self._unwritten: list[e.Event] = [start]
        self._timeline = timeline = Timeline(start, has_moved)
        results = None if filesystem is None else (filesystem, plan.path)
        self._storage = Storage(timeline, settings, results, self.say, self._resumes)
        self._feed = Feed(timeline, [self._storage.history])
        self._telemetry = LiveTelemetry(self._feed, providers)
        self._notifier = Notifier(timeline, settings.notify)
        self._monitor = Monitor(timeline, self._apply, self.say, self._notifier)
        self._ender: Ender | None = None
        self._errands = Errands()
        self._ending: tuple[e.RunStatus, e.Failure | None] = (e.RunStatus.INTERRUPTED, None)
        self._stopped = threading.Event()
        self._profiler: DriverProfiler | None = None
        self._next_heartbeat = self._next_stats = 0.0
        self._thread = threading.Thread(target=self._run, name="otel-tune-recorder", daemon=True)

    # Called by the hooks, on the driver's thread

    def probe_config(self, trial_id: str, trial: int, actor: int) -> ProbeConfig:
        prefix = trial_profiles_prefix(self.run_id) + b"%d" % actor
        profile = ProfileConfig(trial, self.now(), self._watcher is not None, prefix)
        return ProbeConfig(
            actor_key(self.run_id, actor),
            self.settings.stall_after,
            self.progress_levels,
            self.settings.signals,
            self._telemetry.parent_of(trial_id),
            self._watcher,
            profile if self.settings.profile else None,
            self._timeline.plan.is_function and capabilities.CHECKPOINT_REQUESTS.is_available,
        )

    def start(
        self,
        heartbeat: HeartbeatSource,
        local_post: LocalPosts | None,
        take_calls: Callable[[], list[e.DriverCall]] = list,
        killer: Killer | None = None,
    ) -> None:
        self._heartbeat, self._take_calls = heartbeat, take_calls
        self._inspector = Inspector(
            self.run_id, self.settings, self.emit, self.now, local_post, self._watcher
        )
        self._telemetry.start()
        self._storage.start()
        self._inspector.thread.start()
        self._notifier.start()
        if killer:
            folder = self._storage.journal.folder
            self._ender = Ender(self, self._timeline, folder, self._inspector, killer)
            self._monitor.kills = self._ender.schedule
        self.clock.watch_for_suspensions()
        self._thread.start()
        if self.settings.profile and not self._timeline.plan.standalone:
            with guard("profiling the driver"):
                self._profiler = DriverProfiler(self.emit, self.now)

    def finish(self, status: e.RunStatus, failure: e.Failure | None) -> None:
        deadline = time.monotonic() + CLOSING_DEADLINE

        def left() -> float:
            return max(0.0, deadline - time.monotonic())

        self._ending = (status, failure)
        self._inspector.stop()
        if self._profiler:
            with guard("profiling the driver"):
                self._profiler.finish()
        self._errands.close()
        self._stopped.set()
        self._thread.join(left())
        concluded = self._timeline.is_over and not self._thread.is_alive()
        findings = self._monitor.findings if concluded else None
        with guard("sending notices"):
            self._notifier.close(findings)
        self._storage.close(findings, left() / 2)
        unsent = self._telemetry.exporter.close(left()).describe()
        kept_at = self._storage.wait(left())
        self._inspector.thread.join(left())
        if self._ender:
            self._ender.close(deadline)
        self._notifier.wait(deadline)
        if concluded:
            self._monitor.print_summary(kept_at)
        if unsent:
            later = f"; send them later with: otel-tune export {self.run_id}" if kept_at else "."
            warn_once(f"{unsent}{later}")

    # On any thread

    def look(self, question: Callable[[Run], T]) -> T:
        """Put a question to the timeline, with every event so far in it."""

        def answer() -> T:
            self._drain()
            return question(Run(self._timeline))

        return self._errands.ask(answer, LOOK_WITHIN)

    def say(self, text: str) -> None:
        if not self.settings.quiet:
            say(text)

    # On the recorder's thread

    def _run(self) -> None:
        while True:
            with guard("recording"):
                self._tick()
            if self._stopped.wait(TICK):
                break
        with guard("ending the recording"):
            self._conclude()

    def _tick(self) -> None:
        now, monitor = self.now(), self._monitor
        if now >= self._next_stats:
            self._next_stats = now + min(60.0, max(2.0, now / 16))
            with guard("measuring the driver's process"):
                self._take_stats()
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_EVERY - TICK / 2
            self._beat(last=False)
        self._drain()
        try:
            self._errands.run()
            has_news = now >= monitor.next_review and monitor.review(now)
            self._inspector.watch_list = monitor.watch_list
            if has_news or self._telemetry.wants_gauges:
                self._telemetry.publish_gauges(monitor.findings)
        finally:
            self._write()

    def _conclude(self) -> None:
        self._inspector.has_said_all.wait(LAST_FACTS_WITHIN)
        try:
            with guard("measuring the driver's process"):
                self._take_stats(last=True)
            self._beat(last=True)
            self._drain()
            self._timeline.status, self._timeline.failure = self._ending
            with guard("diagnosing"):
                self._monitor.raise_last_alerts()
        finally:
            self._apply([e.RunEnded(self.now(), *self._ending)])
            self._write()
        self._monitor.conclude()
        self._telemetry.publish_gauges(self._monitor.findings)

    def _beat(self, *, last: bool) -> None:
        beat = self._heartbeat(last)
        if call := beat.open_call:
            beat = replace(beat, open_call=call._replace(stack=with_source(call.stack)))
        self.emit(beat)

    def _take_stats(self, *, last: bool = False) -> None:
        stats = read_process_stats()
        self.emit(e.StatsTaken(self.now(), stats))
        cpu = (
            time.thread_time() + self._telemetry.exporter.cpu_seconds + self._inspector.cpu_seconds
        )
        self.emit(e.OwnCost(self.now(), round(cpu, 4), self._storage.journal.dropped_events))
        if last:
            remember_for_later_runs(stats)

    def _drain(self) -> None:
        waiting = [self._events.popleft() for _ in range(len(self._events))]
        run_time = self.clock.converter()
        events: list[e.Event] = [
            x[0](round(run_time(x[1]), 6), *x[2:]) if isinstance(x, tuple) else x for x in waiting
        ]
        # Merge the driver's calls in by time, so that each precedes the wait that it caused.
        index = 0
        with guard("timing the driver"):
            for call in self._take_calls():
                index = bisect_right(events, call.at, index, key=attrgetter("at"))
                events.insert(index, call)
                index += 1
        self._apply(events)

    def _apply(self, events: Iterable[e.Event]) -> None:
        for event in events:
            try:
                self._feed.apply(redacted := redact_event(event))
            except Exception as fault:
                report_fault("recording", fault)  # Left out, so that the journal still replays.
            else:
                self._unwritten.append(redacted)

    def _write(self) -> None:
        events, self._unwritten = self._unwritten, []
        self._storage.append(events)

    def _resumes(self, previous_run_id: str) -> None:
        self.emit(e.RunResumes(self.now(), previous_run_id))
