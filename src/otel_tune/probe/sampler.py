"""The probe's thread: samples a call that lasts, and posts what it sees."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from otel_tune.model.evidence import ProbeSample, ProcessStats, Worker
from otel_tune.probe.activity import ActivityMeter
from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.hidden_thread import HiddenThread
from otel_tune.probe.process_stats import read_process_stats
from otel_tune.probe.procfs import scheduling
from otel_tune.probe.suspension import AwakeClock


class OpenCall(NamedTuple):
    began: float
    thread: threading.Thread
    is_step: bool


class Task(NamedTuple):
    """What the driver asked for last. With buffered results it spans many calls."""

    began: float
    seconds: float | None = None
    """Once it has finished."""


def first_post_after(stall_after: float) -> float:
    """From this age of a task the probe posts without fail, so silence means something."""
    return stall_after / 6


def tick_of(stall_after: float) -> float:
    return min(1.0, stall_after / 8)


class Sampler:
    """Samples the open call on each tick, and posts on a schedule that it announces."""

    def __init__(
        self,
        worker: Worker,
        stall_after: float,
        levels: Mapping[str, float],
        post: Callable[[ProbeSample], None],
        dump_fd: Callable[[], int | None] = lambda: None,
    ) -> None:
        """A post goes out at once when all signals have been under `levels` for `stall_after`."""
        self._levels = levels
        self.call: OpenCall | None = None
        self.task = Task(time.monotonic())
        self.buffering = False
        self.fresh_stats: ProcessStats | None = None
        self.folders: tuple[str, ...] = ()
        self.pending: Callable[[], frozenset[bytes]] | None = None
        """Gives the tasks that the process has submitted, if nested work is followed."""
        self.on_tick: Callable[[], None] = lambda: None
        self.announced = threading.Event()
        self.stopped = threading.Event()
        self.thread = HiddenThread("otel-tune-probe", self._run)

        self._worker = worker
        self._stall_after = stall_after
        self._post = post
        self._dump_fd = dump_fd
        self._gpu = GpuMeter()
        self._serial = 0
        self._born = time.monotonic()
        self._next_stats = self._born + 1.0
        self._watched: OpenCall | None = None
        self._meter: ActivityMeter | None = None
        self._timed_task = self._task_began = self._next_post = 0.0
        self._seen: dict[str, object] = {}
        self._described_at = 0.0
        self._error = ""
        self._suspensions = 0
        self._posted_quiet = False
        self._ran = self._waited = 0.0
        self._last_scheduling: tuple[int, float, float] = (0, 0.0, 0.0)

    def begin(self, is_step: bool) -> OpenCall:
        call = self.call = OpenCall(time.monotonic(), threading.current_thread(), is_step)
        if not self.buffering:
            self.task = Task(call.began)
        return call

    def end(self, call: OpenCall) -> float:
        now = time.monotonic()
        self.call = None
        self.task = Task(self.task.began, None if self.buffering else now - call.began)
        return now - call.began

    def begin_buffer(self) -> None:
        self.task, self.buffering = Task(time.monotonic()), True

    def end_buffer(self) -> None:
        self.buffering = False
        self.task = Task(self.task.began, time.monotonic() - self.task.began)

    def stats(self) -> ProcessStats:
        return read_process_stats(self.folders)._replace(
            ran=round(self._ran, 3), waited_for_core=round(self._waited, 3)
        )

    def _run(self) -> None:
        with contextlib.suppress(Exception):
            self._send(0.0, first_post_after(self._stall_after))
        self.announced.set()
        tick, clock = tick_of(self._stall_after), AwakeClock()
        while not self.stopped.wait(tick):
            # What is left to fail here is the posting, which the driver sees as silence.
            with contextlib.suppress(Exception):
                self._tick(clock.read(away_for=tick), clock)
            self.on_tick()
            # A post that a slow GCS holds up looks like a suspension, which only delays a finding.
            clock.read(away_for=0.0)

    def _tick(self, now: float, clock: AwakeClock) -> None:
        call = self.call
        with contextlib.suppress(Exception):
            self._measure(call, now)
        meter = self._sample(call, now, clock)
        task = self.task
        if task.began != self._timed_task:
            self._timed_task, self._task_began = task.began, clock.at(task.began)
            self._next_post = self._task_began + first_post_after(self._stall_after)
        quiet = self._posted_quiet
        if not self._error:
            quiet_for = meter.signals(now).quiet_for(self._levels.items()) if meter else 0.0
            quiet = quiet_for >= self._stall_after
        if (now < self._next_post and quiet == self._posted_quiet) or call is not self.call:
            return
        self._posted_quiet = quiet
        age = now - self._task_began
        period = min(self._stall_after / 2, max(first_post_after(self._stall_after), age / 12))
        self._next_post = now + period
        if meter and not self._error:
            with self._noting_failure():
                self._seen = meter.describe(now)
                self._described_at = now
        if task.seconds is not None:
            self._send(task.seconds, period, finished=True)
        elif self._error:
            failing_for = round(now - self._described_at, 3)
            self._send(
                age, period, failing_for=failing_for, sampling_error=self._error, **self._seen
            )
        elif meter is None:
            self._send(age, period, between_calls=True)
        else:
            self._send(age, period, stats=self.fresh_stats, **self._seen)

    def _measure(self, call: OpenCall | None, now: float) -> None:
        if call and call.is_step:
            self._count_core_waits(users_thread(call))
        if now >= self._next_stats:
            self._next_stats = now + min(120.0, max(2.0, (now - self._born) / 8))
            self.fresh_stats = self.stats()

    def _sample(self, call: OpenCall | None, now: float, clock: AwakeClock) -> ActivityMeter | None:
        self._error = ""
        if call is not self._watched:
            self._watched, self._meter, self._posted_quiet = call, None, False
            self._seen, self._described_at = {}, now
        if call is None or time.monotonic() - call.began < tick_of(self._stall_after) / 2:
            return None
        with self._noting_failure():
            thread = users_thread(call)
            if self._meter is None or self._meter.thread is not thread:
                self._meter = ActivityMeter(thread, now, self._gpu, self._levels, self.pending)
            if clock.suspensions != self._suspensions:
                self._suspensions = clock.suspensions
                self._meter.resumed()
            self._meter.sample(now)
        return self._meter

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Report a sampling error, so that it is mistaken for neither progress nor a stall."""
        try:
            yield
        except Exception as error:
            self._error = type(error).__name__

    def _send(self, seconds: float, next_in: float, **seen: object) -> None:
        self._serial += 1
        call = self.call
        thread = users_thread(call) if call else threading.main_thread()
        sample = ProbeSample(
            self._serial,
            self._worker,
            round(seconds, 6),
            next_in + tick_of(self._stall_after),
            thread_ids=(thread.native_id or 0, threading.get_native_id()),
            dump_fd=self._dump_fd(),
        )
        self._post(sample._replace(**seen))  # type: ignore[arg-type]

    def _count_core_waits(self, thread: threading.Thread) -> None:
        native_id = thread.native_id or 0
        if now := scheduling(os.getpid(), native_id):
            last_id, ran, waited = self._last_scheduling
            if last_id == native_id:
                self._ran += now.ran - ran
                self._waited += now.waited - waited
            self._last_scheduling = (native_id, now.ran, now.waited)


def users_thread(call: OpenCall) -> threading.Thread:
    """A function trainable runs in a thread of its own, while the calling one waits on a queue."""
    if call.is_step:
        for thread in reversed(threading.enumerate()):
            if type(thread).__name__ == "RunnerThread" and thread.native_id:
                return thread
    return call.thread
