"""The profiler's thread: it samples whatever is in focus, and posts what it has summed."""

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from otel_tune.model.profile import Category, ProfilePost, Scope, Sponsor, Stage
from otel_tune.model.tally import Place, Tally, unpack
from otel_tune.probe.hidden_thread import HiddenThread
from otel_tune.probe.profile.forks import ForkChannel
from otel_tune.probe.profile.metronome import Metronome
from otel_tune.probe.profile.section_log import SectionLog
from otel_tune.probe.profile.threads import Sample, ThreadSampler
from otel_tune.probe.stacks import snapshot_of

# 2,400 samples in the first minute put three standard errors of any share within 3 points.
SHORTEST_SLOT = 0.025
# From two minutes on slots lengthen, since precision has been reached and cost has not ceased.
SLOT_PER_AGE = SHORTEST_SLOT / 120
LONGEST_SLOT = 0.1
# A child that stands still is sampled this rarely, or our own use of the CPU would pass for work.
RESTING_SLOT = 1.0
OTHERS_EVERY = 4
# With nothing in focus for this long, the thread sleeps until it is roused.
SLEEP_AFTER = 1.0
MAX_PLACES = 2000
MAX_PLACES_POSTED = 250
MAX_SPONSORS = 16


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


class Job(NamedTuple):
    """What a profiler is to do."""

    focus: Callable[[], Focus | None]
    post: Callable[[ProfilePost], None]
    post_every: Callable[[], float]
    shortest_slot: float = SHORTEST_SLOT
    others: Scope | None = None
    """The scope in which to count the process's other threads, if they are sampled."""
    follows_forks: bool = False
    counts_cpu: bool = False


class CallSplit(NamedTuple):
    """The samples of the call that is in focus."""

    began: float
    samples: int
    seconds: dict[Category, float]


class Profiler:
    def __init__(self, job: Job) -> None:
        self.sections = SectionLog()
        self.split = CallSplit(0.0, 0, {})
        self.is_asleep = False
        """Then `rouse` must be called when something comes into focus."""
        self._job = job
        self._threads = ThreadSampler()
        self._forks: ForkChannel | None = None
        self._tallies: dict[Sponsor, Tally] = {}
        self._lock = threading.Lock()
        self._roused = threading.Event()
        self._is_stopped = False
        self._thread = HiddenThread("otel-tune-prof", self._run)
        self.sponsor: Sponsor | None = None
        self._born = self._focused_at = self._posted_at = time.monotonic()
        self._cpu_seconds = _cpu_seconds()

    def start(self) -> None:
        if self._job.follows_forks and hasattr(os, "fork"):
            self._forks = ForkChannel(_profile_child)
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self.rouse()

    def finish(self) -> None:
        """Stop, and post the rest from the calling thread."""
        self.stop()
        for post in self.take():
            self._job.post(post)

    def rouse(self) -> None:
        self._roused.set()

    def work_for(self, sponsor: Sponsor) -> None:
        """Sections, and the CPU, are counted for it from now on, even if it gets no sample."""
        with self._lock:
            self._settle()
            self.sponsor = sponsor

    def take(self) -> list[ProfilePost]:
        """All that has not been posted. Any thread may ask."""
        with self._lock:
            self._settle()
            tallies, self._tallies, self._posted_at = self._tallies, {}, time.monotonic()
        for tally in tallies.values():
            tally.prune(MAX_PLACES_POSTED)
        return [ProfilePost(sponsor, tally.pack()) for sponsor, tally in tallies.items()]

    def _settle(self) -> None:
        if self.sponsor is None:
            return
        for name, seconds in self.sections.take_seconds().items():
            self._tally_of(self.sponsor).add_section(name, seconds)
        if self._job.counts_cpu and (tally := self._tallies.get(self.sponsor)):
            before, self._cpu_seconds = self._cpu_seconds, _cpu_seconds()
            tally.cpu_seconds += self._cpu_seconds - before

    def _run(self) -> None:
        metronome = Metronome()
        for beat in itertools.count():
            if self._is_stopped:
                break
            # A fault costs a sample, and the report says how much of the time was sampled.
            try:
                self._beat(metronome, with_others=not beat % OTHERS_EVERY)
                if self._rest_and_post():
                    metronome.start_over()
            except Exception:
                time.sleep(LONGEST_SLOT)
                metronome.start_over()
        self._threads.close()
        if self._forks:
            self._forks.is_open = False

    def _beat(self, metronome: Metronome, *, with_others: bool) -> None:
        before = self._job.focus()
        metronome.wait(self._slot(before))
        # Before anything else, for the trial may take the GIL back at any instruction.
        snapshot = snapshot_of(before.thread.ident) if before else []
        focus, seconds = self._job.focus(), metronome.elapsed()
        if focus is None:
            return
        if before is None or focus.thread is not before.thread:
            snapshot = snapshot_of(focus.thread.ident)
        now = self._focused_at = time.monotonic()
        if not snapshot:
            return
        if seconds > RESTING_SLOT:  # It came very late, and tells nothing of earlier calls.
            seconds = min(seconds, now - focus.began)
        sample = self._threads.sample(focus.thread, snapshot, seconds)
        found = [(focus.scope, sample)] * (sample.is_at_work or focus.scope is not Scope.CHILDREN)
        if with_others and (scope := self._job.others):
            others = self._threads.sample_others(focus.thread, seconds * OTHERS_EVERY)
            found += [(scope, each) for each in others if each.is_at_work]
        self._count(focus, sample, found)
        if with_others and self._forks:
            self._count_children(focus, self._forks)

    def _slot(self, focus: Focus | None) -> float:
        now, state = time.monotonic(), self._threads.main
        slot = max(self._job.shortest_slot, min(LONGEST_SLOT, (now - self._born) * SLOT_PER_AGE))
        if focus and state and focus.scope is Scope.CHILDREN:
            return max(slot, min(RESTING_SLOT, (now - state.busy_at) / 4))
        return slot

    def _count(self, focus: Focus, own: Sample, found: list[tuple[Scope, Sample]]) -> None:
        if focus.scope is not Scope.TRIAL and focus.sponsor != self.sponsor:
            self.work_for(focus.sponsor)  # A trial's probe has said so at the start of the call.
        with self._lock:
            for scope, sample in found:
                place = Place(scope, focus.stage, sample.purpose, sample.stack)
                self._tally_of(focus.sponsor).add(place, sample.spent)
        if not focus.is_calls_own:
            return
        split = self.split if self.split.began == focus.began else CallSplit(focus.began, 0, {})
        category = own.purpose.category
        seconds = {**split.seconds, category: split.seconds.get(category, 0.0) + own.spent.seconds}
        self.split = CallSplit(focus.began, split.samples + 1, seconds)

    def _count_children(self, focus: Focus, forks: ForkChannel) -> None:
        for profile in forks.receive():
            with self._lock:
                tally = self._tally_of(focus.sponsor)
                for place, spent in unpack(profile):
                    tally.add(place._replace(stage=focus.stage), spent)
                for name, seconds in profile.sections.items():
                    tally.add_section(name, seconds)

    def _tally_of(self, sponsor: Sponsor) -> Tally:
        if sponsor not in self._tallies:
            self._tallies[sponsor] = Tally(MAX_PLACES)
        return self._tallies[sponsor]

    def _rest_and_post(self) -> bool:
        """Returns whether it has been away from sampling."""
        now = time.monotonic()
        is_due = now - self._posted_at >= self._job.post_every()
        if is_due or len(self._tallies) >= MAX_SPONSORS:
            for post in self.take():
                with contextlib.suppress(Exception):
                    self._job.post(post)
            # A quick post is covered by the next sample. A slow GCS must not lend one its time.
            return time.monotonic() - now > LONGEST_SLOT
        if now - self._focused_at < SLEEP_AFTER:
            return False
        self._roused.clear()
        self.is_asleep = True
        if self._job.focus() is None and not self._is_stopped:
            self._roused.wait(SLEEP_AFTER * 2)
        self.is_asleep = False
        return True


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def _profile_child(channel: ForkChannel) -> None:
    """Runs in a child, before its target. Only the thread that forked has come along."""
    born = time.monotonic()
    focus = Focus(threading.current_thread(), Scope.CHILDREN, Stage.ANY, Sponsor(), born)

    def post_every() -> float:
        """Soon at first, since a loader's workers may last for only one short epoch."""
        return min(5.0, max(0.3, (time.monotonic() - born) / 8))

    with contextlib.suppress(Exception):
        job = Job(lambda: focus, lambda post: channel.send(post.profile), post_every, LONGEST_SLOT)
        profiler = Profiler(job)
        profiler.sections.install()
        profiler.start()
