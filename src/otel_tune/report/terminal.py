"""The report as plain text, which reads the same in a terminal, a log file and a notebook."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from otel_tune.diagnosis.finding import Finding, frame_line
from otel_tune.diagnosis.process_names import place_of
from otel_tune.model.events import Severity
from otel_tune.report.actions import action_lines
from otel_tune.report.overview import failure_line, headline, use_label, verdict
from otel_tune.report.process_tree import most_telling, process_rows
from otel_tune.report.profile.brief import brief_lines
from otel_tune.report.profile.subject import Subject
from otel_tune.report.search import ending_words, search_lines
from otel_tune.timeline.phases import HOLDING, Phase
from otel_tune.timeline.timeline import Alert, Timeline
from otel_tune.util.text import duration, percent, plural, printable, some

BAR = 30
MAX_TRIALS = 10
MAX_FRAMES = 6
MAX_TREES = 3
MAX_PROCESSES = 12
MAX_PLACES = 5
MAX_CLOSING_PLACES = 3
MAX_ACTIONS = 10
MAX_CLOSING_ACTIONS = 3


def alert_text(finding: Finding) -> str:
    return _join(_finding(finding, "otel-tune: "))


def over_text(alert: Alert) -> str:
    alerted = alert.last
    whose = f" for {some(alerted.trials)}" if alerted.trials else ""
    return printable(f"otel-tune: over: {alerted.kind}{whose} has ended.")


def closing_summary(timeline: Timeline, findings: Sequence[Finding], folder: Path | None) -> str:
    """What is printed when a run ends. `folder` is the recording, or its HTML report."""
    lines = ["", f"otel-tune: {headline(timeline)}"]
    if failure := failure_line(timeline):
        lines.append(f"  {failure}")
    places = brief_lines(Subject(timeline), MAX_CLOSING_PLACES)
    lines += (f"  {line}" for line in search_lines(timeline, findings))
    lines += [*_phases(timeline), *places, *_driver(timeline, 1)]
    for finding in findings:
        if finding.severity is not Severity.NOTE:
            lines += _finding(finding, "otel-tune: ")
    lines += (f"otel-tune: {line}" for line in action_lines(timeline, MAX_CLOSING_ACTIONS))
    if folder:
        notes = sum(finding.severity is Severity.NOTE for finding in findings)
        more = f"{plural(notes, 'note')} and more" if notes else "more"
        lines.append(f"otel-tune: {more}: otel-tune report {timeline.start.run_id}  ({folder})")
    return _join(lines)


def report_text(timeline: Timeline, findings: Sequence[Finding]) -> str:
    lines = [headline(timeline), verdict(timeline, findings), *search_lines(timeline, findings)]
    if ending := ending_words(timeline, findings):
        lines.append(f"Ends: {ending}.")
    for finding in findings:
        lines += ["", *_finding(finding, "")]
    if not findings:
        lines += ["", "No findings."]
    trees = _trees(timeline, findings)
    times = _phases(timeline), _places(timeline), _driver(timeline, 5)
    for section in (action_lines(timeline, MAX_ACTIONS), *times, _trials(timeline), trees):
        if rows := list(section):
            lines += ["", *rows]
    return _join(lines)


def _join(lines: Iterator[str] | list[str]) -> str:
    return "\n".join(map(printable, lines))


def _finding(finding: Finding, prefix: str) -> Iterator[str]:
    # One line, however long, so that grep finds the whole sentence.
    cost = f" (cost about {duration(finding.lost_seconds)})" if finding.lost_seconds >= 1 else ""
    label = f"{prefix}{finding.severity} {finding.kind}{cost * (finding.since is None)}"
    yield f"{label}: {finding.summary}"
    for frame in finding.stack[-MAX_FRAMES:]:
        yield f"    {frame_line(frame)}"
    width = min(100, shutil.get_terminal_size((100, 24)).columns)
    yield from textwrap.wrap(
        finding.advice,
        width,
        initial_indent="  Fix: ",
        subsequent_indent=" " * 7,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _phases(timeline: Timeline) -> Iterator[str]:
    seconds = timeline.seconds()
    held = sum(seconds[phase] for phase in HOLDING)
    if held:
        yield f"  Trials held resources for {duration(held)} in all:"
        for phase in sorted(HOLDING, key=lambda phase: -seconds[phase]):
            if (share := seconds[phase] / held) > 0.005:
                label, bar = use_label(phase), "#" * round(share * BAR)
                spent = duration(seconds[phase])
                yield f"    {label:<19}{spent:>8} {percent(share):>4}  {bar}".rstrip()
    idle = [
        f"{p} for {duration(seconds[p])}" for p in (Phase.QUEUED, Phase.PAUSED) if seconds[p] >= 1
    ]
    if idle:
        yield f"  Holding none, they were {some(idle)}."


def _places(timeline: Timeline) -> Iterator[str]:
    if lines := list(brief_lines(Subject(timeline), MAX_PLACES)):
        yield from (*lines, f"  More: otel-tune profile {timeline.start.run_id}")


def _driver(timeline: Timeline, limit: int) -> Iterator[str]:
    ranked = timeline.driver.totals()[:limit]
    if not ranked or not timeline.now:
        return
    opening = f"  The driver was busy {percent(timeline.driver.busy / timeline.now)} of the time"
    if limit == 1:
        yield f"{opening}, most in {ranked[0].name} ({ranked[0].shown_seconds})."
        return
    yield f"{opening}:"
    for culprit in ranked:
        name = culprit.name + " (estimated)" * culprit.is_estimate
        yield f"    {duration(culprit.seconds):>8}  {name}"


def _trials(timeline: Timeline) -> Iterator[str]:
    spent = {trial: trial.seconds(timeline.now) for trial in timeline.trials.values()}
    if not spent:
        return
    longest = sorted(spent, key=lambda trial: -sum(spent[trial][phase] for phase in HOLDING))
    shown = longest[:MAX_TRIALS]
    width = max(len(trial.id) for trial in shown)
    yield (
        "  Trials:" if shown == longest else f"  The {MAX_TRIALS} longest trials (--json has all):"
    )
    titles = "".join(
        f"{title:>10}" for title in ("steps", "queued", "starting", "in steps", "saving", "waiting")
    )
    yield f"    {'id':<{width}}  {'status':<10}{titles}"
    for trial in shown:
        s = spent[trial]
        starting = s[Phase.STARTING] + s[Phase.SETUP] + s[Phase.RESTORING]
        times = (s[Phase.QUEUED], starting, s[Phase.TRAINING], s[Phase.SAVING], s[Phase.WAITING])
        cells = "".join(f"{duration(time) if time else '-':>10}" for time in times)
        now = ""
        if trial.ended_at is None:
            phase, age = trial.current(timeline.now)
            now = f"  {phase} for {duration(age)}"
        yield f"    {trial.id:<{width}}  {trial.status:<10}{trial.iterations:>10,}{cells}{now}"


def _trees(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[str]:
    """Those of the trials that findings name come first, and then those that are running."""
    named = {name: None for finding in findings for name in finding.trials[:MAX_TREES]}
    others = (*timeline.holding.values(), *reversed(timeline.trials.values()))
    candidates = dict.fromkeys((*map(timeline.by_id.__getitem__, named), *others))
    trials = [trial for trial in candidates if len(timeline.trees.of(trial.number)) > 1]
    for trial in trials[:MAX_TREES]:
        rows = list(process_rows(timeline, trial))
        shown = most_telling(rows, MAX_PROCESSES)
        titles = ["  " * row.depth + row.title for row in shown]
        places = [place_of(row.process) for row in shown]
        uses = [row.usage_text() for row in shown]
        widths = [max(map(len, column)) for column in (titles, places, uses)]
        yield f"  Processes of {trial.id}:"
        for row, *cells in zip(shown, titles, places, uses, strict=True):
            padded = (cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
            yield f"    {'  '.join([*padded, row.doing])}".rstrip()
        if hidden := len(rows) - len(shown) + timeline.trees.forgotten[trial.number]:
            yield f"    and {hidden:,} more"
    if more := len(trials[MAX_TREES:]):
        yield f"  --json has the processes of {plural(more, 'more trial')}."
