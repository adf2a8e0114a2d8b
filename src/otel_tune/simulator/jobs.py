"""Turn a workload and a change into the engine's jobs and conditions."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from otel_tune.model import placement
from otel_tune.model.events import Plan, Request, Resources
from otel_tune.simulator.change import Change, Cut, Refusal
from otel_tune.simulator.engine import Conditions, Job
from otel_tune.simulator.workload import Recorded, Workload
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import amounts

# Past this many in a run, one stay stands for several.
MAX_STAYS = 20_000
_WORKING = (Phase.TRAINING, Phase.SAVING, Phase.RESTORING)
_Shape = tuple[tuple[tuple[tuple[str, float], ...], ...], str]


def stages_by_limit(plan: Plan) -> bool:
    """Tune stages as many of a searcher's trials as its limit allows, and one if it has none."""
    is_default = plan.searcher == "BasicVariantGenerator"
    return not is_default and plan.max_pending == (plan.max_concurrent or 1)


def keeps_its_cores(workload: Workload, change: Change) -> bool:
    """One machine whose steps leave cores idle needs no more for more trials, only `num_cpus`."""
    growth, busy = _growth(workload, change), workload.work_cores
    fits = 0 < busy * workload.timeline.peak_concurrency * growth <= workload.cores
    return growth > 1 and fits and len(workload.timeline.cluster.nodes) == 1


def _growth(workload: Workload, change: Change) -> float:
    had, has = workload.total.get("CPU"), change.cluster.get("CPU")
    return has / had if had and has else 1.0


def conditions_of(workload: Workload, change: Change) -> Conditions:
    plan = workload.timeline.plan
    limit = plan.max_concurrent if change.max_concurrent is None else change.max_concurrent
    pending = change.max_pending or (limit or 1 if stages_by_limit(plan) else plan.max_pending)
    reuses = plan.reuse_actors if change.reuse_actors is None else change.reuse_actors
    return Conditions(
        limit or math.inf,
        pending or math.inf,
        reuses,
        workload.handover * (reuses == plan.reuse_actors),
        workload.cores * (1.0 if keeps_its_cores(workload, change) else _growth(workload, change)),
        workload.start_cores,
        workload.work_cores,
    )


def jobs_of(workload: Workload, change: Change) -> list[Job]:
    timeline, share_of = workload.timeline, shares(workload, change)
    calls = sum(trial.history.steps + trial.attempts for trial, _ in workload.trials)
    busy = max(0.0, timeline.driver.busy - workload.driver_outside)
    still_busy = 1 - spared_share(workload, change)
    queueing = _queueing(workload, change, share_of)
    thinning = min(1.0, MAX_STAYS / sum(trial.attempts for trial, _ in workload.trials))
    # The teardown after a pause or a crash is its actor's, and in no phase of the trial.
    old_teardown = timeline.history.by_phase[Phase.STOPPING].mean
    jobs = []
    for (trial, seconds), (_, uncut) in zip(
        _after_cuts(workload, change), workload.trials, strict=True
    ):
        driver = busy * (trial.history.steps + trial.attempts) / calls
        served = min(seconds[Phase.WAITING], driver)
        waiting = (served + (seconds[Phase.WAITING] - served) * queueing) * still_busy
        work = sum(seconds[phase] for phase in _WORKING) + waiting

        start = workload.starts.get(trial.id, workload.usual_start)
        if uncut[Phase.STARTING]:
            start *= seconds[Phase.STARTING] / uncut[Phase.STARTING]
        own = seconds[Phase.SETUP] / trial.attempts
        setup, reset = (
            (workload.usual_setup, own) if trial.actor_reused else (own, workload.usual_reset)
        )
        teardown = (seconds[Phase.STOPPING] + old_teardown * (trial.attempts - 1)) / trial.attempts

        attempts = max(1, trial.attempts - trial.pauses * change.drops_pauses)
        stays = max(1, round(attempts * thinning))
        each = attempts / stays
        times = (start * each, setup * each, reset * each, work, teardown * each)
        jobs.append(
            Job(trial.id, share_of(trial), stays, *times, driver * still_busy, trial.pauses > 0)
        )
    return jobs


def spared_share(workload: Workload, change: Change) -> float:
    """Of the driver's work. When it did the part that it is spared is not known."""
    return min(1.0, change.driver_seconds / (workload.timeline.driver.busy or math.inf))


def _queueing(workload: Workload, change: Change, share_of: Callable[[Trial], float]) -> float:
    """With fewer trials at once, a result waits behind fewer others."""
    before, slots = workload.timeline.peak_concurrency, 1 / share_of(workload.trials[-1].trial)
    now = min(slots, change.max_concurrent or slots, before)
    return (now - 1) / (before - 1) if before > 1 else 1.0


def _after_cuts(workload: Workload, change: Change) -> Iterator[Recorded]:
    shared_out = [(cut.phases, _by_trial(workload, cut)) for cut in change.cuts]
    for trial, seconds in workload.trials:
        for phases, by_trial in shared_out:
            had = sum(seconds[phase] for phase in phases)
            if had and (cut := by_trial.get(trial.id)):
                kept = max(0.0, 1 - cut / had)
                seconds = seconds | {phase: seconds[phase] * kept for phase in phases}
        yield Recorded(trial, seconds)


def _by_trial(workload: Workload, cut: Cut) -> Mapping[str, float]:
    if isinstance(cut.seconds, Mapping):
        return cut.seconds
    named = set(cut.trials)
    spent = {
        trial.id: sum(seconds[phase] for phase in cut.phases)
        for trial, seconds in workload.trials
        if trial.id in named or not named
    }
    return placement.scaled(spent, cut.seconds / (sum(spent.values()) or 1.0))


def shares(workload: Workload, change: Change) -> Callable[[Trial], float]:
    """How much of the cluster each trial takes."""
    nodes, timeline = _nodes(workload, change), workload.timeline
    total = placement.total(nodes)
    is_uniform = all(t.request == workload.trials[0].trial.request for t, _ in workload.trials)
    is_as_recorded = not (change.cluster or change.request)

    @cache
    def share_of_shape(shape: _Shape) -> float:
        request = Request(tuple(map(dict, shape[0])), shape[1])
        need, slots = placement.total(request.bundles), placement.slots(request, nodes)
        if is_as_recorded:  # It did run, and so many did at once.
            slots = max(
                slots,
                timeline.peak_concurrency if is_uniform and not workload.cluster_changed else 1,
            )
        if not slots and not need:
            raise Refusal("A trial must ask for something, or any number would run at once.")
        if not slots:
            has = {name: total.get(name, 0.0) for name in need}
            raise Refusal(f"A trial needs {amounts(need)}, which does not fit {amounts(has)}.")
        if is_uniform:
            return 1 / slots
        return min(1 / slots, max((q / (total.get(n) or q) for n, q in need.items()), default=1.0))

    def share_of(trial: Trial) -> float:
        request = _changed(trial.request, change.request)
        bundles = (*request.bundles, *filter(None, [trial.nested_held]))
        return share_of_shape((tuple(tuple(b.items()) for b in bundles), request.strategy))

    return share_of


def _changed(request: Request, amounts: Resources) -> Request:
    """Each amount is for the whole trial. Its bundles keep their proportions."""
    if not amounts:
        return request
    had = placement.total(request.bundles)
    bundles = [
        {name: each * amounts.get(name, had[name]) / had[name] for name, each in bundle.items()}
        for bundle in request.bundles or ({},)
    ]
    bundles[0] |= {name: quantity for name, quantity in amounts.items() if name not in had}
    kept = ({name: quantity for name, quantity in b.items() if quantity} for b in bundles)
    return request._replace(bundles=tuple(filter(None, kept)))


def _nodes(workload: Workload, change: Change) -> list[Resources]:
    """One pool, unless the recorded nodes were the experiment's alone and stay as they were."""
    in_use = {} if change.frees_held else workload.timeline.cluster.min_used
    held = {name: -quantity for name, quantity in in_use.items() if quantity > placement.EPSILON}
    if not (held or change.cluster):
        return workload.nodes
    pool = placement.total([workload.total | change.cluster, held])
    return [{name: max(0.0, quantity) for name, quantity in pool.items()}]
