"""Trials reserve far more CPUs than all their processes use, while others queue for them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.profile import ENOUGH_SAMPLES, Profile, total_of, uses_accelerator
from otel_tune.diagnosis.rules import concurrency_capped
from otel_tune.diagnosis.run import Run, ids
from otel_tune.diagnosis.time_sinks import has_stood_still
from otel_tune.model import placement
from otel_tune.model.events import Kind, Request, Severity
from otel_tune.model.nested import CHILD_ROLES, Role
from otel_tune.model.profile import Purpose, Scope, Stage
from otel_tune.simulator.change import Change
from otel_tune.timeline.idle import IdleTime
from otel_tune.util.text import amount, plural

# In cores: what Ray's threads and ours add to the trial's own use.
ALLOWANCE = 0.15
# The amounts under one CPU that are advised, each for a trial that uses under half as much.
FRACTIONS = (0.25, 0.5)
# With more of their time spent waiting for a lock, more trials at once would only wait longer.
MAX_LOCK_SHARE = 0.1
# Of the time that trials hold resources. In the rest, processes start or wait for the driver.
MIN_COVERAGE = 0.5


@dataclass(frozen=True)
class ReservationEvidence(Evidence):
    resource: Annotated[str, "`CPU`."]
    reserved: Annotated[float, "By each trial."]
    used: Annotated[float, "The cores that a trial's processes used, on average."]
    advised: Annotated[float, "The amount to ask for."]
    possible_concurrency: Annotated[int, "How many trials would then run at once."]


def find(run: Run) -> Iterator[Finding]:
    timeline, request = run.timeline, run.timeline.next_request()
    # Further bundles are for actors and tasks, which would starve in smaller ones.
    if len(request.bundles) != 1 or not run.first_wave_is_done or not (used := _cores_used(run)):
        return
    reserved = request.bundles[0].get("CPU", 0.0)
    if _enough_for(used) > reserved / 2:  # Tried first, since the next line reads every trial.
        return
    most = used + _more_in_the_busiest_trial(run)
    advised = _enough_for(most) if reserved <= 1 else max(1.0, _enough_for(most))
    if advised > reserved / 2:
        return
    smaller = request._replace(bundles=(request.bundles[0] | {"CPU": advised},))
    slots = min(_slots(run, smaller), _cores_allow(run, used), _wanting_to_run(run))
    # With fewer than would fit, something else is the limit.
    if slots <= run.concurrency or run.concurrency < _slots(run, request):
        return
    lost = run.lost_to(IdleTime(seconds=run.now, possible_concurrency=slots))
    if (severity := run.grade(lost)) is None or run.lost_to_the_driver > lost / 2:
        return
    has_accelerator = uses_accelerator(timeline)
    if has_accelerator and any(concurrency_capped.find(run)):
        return
    begun = [trial for trial in timeline.trials.values() if trial.attempts]
    if any(trial.request != request or has_stood_still(run, trial) for trial in begun):
        return
    yield Finding(
        Kind.OVER_RESERVED,
        severity if reserved > 1 and not has_accelerator else Severity.NOTE,
        f"Each trial reserves {amount('CPU', reserved)}, and all its processes use "
        f"{f'{used:.1f}' if used >= 0.05 else 'under 0.1'} on average, while other trials queue.",
        f'Ask for {amount("CPU", advised)}, as with tune.with_resources(trainable, {{"cpu": '
        f"{advised:g}}}): {plural(slots, 'trial')} then run at once, not {run.concurrency:,}. "
        f"Check that {'the accelerator and ' * has_accelerator}their memory allow"
        f"{'s' * (not has_accelerator)} it.",
        ids(begun),
        lost,
        {"CPU": (reserved - advised) * run.held},
        ReservationEvidence("CPU", reserved, used, advised, slots),
        remedy=Change(request={"CPU": advised}, max_concurrent=slots),
    )


def _cores_used(run: Run) -> float | None:
    """With the cores that they waited for. None if that is not known."""
    profiles, trees = run.timeline.profiles, run.timeline.trees
    own = {key: spent for key, spent in profiles.totals.items() if key[0] is Scope.TRIAL}
    whole = total_of(own.values())
    locked = total_of(spent for key, spent in own.items() if key[2] is Purpose.LOCK)
    others = {role: used for role, used in trees.cpu_seconds.items() if role is not Role.TRIAL}
    if (
        whole.samples < ENOUGH_SAMPLES
        or whole.seconds < MIN_COVERAGE * run.held
        or not profiles.run.cpu_seconds
        or locked.seconds > MAX_LOCK_SHARE * whole.seconds
        or any(used and role not in CHILD_ROLES for role, used in others.items())
    ):
        return None
    # A child that has ended is in both sums, which errs towards no finding.
    return (profiles.run.cpu_seconds + sum(others.values()) + whole.waited_for_core) / whole.seconds


def _more_in_the_busiest_trial(run: Run) -> float:
    """The cores that it uses beyond the average, since a config may set the number of threads."""
    uses = []
    for tally in run.timeline.profiles.by_trial.values():
        own = Profile.of(tally, stages=list(Stage)).total
        uses.append((tally.cpu_seconds + own.waited_for_core, own))
    average = sum(cpu for cpu, _ in uses) / (sum(own.seconds for _, own in uses) or 1.0)
    measured = (cpu / own.seconds for cpu, own in uses if own.samples >= ENOUGH_SAMPLES)
    return max([average, *measured]) - average


def _enough_for(used: float) -> float:
    fractions = (fraction for fraction in FRACTIONS if used < fraction / 2)
    return next(fractions, float(max(1, math.ceil(used - ALLOWANCE))))


def _slots(run: Run, request: Request) -> int:
    return placement.slots(request, [node.total for node in run.cluster.nodes.values()])


def _cores_allow(run: Run, used: float) -> int:
    """Ray may have been told of more CPUs than there are."""
    samples = (sample for actor in run.timeline.actors.values() for sample in actor.samples.samples)
    cores = max((sample.stats.cores for sample in samples), default=0.0) or math.inf
    have = sum(min(cores, node.total.get("CPU", 0.0)) for node in run.cluster.nodes.values())
    return round(have / used)


def _wanting_to_run(run: Run) -> int:
    trials = len(run.timeline.trials) + run.timeline.trials_to_come
    return min(trials, run.plan.max_concurrent or trials)
