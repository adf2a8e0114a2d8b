"""The HTML report's data on what the run cost, and on what the simulator says would help."""

from collections.abc import Sequence
from typing import Any

from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.goodput import Use, goodput_of
from otel_tune.report.search import LOSSES, whole_percents
from otel_tune.report.what_if import answers
from otel_tune.report.what_if.as_text import against, replay_line, winner_line
from otel_tune.simulator.change import Refusal
from otel_tune.simulator.replay import Simulator
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import guard

# The page needs a dozen replays. For more stays than this they would outlast the run's ending.
MAX_STAYS_IN_A_HURRY = 1000

Json = dict[str, Any]


def goodput_data(timeline: Timeline, findings: Sequence[Finding]) -> Json | None:
    if (goodput := goodput_of(timeline, findings)) is None:
        return None
    percents = whole_percents(goodput)
    uses = [(Use.USEFUL, goodput.share), *goodput.losses]
    return {
        "whole": f"the reserved {goodput.resource} time"
        if goodput.resource
        else "the trials' time",
        "parts": [
            {"use": use, "title": LOSSES.get(use, use), "share": share, "percent": percents[use]}
            for use, share in uses
        ],
    }


def estimates_data(timeline: Timeline, findings: Sequence[Finding], *, in_a_hurry: bool) -> Json:
    """Either the estimates, or `whyNone`."""
    stays = sum(trial.attempts for trial in timeline.trials.values())
    if in_a_hurry and stays > MAX_STAYS_IN_A_HURRY:
        command = f"`otel-tune report {timeline.start.run_id} --open`"
        return {"whyNone": f"Replaying so large a run would have held up its end. {command} does."}
    with guard("replaying the run for its report"):
        try:
            return _estimates(Simulator(timeline), findings)
        except Refusal as refusal:
            return {"whyNone": str(refusal)}
    return {"whyNone": "The simulator failed."}


def _estimates(simulator: Simulator, findings: Sequence[Finding]) -> Json:
    recorded = answers.as_recorded(simulator)
    sizes = answers.by_cluster_size(simulator) if recorded.resource else []
    common = recorded.estimate.caveats

    def row(answer: answers.Answer) -> Json:
        question, estimate = answer.question, answer.estimate
        notes = winner_line(answer), *estimate.caveats
        kinds = (f.kind for f in findings if f.remedy)
        removes = (k for k in kinds if answers.without_findings(k, findings) == question.change)
        return {
            "title": question.title,
            "options": question.options,
            "removes": next(removes, None),
            "seconds": estimate.seconds,
            "secondsChange": against(estimate.seconds, recorded.estimate.seconds),
            "cost": answer.cost,
            "costChange": against(answer.cost, recorded.cost) if recorded.cost else "",
            "size": estimate.cluster.get(recorded.resource or "", 0.0),
            "concurrency": estimate.concurrency,
            "notes": [note for note in notes if note and note not in common],
        }

    return {
        "replay": replay_line(simulator),
        "caveats": common,
        "changes": list(map(row, answers.best_changes(simulator, findings))),
        "sizes": list(map(row, sizes)),
    }
