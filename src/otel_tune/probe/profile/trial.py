"""Profile the calls into a trainable, each in the stage that it belongs to."""

import time
from collections.abc import Callable
from typing import NamedTuple

from otel_tune.model.profile import (
    EARLY_SECONDS,
    EARLY_STEPS,
    Inside,
    ProfilePost,
    Scope,
    Sponsor,
    Stage,
)
from otel_tune.probe.profile.ledger import Focus
from otel_tune.probe.profile.profiler import SHORTEST_SLOT, Job, Profiler
from otel_tune.probe.sampler import OpenCall, users_thread

# A call's own split is not worth telling with fewer.
MIN_SAMPLES_PER_CALL = 4
MIN_PROFILED_CALL = (MIN_SAMPLES_PER_CALL - 1) * SHORTEST_SLOT
THREAD_STARTS_WITHIN = 0.2


class ProfileConfig(NamedTuple):
    trial: int
    run_age: float
    follows_children: bool
    key_prefix: bytes = b""


def post_period(run_age: float) -> float:
    """Findings come early, and a long run's journal does not fill with profiles."""
    return min(300.0, max(2.0, run_age / 4))


class Steps:
    """One trial's steps on one actor."""

    def __init__(self, trial: int) -> None:
        self.sponsor = Sponsor(trial)
        self.stage = Stage.FIRST_STEP
        """That of the next."""
        self._count = 0
        self._seconds = 0.0

    def add(self, seconds: float) -> None:
        if self.stage is Stage.FIRST_STEP:
            self.stage = Stage.EARLY
        elif self.stage is Stage.EARLY:
            self._count, self._seconds = self._count + 1, self._seconds + seconds
            if self._count >= EARLY_STEPS and self._seconds >= EARLY_SECONDS:
                self.stage = Stage.LATE


class TrialProfiler:
    def __init__(self, config: ProfileConfig, post: Callable[[ProfilePost], None]) -> None:
        self.transfer: Stage | None = None
        """Set while Tune stores or fetches a checkpoint in the course of a step."""
        self._open: tuple[OpenCall, Stage, Sponsor] | None = None
        self._began = 0.0
        self._known: Focus | None = None
        run_began = time.monotonic() - config.run_age
        self._profiler = Profiler(
            Job(
                self._focus,
                post,
                lambda: post_period(time.monotonic() - run_began),
                others=Scope.THREADS,
                follows_forks=config.follows_children,
                counts_cpu=config.follows_children,
            )
        )
        self.ledger = self._profiler.ledger
        self.ledger.sections.install()
        self._profiler.start()

    def begin(self, call: OpenCall, steps: Steps, stage: Stage | None) -> None:
        """`stage` is None for a step."""
        self._open, self._began = (call, stage or steps.stage, steps.sponsor), call.began
        if steps.sponsor is not self.ledger.sponsor:
            self.ledger.work_for(steps.sponsor)
        if self._profiler.is_asleep:
            self._profiler.rouse()

    def end(self, seconds: float) -> Inside | None:
        """A short step must cost next to nothing here."""
        self._open = None
        sections, is_long = self.ledger.sections, seconds >= MIN_PROFILED_CALL
        if not (is_long or sections.runs):
            return None
        runs = sections.take_runs(self._began)
        samples, split = self.ledger.split_of(self._began) if is_long else (0, {})
        if samples < MIN_SAMPLES_PER_CALL:
            return Inside(0, {}, runs) if runs else None
        total = sum(split.values())
        return Inside(samples, {name: round(own / total, 3) for name, own in split.items()}, runs)

    def stop(self) -> None:
        """For a process that goes on afterwards. It posts the rest."""
        self.ledger.sections.uninstall()
        self._profiler.finish()

    def _focus(self) -> Focus | None:
        if (opened := self._open) is None:
            return None
        call, stage, sponsor = opened
        transfer, known = self.transfer if call.is_step else None, self._known
        if known and known.began == call.began and known.stage is (transfer or stage):
            return known
        thread = users_thread(call)
        focus = Focus(thread, Scope.TRIAL, transfer or stage, sponsor, call.began, not transfer)
        # A function's own thread may be about to start.
        self._known = focus if time.monotonic() - call.began > THREAD_STARTS_WITHIN else None
        return focus
