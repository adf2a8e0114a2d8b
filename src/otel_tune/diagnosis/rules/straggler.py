"""The run waits on trials or ranks that advance, far slower than the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding, brief_duration, locate
from otel_tune.diagnosis.process_names import place_of, title_of
from otel_tune.diagnosis.progress import progress_of
from otel_tune.diagnosis.run import Run, held_by, ids, subject
from otel_tune.diagnosis.slow_ranks import slow_ranks
from otel_tune.model import placement
from otel_tune.model.events import Kind
from otel_tune.simulator.change import without
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import duration, percent, plural, some

# Batch size and model width spread step times by two or three without anything being wrong.
SLOWER = 3.5
# With more slow trials than this, slow is just one of the search's ordinary outcomes.
LARGEST_SHARE = 0.4


@dataclass(frozen=True)
class StragglerEvidence(Evidence):
    step_seconds: Annotated[float, "The slowest trial's mean step."]
    usual_seconds: Annotated[float, "The median of all trials' mean steps."]
    differs_by: Annotated[list[str], "The settings and hosts that only the slow trials have."]
    rank: Annotated[
        int | None, "If it is a rank: which. The two times are then of work between reports."
    ] = None
    host: Annotated[str | None, "Where that rank runs."] = None
    pid: Annotated[int | None, "Its process."] = None
    waiting_share: Annotated[float | None, "Of the other ranks' time, in collectives."] = None


def find(run: Run) -> Iterator[Finding]:
    yield from _among_trials(run)
    yield from _among_ranks(run)


def _among_ranks(run: Run) -> Iterator[Finding]:
    slow = sorted(slow_ranks(run), key=lambda rank: -rank.lost)
    lost = sum(rank.lost for rank in slow) / run.concurrency
    if not slow or (severity := run.grade(lost)) is None:
        return
    worst, process = slow[0], slow[0].process
    numbers = dict.fromkeys(rank.process.trial for rank in slow)
    trials = [run.timeline.trials[number] for number in numbers if number is not None]
    busiest, host = worst.times.busiest, process.worker.host
    is_alone = all(other.worker.host != host for other in worst.others)
    has_more = f" The same holds in {plural(len(trials) - 1, 'other trial')}." * (len(trials) > 1)
    per_report = worst.times.seconds / max(1, worst.times.reports)
    yield Finding(
        Kind.STRAGGLER,
        severity,
        f"In trial {trials[0].id}, {title_of(process)} ({place_of(process)}) has kept the other "
        f"ranks waiting time after time, for {percent(worst.others_share)} of their time."
        + (f" It is found most in {locate(busiest)}." if busiest else "")
        + has_more,
        "Even out the ranks' work: give them shards of equal cost, and spread what only one does, "
        "such as validation or writing checkpoints."
        + f" No other rank runs on {host}, so check that machine too."
        * is_alone,
        ids(trials),
        lost,
        held_by(trials, sum(rank.lost for rank in slow) / len(trials)),
        StragglerEvidence(
            per_report * (1 - worst.own_share),
            per_report * (1 - worst.others_share),
            [f"host {host}"] * is_alone,
            process.ordinal,
            host,
            process.worker.pid,
            round(worst.others_share, 3),
        ),
        "ranks",
        stack=(busiest,) if busiest else (),
        remedy=without(Phase.TRAINING, sum(rank.lost for rank in slow), *ids(trials)),
    )


def _among_trials(run: Run) -> Iterator[Finding]:
    timeline = run.timeline
    if run.plan.standalone or timeline.trials_to_come or timeline.queued or run.concurrency < 2:
        return
    work = {trial: done for trial in timeline.trials.values() if (done := _work(run, trial))}
    if len(work) < 3:
        return
    usual = median(seconds / steps for steps, seconds in work.values())
    slow = [t for t, (steps, seconds) in work.items() if seconds / steps > SLOWER * usual]
    if not slow or len(slow) > LARGEST_SHARE * len(work):
        return
    others = set(timeline.trials.values()) - set(slow)
    others_end = max(_end(run, trial) for trial in others)
    slow = [trial for trial in slow if _end(run, trial) > others_end]
    if not slow:
        return
    at_usual_pace = [_end(run, t) - work[t][1] + work[t][0] * usual for t in slow]
    lost = max(_end(run, trial) for trial in slow) - max(others_end, *at_usual_pace)
    if (severity := run.grade(lost)) is None:
        return
    pace = max(work[trial][1] / work[trial][0] for trial in slow)
    cap = max(1, math.ceil(2 * usual * max(steps for steps, _ in work.values())))
    marks = _what_sets_apart(slow, [trial for trial in work if trial in others])
    yield Finding(
        Kind.STRAGGLER,
        severity,
        f"{subject(ids(slow), 'takes', 'take up to')} {duration(pace)} a "
        "step where the others take "
        f"{brief_duration(usual)}, which has kept the run going."
        + (f" No other trial has {some(marks)}." if marks else ""),
        "Narrow the search space, give such trials more resources with a function in "
        'tune.with_resources, or cap them with RunConfig(stop={"time_total_s": '
        f"{cap}}}), which ends them unfinished.",
        ids(slow),
        lost,
        placement.scaled(run.need, lost * max(0, run.concurrency - len(slow))),
        StragglerEvidence(pace, usual, marks),
        remedy=without(Phase.TRAINING, {t.id: work[t][1] - work[t][0] * usual for t in slow}),
    )


def _work(run: Run, trial: Trial) -> tuple[int, float] | None:
    """Steps and their seconds. A standstill is another finding, and an open step may be one."""
    if trial.stalls:
        return None
    steps = trial.history.first_steps.count + trial.history.by_phase[Phase.TRAINING].count
    seconds = trial.history.first_steps.total + trial.history.by_phase[Phase.TRAINING].total
    evidence = trial.evidence
    if trial.phase is Phase.TRAINING and evidence and evidence.silent_since is None:
        progress = progress_of(evidence.sample)
        if progress.is_advancing:
            return steps + 1, seconds + run.now - trial.since
        if progress.still_for >= run.stall_after:
            return None
    return (steps, seconds) if steps else None


def _end(run: Run, trial: Trial) -> float:
    return run.now if trial.ended_at is None else trial.ended_at


def _what_sets_apart(slow: list[Trial], others: list[Trial]) -> list[str]:
    """Settings and hosts that the slow trials share, and no other has."""

    def traits(trial: Trial) -> set[str]:
        host = {f"host {trial.worker.host}"} if trial.worker else set()
        return host | {f"{key}={value}" for key, value in trial.config.items() if _is_choice(value)}

    shared = set.intersection(*map(traits, slow))
    return sorted(shared.difference(*map(traits, others)))


def _is_choice(value: object) -> bool:
    """A float drawn at random is unique to every trial, and so says nothing."""
    return not isinstance(value, float) or len(repr(value)) < 8
