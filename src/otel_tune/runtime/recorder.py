"""One run's threads: drain the hooks' events into the journal and the timeline, and react."""

import os
import secrets
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.finding import Finding
from otel_tune.hooks.sink import HeartbeatSource
from otel_tune.inspector.call_monitor import with_source
from otel_tune.inspector.inspector import Inspector
from otel_tune.journal.liveness import this_driver
from otel_tune.journal.store import folder_name, previous_run
from otel_tune.journal.writer import JournalWriter
from otel_tune.model import events as e
from otel_tune.model.evidence import ProbeSample, ProcessStats
from otel_tune.model.ids import trial_root
from otel_tune.model.version import __version__
from otel_tune.probe.process_stats import read_process_stats
from otel_tune.probe.span_parent import Parent
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.report.terminal import closing_summary
from otel_tune.runtime.alerts import Alerter
from otel_tune.runtime.compaction import Compactor
from otel_tune.runtime.launcher_ids import read_identity
from otel_tune.runtime.uploads import Uploader, copy_beside
from otel_tune.runtime.watch_list import make_watch_list
from otel_tune.telemetry.export.destinations import Providers, choose_destinations
from otel_tune.telemetry.export.exporter import Exporter
from otel_tune.telemetry.gauges import Gauges
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import guard, report_fault, say, warn_once
from otel_tune.util.redaction.events import WITHOUT_TEXT, redact_event
from otel_tune.util.run_clock import RunClock
from otel_tune.util.settings import read_settings

TICK = 0.5
HEARTBEAT_EVERY = 1.0
# Diagnosis takes at most this share of the time, so a huge run is looked over less often.
REVIEW_SHARE = 0.01
# Every other tick, or every one if `stall_after` is so short that half a second matters.
USUAL_BETWEEN_REVIEWS = 0.75
SHORT_STALL = 20.0
MAX_BETWEEN_REVIEWS = 4.0
# The most by which we delay the end of a run, whatever hangs.
CLOSING_DEADLINE = 4.5
MAX_WAITING_EVENTS = 500_000

_earlier_runs: deque[ProcessStats] = deque(maxlen=24)


class Recorder:
    def __init__(
        self, providers: Providers, plan: e.Plan, filesystem: Any, lead: float = 0.0
    ) -> None:
        self.run_id = secrets.token_hex(6)
        self.settings = settings = read_settings(os.environ, warn_once)
        # Bounded, in case the thread that drains it has died.
        self._events: deque[e.Event] = deque(maxlen=MAX_WAITING_EVENTS)
        self.emit: Callable[[e.Event], None] = self._events.append
        self.clock = RunClock(self.emit, lead)
        self.now = self.clock.now
        start = e.RunStarted(
            0.0,
            self.run_id,
            self.clock.started_unix,
            this_driver(),
            plan,
            settings.stall_after,
            settings.ignore,
            settings.span_budget,
            read_identity(os.environ),
            os.environ.get("TRACEPARENT", "").strip()[:200],
            tuple(_earlier_runs),
            __version__,
        )
        start = redact_event(start)
        self._timeline = Timeline(start)
        folder, shared = settings.dir / folder_name(start), settings.shared
        self._journal = JournalWriter(folder, shared=shared, once_open=self._find_previous)
        copies = settings.copy and filesystem is not None
        copy = copy_beside(plan.path, folder.name, filesystem, shared=shared) if copies else None
        self._uploader = Uploader(folder, copy, shared=shared)
        self._unwritten: list[e.Event] = [start]
        self._destinations = choose_destinations(providers, os.environ, warn_once)
        self._exporter = Exporter(start, self._destinations)
        self._builder = RecordBuilder(self._timeline, self._exporter.accept)
        # Kept as the run goes, because a long journal can't be read again within the deadline.
        self._history = RunHistory(self._timeline)
        self._timeline.observers += [self._builder, self._history]
        self._gauges = Gauges(self._timeline)
        self._alerter = Alerter(self._timeline, self._say)
        self._compactor = Compactor(self._timeline, self._journal, settings.max_mb, self._say)
        self._findings: list[Finding] = []
        self._ending: tuple[e.RunStatus, e.Failure | None] = (e.RunStatus.INTERRUPTED, None)
        self._stopped = threading.Event()
        self._next_heartbeat = self._next_review = self._next_stats = 0.0
        self._thread = threading.Thread(target=self._run, name="otel-tune-recorder", daemon=True)

    # Called by the hooks, on the driver's thread

    def parent_of(self, trial_id: str) -> Parent | None:
        root = trial_root(self.run_id, trial_id)
        sampled = self._exporter.samples(root)
        return None if sampled is None else Parent(*root, sampled)

    def start(
        self,
        heartbeat: HeartbeatSource,
        local_post: Callable[[int], ProbeSample | None] | None,
        take_calls: Callable[[], list[e.DriverCall]] = list,
    ) -> None:
        self._heartbeat, self._take_calls = heartbeat, take_calls
        self._inspector = Inspector(self.run_id, self.settings, self.emit, self.now, local_post)
        self._exporter.start()
        for part in (self._journal, self._uploader, self._inspector):
            part.thread.start()
        self.clock.watch_for_suspensions()
        self._thread.start()

    def finish(self, status: e.RunStatus, failure: e.Failure | None) -> None:
        deadline = time.monotonic() + CLOSING_DEADLINE

        def left() -> float:
            return max(0.0, deadline - time.monotonic())

        self._ending = (status, failure)
        self._inspector.stop()
        self._stopped.set()
        self._thread.join(left())
        self._journal.close(left() / 2)
        concluded = self._timeline.is_over and not self._thread.is_alive()
        render = partial(report_html, self._history, self._findings, self.settings)
        self._uploader.end(render if concluded else None, has_journal=not self._journal.failed)
        unsent = self._exporter.close(left()).describe()
        self._uploader.wait(left())
        self._inspector.thread.join(left())
        folder = None if self._journal.failed else self._journal.folder
        if concluded:
            kept = self._uploader.report or folder
            self._say(closing_summary(self._timeline, self._findings, kept))
        if unsent:
            later = f"; send them later with: otel-tune export {self.run_id}" if folder else "."
            warn_once(f"{unsent}{later}")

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
        now = self.now()
        if now >= self._next_stats:
            self._next_stats = now + min(60.0, max(2.0, now / 16))
            self._take_stats()
        if now >= self._next_heartbeat:
            self._next_heartbeat = now + HEARTBEAT_EVERY - TICK / 2
            self._beat(last=False)
        self._drain()
        try:
            if now >= self._next_review:
                began = time.thread_time()
                self._review()
                affordable = (time.thread_time() - began) / REVIEW_SHARE
                usual = USUAL_BETWEEN_REVIEWS if self.settings.stall_after > SHORT_STALL else 0.0
                self._next_review = now + min(MAX_BETWEEN_REVIEWS, max(usual, affordable))
            if time.monotonic() >= self._exporter.points_due:
                self._publish_gauges()
        finally:
            self._write()

    def _review(self) -> None:
        self._inspector.watch_list = make_watch_list(self._timeline)
        before, self._findings = self._findings, diagnose(self._timeline)
        self._apply(self._alerter.review(self._findings))
        if _signature(before) != _signature(self._findings):
            self._publish_gauges()

    def _conclude(self) -> None:
        timeline = self._timeline
        try:
            self._take_stats(last=True)
            self._beat(last=True)
            self._drain()
            # The last findings belong inside the experiment's span, so they come before its end.
            timeline.status, timeline.failure = self._ending
            with guard("diagnosing"):
                self._apply(self._alerter.review(diagnose(timeline), last=True))
        finally:
            self._apply([e.RunEnded(self.now(), *self._ending)])
            self._write()
        self._findings = diagnose(timeline)
        self._publish_gauges()

    def _beat(self, *, last: bool) -> None:
        beat = self._heartbeat(last)
        if call := beat.open_call:
            beat = beat._replace(open_call=call._replace(stack=with_source(call.stack)))
        self.emit(beat)

    def _take_stats(self, *, last: bool = False) -> None:
        stats = read_process_stats()
        self.emit(e.StatsTaken(self.now(), stats))
        cpu = time.thread_time() + self._exporter.cpu_seconds + self._inspector.cpu_seconds
        self.emit(e.OwnCost(self.now(), round(cpu, 4), self._journal.dropped_events))
        if last:
            _earlier_runs.append(stats._replace(headroom=()))

    def _drain(self) -> None:
        if not self._exporter.active and self._builder in self._timeline.observers:
            self._timeline.observers.remove(self._builder)
        events = [self._events.popleft() for _ in range(len(self._events))]
        # Each in its place, so that a wait finds the calls that caused it.
        place = 0
        with guard("timing the driver"):
            for call in self._take_calls():
                place = bisect_right(events, call.at, place, key=attrgetter("at"))
                events.insert(place, call)
                place += 1
        self._apply(events)

    def _apply(self, events: Iterable[e.Event]) -> None:
        apply = self._timeline.apply
        for event in events:
            try:
                if type(event) not in WITHOUT_TEXT:
                    event = redact_event(event)
                apply(event)
            except Exception as fault:
                report_fault("recording", fault)  # Left out, so that the journal still replays.
            else:
                self._unwritten.append(event)

    def _write(self) -> None:
        events, self._unwritten = self._unwritten, []
        self._compactor.append(events)

    def _publish_gauges(self) -> None:
        if self._exporter.active and "metrics" in self._destinations:
            merged, dropped = self._builder.merged_spans, self._exporter.dropped()
            self._exporter.show(self._gauges.read(self._findings, merged, dropped))

    def _find_previous(self) -> None:
        start = self._timeline.start
        if start.plan.restored and (run_id := previous_run(self.settings.dir, start)):
            self.emit(e.RunResumes(self.now(), run_id))

    def _say(self, text: str) -> None:
        if not self.settings.quiet:
            say(text)


def _signature(findings: list[Finding]) -> set[object]:
    return {(finding.key, finding.severity, finding.is_past) for finding in findings}
