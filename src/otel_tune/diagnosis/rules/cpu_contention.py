"""Trials are runnable but wait for a core."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model import placement
from otel_tune.model.events import Kind
from otel_tune.model.nested import CHILD_ROLES, Role
from otel_tune.model.summary import CoreUse
from otel_tune.simulator.change import without
from otel_tune.timeline.actors import CORE_BANDS, CoreBand, total_core_use
from otel_tune.timeline.phases import HOLDING, Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import amount, duration

# Reached at 1.5 runnable threads per core. Ray's own processes cause less.
WAITING_SHARE = 1 / 3
# A loader beside the training thread may rightly take a trial somewhat past what it reserves.
GREEDY = 1.5
NEGLIGIBLE_SECONDS = 2.0


@dataclass(frozen=True)
class ContentionEvidence(Evidence):
    waiting_share: Annotated[float, "Of the time in which trials were runnable."]
    cores: Annotated[float, "What affinity and cgroup allow the trial that waited longest."]
    host: Annotated[str, "Where that trial ran."]
    source: Annotated[
        str,
        "`own` if a starved trial's own processes crowd it, `neighbour` if another trial's do, "
        "and else `unknown`.",
    ]


class Appetite(NamedTuple):
    trial: Trial
    wants: float
    """The cores that its processes on one host used or waited for, on average."""
    reserves: float


def find(run: Run) -> Iterator[Finding]:
    starved = list(_starved(run))
    waited = sum(band.use.waited for band in starved)
    if (severity := run.grade(waited / run.concurrency)) is None:
        return
    worst = total_core_use(band.use for band in starved)
    ran, worker = worst.ran, worst.worker
    node = run.cluster.nodes.get(worker.node_id) if worker else None
    declared = node.total.get("CPU", 0.0) if node else 0.0
    host = worker.host if worker else "the node"
    # A thread that mostly sleeps waits for a core whenever it wakes, and loses next to nothing.
    negligible = min(NEGLIGIBLE_SECONDS, max(band.use.waited for band in starved) / 4)
    losers = (band for band in starved if band.use.waited >= negligible)
    trials = {name for band in losers for name in band.trials}
    summary = (
        f"{'A trial was' if len(trials) == 1 else 'Trials were'} ready to run but waited for a "
        f"core for {duration(waited)}, {waited / (waited + ran):.0%} of "
        f"{'its' if len(trials) == 1 else 'their'} computing time."
    )
    greediest = _greediest(run, host)
    source = "unknown"
    if greediest:
        is_own = greediest.trial.id in trials
        source = "own" if is_own else "neighbour"
        summary += (
            f" {'The cause is within the trial' if is_own else 'The cause is a neighbour'}: the "
            f"processes of {greediest.trial.id} want {greediest.wants:.1f} cores on {host}, and it "
            f"reserves {amount('CPU', greediest.reserves)}."
        )
    # With no figure for the cores, or no whole CPU to take away, there is nothing to correct.
    if worst.cores and declared > max(1, worst.cores):
        cores = f"{worst.cores:.3g} core{'s' * (worst.cores != 1)}"
        summary += f" Ray counts {declared:g} CPUs on {host}, where trials may use {cores}."
        advice = (
            f"Give that node more cores, or start Ray there with num_cpus={int(worst.cores) or 1}: "
            "each trial is then quicker, but fewer run at once, so the whole run may not be."
        )
    elif greediest:
        advice = (
            "Start fewer processes in a trial (n_jobs, num_workers, the size of a pool), or ask "
            f"for {math.ceil(greediest.wants)} CPUs a trial, which runs fewer at once."
        )
    else:
        advice = (
            "Trials use more threads or processes than the CPUs that they ask for, or share "
            f"{host} with other work. Limit them (OMP_NUM_THREADS, n_jobs, num_workers), or ask "
            "for more CPUs a trial, which runs fewer at once."
        )
    yield Finding(
        Kind.CPU_CONTENTION,
        severity,
        summary,
        advice,
        tuple(sorted(trials, key=lambda name: run.timeline.by_id[name].number)),
        waited / run.concurrency,
        run.resources_for(waited),
        ContentionEvidence(waited / (waited + ran), worst.cores, host, source),
        remedy=without(Phase.TRAINING, waited, *trials),
    )


def _starved(run: Run) -> Iterator[CoreBand]:
    actors, counted = run.timeline.actors, set[str]()
    yield from (
        band for share, band in actors.core_bands.items() if share > CORE_BANDS * WAITING_SHARE
    )
    for actor in actors.values():
        if (use := actor.core_use()) and use.waited > WAITING_SHARE * (use.ran + use.waited):
            counted.update(actor.trials)
            yield CoreBand(use, actor.trials)
    for trial in (run.timeline.trials[n] for n in run.timeline.trees.by_trial if n is not None):
        if trial.id not in counted and (use := _most_starved_worker(run, trial)):
            yield CoreBand(use, {trial.id: None})


def _most_starved_worker(run: Run, trial: Trial) -> CoreUse | None:
    """Not a child process: a pool larger than the machine still keeps every core at work."""
    processes = (member.process for member in run.timeline.trees.of(trial.number))
    workers = (each for each in processes if each.role not in (Role.TRIAL, *CHILD_ROLES))
    worst = max(workers, key=lambda each: each.usage.waited_for_core, default=None)
    if worst is None:
        return None
    ran, waited = worst.usage.cpu_seconds, worst.usage.waited_for_core
    is_starved = waited > WAITING_SHARE * (ran + waited)
    return CoreUse(ran, waited, waited, worst.worker, 0.0) if is_starved else None


def _greediest(run: Run, host: str) -> Appetite | None:
    """The trial whose processes on that host most exceed its reservation."""
    found = []
    for number, members in run.timeline.trees.by_trial.items():
        if number is None:
            continue
        trial = run.timeline.trials[number]
        seconds = trial.seconds(run.now)
        held = sum(seconds[phase] for phase in HOLDING if phase is not Phase.STARTING)
        # Ray reserves for each task as it runs, which is not recorded.
        own = (m.process for m in members.values() if m.process.role is not Role.TASK)
        there = [process.usage for process in own if process.worker.host == host]
        wants = sum(usage.cpu_seconds + usage.waited_for_core for usage in there) / (held or 1.0)
        # The peak, since its workers may have gone by now.
        bundles = [*trial.request.bundles, run.timeline.trees.peak_held]
        reserves = placement.total(bundles).get("CPU", 0.0)
        if len(there) > 1 and wants >= GREEDY * max(1.0, reserves):
            found.append(Appetite(trial, wants, reserves))
    return max(found, key=lambda each: each.wants - each.reserves, default=None)
