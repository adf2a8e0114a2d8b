"""The report as Markdown, for pasting into a bug report. It holds no trial's config."""

import re
from collections.abc import Iterator, Sequence

from otel_tune.diagnosis.finding import Finding, frame_line
from otel_tune.report import overview
from otel_tune.report.actions import action_lines
from otel_tune.report.profile.brief import brief
from otel_tune.report.profile.subject import Subject
from otel_tune.report.search import search_lines
from otel_tune.report.terminal import MAX_ACTIONS, MAX_PLACES
from otel_tune.timeline.timeline import Timeline
from otel_tune.util.text import duration, percent, printable

MAX_CULPRITS = 5

# An underscore inside a word means nothing, and identifiers read better left as they are.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~#@$]|(?<![^\W_])_|_(?![^\W_])")


def report_markdown(timeline: Timeline, findings: Sequence[Finding]) -> str:
    lines = [f"## {_plain(overview.headline(timeline))}", ""]
    lines += [f"**{_plain(overview.verdict(timeline, findings))}**", ""]
    for line in search_lines(timeline, findings):
        lines += [_plain(line), ""]
    for finding in findings:
        lines += _finding(finding)
    for line in action_lines(timeline, MAX_ACTIONS):
        lines += [_plain(line), ""]
    lines += _usage(overview.usage(timeline, findings))
    lines += _places(timeline)
    lines += _driver(timeline)
    plan, start = timeline.plan, timeline.start
    versions = {"Ray": plan.ray_version, "otel-tune": start.version}
    facts = [f"Run {start.run_id}", plan.searcher, plan.scheduler]
    facts += [f"{name} {version}" for name, version in versions.items() if version]
    return "\n".join([*lines, _plain(", ".join(filter(None, facts)))])


def _finding(finding: Finding) -> Iterator[str]:
    cost = f", cost about {duration(finding.lost_seconds)}" if finding.lost_seconds >= 1 else ""
    yield from (f"### {finding.severity} `{finding.kind}`{cost}", "", _plain(finding.summary), "")
    if finding.stack:
        yield from _fenced([frame_line(frame) for frame in finding.stack])
    yield from (f"**Fix:** {_plain(finding.advice)}", "")


def _usage(used: overview.Usage) -> Iterator[str]:
    yield from (f"| Use | Share of {_plain(used.whole)} |", "|---|--:|")
    for use in sorted(used.seconds, key=used.share, reverse=True):
        if used.share(use) > 0.005:
            yield f"| {overview.use_label(use)} | {percent(used.share(use))} |"
    yield ""


def _places(timeline: Timeline) -> Iterator[str]:
    parts, notes = brief(Subject(timeline), MAX_PLACES)
    for part in parts:
        yield from (f"{part.heading}.", "")
        if part.places:
            yield from ("| Place | Share | Category |", "|---|--:|---|")
            yield from (f"| {_plain(p.location)} | {p.share} | {p.category} |" for p in part.places)
            yield ""
    for note in notes:
        yield from (note, "")


def _driver(timeline: Timeline) -> Iterator[str]:
    if ranked := timeline.driver.totals()[:MAX_CULPRITS]:
        yield from ("| The driver's work | Calls | Time |", "|---|--:|--:|")
        for culprit in ranked:
            yield f"| {_plain(culprit.name)} | {culprit.shown_calls} | {culprit.shown_seconds} |"
        yield ""


def _plain(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text))


def _fenced(lines: list[str]) -> list[str]:
    longest = max((len(run) for line in lines for run in re.findall("`+", line)), default=0)
    fence = "`" * max(3, longest + 1)
    return [f"{fence}text", *map(printable, lines), fence, ""]
