"""Price findings by replaying the run without each."""

from dataclasses import replace

from otel_tune.diagnosis.finding import Finding
from otel_tune.simulator.change import Refusal
from otel_tune.simulator.jobs import MAX_STAYS
from otel_tune.simulator.replay import Simulator
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.guard import report_fault

# A replay takes some 0.1 ms a stay, so repeating it this rarely costs a live run next to nothing.
FRESH_FOR_EACH_STAY = 0.05


def fresh_for(timeline: Timeline) -> float:
    """The seconds for which a live run keeps what it has had replayed."""
    stays = sum(trial.attempts for trial in timeline.trials.values())
    return FRESH_FOR_EACH_STAY * min(stays, max(MAX_STAYS, len(timeline.trials)))


class Prices:
    """One that is kept through a live run replays only now and then, and scales in between."""

    def __init__(self) -> None:
        self._ratios: dict[str, float | None] = {}
        """By finding: its replayed cost as a part of the run, or None if there is none."""
        self._fresh_until = 0.0

    def put_on(self, timeline: Timeline, findings: list[Finding]) -> list[Finding]:
        if timeline.now >= self._fresh_until or timeline.is_over:
            self._ratios.clear()
            self._fresh_until = timeline.now + fresh_for(timeline)
        simulator, priced = Simulator(timeline), []
        for finding in findings:
            key = f"{finding.key} {finding.severity}"
            if finding.remedy and key not in self._ratios:
                self._ratios[key] = _saving(simulator, finding)
            if finding.remedy and (ratio := self._ratios[key]) is not None:
                finding = replace(finding, lost_seconds=ratio * timeline.now, is_replayed=True)
            priced.append(finding)
        return priced


def _saving(simulator: Simulator, finding: Finding) -> float | None:
    """Where the simulator refuses, the finding keeps its rule's own rough figure."""
    try:
        if finding.remedy:
            return 1 - simulator.estimate(finding.remedy).seconds / simulator.recorded_seconds
    except Refusal:
        pass
    except Exception as fault:
        report_fault(f"replaying the run without {finding.kind}", fault)
    return None
