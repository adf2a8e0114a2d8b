"""The profiler's thread: it samples whatever is in focus, and posts what has been summed."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from otel_tune.model.profile import ProfilePost, Scope, Sponsor, Stage
from otel_tune.probe.hidden_thread import HiddenThread
from otel_tune.probe.profile.forks import ForkChannel
from otel_tune.probe.profile.ledger import Focus, Ledger
from otel_tune.probe.profile.metronome import Metronome, restore_switch_interval
from otel_tune.probe.profile.threads import Sample, ThreadSampler
from otel_tune.probe.stacks import Snapshot

# With the first minute's 1,500 samples, no share has a standard error over 1.3 points.
SHORTEST_SLOT = 0.04
# After that, more samples would add little and cost as much.
SHORT_SLOTS_FOR = 60.0
LONGEST_SLOT = 0.1
# A child that stands still is sampled this rarely, or our own use of the CPU would pass for work.
RESTING_SLOT = 1.0
# Other threads are sampled once a round, and samples are summed and posted between rounds.
ROUND = 0.4
# With nothing in focus for a round, the thread sleeps this long unless it is roused.
SLEEP = 2.0
MAX_SPONSORS = 16


class Job(NamedTuple):
    """What a profiler is to do."""

    focus: Callable[[], Focus | None]
    post: Callable[[ProfilePost], None]
    post_every: Callable[[], float]
    first_slot: float = SHORTEST_SLOT
    others: Scope | None = None
    """The scope in which to count the process's other threads, if they are sampled."""
    follows_forks: bool = False
    counts_cpu: bool = False


class Profiler:
    def __init__(self, job: Job) -> None:
        self.ledger = Ledger(counts_cpu=job.counts_cpu)
        self.is_asleep = False
        """Then `rouse` must be called when something comes into focus."""
        self._job = job
        self._threads = ThreadSampler()
        self._forks: ForkChannel | None = None
        self._roused = threading.Event()
        self._is_stopped = False
        self._born = self._posted_at = time.monotonic()

    def start(self) -> None:
        if self._job.follows_forks and hasattr(os, "fork"):
            self._forks = ForkChannel(_profile_child)
        HiddenThread("otel-tune-prof", self._run).start()

    def stop(self) -> None:
        self._is_stopped = True
        self.rouse()

    def finish(self) -> None:
        """Stop, and post the rest from the calling thread."""
        self.stop()
        self._post()

    def rouse(self) -> None:
        self._roused.set()

    def _run(self) -> None:
        metronome = Metronome()
        focus = None
        while not self._is_stopped:
            # A fault costs a round, and the report says how much of the time was sampled.
            try:
                focus = self._sample_a_round(metronome, self._slot(focus))
                if self._between_rounds(focus):
                    metronome.start_over()
            except Exception:
                restore_switch_interval()
                time.sleep(ROUND)
                metronome.start_over()
        self._threads.close()
        if self._forks:
            self._forks.is_open = False

    def _slot(self, focus: Focus | None) -> float:
        now, state = time.monotonic(), self._threads.main
        slot = self._job.first_slot if now - self._born < SHORT_SLOTS_FOR else LONGEST_SLOT
        if focus and state and focus.scope is Scope.CHILDREN:
            return max(slot, min(RESTING_SLOT, (now - state.busy_at) / 4))
        return slot

    def _sample_a_round(self, metronome: Metronome, slot: float) -> Focus | None:
        """Returns what was last in focus. The trial waits for each line of this loop."""
        latest, sampled, ledger = None, 0.0, self.ledger
        for _ in range(max(1, round(ROUND / slot))):
            wait = metronome.approach(slot)
            if self._is_stopped:
                return None
            seen = self._look(wait)
            seconds = metronome.elapsed()
            if seen is None:
                continue
            focus, snapshot, runnable, core_wait = seen
            if seconds > RESTING_SLOT:  # It came very late, and tells nothing of earlier calls.
                seconds = min(seconds, time.monotonic() - focus.began)
            ledger.waiting.append((focus, None, Sample(snapshot, seconds, runnable, core_wait)))
            latest, sampled = focus, sampled + seconds
            # A trial's probe has said so at the start of the call.
            if focus.sponsor != ledger.sponsor and focus.scope is not Scope.TRIAL:
                ledger.work_for(focus.sponsor)
        if latest and (scope := self._job.others):
            others = self._threads.sample_others(latest.thread, sampled)
            ledger.waiting.extend([(latest, scope, sample) for sample in others])
        return latest

    def _look(self, wait: Iterator[None] | None) -> tuple[Focus, Snapshot, bool, float] | None:
        before = focus = self._job.focus()
        if before:
            seen = self._threads.look_at(before.thread, wait)
        if wait:
            list(wait)  # If nothing was in focus.
            focus = self._job.focus()  # A short call may have begun or ended meanwhile.
        if focus and not (before and before.thread is focus.thread):
            seen = self._threads.look_at(focus.thread, None)
        return focus and (focus, *seen)

    def _between_rounds(self, focus: Focus | None) -> bool:
        """Returns whether it has been away for too long for the next sample to stand for that."""
        restore_switch_interval()  # In case the user's code saved ours, and has put it back.
        self.ledger.sum_up()
        if focus and self._forks:
            for profile in self._forks.receive():
                self.ledger.add_child(focus, profile)
        now = time.monotonic()
        is_due = now - self._posted_at >= self._job.post_every()
        if is_due or len(self.ledger.tallies) >= MAX_SPONSORS:
            self._post()
        if focus is None:
            self._sleep()
        return focus is None or time.monotonic() - now > LONGEST_SLOT

    def _post(self) -> None:
        self._posted_at = time.monotonic()
        for post in self.ledger.take():
            with contextlib.suppress(Exception):
                self._job.post(post)

    def _sleep(self) -> None:
        self._roused.clear()
        self.is_asleep = True
        if self._job.focus() is None and not self._is_stopped:
            self._roused.wait(SLEEP)
        self.is_asleep = False


def _profile_child(channel: ForkChannel) -> None:
    """Runs in a child, before its target. Only the thread that forked has come along."""
    born = time.monotonic()
    focus = Focus(threading.current_thread(), Scope.CHILDREN, Stage.ANY, Sponsor(), born)

    def post_every() -> float:
        """Soon at first, since a loader's workers may last for only one short epoch."""
        return min(5.0, (time.monotonic() - born) / 8)

    with contextlib.suppress(Exception):
        job = Job(lambda: focus, lambda post: channel.send(post.profile), post_every, LONGEST_SLOT)
        profiler = Profiler(job)
        profiler.start()
        profiler.ledger.sections.install()
