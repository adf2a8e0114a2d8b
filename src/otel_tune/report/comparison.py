"""Two runs side by side: did the change help?"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from otel_tune.diagnosis.finding import Finding
from otel_tune.model.events import RunStatus, Status
from otel_tune.report.overview import cause, headline, use_label
from otel_tune.report.profile.difference import NOISE
from otel_tune.report.profile.difference_text import difference_lines
from otel_tune.report.profile.subject import Subject
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.text import duration, printable

# A phase that took less than this in both runs is not worth a row.
MIN_SECONDS = 0.05


class Side(NamedTuple):
    """One of the two runs that are compared."""

    timeline: Timeline
    findings: Sequence[Finding]

    @property
    def steps(self) -> int:
        """Those taken in this run: a restored trial brings a count along."""
        history = self.timeline.history
        return history.first_steps.count + history.by_phase[Phase.TRAINING].count

    @property
    def pace(self) -> float:
        return self._per_minute(self.steps)

    @property
    def trial_pace(self) -> float:
        begun = (trial for trial in self.timeline.trials.values() if trial.attempts)
        return self._per_minute(sum(trial.status is Status.TERMINATED for trial in begun))

    def _per_minute(self, count: int) -> float:
        return 60 * count / self.timeline.now if self.timeline.now else 0.0


def comparison_text(before: Side, after: Side) -> str:
    lines = [
        f"A  {before.timeline.start.run_id}  {headline(before.timeline)}",
        f"B  {after.timeline.start.run_id}  {headline(after.timeline)}",
        "",
        _outcome(before, after),
        "",
        *_table(before, after),
        *difference_lines(Subject(before.timeline), Subject(after.timeline)),
        "",
        *_findings(before, after),
    ]
    return "\n".join(map(printable, lines))


def titles() -> str:
    return f"{'':<24}{'A':>10}{'B':>10}{'change':>10}"


def row(title: str, a: float, b: float, show: Callable[[float], str] = duration) -> str:
    return f"{title:<24}{show(a):>10}{show(b):>10}{_change(a, b):>10}".rstrip()


def _outcome(before: Side, after: Side) -> str:
    if not before.steps or not after.steps:
        return f"{'B' if before.steps else 'A'} finished no step, so there is no pace to compare."
    both_finished = before.timeline.status is after.timeline.status is RunStatus.FINISHED
    if both_finished and abs(after.steps / before.steps - 1) < NOISE:
        change = after.timeline.now - before.timeline.now
        if abs(change) <= NOISE * before.timeline.now:
            return "B took about as long as A."
        return (
            f"B took {duration(abs(change))} {'longer' if change > 0 else 'less'} than A "
            f"({_change(before.timeline.now, after.timeline.now)})."
        )
    why = "The runs did different amounts of work" if both_finished else "Not both runs finished"
    rate = _rate(after.pace)
    return (
        f"{why}, so go by their pace: "
        f"B made {rate} step{'s' * (rate != '1')} a minute, and A {_rate(before.pace)}."
    )


def _table(before: Side, after: Side) -> Iterator[str]:
    a, b = before.timeline, after.timeline
    yield titles()
    yield row("length", a.now, b.now)
    yield row("steps", before.steps, after.steps, "{:,.0f}".format)
    yield row("steps a minute", before.pace, after.pace, _rate)
    yield row("trials a minute", before.trial_pace, after.trial_pace, _rate)
    yield row("driver busy", a.driver.busy, b.driver.busy)
    yield "time of all trials"
    spent = a.seconds(), b.seconds()
    for phase in Phase:
        if max(seconds[phase] for seconds in spent) >= MIN_SECONDS:
            yield row(f"  {use_label(phase)}", spent[0][phase], spent[1][phase])


def _findings(before: Side, after: Side) -> Iterator[str]:
    # Reversed, so that of several alike the most serious is kept.
    old, new = ({_identity(f): f for f in reversed(side.findings)} for side in (before, after))
    if not old and not new:
        yield "Neither run has a finding."
    for key in reversed(old):
        if key not in new:
            text = f"{_graded(old[key])}: {cause(old[key])}"
            if old[key].kind in after.timeline.start.ignore:
                yield f"unseen {text}; B ignores that kind"
            elif after.timeline.status is not RunStatus.FINISHED:
                yield f"unseen {text}; B has not run to its end"
            else:
                yield f"gone   {text}"
    for key in reversed(new):
        if key not in old:
            yield f"new    {_graded(new[key])}: {new[key].summary}"
    for key in reversed(new):
        if key in old:
            was = f"{old[key].severity}{_cost(old[key])}"
            yield f"still  {_graded(new[key])}: {cause(new[key])}; in A, {was}"


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.evidence.subject


def _graded(finding: Finding) -> str:
    return f"{finding.severity} {finding.kind}{_cost(finding)}"


def _cost(finding: Finding) -> str:
    return f" ({duration(finding.lost_seconds)})" if finding.lost_seconds >= 1 else ""


def _rate(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _change(a: float, b: float) -> str:
    if not a:
        return "new" if b else ""
    return f"{b / a:,.0f}x" if b >= 10 * a else f"{b / a - 1:+.0%}".replace("-0%", "+0%")
