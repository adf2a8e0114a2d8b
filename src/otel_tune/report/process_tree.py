"""A trial's processes as rows, for every view of the tree."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.diagnosis.chain import collective_of
from otel_tune.diagnosis.finding import location_in
from otel_tune.diagnosis.process_names import title_of
from otel_tune.diagnosis.progress import computes, progress_of, serves
from otel_tune.model.events import Process
from otel_tune.model.evidence import Stack
from otel_tune.model.nested import Role
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trees import Member
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, percent, size


class ProcessRow(NamedTuple):
    depth: int
    process: Process
    title: str
    seconds: float
    """For how long it has been in the tree."""
    is_active: bool
    doing: str
    """Empty once its trial has ended, or if nothing is known."""
    is_still: bool
    stack: Stack
    """Where it stands still, if it does and that is known."""

    @property
    def cpu(self) -> str:
        """Empty if the process has not been measured. Likewise the next two."""
        usage = self.process.usage
        return duration(usage.cpu_seconds) if usage.memory else ""

    @property
    def memory(self) -> str:
        return size(self.process.usage.memory) if self.process.usage.memory else ""

    @property
    def gpu(self) -> str:
        usage = self.process.usage
        if usage.gpu_memory is None:
            return ""
        return f"{percent(usage.gpu_busy or 0.0)}, {size(usage.gpu_memory)}"

    def usage_text(self) -> str:
        parts = (self.cpu and f"{self.cpu} CPU", self.memory, self.gpu and f"GPU {self.gpu}")
        return ", ".join(filter(None, parts))


def process_rows(timeline: Timeline, trial: Trial) -> Iterator[ProcessRow]:
    """Each after its parent."""
    for depth, member in timeline.trees.in_order(trial.number):
        process, left_at = member.process, member.left_at
        seconds = max(0.0, (timeline.now if left_at is None else left_at) - process.began)
        doing, stack = _doing(member, timeline.start.stall_after)
        if left_at is not None and trial.ended_at is None:
            doing = "gone"
        title, is_active, is_still = title_of(process), left_at is None, stack is not None
        yield ProcessRow(depth, process, title, seconds, is_active, doing, is_still, stack or ())


def most_telling(rows: list[ProcessRow], limit: int) -> list[ProcessRow]:
    """In their order: those that stand still, a few of each kind, and their parents."""
    seen: Counter[object] = Counter()
    ranks = {}
    for row in sorted(rows, key=lambda row: not row.is_active):
        kind = (row.process.role, row.process.name, row.doing)
        seen[kind] += 1
        ranks[row.process.id] = (seen[kind], not row.is_still, not row.is_active, row.depth)
    parents = {row.process.id: row.process.parent for row in rows}
    kept: set[str] = set()
    for id_ in sorted(ranks, key=ranks.__getitem__):
        line: set[str] = set()
        while id_ in parents and id_ not in line and id_ not in kept:
            line.add(id_)
            id_ = parents[id_]
        kept |= line if len(kept) + len(line) <= limit else set()
    return [row for row in rows if row.process.id in kept]


def _doing(member: Member, stall_after: float) -> tuple[str, Stack | None]:
    """With its stack if it stands still, and else None."""
    sample = member.sample
    if sample is None or member.process.role in (Role.CONTROLLER, Role.SERVICE):
        return "", None
    if member.silent_since is not None:
        return "not heard from", member.inspection.stack if member.inspection else ()
    if sample.has_returned:
        return "finished", None
    for task in sample.tasks:
        progress, stack = progress_of(task.sample), task.sample.stack
        where = f" {location_in(stack)}" if stack else ""
        if progress.still_for >= stall_after:
            collective = collective_of(task.sample)
            return f"waits{f' at {collective}' * bool(collective)}{where}", stack
        if progress.spinning_for >= stall_after:
            return f"in one loop{where}", stack
    is_at_work = sample.tasks or serves(sample, stall_after) or computes(sample, stall_after)
    return "working" if is_at_work else "idle", None
