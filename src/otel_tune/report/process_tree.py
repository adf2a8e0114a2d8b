"""A trial's processes as rows, for every view of the tree."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.diagnosis.chain import collective_of
from otel_tune.diagnosis.finding import location_in
from otel_tune.diagnosis.process_names import title_of
from otel_tune.diagnosis.progress import computes, progress_of, serves
from otel_tune.model.events import Process
from otel_tune.model.nested import Role
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trees import Member
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, size


class ProcessRow(NamedTuple):
    depth: int
    process: Process
    title: str
    seconds: float
    """For how long it has been in the tree."""
    is_active: bool
    doing: str
    """Empty if it has left, or nothing is known."""
    is_still: bool

    def usage_text(self) -> str:
        usage = self.process.usage
        parts = [f"{duration(usage.cpu_seconds)} CPU", size(usage.memory)] if usage.memory else []
        if usage.gpu_memory is not None:
            parts.append(f"GPU {usage.gpu_busy or 0:.0%}, {size(usage.gpu_memory)}")
        return ", ".join(parts)


def process_rows(timeline: Timeline, trial: Trial) -> Iterator[ProcessRow]:
    """Each after its parent."""
    for depth, member in timeline.trees.in_order(trial.number):
        process, left_at = member.process, member.left_at
        seconds = max(0.0, (timeline.now if left_at is None else left_at) - process.began)
        doing, is_still = _doing(member, timeline.start.stall_after)
        yield ProcessRow(
            depth, process, title_of(process), seconds, left_at is None, doing, is_still
        )


def most_telling(rows: list[ProcessRow], limit: int) -> list[ProcessRow]:
    """In their order: those that stand still, and then a few of each kind."""
    seen: Counter[object] = Counter()
    ranks = {}
    for row in sorted(rows, key=lambda row: not row.is_active):
        kind = (row.process.role, row.process.name, row.doing)
        seen[kind] += 1
        ranks[row.process.id] = (seen[kind], not row.is_still, not row.is_active, row.depth)
    kept = set(sorted(ranks, key=ranks.__getitem__)[:limit])
    return [row for row in rows if row.process.id in kept]


def _doing(member: Member, stall_after: float) -> tuple[str, bool]:
    sample = member.sample
    if sample is None or member.process.role in (Role.CONTROLLER, Role.SERVICE):
        return "", False
    if member.silent_since is not None:
        return "not heard from", True
    if sample.has_returned:
        return "finished", False
    for task in sample.tasks:
        progress, stack = progress_of(task.sample), task.sample.stack
        where = f" {location_in(stack)}" if stack else ""
        if progress.still_for >= stall_after:
            collective = collective_of(task.sample)
            return f"waits{f' at {collective}' * bool(collective)}{where}", True
        if progress.spinning_for >= stall_after:
            return f"in one loop{where}", True
    is_at_work = sample.tasks or serves(sample, stall_after) or computes(sample, stall_after)
    return "working" if is_at_work else "idle", False
