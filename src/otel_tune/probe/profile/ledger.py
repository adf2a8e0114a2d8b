"""Sum a process's samples and sections, for whomever it worked for at the time."""

import os
import threading
from collections import deque
from typing import NamedTuple

from otel_tune.model.profile import (
    Category,
    PackedProfile,
    ProfilePost,
    Purpose,
    Scope,
    Spent,
    Sponsor,
    Stage,
)
from otel_tune.model.tally import Place, Tally, unpack
from otel_tune.probe.profile.folding import StackFolder
from otel_tune.probe.profile.section_log import SectionLog
from otel_tune.probe.profile.threads import Sample

MAX_PLACES = 2000
MAX_PLACES_POSTED = 250


class Focus(NamedTuple):
    """The thread that does the work at present."""

    thread: threading.Thread
    scope: Scope
    stage: Stage
    sponsor: Sponsor
    began: float
    """When its call did."""
    is_calls_own: bool = True
    """If not, its samples stay out of the call's split."""


class Ledger:
    """Any thread may use it."""

    def __init__(self, *, counts_cpu: bool) -> None:
        self.sections = SectionLog()
        self.sponsor: Sponsor | None = None
        self.waiting: deque[tuple[Focus, Scope | None, Sample]] = deque()
        """Each with its scope, if it is of another thread than the one in focus. They are summed
        in batches, since code that runs once in a while runs several times as slowly.
        """
        self.tallies: dict[Sponsor, Tally] = {}
        self._counts_cpu = counts_cpu
        self._cpu_seconds = _cpu_seconds()
        self._folder = StackFolder()
        self._lock = threading.Lock()
        self._call_began = 0.0
        self._call_samples = 0
        self._call_seconds: dict[Category, float] = {}

    def work_for(self, sponsor: Sponsor) -> None:
        """Sections, and the CPU, are counted for it from now on, even if it gets no sample."""
        with self._lock:
            self._settle()
            self.sponsor = sponsor

    def sum_up(self) -> None:
        with self._lock:
            self._sum_up()

    def split_of(self, call_began: float) -> tuple[int, dict[Category, float]]:
        """The samples of the latest call, and their seconds."""
        with self._lock:
            self._sum_up()
            is_known = call_began == self._call_began
            return (self._call_samples, dict(self._call_seconds)) if is_known else (0, {})

    def add_child(self, focus: Focus, profile: PackedProfile) -> None:
        with self._lock:
            tally = self._tally_of(focus.sponsor)
            for place, spent in unpack(profile):
                tally.add(place._replace(stage=focus.stage), spent)
            for name, seconds in profile.sections.items():
                tally.add_section(name, seconds)

    def take(self) -> list[ProfilePost]:
        """All that has not been taken."""
        with self._lock:
            self._settle()
            tallies, self.tallies = self.tallies, {}
        for tally in tallies.values():
            tally.prune(MAX_PLACES_POSTED)
        return [ProfilePost(sponsor, tally.pack()) for sponsor, tally in tallies.items()]

    def _settle(self) -> None:
        self._sum_up()
        if self.sponsor is None:
            return
        for name, seconds in self.sections.take_seconds().items():
            self._tally_of(self.sponsor).add_section(name, seconds)
        if self._counts_cpu and (tally := self.tallies.get(self.sponsor)):
            before, self._cpu_seconds = self._cpu_seconds, _cpu_seconds()
            tally.cpu_seconds += self._cpu_seconds - before

    def _sum_up(self) -> None:
        while self.waiting:
            focus, other, (snapshot, seconds, runnable, core_wait) = self.waiting.popleft()
            stack, purpose, has_users_code = self._folder.fold(
                snapshot, is_driver=focus.scope is Scope.DRIVER
            )
            # A pool's idle threads and processes would drown what the busy ones do.
            may_idle = other is not None or focus.scope is Scope.CHILDREN
            if not snapshot or (may_idle and runnable < 0.5 and not has_users_code):
                continue
            purpose = purpose or (Purpose.COMPUTE if runnable >= 0.5 else Purpose.WAITING)
            waited = seconds * runnable * core_wait
            self._tally_of(focus.sponsor).add(
                Place(other or focus.scope, focus.stage, purpose, stack),
                Spent(1, seconds, seconds * runnable - waited, waited),
            )
            if other is None and focus.is_calls_own:
                self._add_to_call(focus.began, purpose.category, seconds)

    def _add_to_call(self, began: float, category: Category, seconds: float) -> None:
        if began != self._call_began:
            self._call_began, self._call_samples, self._call_seconds = began, 0, {}
        self._call_samples += 1
        self._call_seconds[category] = self._call_seconds.get(category, 0.0) + seconds

    def _tally_of(self, sponsor: Sponsor) -> Tally:
        if sponsor not in self.tallies:
            self.tallies[sponsor] = Tally(MAX_PLACES)
        return self.tallies[sponsor]


def _cpu_seconds() -> float:
    return sum(os.times()[:4])
