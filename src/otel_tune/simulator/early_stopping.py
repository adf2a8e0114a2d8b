"""Let a simulated ASHA stop jobs, by the curves that their trials recorded."""

from collections.abc import Sequence

from otel_tune.simulator.asha import Check, Rungs
from otel_tune.simulator.change import Asha, Refusal
from otel_tune.simulator.engine import Job
from otel_tune.simulator.workload import Workload
from otel_tune.timeline.curve import Point
from otel_tune.timeline.phases import Phase


class AshaReplay:
    def __init__(self, workload: Workload, asha: Asha) -> None:
        timeline = workload.timeline
        mode, trials = timeline.plan.mode, [trial for trial, _ in workload.trials]
        longest = max(trial.iterations for trial in trials)
        if mode is None or timeline.plan.metric is None:
            raise Refusal("ASHA needs an objective: give TuneConfig a metric and a mode.")
        if not any(trial.curve.reports for trial in trials):
            raise Refusal(f"No result has {timeline.plan.metric} as a Python or NumPy number.")
        if timeline.pauses or timeline.plan.restored:
            raise Refusal("ASHA can't be replayed over trials that were paused or restored.")
        if asha.grace_period >= (max_t := asha.max_t or longest):
            raise Refusal(
                f"ASHA would stop nothing: its grace period is {asha.grace_period:,}, and trials "
                f"end by iteration {max_t:,}."
            )
        self.max_t = max_t
        self.stopped: dict[str, Point] = {}
        """The trials that it has stopped early, and their last results."""
        self._workload = workload
        self._rungs = Rungs(asha, max_t, mode)
        self._checks: dict[str, list[Check]] = {}
        self._outlasted: set[str] = set()

    def with_checks(self, jobs: Sequence[Job]) -> list[Job]:
        """A retried trial's curve has steps twice, so it is left to run as it did."""
        checked = []
        for job, (trial, seconds) in zip(jobs, self._workload.trials, strict=True):
            points = trial.curve.points if trial.attempts == 1 else []
            checks = self._checks[trial.id] = list(self._rungs.checks(points))
            trained = seconds[Phase.TRAINING] or 1.0
            checked.append(
                job._replace(checks=[min(1.0, c.point.trained / trained) for c in checks])
            )
            if trial.stopped_by_scheduler:
                self._outlasted.add(trial.id)
        return checked

    def judge(self, job: Job, index: int) -> bool:
        check = self._checks[job.trial][index]
        if self._rungs.goes_on(check):
            return True
        self._outlasted.discard(job.trial)
        trial = self._workload.timeline.by_id[job.trial]
        had_more = check.point.iteration < trial.iterations or trial.stopped_by_scheduler
        if had_more and (check.rung is not None or check.point.iteration < trial.iterations):
            self.stopped[job.trial] = check.point
        return False

    @property
    def unknown_futures(self) -> int:
        """Trials that the real scheduler stopped, and that this one would have let go on."""
        return len(self._outlasted)
