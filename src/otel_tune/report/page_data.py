"""What the page's script is given. Private to the two of them, unlike the JSON report."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from otel_tune.diagnosis import time_uses
from otel_tune.diagnosis.evidence import as_json
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.rules.trial_stalled import StallEvidence
from otel_tune.model.events import Acted, Kind, Status
from otel_tune.model.evidence import Worker
from otel_tune.model.ids import experiment_root, trial_root
from otel_tune.model.nested import Role
from otel_tune.report import overview
from otel_tune.report.actions import process_caption
from otel_tune.report.history import RunHistory
from otel_tune.report.lane import PHASES
from otel_tune.report.links import trace_links
from otel_tune.report.omissions import omissions
from otel_tune.report.page_config import PageConfigs
from otel_tune.report.page_estimates import estimates_data, goodput_data
from otel_tune.report.page_objective import PageObjective
from otel_tune.report.page_profile import PageProfiles
from otel_tune.report.page_tree import (
    chain_links,
    described_first,
    rank_place,
    stack_owner,
    tree_row,
)
from otel_tune.report.process_tree import ProcessRow, most_telling, process_rows
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.trial import Trial
from otel_tune.util.settings import Settings
from otel_tune.util.text import amounts, duration

# Where thousands of trials fail, they fail alike, and their tracebacks would be most of the file.
MAX_TRACEBACKS = 300
# More rows than this in one trial's tree are not read.
MAX_TREE_ROWS = 200
# Trials share this many rows evenly, since thousands of live trials may each have many workers.
MAX_PROCESS_ROWS = 20_000
# Of the processes that stand still. Thousands of them stand in a few places.
MAX_PROCESS_STACKS = 2000
# Blocks are timed in whole ticks, this many to a second: integers are far quicker to write.
TICKS = 10_000
_TRAINING = PHASES.index(Phase.TRAINING)

Json = dict[str, Any]
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def page_data(
    history: RunHistory,
    findings: Sequence[Finding],
    settings: Settings,
    *,
    in_a_hurry: bool = False,
) -> Iterator[str]:
    """One JSON object, in pieces: all trials at once would double the driver's memory."""
    page, timeline = _Page(history, findings, in_a_hurry), history.timeline
    began = timeline.start.started_unix
    links = trace_links(settings, began, began + timeline.now + timeline.wall_clock_ahead)
    yield '{"trials":['
    for index, trial in enumerate(timeline.trials.values()):
        yield "," * bool(index) + _to_json(page.trial(trial, bool(links)))
    more = {"links": links, "estimates": estimates_data(timeline, findings, in_a_hurry=in_a_hurry)}
    yield "]," + _to_json(page.rest() | more).removeprefix("{")


def _action(acted: Acted) -> Json:
    stacks = [
        {"caption": process_caption(process), "stack": as_json(thread.stack)}
        for process in acted.stacks
        for thread in process.threads
    ]
    return {"at": acted.at, "summary": acted.summary, "stacks": stacks}


class _Page:
    def __init__(self, history: RunHistory, findings: Sequence[Finding], in_a_hurry: bool) -> None:
        self.history = history
        self.timeline = timeline = history.timeline
        self.findings = findings
        self.held_up_by = {
            f.key: stack_owner(f.evidence.as_json())
            for f in findings
            if isinstance(f.evidence, StallEvidence)
        }
        self.now = timeline.now
        self.usage = overview.usage(timeline, findings)
        self.configs = PageConfigs(timeline.trials.values())
        share = MAX_PROCESS_ROWS // max(1, len(timeline.trees.by_trial))
        self.max_tree_rows = min(MAX_TREE_ROWS, max(1, share))
        self.has_cut_tree = False
        self.process_stacks = 0
        self.profiles = PageProfiles(timeline, findings, TICKS)
        self.objective = PageObjective(timeline, in_a_hurry=in_a_hurry)
        trials = timeline.trials.values()
        stepped = sum(bool(trial.history.steps) for trial in trials)
        went_on = sum(bool(trial.history.by_phase[Phase.TRAINING].count) for trial in trials)
        self.compares_first_steps = 2 * went_on < stepped
        """First steps warm up, so mixing them in would make any trial that stops early slow."""
        self.tracebacks = 0
        self.lacks_attempts = False
        self.workers: dict[str, Worker] = {}
        """One for each node."""

    def rest(self) -> Json:
        """To be called after `trial`, which finds the nodes and what has been left out."""
        timeline, start = self.timeline, self.timeline.start
        return {
            "name": timeline.plan.name,
            "runId": start.run_id,
            "status": timeline.status,
            "startedUnix": start.started_unix,
            "seconds": self.now,
            "metric": timeline.plan.metric or "objective",
            "headline": overview.headline(timeline),
            "failure": timeline.failure._asdict() if timeline.failure else None,
            "facts": self._facts(),
            "usage": self.usage._asdict() | {"whole": self.usage.whole},
            "goodput": goodput_data(timeline, self.findings),
            "objective": self.objective.run(),
            "findings": [
                self._finding(*each)
                for each in zip(self.findings, _ids(self.findings), strict=True)
            ],
            "actions": list(map(_action, timeline.actions.latest)),
            "actionCount": timeline.actions.counts.total(),
            "phases": PHASES,
            "ticks": TICKS,
            "statuses": list(Status),
            "comparesFirstSteps": self.compares_first_steps,
            "configKeys": self.configs.keys,
            "sharedConfig": self.configs.shared,
            "nodes": self._nodes(),
            "driver": self._driver(),
            "profile": self.profiles.run(),
            "moments": list(self._moments()),
            "trace": f"{experiment_root(start.run_id).trace_id:032x}",
            "thinned": list(self._thinned()),
        }

    def _facts(self) -> dict[str, str]:
        timeline, plan = self.timeline, self.timeline.plan
        total = timeline.cluster.total
        facts = {
            "Run": timeline.start.run_id,
            "Resumes": timeline.previous_run_id,
            "Trainable": plan.trainable,
            "Searcher": plan.searcher,
            "Scheduler": plan.scheduler,
            "Cluster": total and amounts({n: total[n] for n in ("CPU", "GPU") if n in total}),
            "Ray": plan.ray_version,
            "otel-tune": timeline.start.version,
        }
        return {name: str(fact) for name, fact in facts.items() if fact}

    def _finding(self, finding: Finding, id_: str) -> Json:
        evidence = finding.evidence.as_json()
        stall = finding.evidence if isinstance(finding.evidence, StallEvidence) else None
        start, end = self._stretch(finding)
        return {
            "id": id_,
            "kind": finding.kind,
            "severity": finding.severity,
            "summary": finding.summary,
            "advice": finding.advice,
            "lost": finding.lost_seconds,
            "trials": described_first(finding.trials, stall) if stall else finding.trials,
            "stack": as_json(finding.stack),
            "standsStill": finding.since is not None,
            "isPast": finding.is_past,
            "children": evidence.get("children", []),
            "heldUpBy": stack_owner(evidence),
            "chain": list(chain_links(stall)) if stall else [],
            "ranks": [rank_place(place) for place in stall.ranks or ()] if stall else [],
            "stretch": {"start": start, "end": end},
        }

    def _stretch(self, finding: Finding) -> tuple[float, float]:
        """When it happened, as closely as is known."""
        if finding.since is not None:
            return finding.since, self.now
        trials = [self.timeline.by_id[name] for name in finding.trials]
        spans = []
        if finding.is_past:
            key = finding.key
            stills = (s for t in trials for s in time_uses.standstills(t, self.now, ()))
            spans = [(still.start, still.end) for still in stills if still.key == key]
            alert = self.timeline.alerts.get(key)
            if not spans and alert and alert.last.since is not None:
                return alert.last.since, alert.cleared_at or self.now
        elif finding.kind is Kind.TRIAL_FAILURES:
            spans = [
                (crash.at - crash.wasted if crash.times == 1 else trial.added_at, crash.at)
                for trial in trials
                for crash in trial.crashes
            ]
        spans = spans or [(a.start, a.end) for t in trials for a in self.history.attempts(t)]
        spans = spans or [(0.0, self.now)]
        return min(start for start, _ in spans), max(end for _, end in spans)

    def trial(self, trial: Trial, linked: bool) -> Json:
        run_id = self.timeline.start.run_id
        paces = trial.history.first_steps, trial.history.by_phase[Phase.TRAINING]
        steps = sum(pace.count for pace in paces)
        compared = trial.history.of(Phase.TRAINING, self.compares_first_steps)
        stalls = list(self._stalls(trial))
        tree, profile = self._tree(trial), self.profiles.trial(trial.number)
        return {
            "id": trial.id,
            "status": trial.status,
            "iterations": trial.iterations,
            **self.objective.trial(trial),
            "weight": overview.held_by(trial, self.usage.resource),
            "config": self.configs.values(trial),
            "seconds": [round(spent, 6) for spent in trial.seconds(self.now).values()],
            "meanStep": round(sum(pace.total for pace in paces) / steps, 6) if steps else None,
            "pace": round(compared.mean, 6) if compared.count else None,
            "longestStep": round(max(pace.longest for pace in paces), 6),
            "blocks": list(self._blocks(trial)),
            "attempts": list(self._attempts(trial)),
            "attemptCount": trial.attempts,
            "crashes": list(self._crashes(trial)),
            "stalls": stalls,
            "uses": time_uses.uses(trial, self.now, self.findings) if stalls else None,
            "trace": f"{trial_root(run_id, trial.id).trace_id:032x}" if linked else None,
            **({"tree": tree} if tree else {}),
            **({"profile": profile} if profile else {}),
        }

    def _tree(self, trial: Trial) -> Json | None:
        """None for a trial that did all its work in its own process."""
        rows = list(process_rows(self.timeline, trial))
        count = len(rows) + self.timeline.trees.forgotten[trial.number]
        if count <= 1 and all(row.process.role is Role.TRIAL for row in rows):
            return None
        shown = most_telling(rows, self.max_tree_rows)
        self.has_cut_tree |= len(shown) < count
        return {"count": count, "rows": [self._tree_row(row) for row in shown]}

    def _tree_row(self, row: ProcessRow) -> Json:
        self.process_stacks += bool(row.stack)
        has_room = self.process_stacks <= MAX_PROCESS_STACKS
        return tree_row(row if has_room else row._replace(stack=()))

    def _blocks(self, trial: Trial) -> Iterator[tuple[object, ...]]:
        """Start, length, steps, and either the phase's index or the time in each phase."""
        for start, end, steps, seconds in self.history.lanes[trial.number]:
            most = max(seconds)
            if most < sum(seconds):
                yield *_span(start, end), steps, [round(part * TICKS) for part in seconds]
            elif most or steps:
                yield *_span(start, end), steps, seconds.index(most) if most else _TRAINING
        for phase, start, end in trial.open_pieces(self.now):
            yield *_span(start, end), 0, PHASES.index(phase)

    def _attempts(self, trial: Trial) -> Iterator[Json]:
        attempts = self.history.attempts(trial)
        self.lacks_attempts |= len(attempts) < trial.attempts
        for start, end, worker, reused, outcome in attempts:
            if worker:
                self.workers[worker.node_id] = worker
            yield {
                "start": round(start, 4),
                "end": round(end, 4),
                "nodeId": worker and worker.node_id,
                "pid": worker and worker.pid,
                "reused": reused,
                "outcome": "retried" if outcome is Status.PENDING and end < self.now else outcome,
            }

    def _crashes(self, trial: Trial) -> Iterator[Json]:
        for crash in trial.crashes:
            kind, message, traceback, _ = crash.failure
            self.tracebacks += bool(traceback)
            if self.tracebacks > MAX_TRACEBACKS:
                message, traceback = message.strip().rpartition("\n")[2][:200], ""
            yield {
                "at": crash.at,
                "type": kind,
                "message": message,
                "traceback": traceback,
                "times": crash.times,
            }

    def _stalls(self, trial: Trial) -> Iterator[Json]:
        for still in time_uses.standstills(trial, self.now, self.findings):
            inspections = self.history.inspections.get(trial.number, ())
            inspection = next(
                (x.inspection for x in reversed(inspections) if still.start <= x.at <= still.end),
                None,
            )
            children = inspection.children if inspection else ()
            yield {
                "start": still.start,
                "end": still.end,
                "outcome": still.outcome,
                "heldUpBy": self._held_up_by(trial, still),
                "stack": as_json(still.stack),
                "children": as_json(children),
                "native": inspection.native if inspection else (),
            }

    def _held_up_by(self, trial: Trial, still: time_uses.Standstill) -> str | None:
        """The worker at the end of the trial's wait, whose stack the standstill has."""
        for stall in reversed(trial.stalls):
            if stall.alert.key == still.key and stall.alert.stack is still.stack:
                return stack_owner(stall.alert.details)
        return self.held_up_by.get(still.key)

    def _nodes(self) -> Json:
        hosts = Counter(worker.host for worker in self.workers.values())
        return {
            node: {"host": host, "name": host if hosts[host] == 1 else f"{host} {node[:6]}"}
            for node, (host, *_) in self.workers.items()
        }

    def _driver(self) -> Json:
        driver = self.timeline.driver
        # Outer calls come first, so that those inside are drawn over them.
        kept = sorted((call for *_, call in self.history.driver_calls), key=lambda c: c.depth)
        calls = [(round(c.at - c.seconds, 4), round(c.at, 4), c.culprit) for c in kept]
        if (call := driver.open_call) and not self.timeline.is_over:
            calls.append((call.since, self.now, call.culprit))
        return {
            "calls": calls,
            "culprits": [
                {
                    "name": c.name,
                    "work": c.work,
                    "calls": c.calls,
                    "seconds": c.seconds,
                    "longest": c.longest,
                    "estimated": c.is_estimate,
                }
                for c in driver.totals()
            ],
        }

    def _moments(self) -> Iterator[Json]:
        resource, waited = self.usage.resource or "", self.history.driver_waited_before
        before = self.history.moments_from
        for moment in self.history.moments.samples:
            if moment.at > before:
                busy = 1 - (moment.driver_waited - waited) / (moment.at - before)
                total, nested = moment.total.get(resource, 0.0), moment.nested.get(resource, 0.0)
                reserved = moment.reserved.get(resource, 0.0) + nested
                others = min(moment.beyond.get(resource, 0.0) - nested, total - reserved)
                yield {
                    "start": before,
                    "end": moment.at,
                    "statuses": moment.statuses,
                    "reserved": round(reserved, 4),
                    "otherwiseUsed": round(max(0.0, others), 4),
                    "total": total,
                    "busy": round(min(1.0, max(0.0, busy)), 3),
                }
                before, waited = moment.at, moment.driver_waited

    def _thinned(self) -> Iterator[str]:
        history = self.history
        yield from omissions(self.timeline)
        if history.grain:
            yield (
                f"Stretches shorter than {duration(history.grain)} are merged, and drawn as "
                "bands by their share."
            )
        if (kept := len(history.moments.samples)) < history.heartbeats:
            yield f"The charts show {kept:,} of {history.heartbeats:,} samples."
        if (kept := len(history.driver_calls)) < history.driver_calls_seen:
            yield f"The driver's lane shows its {kept:,} longest calls."
        if self.lacks_attempts:
            yield "Some of the trials' earlier attempts are left out."
        if self.tracebacks > MAX_TRACEBACKS:
            yield f"Only {MAX_TRACEBACKS} errors have their tracebacks on this page."
        if (kept := len(self.configs.keys)) < (varying := self.configs.varying_count):
            yield f"Only {kept} of the {varying:,} config keys that vary are on this page."
        if self.process_stacks > MAX_PROCESS_STACKS:
            yield f"Only {MAX_PROCESS_STACKS:,} processes have their stacks on this page."
        yield from self.objective.omissions()
        if self.has_cut_tree:
            yield "Some of the trials' processes are left out."


def _ids(findings: Sequence[Finding]) -> Iterator[str]:
    """For the address: the kind, and a number from the second of a kind on."""
    seen: Counter[Kind] = Counter()
    for kind in (finding.kind for finding in findings):
        seen[kind] += 1
        yield kind if seen[kind] == 1 else f"{kind}-{seen[kind]}"


def _span(start: float, end: float) -> tuple[int, int]:
    return (first := round(start * TICKS)), round(end * TICKS) - first
