"""Put questions to the simulator: the user's own, and those that are worth asking unprompted."""

import contextlib
import math
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.objective import best_of, diverged_trials
from otel_tune.diagnosis.time_uses import main_resource
from otel_tune.model import placement
from otel_tune.model.events import Kind, Resources
from otel_tune.report.overview import cause
from otel_tune.simulator.asha import advised_grace
from otel_tune.simulator.change import Asha, Change, Refusal
from otel_tune.simulator.jobs import stages_by_limit
from otel_tune.simulator.replay import Estimate, Simulator
from otel_tune.util.text import amounts

# Less than this is within what two real runs differ by.
MIN_SAVING = 0.03
MAX_SUGGESTIONS = 6
SIZES = (0.25, 0.5, 1, 2, 4, 8)


class Question(NamedTuple):
    title: str
    """Such as `Reuse actors`."""
    options: str
    """Of `otel-tune whatif`, to ask it again."""
    change: Change


class Winner(NamedTuple):
    """What ASHA would have done to the best trial."""

    trial: str
    value: float
    stopped_at: int | None
    """The iteration. None if it survives."""
    instead: tuple[str, float] | None
    """The trial that would then have won, which may be the same one, and its value."""


class Answer(NamedTuple):
    question: Question
    estimate: Estimate
    resource: str | None
    cost: float
    """The whole cluster's seconds of that resource."""
    winner: Winner | None


def answer(simulator: Simulator, question: Question) -> Answer:
    """Raises `Refusal`."""
    estimate, resource = simulator.estimate(question.change), main_resource(simulator.timeline)
    cost = estimate.seconds * estimate.cluster.get(resource or "", 0.0)
    return Answer(question, estimate, resource, cost, _winner(simulator, estimate))


def as_recorded(simulator: Simulator) -> Answer:
    return answer(simulator, Question("As recorded", "", Change()))


def best_changes(simulator: Simulator, findings: Sequence[Finding]) -> list[Answer]:
    """Those that save most time, best first."""
    answers: dict[tuple[int, float], Answer] = {}
    for question in _candidates(simulator, findings):
        with contextlib.suppress(Refusal):
            found = answer(simulator, question)
            if found.estimate.seconds <= (1 - MIN_SAVING) * simulator.recorded_seconds:
                # A finding's remedy may be the very change that a later candidate names.
                answers.setdefault((found.estimate.concurrency, found.estimate.seconds), found)
    return sorted(answers.values(), key=lambda each: each.estimate.seconds)[:MAX_SUGGESTIONS]


def by_cluster_size(simulator: Simulator) -> list[Answer]:
    """Smallest first, up to the first larger size that saves no more time."""
    answers: list[Answer] = []
    for factor in SIZES:
        with contextlib.suppress(Refusal):
            found = (
                as_recorded(simulator)
                if factor == 1
                else answer(simulator, _resized(simulator, factor))
            )
            # Fractions of a single GPU all round to one. The later has more of the rest.
            if answers and factor <= 1 and _size(answers[-1]) == _size(found):
                answers.pop()
            answers.append(found)
        lengths = [each.estimate.seconds for each in answers[-2:]]
        if factor > 1 and lengths and lengths[-1] > (1 - MIN_SAVING) * lengths[0]:
            break
    return answers


def _size(answer: Answer) -> float | None:
    return answer.estimate.cluster.get(answer.resource or "")


def without_findings(kind: Kind, findings: Sequence[Finding]) -> Change:
    """Raises `Refusal`."""
    own = [finding for finding in findings if finding.kind is kind]
    if not own:
        has = ", ".join(dict.fromkeys(finding.kind for finding in findings)) or "none"
        raise Refusal(f"This run has no {kind} finding. It has: {has}.")
    if not (remedies := [finding.remedy for finding in own if finding.remedy]):
        raise Refusal(f"The recording does not show how the run would have gone without {kind}.")
    change = Change()
    for remedy in remedies:
        change = change.plus(remedy)
    return change


def as_typed(resources: Resources) -> str:
    return shlex.quote(",".join(f"{name}={quantity:.15g}" for name, quantity in resources.items()))


def _candidates(simulator: Simulator, findings: Sequence[Finding]) -> Iterator[Question]:
    timeline, plan = simulator.timeline, simulator.timeline.plan
    if not (plan.reuse_actors or plan.is_rllib):
        yield Question("Reuse actors", "--reuse-actors", Change(reuse_actors=True))
    if plan.max_concurrent and stages_by_limit(plan):
        limit = 2 * plan.max_concurrent
        title, options = f"A concurrency limit of {limit:,}", f"--max-concurrent {limit}"
        yield Question(title, options, Change(max_concurrent=limit))
    elif plan.max_concurrent:
        yield Question("Lift the concurrency limit", "--max-concurrent 0", Change(max_concurrent=0))
    if plan.scheduler == "FIFOScheduler" or any(
        f.kind is Kind.SCHEDULER_INEFFECTIVE for f in findings
    ):
        longest = max((trial.iterations for trial in timeline.trials.values()), default=0)
        grace = advised_grace(longest)
        title, options = f"ASHA with grace_period={grace}", f"--asha --grace-period {grace}"
        yield Question(title, options, Change(asha=Asha(grace)))
    for kind, finding in {f.kind: f for f in reversed(findings) if f.remedy}.items():
        yield Question(
            f"Without {cause(finding)}", f"--without {kind}", without_findings(kind, findings)
        )
    yield _resized(simulator, 2)


def _resized(simulator: Simulator, factor: float) -> Question:
    """Of what trials ask for. CPUs go along, since they stand for the machines' real cores."""
    total = simulator.workload.total
    asked = placement.total(b for t, _ in simulator.workload.trials for b in t.request.bundles)
    names = [name for name in total if name in asked or name == "CPU"]
    cluster: Resources = {name: float(max(1, int(total[name] * factor))) for name in names}
    return Question(
        f"A cluster of {amounts(cluster)}",
        f"--cluster {as_typed(cluster)}",
        Change(cluster=cluster),
    )


def _winner(simulator: Simulator, estimate: Estimate) -> Winner | None:
    timeline, stopped = simulator.timeline, estimate.stopped
    if stopped is None or timeline.plan.mode is None or not (best := best_of(timeline)):
        return None
    last = stopped.get(best.trial.id)
    # The real scheduler may have stopped it at that same result.
    if last is None or last.iteration >= best.trial.iterations:
        return Winner(best.trial.id, best.value, None, None)
    # As in Tune, a trial that was stopped counts with its value there.
    lasts = [(trial, point.value) for trial, point in stopped.items() if math.isfinite(point.value)]
    if finisher := best_of(timeline, diverged_trials(timeline) | stopped.keys()):
        lasts.append((finisher.trial.id, finisher.value))
    sign = timeline.plan.mode.sign
    instead = max(lasts, key=lambda each: each[1] * sign, default=None)
    return Winner(best.trial.id, best.value, last.iteration, instead)
