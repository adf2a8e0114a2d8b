"""Trials are runnable but wait for a core."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.model.events import Kind
from otel_tune.timeline.actors import CORE_BANDS, CoreBand, total_core_use
from otel_tune.util.text import duration

# Reached at 1.5 runnable threads per core. Ray's own processes cause less.
WAITING_SHARE = 1 / 3


@dataclass(frozen=True)
class ContentionEvidence(Evidence):
    waiting_share: Annotated[float, "Of the time in which trials were runnable."]
    cores: Annotated[float, "What affinity and cgroup allow the trial that waited longest."]
    host: Annotated[str, "Where that trial ran."]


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
    trials = {name for band in starved for name in band.trials}
    summary = (
        f"{'A trial was' if len(trials) == 1 else 'Trials were'} ready to run but waited for a "
        f"core for {duration(waited)}, {waited / (waited + ran):.0%} of "
        f"{'its' if len(trials) == 1 else 'their'} computing time."
    )
    # With no figure for the cores, or no whole CPU to take away, there is nothing to correct.
    if worst.cores and declared > max(1, worst.cores):
        cores = f"{worst.cores:.3g} core{'s' * (worst.cores != 1)}"
        summary += f" Ray counts {declared:g} CPUs on {host}, where trials may use {cores}."
        advice = (
            f"Give that node more cores, or start Ray there with num_cpus={int(worst.cores) or 1}: "
            "each trial is then quicker, but fewer run at once, so the whole run may not be."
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
        ContentionEvidence(waited / (waited + ran), worst.cores, host),
    )


def _starved(run: Run) -> Iterator[CoreBand]:
    actors = run.timeline.actors
    yield from (
        band for share, band in actors.core_bands.items() if share > CORE_BANDS * WAITING_SHARE
    )
    for actor in actors.values():
        if (use := actor.core_use()) and use.waited > WAITING_SHARE * (use.ran + use.waited):
            yield CoreBand(use, actor.trials)
