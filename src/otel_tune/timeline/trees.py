"""The processes that work for each trial, and those that trials share and wait for."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_tune.model import events as e
from otel_tune.model.evidence import Inspection
from otel_tune.model.nested import Role, WorkerSample
from otel_tune.model.summary import StrayCount
from otel_tune.timeline.durations import DurationStats
from otel_tune.timeline.series import Series

# Of the processes that have left, so many of the latest are kept: in all, and for one trial.
MAX_LEFT = 4000
MAX_LEFT_PER_TRIAL = 300


@dataclass(slots=True, eq=False)
class Member:
    process: e.Process
    left_at: float | None = None
    calls: DurationStats = field(default_factory=DurationStats)
    sample: WorkerSample | None = None
    """It holds until the next one, since only changes are recorded."""
    sampled_at: float = 0.0
    silent_since: float | None = None
    inspection: Inspection | None = None


class Trees:
    def __init__(self) -> None:
        self.by_trial: dict[int | None, dict[str, Member]] = {}
        self.active: dict[tuple[int | None, str], Member] = {}
        self.left: dict[Member, None] = {}
        """As an ordered set."""
        self.forgotten: Counter[int] = Counter()
        """By trial, how many of its processes are no longer kept."""
        self.cpu_seconds: defaultdict[Role, float] = defaultdict(float)
        self.peak_held: e.Resources = {}
        """The most that one trial's tree has held outside the trial's own placement group."""
        self.strays: dict[str, int] = {}
        self.stray_counts: Series[StrayCount] = Series()
        """As each trial ended."""

    def of(self, trial: int) -> list[Member]:
        return list(self.by_trial.get(trial, {}).values())

    def in_order(self, trial: int) -> Iterator[tuple[int, Member]]:
        """Each after its parent, with its depth. Only the trial's own process has depth 0."""
        members = self.by_trial.get(trial, {})
        children: defaultdict[str, list[Member]] = defaultdict(list)
        for member in members.values():
            parent = member.process.parent
            children[parent if parent in members else ""].append(member)
        unvisited = dict.fromkeys(members.values())
        # Pooled workers take turns at being each other's parents, so there may be a cycle.
        tops = [*sorted(children[""], key=_place), *members.values()]
        stack = [(int(top.process.role is not Role.TRIAL), top) for top in reversed(tops)]
        while stack:
            depth, member = stack.pop()
            if unvisited.pop(member, True) is None:
                yield depth, member
                below = sorted(children[member.process.id], key=_place, reverse=True)
                stack += [(depth + 1, child) for child in below]

    def process_seen(self, event: e.ProcessSeen, *, may_join: bool) -> None:
        process = event.process
        member = self.by_trial.get(process.trial, {}).get(process.id)
        if member is None:
            if process.trial is None and not event.is_active:
                return
            member = self.add(Member(process, event.at))
            used = process.usage.cpu_seconds
        else:
            used = max(0.0, process.usage.cpu_seconds - member.process.usage.cpu_seconds)
        if process.trial is not None:
            self.cpu_seconds[process.role] += used
        member.process = process
        if event.is_active and may_join:
            self.join(member)
        elif member.left_at is None:
            self._leave(member, event.at)
        self._forget_oldest(process.trial)

    def add(self, member: Member) -> Member:
        process = member.process
        self.by_trial.setdefault(process.trial, {})[process.id] = member
        self.left[member] = None
        return member

    def join(self, member: Member) -> None:
        self.left.pop(member, None)
        self.active[member.process.trial, member.process.id] = member
        member.left_at = None

    def tasks_ran(self, event: e.TasksRan) -> None:
        member = self.by_trial.get(event.trial, {}).get(event.process)
        # A constructor's time is no guide to the actor's calls.
        if member and not event.name.endswith(".__init__"):
            member.calls.add_many(event.calls, event.seconds, event.longest)

    def worker_sampled(self, event: e.WorkerSampled) -> None:
        if member := self.active.get((event.trial, event.process)):
            member.sample, member.sampled_at = event.sample, event.at
            member.silent_since, member.inspection = event.silent_since, None

    def inspected(self, event: e.NestedInspected) -> None:
        if member := self.active.get((event.trial, event.process)):
            member.inspection = event.inspection

    def holds(self, resources: e.Resources) -> None:
        peak = self.peak_held
        self.peak_held = peak | {name: max(n, peak.get(name, 0.0)) for name, n in resources.items()}

    def strays_counted(self, event: e.StraysCounted) -> None:
        self.strays = event.by_class

    def trial_left_its_actor(self, trial: int, at: float) -> None:
        for member in self.of(trial):
            if member.left_at is None:
                self._leave(member, at)
        self._forget_oldest(trial)

    def _leave(self, member: Member, at: float) -> None:
        del self.active[member.process.trial, member.process.id]
        member.left_at, member.sample, member.silent_since, member.inspection = at, None, None, None
        self.left[member] = None
        if member.process.trial is None:
            self._forget(member)

    def _forget_oldest(self, trial: int | None) -> None:
        own = self.by_trial.get(trial, {})
        if len(own) > MAX_LEFT_PER_TRIAL:
            for member in [each for each in own.values() if each in self.left][
                :-MAX_LEFT_PER_TRIAL
            ]:
                self._forget(member)
        while len(self.left) > MAX_LEFT:
            self._forget(next(iter(self.left)))

    def _forget(self, member: Member) -> None:
        trial = member.process.trial
        del self.left[member], self.by_trial[trial][member.process.id]
        if not self.by_trial[trial]:
            del self.by_trial[trial]
        if trial is not None:
            self.forgotten[trial] += 1


def _place(member: Member) -> tuple[object, ...]:
    process = member.process
    return process.role is not Role.TRIAL, process.role, process.ordinal or 0, process.began
