"""One screen of `otel-tune watch`."""

from collections.abc import Iterator, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from otel_tune.diagnosis.autoscaling import may_get_a_node
from otel_tune.diagnosis.finding import Finding, location_in
from otel_tune.diagnosis.process_names import place_of
from otel_tune.diagnosis.run import Run
from otel_tune.model import placement
from otel_tune.model.events import Kind, Severity
from otel_tune.model.profile import Scope
from otel_tune.report.actions import action_lines
from otel_tune.report.overview import STALE_AFTER, headline, label, verdict
from otel_tune.report.process_tree import ProcessRow, most_telling, process_rows
from otel_tune.report.profile import brief as profile_brief
from otel_tune.report.profile.subject import Subject
from otel_tune.report.search import best_line, ending_words
from otel_tune.timeline.driver import DRIVER_BOUND
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import TRIAL_STANDSTILLS, Timeline
from otel_tune.timeline.trial import Trial
from otel_tune.util.text import amount, duration, percent, plural, printable, some

MAX_FINDINGS = 4
MAX_PROCESSES = 8
MAX_PLACES = 2
METER = 20
# A driver writes every second. A copy among the results is brought up to date every minute.
QUIET_AFTER = 10.0
# The trials' heading and a few rows.
MIN_ROOM = 7

_TONES = {Severity.CRITICAL: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "dim"}
_BLOCKERS = {
    Kind.UNSCHEDULABLE: "their request can't be met by this cluster",
    Kind.RESOURCES_HELD: "something outside the experiment holds the resources",
}


def plain(text: str, style: str = "") -> Text:
    """Rich would read markup and emoji codes in a bare string."""
    return Text(printable(text), style)


def screen(
    console: Console, timeline: Timeline, findings: Sequence[Finding], quiet: float
) -> RenderableType:
    """What fits the terminal. `quiet` is the seconds since the journal last grew."""
    lines = overview(timeline, findings, brief=True)
    if quiet >= (QUIET_AFTER if timeline.abridged_at is None else STALE_AFTER):
        lines.insert(0, plain(f"Nothing new has been recorded for {duration(quiet)}.", "red"))
    room = console.height - len(console.render_lines(Group(*lines)))
    if room < MIN_ROOM:
        room = console.height - len(lines)
        for line in lines:
            line.truncate(console.width, overflow="ellipsis")
    return Group(*lines, trials(timeline, findings, room))


def overview(timeline: Timeline, findings: Sequence[Finding], *, brief: bool) -> list[Text]:
    """All but the trials. `brief` leaves out the advice and the lesser findings."""
    lines = [plain(headline(timeline)), plain(verdict(timeline, findings), "bold")]
    if best := best_line(timeline):
        lines.append(plain(best))
    if not timeline.is_over:
        lines += [Text(), *_load(timeline, findings), *_places(timeline)]
    shown = findings[:MAX_FINDINGS] if brief else findings
    lines += [Text()] * bool(shown)
    for finding in shown:
        title = plain(f"{finding.severity} {finding.kind}", _TONES[finding.severity])
        lines.append(Text.assemble(title, ": ", plain(finding.summary)))
        if not brief or (finding is findings[0] and finding.severity is not Severity.NOTE):
            lines.append(plain(f"  Fix: {finding.advice}", "dim"))
    if hidden := len(findings) - len(shown):
        lines.append(plain(f"and {plural(hidden, 'more finding')}: otel-tune report", "dim"))
    actions = list(action_lines(timeline, MAX_FINDINGS))
    return lines + [plain(line) for line in (actions[-1:] if brief else actions)]


def trials(timeline: Timeline, findings: Sequence[Finding], limit: int) -> RenderableType:
    """The unfinished trials, stalled and overdue ones first, in `limit` lines or fewer."""
    stalled = {
        name: finding
        for finding in reversed(findings)
        if finding.kind in TRIAL_STANDSTILLS and not finding.is_past
        for name in finding.trials
    }
    ranked = sorted(
        timeline.live.values(),
        key=lambda trial: (
            trial.id not in stalled,
            not _is_overdue(timeline, trial),
            trial.actor is None,
            trial.number,
        ),
    )
    if not ranked:
        return Group()
    shown = ranked if len(ranked) + 2 <= limit else ranked[: max(0, limit - 3)]
    table = Table(
        *(Column(title, no_wrap=True) for title in ("TRIAL", "PHASE")),
        *(Column(title, justify="right", no_wrap=True) for title in ("FOR", "USUAL", "STEPS")),
        Column("WHERE", no_wrap=True, ratio=1),
        box=None,
        pad_edge=False,
        expand=True,
    )
    # The lines that the trials leave over go to their processes, the most troubled trial's first.
    spare = limit - 2 - len(shown) if shown == ranked else 0
    for trial in shown:
        finding = stalled.get(trial.id)
        overdue = "yellow" if _is_overdue(timeline, trial) else ""
        style = _TONES[finding.severity] if finding else overdue
        table.add_row(*map(plain, _row(timeline, trial, finding)), style=style)
        for row in _workers(timeline, trial, min(spare, MAX_PROCESSES)):
            spare -= 1
            table.add_row(*map(plain, _worker_row(row)), style="" if row.is_still else "dim")
    hidden = len(ranked) - len(shown)
    return Group(
        Text(), table, *[plain(f"and {plural(hidden, 'more trial')}", "dim")] * bool(hidden)
    )


def why_pending(timeline: Timeline, findings: Sequence[Finding]) -> str:
    """Why the next trial does not start."""
    plan, cluster = timeline.plan, timeline.cluster
    for finding in findings:
        if finding.kind in _BLOCKERS and not finding.is_past:
            return _BLOCKERS[finding.kind]
    request = timeline.next_request()
    if cluster.nodes and request.bundles and not cluster.slots(request):
        return "no node fits them" + " yet" * may_get_a_node(Run(timeline), request)
    if cluster.usage and not cluster.usage.free_slots and timeline.holding:
        need = placement.total(request.bundles)
        short = [n for n in need if not placement.copies({n: need[n]}, cluster.usage.free)]
        return f"not enough {some(short)} is free" if short else "no one node has room"
    if timeline.driver.busy_share >= DRIVER_BOUND:
        return "the driver is too busy to start them"
    if not timeline.queued and plan.max_concurrent and len(timeline.live) >= plan.max_concurrent:
        return f"at most {plural(plan.max_concurrent, 'trial')} may run at once"
    if not any(trial.requested_at is not None for trial in timeline.queued.values()):
        return "Tune has not yet asked Ray for their resources"
    return "Ray has not yet placed them"


def _load(timeline: Timeline, findings: Sequence[Finding]) -> Iterator[Text]:
    driver, reserved = (
        timeline.driver,
        placement.total([timeline.reserved(), timeline.nested_held()]),
    )
    doing = f"{percent(driver.busy_share)} busy"
    if call := driver.open_call:
        doing += f", in {call.culprit} for {duration(timeline.now - call.since)}"
    elif ranked := driver.ranked():
        doing += f", so far most in {ranked[0].name}"
    yield _meter("driver", driver.busy_share, doing)
    for name in ("CPU", "GPU"):
        if total := timeline.cluster.total.get(name):
            used = reserved.get(name, 0.0)
            yield _meter(name, used / total, f"{used:g} of {amount(name, total)} reserved")
    planned = timeline.trials_to_come if timeline.plan.total_trials is not None else 0
    if waiting := len(timeline.queued) + planned:
        yield plain(f"{'pending':<8}{plural(waiting, 'trial')}: {why_pending(timeline, findings)}")
    if ending := ending_words(timeline, findings):
        yield plain(f"{'ends':<8}{ending}")


def _places(timeline: Timeline) -> Iterator[Text]:
    parts, notes = profile_brief.brief(Subject(timeline), MAX_PLACES)
    for part in parts:
        title = "steps" if part.scope is Scope.TRIAL else part.scope
        if places := [f"{p.share} {p.location}, {p.category}" for p in part.places]:
            yield plain(f"{title:<7} {'; '.join(places)}")
    if parts and notes:
        yield plain(f"{'':<8}{' '.join(notes)}", "dim")


def _meter(title: str, share: float, words: str) -> Text:
    bar = "|" * round(min(1.0, share) * METER)
    return Text.assemble(f"{title:<8}[", (f"{bar:<{METER}}", "blue"), "] ", plain(words))


def _age_is_known(timeline: Timeline, trial: Trial) -> bool:
    """An abridged journal records a healthy trial's steps only as occasional sums."""
    return timeline.abridged_at is None or not trial.is_under_way or trial.evidence is not None


def _is_overdue(timeline: Timeline, trial: Trial) -> bool:
    if not _age_is_known(timeline, trial):
        return False
    phase, age = trial.current(timeline.now)
    expected = trial.expectation(phase, timeline.start.stall_after)
    return expected.usual is not None and age >= expected.overdue_after


def _row(timeline: Timeline, trial: Trial, stall: Finding | None) -> tuple[str, ...]:
    phase, age = trial.current(timeline.now)
    usual = trial.expectation(phase, timeline.start.stall_after).usual
    where = []
    if stall:
        holder = stall.evidence.scalars().get("held_up_by")
        place = location_in(stall.stack) if stall.stack else ""
        where.append(" ".join(filter(None, ["STALLED", f"on {holder}" * bool(holder), place])))
    elif _is_overdue(timeline, trial):
        where.append("overdue")
    if trial.worker and phase not in (Phase.QUEUED, Phase.PAUSED):
        where.append(f"{trial.worker.host} pid {trial.worker.pid}")
    return (
        trial.id,
        label(phase),
        duration(age) if _age_is_known(timeline, trial) else "-",
        "-" if usual is None else duration(usual),
        f"{trial.iterations:,}",
        ", ".join(where),
    )


def _workers(timeline: Timeline, trial: Trial, limit: int) -> list[ProcessRow]:
    if limit <= 0:
        return []
    return most_telling(
        [r for r in process_rows(timeline, trial) if r.is_active and r.depth], limit
    )


def _worker_row(row: ProcessRow) -> tuple[str, ...]:
    details = filter(None, (row.doing, place_of(row.process), row.usage_text()))
    return "  " * row.depth + row.title, "", duration(row.seconds), "", "", ", ".join(details)
