"""What otel-tune did to trials, and the stacks that it took, as text."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from otel_tune.diagnosis.finding import frame_line
from otel_tune.diagnosis.process_names import address_of
from otel_tune.model.evidence import ProcessStacks
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.text import duration, plural, some


def action_lines(timeline: Timeline, limit: int) -> Iterator[str]:
    """The latest, oldest first."""
    shown = list(timeline.actions.latest)[-limit:]
    if earlier := timeline.actions.counts.total() - len(shown):
        yield f"After {plural(earlier, 'earlier action')}:"
    for acted in shown:
        yield f"At {duration(acted.at)}, {acted.summary}"


def process_caption(process: ProcessStacks) -> str:
    remark = f": {process.remark}" if process.remark else ""
    return f"{process.title} ({address_of(process.host, process.pid)}){remark}"


def stack_lines(processes: Iterable[ProcessStacks]) -> Iterator[str]:
    """Threads of one process that stand in one place share their lines."""
    for process in processes:
        yield process_caption(process)
        for stack in dict.fromkeys(thread.stack for thread in process.threads):
            if names := [t.name for t in process.threads if t.stack == stack and t.name]:
                yield f"  {some(names)}:"
            for frame, repeats in groupby(stack):
                yield f"    {frame_line(frame)}" + "  (recursive)" * (len(list(repeats)) > 1)
