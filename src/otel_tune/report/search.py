"""What the search has found and what that took, in the words that every view uses."""

import time
from collections.abc import Iterator, Sequence

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.goodput import Goodput, Use, goodput_of
from otel_tune.diagnosis.objective import best_of, diverged_trials
from otel_tune.diagnosis.remaining import is_stuck, remaining
from otel_tune.model.events import Mode, RunStatus
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.text import duration, percent, plural, some

LOSSES = {
    Use.STARTING: "starting",
    Use.CHECKPOINTS: "checkpoints",
    Use.WAITING: "waiting for the driver",
    Use.STOPPING: "stopping",
    Use.STALLED: "standing still",
    Use.FAILED: "steps that ended in failure",
    Use.DIVERGED: "steps after diverging",
    Use.REDONE: "steps taken again",
}
# From here on the hour alone would be taken for today's.
_A_DAY_AWAY = 12 * 3600


def number(value: float) -> str:
    """A value of the objective."""
    return f"{value:.6g}"


def search_lines(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[str]:
    if runs := timeline.earlier.runs:
        yield (
            f"It continues {plural(len(runs), 'earlier run')} ({some([r.run_id for r in runs])}): "
            f"{duration(timeline.earlier.seconds + timeline.now)} in all."
        )
    if line := best_line(timeline):
        yield line
    if goodput := goodput_of(timeline, findings):
        yield goodput_line(goodput)


def best_line(timeline: Timeline) -> str | None:
    diverged = diverged_trials(timeline)
    parts = []
    if best := best_of(timeline, diverged):
        when = " in an earlier run"
        if best.run_id == timeline.start.run_id and best.seconds is not None:
            when = f" after {duration(best.seconds)}"
        extreme = "lowest" if timeline.plan.mode is Mode.MIN else "highest"
        parts.append(
            f"The {extreme} {timeline.plan.metric} is {number(best.value)}, which trial "
            f"{best.trial.id} reached{when}."
        )
    if diverged:
        parts.append(f"{plural(len(diverged), 'trial')} diverged.")
    return " ".join(parts) or None


def whole_percents(goodput: Goodput) -> dict[Use, int]:
    """Each is rounded as it is everywhere else, though their sum may then miss 100."""
    return {use: round(spent / goodput.reserved * 100) for use, spent in goodput.seconds.items()}


def goodput_line(goodput: Goodput) -> str:
    shares = whole_percents(goodput)
    losses = [f"{LOSSES[use]} ({shares[use]}%)" for use, _ in goodput.losses if shares[use]]
    whole = f"the reserved {goodput.resource} time" if goodput.resource else "the trials' time"
    uses = some(losses, len(LOSSES))
    if not goodput.share:
        return f"There is no goodput: {whole} went on {uses}."
    useful = percent(goodput.share)
    return f"Goodput is {useful} of {whole}." + f" The rest went on {uses}." * bool(losses)


def ending_words(timeline: Timeline, findings: Sequence[Finding]) -> str | None:
    """When a live run will end, or why that is not known."""
    plan = timeline.plan
    if timeline.status is not RunStatus.RUNNING or plan.standalone:
        return None
    if (left := remaining(timeline, findings)) is not None:
        end = timeline.start.started_unix + timeline.wall_clock_ahead + timeline.now + left
        clock = time.strftime(
            "%H:%M" if left < _A_DAY_AWAY else "%H:%M on %d %b", time.localtime(end)
        )
        return "any moment now" if left < 1 else f"in about {duration(left)}, at {clock}"
    if is_stuck(findings):
        return "not until it is freed"
    if plan.total_trials is None and not timeline.search_finished:
        return "not known: the search has no set number of trials"
    return "not known until a trial has finished"
