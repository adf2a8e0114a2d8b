"""Sample the driver while Tune prepares an experiment, before there is a controller to hook.

Tune copies and pickles the search space and the trainable then, and restores snapshots. That runs
users' code, in no call that could be timed by name.
"""

import os
import threading
import time
from collections import defaultdict
from types import CodeType
from typing import NamedTuple

from otel_tune.model.events import Busy, DriverCall, Event, Heartbeat, Kind, Work
from otel_tune.model.evidence import Stack
from otel_tune.probe.stacks import Position, current_frames, positions, to_stack, users_part
from otel_tune.ray_compat.process import STARTS_RAY, has_loaded_a_framework
from otel_tune.util.guard import guard, say, warn_once
from otel_tune.util.run_clock import RunClock
from otel_tune.util.settings import read_settings
from otel_tune.util.text import duration, printable

SAMPLE_EVERY = 0.05
# `Tuner(...)` and its `fit()` prepare one run, with perhaps Ray's start between them.
MAX_BETWEEN_STAGES = 60.0
MAX_CULPRITS = 8
# In multiples of `stall_after`. Restoring a large experiment can rightly take one or two.
ALERT_AFTER = 4


class Prepared(NamedTuple):
    events: list[Event]
    """The last one's time is how long it took."""
    had_framework: bool
    """Before Tune made its loggers: tensorboardX loads PyTorch wherever that is installed."""


class Preparation:
    """The time that one thread has spent preparing its next run."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._stacks: dict[str, Stack] = {}
        self._sampled_at = time.monotonic()
        self._done = threading.Event()
        self._sampler: threading.Thread | None = None
        self.had_framework = False

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self._sampled_at > MAX_BETWEEN_STAGES

    def sample_inside(self, stage: CodeType) -> None:
        """Until the thread leaves that function, or `finish` is called."""
        self._stop()
        self._done.clear()
        self.had_framework = has_loaded_a_framework()
        self._sampled_at = time.monotonic()
        self._sampler = threading.Thread(
            target=self._run, args=(stage,), name="otel-tune-preparation", daemon=True
        )
        self._sampler.start()

    def finish(self) -> list[Event]:
        """One call per culprit, back to back from time 0, then a heartbeat with their sums."""
        self._stop()
        events: list[Event] = []
        at, rows = 0.0, []
        for culprit, spent in self._seconds.items():
            seconds = round(spent, 6)
            at = round(at + seconds, 6)
            events.append(DriverCall(at, seconds, culprit, Work.SETUP, stack=self._stacks[culprit]))
            rows.append(Busy(culprit, Work.SETUP, 1, seconds))
        return [*events, Heartbeat(at, 0.0, tuple(rows))] if rows else []

    def _stop(self) -> None:
        self._done.set()
        if self._sampler:
            self._sampler.join(1.0)

    def _run(self, stage: CodeType) -> None:
        with guard("timing the experiment's preparation"):
            settings = read_settings(os.environ, warn_once)
            may_alert = not settings.quiet and Kind.DRIVER_BACKLOG not in settings.ignore
            clock, before = RunClock(lambda _: None), 0.0
            clock.watch_for_suspensions()
            while not self._done.wait(SAMPLE_EVERY):
                call_path = positions(current_frames().get(self._thread))
                depth = next((i for i, each in enumerate(call_path) if each.code is stage), None)
                if depth is None:
                    return
                now, self._sampled_at = clock.now(), time.monotonic()
                if not any(each.code.co_name == STARTS_RAY for each in call_path[:depth]):
                    self._charge(call_path[: depth + 1], now - before)
                before, spent = now, sum(self._seconds.values())
                if may_alert and spent >= ALERT_AFTER * settings.stall_after:
                    may_alert = False
                    self._alert(spent)

    def _charge(self, call_path: tuple[Position, ...], seconds: float) -> None:
        """To the user's innermost function, or else to the one that the stage has called."""
        code = (users_part(call_path) or call_path[-2:])[0].code
        culprit = getattr(code, "co_qualname", code.co_name)
        if culprit not in self._seconds and len(self._seconds) >= MAX_CULPRITS:
            culprit = "tune.run"
        self._seconds[culprit] += seconds
        self._stacks[culprit] = to_stack(call_path)

    def _alert(self, seconds: float) -> None:
        """There is no recording yet, so nothing else would report a driver that hangs here."""
        culprit = max(self._seconds, key=self._seconds.__getitem__)
        own = [frame for frame in self._stacks[culprit] if frame.is_users][-1:]
        where = "".join(f" ({os.path.basename(frame.file)}:{frame.line})" for frame in own)
        say(
            printable(
                f"otel-tune: warning {Kind.DRIVER_BACKLOG}: No trial has started: the driver has "
                f"been preparing the experiment for {duration(seconds)}, most of "
                f"it in {culprit}{where}."
            )
        )


_local = threading.local()


def enter_stage(stage: CodeType) -> None:
    preparation = getattr(_local, "preparation", None)
    if preparation is None or preparation.is_stale:
        preparation = _local.preparation = Preparation()
    preparation.sample_inside(stage)


def take() -> Prepared:
    """For the run that begins now on this thread."""
    if preparation := vars(_local).pop("preparation", None):
        return Prepared(preparation.finish(), preparation.had_framework)
    return Prepared([], has_loaded_a_framework())
