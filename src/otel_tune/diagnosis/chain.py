"""Follow a trial's wait through its workers, to one that advances or to where all stands still."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otel_tune.diagnosis.progress import BUSY, computes, progress_of, serves
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.standstill import Cause, Standstill, standstill_of
from otel_tune.model.evidence import BACKWARD, ProbeSample, RayWait, Signal, Stack
from otel_tune.model.nested import CHILD_ROLES, OpenTask, Role
from otel_tune.timeline.trees import Member
from otel_tune.timeline.trial import CallEvidence, Trial

# A trial that sleeps or polls may be doing so until its workers are done.
_POLLING = (Cause.WAIT_LOOP, Cause.FOR_LOOP_OF_WAITS, Cause.TIMED_WAIT)


class Link(NamedTuple):
    """A worker that stands still, or only waits for others."""

    member: Member
    evidence: CallEvidence
    standstill: Standstill
    via: "Link | None"
    """The one that waits for it. None if the trial itself does."""
    task: OpenTask | None = None
    is_a_guess: bool = False
    """It is one of the trial's workers, but nothing shows that the trial waits for it."""

    @property
    def stack(self) -> Stack:
        evidence = self.evidence
        if evidence.silent_since is not None:
            return evidence.inspection.stack if evidence.inspection else ()
        return evidence.sample.stack

    @property
    def collective(self) -> str:
        return collective_of(self.evidence.sample)

    def path(self) -> list["Link"]:
        """From the one that the trial waits for."""
        return [*self.via.path(), self] if self.via else [self]


class Chain:
    """What a search from one wait has found. It stops at the first sign of progress."""

    def __init__(self, run: Run, trial: Trial) -> None:
        self.is_advancing = False
        self.awaits_unseen = False
        """Some of what is waited for runs in no worker that is known."""
        self.links: list[Link] = []
        self.ends: list[Link] = []
        """Those that wait for no other worker."""
        self.returned: list[Member] = []
        """Ranks whose training function has returned."""
        self._awaits: dict[Member, set[Member]] = {}
        """Of the workers that take no other call meanwhile."""
        self._run = run
        trees = run.timeline.trees
        self._tree = [
            member
            for member in trees.of(trial.number)
            if member.left_at is None and member.process.role not in (Role.TRIAL, *CHILD_ROLES)
        ]
        self._queue: deque[tuple[Member, str, Link | None]] = deque()
        self._visited: set[tuple[Member, str]] = set()
        self._followed: set[tuple[Member, str]] = set()
        self._sweep_from: tuple[Link | None, bool] | None = None
        """The first wait that could be for any of the trial's workers, and if that is a guess."""
        self._is_guessing = False
        self._counts_calls = True

    @property
    def has_workers(self) -> bool:
        return bool(self._tree)

    def deadlocked(self) -> list[Link]:
        """Those in a ring of workers that wait for each other, or that wait for such a ring."""
        waits = self._awaits
        while len(rest := {m: on for m, on in waits.items() if on & waits.keys()}) < len(waits):
            waits = rest
        return [link for link in self.links if link.member in waits]

    def from_wait(self, wait: RayWait) -> "Chain":
        self._await(wait, None)
        return self._search()

    def from_worker(self, member: Member) -> "Chain":
        """Whether it stands still, whatever the rest of the tree does."""
        self._queue.append((member, "", None))
        self._drain()
        return self

    def from_whole_tree(self, *, is_polling: bool) -> "Chain":
        # The calls that a worker answers may be the polls themselves.
        self._counts_calls = not is_polling
        self._sweep(None, is_a_guess=is_polling)
        return self._search()

    def _search(self) -> "Chain":
        """First what is known to be waited for, and only then the rest of the tree."""
        self._drain()
        if self._sweep_from:
            via, self._is_guessing = self._sweep_from
            self._enqueue(self._tree, via)
            self._drain()
        return self

    def _drain(self) -> None:
        while self._queue and not self.is_advancing:
            member, task_id, via = self._queue.popleft()
            if (member, task_id) not in self._visited:
                self._visited.add((member, task_id))
                self._visit(member, task_id, via)

    def _await(self, wait: RayWait, via: Link | None) -> None:
        active = self._run.workers
        for ref in wait.tasks:
            if member := active.get(ref.actor_id or ref.task_id):
                self._queue.append((member, ref.task_id, via))
                if via and via.task and not via.task.is_concurrent:
                    self._awaits.setdefault(via.member, set()).add(member)
            else:
                self._unseen(via)
        if not wait.tasks:
            self._unseen(via)

    def _unseen(self, via: Link | None) -> None:
        """It may be queued behind any of the trial's work, or need a result of it."""
        self.awaits_unseen = True
        self._sweep(via, is_a_guess=True)

    def _sweep(self, via: Link | None, *, is_a_guess: bool = False) -> None:
        self._sweep_from = self._sweep_from or (via, is_a_guess)

    def _enqueue(self, members: Iterable[Member], via: Link | None) -> None:
        self._queue.extend((member, "", via) for member in members)

    def _visit(self, member: Member, task_id: str, via: Link | None) -> None:
        sample, role, limit = member.sample, member.process.role, self._run.stall_after
        blank = ProbeSample(0, member.process.worker, 0.0, 0.0)
        evidence = CallEvidence(blank, member.sampled_at, member.silent_since, member.inspection)
        if sample is None:  # It is starting, or has no watcher and has yet to be measured.
            self.is_advancing |= bool(task_id) or role is Role.ACTOR
        elif member.silent_since is not None:
            self._end_at(member, evidence, standstill_of(self._run, evidence), via)
        elif not sample.is_watched:
            idle_for = sample.activity.quiet_for([(Signal.PROCESS_CPU.value, BUSY)])
            idle = Standstill(Cause.UNWATCHED_ACTOR, member.sampled_at - idle_for)
            self._end_at(member, evidence, None if computes(sample, limit) else idle, via)
            self._sweep(via, is_a_guess=True)
        elif role is Role.SERVICE:  # A queue is only as still as what fills it.
            self._sweep(via)
        elif role is Role.CONTROLLER and not _runs_users_code(sample.tasks):
            self._visit_controller(member, evidence, via)
        elif sample.has_returned:
            self.returned += [member] * (member not in self.returned)
        else:
            exact = [task for task in sample.tasks if task_id and task.id == task_id]
            is_training = any(not task.id for task in sample.tasks)
            if not exact and not is_training:
                self.is_advancing |= self._counts_calls and serves(sample, limit)
                self.is_advancing |= not sample.tasks and computes(sample, limit)
            if task_id and not sample.tasks:
                self._unseen(via)
            for task in exact or sample.tasks:
                self._follow(member, task, via)

    def _visit_controller(self, member: Member, evidence: CallEvidence, via: Link | None) -> None:
        """It polls its workers for as long as they run, which is no progress of its own."""
        link = Link(member, evidence, Standstill(Cause.RAY_WAIT, member.process.began), via)
        own = [each for each in self._tree if each.process.parent == member.process.id]
        own = [each for each in own if each.process.role is not Role.SERVICE]
        self._enqueue(own, link)
        if not own:
            self._unseen(link)

    def _follow(self, member: Member, task: OpenTask, via: Link | None) -> None:
        if (member, task.id) in self._followed:
            return
        self._followed.add((member, task.id))
        evidence = CallEvidence(task.sample, member.sampled_at, inspection=member.inspection)
        standstill = standstill_of(self._run, evidence) or self._spins_on_a_gpu(member, evidence)
        if standstill is None:
            self.is_advancing = True
            return
        link = Link(member, evidence, standstill, via, task, self._is_guessing)
        self.links.append(link)
        peers = self._peers_of(member) if waits_for_peers(link) else []
        if peers:
            self._enqueue(peers, via)
        elif task.sample.ray_wait:
            self._await(task.sample.ray_wait, link)
        else:
            self.ends.append(link)
            if task.is_concurrent or standstill.cause in _POLLING:
                self._sweep(link, is_a_guess=not task.is_concurrent)

    def _end_at(
        self, member: Member, evidence: CallEvidence, still: Standstill | None, via: Link | None
    ) -> None:
        if still is None:
            self.is_advancing = True
        elif (member, "") not in self._followed:
            self._followed.add((member, ""))
            self.links.append(link := Link(member, evidence, still, via, None, self._is_guessing))
            self.ends.append(link)

    def _spins_on_a_gpu(self, member: Member, evidence: CallEvidence) -> Standstill | None:
        """NCCL's collectives return at once, and the rank spins where it next needs the GPU."""
        process, stuck_for = member.process, progress_of(evidence.sample).in_one_place_for
        on_a_gpu = process.role is Role.RANK and process.usage.gpu_memory is not None
        if on_a_gpu and stuck_for >= self._run.stall_after and self._has_a_blocked_peer(member):
            return Standstill(Cause.COLLECTIVE, evidence.seen_at - stuck_for)
        return None

    def _has_a_blocked_peer(self, member: Member) -> bool:
        """Without one, it may as well be a loop that spends all its time waiting for the GPU."""
        samples = filter(None, (peer.sample for peer in self._peers_of(member)))
        tasks = (task.sample for sample in samples for task in sample.tasks)
        others = (progress_of(task) for task in tasks if not collective_of(task))
        # One that sleeps or polls may be waiting for this one.
        return any(
            each.still_for >= self._run.stall_after
            and (each.is_deadlocked or not (each.wait and each.wait.has_timeout))
            for each in others
        )

    def _peers_of(self, member: Member) -> list[Member]:
        own = member.process
        return [
            each
            for each in self._tree
            if (each.process.parent, each.process.name) == (own.parent, own.name)
            and each is not member
        ]


def chain_of(run: Run, trial: Trial, evidence: CallEvidence, own: Standstill) -> Chain | None:
    """None if nothing suggests that the trial waits for workers, or they are not followed."""
    if evidence.silent_since is not None or own.cause is Cause.PROBE_FAILING:
        return None
    chain, wait = Chain(run, trial), evidence.sample.ray_wait
    if wait is not None:
        return chain.from_wait(wait)
    if chain.has_workers and own.cause in (*_POLLING, Cause.COLLECTIVE):
        return chain.from_whole_tree(is_polling=own.cause in _POLLING)
    return None


def collective_of(sample: ProbeSample) -> str:
    return sample.activity.collective if sample.activity else ""


def waits_for_peers(link: Link) -> bool:
    return link.standstill.cause is Cause.COLLECTIVE or link.collective == BACKWARD


def timeouts_on(path: Iterable[ProbeSample]) -> Iterator[float]:
    waits = filter(None, (sample.ray_wait for sample in path))
    return (wait.timeout for wait in waits if wait.timeout is not None)


def _runs_users_code(tasks: Iterable[OpenTask]) -> bool:
    return any(frame.is_users for task in tasks for frame in task.sample.stack)
