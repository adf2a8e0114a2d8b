"""Trials are runnable but wait for a core."""

from collections.abc import Iterator

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.events import Kind
from otel_tune.text import duration

# Half as many runnable threads again as there are cores. Ray's own processes cause less.
WAITING_SHARE = 1 / 3


def find(run: Run) -> Iterator[Finding]:
    starved = [
        (actor, vitals)
        for actor in run.timeline.actors.values()
        for sample in actor.samples.samples[-1:]
        if (vitals := sample.vitals).waited_for_core
        > WAITING_SHARE * (vitals.ran + vitals.waited_for_core)
    ]
    waited = sum(vitals.waited_for_core for _, vitals in starved)
    if (severity := run.grade(waited / run.lanes)) is None:
        return
    ran = sum(vitals.ran for _, vitals in starved)
    actor, worst = max(starved, key=lambda pair: pair[1].waited_for_core)
    node = run.cluster.nodes.get(actor.worker.node_id) if actor.worker else None
    declared = node.total.get("CPU", 0.0) if node else 0.0
    host = actor.worker.host if actor.worker else "the node"
    summary = (
        f"Trials were ready to run but waited for a core for {duration(waited)}, "
        f"{waited / (waited + ran):.0%} of their computing time."
    )
    if declared > worst.cores:
        summary += f" Ray counts {declared:g} CPU on {host}, where they may use {worst.cores:g}."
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
        tuple(dict.fromkeys(trial for actor, _ in starved for trial in actor.trials)),
        waited / run.lanes,
        run.resources_for(waited),
        {"waiting_share": waited / (waited + ran), "cores": worst.cores, "host": host},
    )
