"""How much longer a live run will take, if the trials to come are like those so far."""

from bisect import bisect_right
from itertools import accumulate, cycle, islice

from otel_tune.model.events import RunStatus, Status
from otel_tune.simulator.change import Change, Refusal
from otel_tune.simulator.engine import Job, run_jobs
from otel_tune.simulator.jobs import conditions_of, jobs_of
from otel_tune.simulator.workload import Workload
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import Trial

# So many of the trials to come are replayed, and the rest are taken to go at their rate.
MAX_REPLAYED = 2000


def seconds_left(timeline: Timeline) -> float | None:
    """None until it is known how long trials last, and how many there will be."""
    plan = timeline.plan
    if timeline.status is not RunStatus.RUNNING or plan.standalone:
        return None
    budget = plan.time_budget and max(0.0, plan.time_budget - timeline.now)
    if plan.total_trials is None and not timeline.search_finished:
        return budget
    try:
        left = _replayed(Workload(timeline))
    except Refusal:
        return None
    return left if left is None or budget is None else min(left, budget)


def _replayed(workload: Workload) -> float | None:
    timeline, lengths = workload.timeline, _Lengths(workload.timeline)
    if not (timeline.history.steps and workload.total and lengths.is_known):
        return None
    begun = dict(zip((t for t, _ in workload.trials), jobs_of(workload, Change()), strict=True))
    stepped = [(job.work, trial.history.steps) for trial, job in begun.items()]
    usual_step = sum(work for work, steps in stepped if steps) / timeline.history.steps
    rests: list[Job] = []
    wholes: list[Job] = []
    for trial, job in begun.items():
        if trial.ended_at is not None or trial.phase is Phase.STOPPING:
            wholes.append(job)
            continue
        steps, is_open = trial.history.steps, trial.phase is Phase.TRAINING
        spent = trial.current(timeline.now)[1] * is_open
        step = max(0.0, job.work - spent) / steps if steps else usual_step
        to_go = lengths.expected(trial) - trial.iterations
        work = max(0.0, to_go * step - spent)
        # A trial that has been paused will be paused as often again.
        stays = 1 + round(trial.pauses * to_go / max(1, steps))
        whole = _with_work(job, job.work + work)._replace(stays=job.stays + stays - 1)
        rest = _with_work(job, work)._replace(stays=stays)
        if trial.phase is Phase.STARTING and trial.attempts == 1:
            whole = whole._replace(start=workload.usual_start, setup=workload.usual_setup)
            rest = rest._replace(start=max(0.0, whole.start - job.start), setup=whole.setup)
        elif trial.actor is not None and stays == 1:
            rest = rest._replace(start=0.0, setup=0.0)
        rests.insert(0 if trial.actor is not None else len(rests), rest)
        wholes.append(whole)
    to_come = timeline.trials_to_come + sum(not t.attempts for t in timeline.live.values())
    replayed = min(to_come, MAX_REPLAYED)
    conditions = conditions_of(workload, Change())
    left = run_jobs([*rests, *islice(cycle(wholes), replayed)], conditions).seconds
    if to_come > replayed:
        half = run_jobs([*rests, *islice(cycle(wholes), replayed // 2)], conditions).seconds
        left += (left - half) * (to_come - replayed) / (replayed / 2)
    return left


def _with_work(job: Job, work: float) -> Job:
    return job._replace(work=work, driver=job.driver * work / (job.work or 1.0))


class _Lengths:
    """At which iteration a trial is likely to end."""

    def __init__(self, timeline: Timeline) -> None:
        plan, stopping = timeline.plan, timeline.plan.early_stopping
        max_t = stopping.max_t if stopping and stopping.time_attr == "training_iteration" else None
        self._limit = min(filter(None, (plan.max_iterations, max_t)), default=None)
        ended = (t for t in timeline.trials.values() if t.status is Status.TERMINATED)
        self._ended = sorted(trial.iterations for trial in ended if trial.iterations)
        self._sums = [0, *accumulate(self._ended)]
        self.is_known = bool(self._ended or self._limit)

    def expected(self, trial: Trial) -> float:
        """The mean of those that got further. Failing any, the limit, or half as far again."""
        passed = bisect_right(self._ended, trial.iterations)
        if further := len(self._ended) - passed:
            return (self._sums[-1] - self._sums[passed]) / further
        is_at_the_end = bool(self._ended) and trial.iterations == self._ended[-1]
        return self._limit or trial.iterations * (1 if is_at_the_end else 1.5)
