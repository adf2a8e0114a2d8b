"""The experiment's trace: the driver's loop and the calls that it makes."""

import re
from collections.abc import Callable
from typing import NamedTuple

from otel_tune.diagnosis.goodput import goodput_of
from otel_tune.diagnosis.objective import best_of
from otel_tune.diagnosis.profile import Profile
from otel_tune.model import events as e
from otel_tune.model.ids import Root, experiment_root, trial_root
from otel_tune.telemetry import registry as r
from otel_tune.telemetry.hotspots import leaders
from otel_tune.telemetry.records import Attributes, Record, SpanEvent, present, tidy
from otel_tune.telemetry.spans.split import DIGITS, split
from otel_tune.telemetry.spans.trace import INSTANT, Trace
from otel_tune.timeline.timeline import Timeline

MIN_LOOP_SPAN = 5.0
# Loop spans lengthen with the run, so that a month needs some 130 of them.
LOOP_SPAN_GROWTH = 0.1
MAX_LINKS = 100
# Past this many inside one call that has not ended, the earliest goes out with no parent.
MAX_AWAITING_PARENT = 500
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")


class CallTree(NamedTuple):
    """A driver call, with the timed calls made inside it."""

    call: e.DriverCall
    inside: "tuple[CallTree, ...]"

    def flat(self) -> "list[CallTree]":
        return [self, *(below for tree in self.inside for below in tree.flat())]


class ExperimentSpans:
    """Builds the spans of the experiment's trace."""

    def __init__(self, timeline: Timeline, common: Attributes, send: Callable[[Record], None]):
        start = timeline.start
        self.trace: Trace[e.DriverCall] = Trace(
            experiment_root(start.run_id), common, start.span_budget, send
        )
        self._timeline = timeline
        self._awaiting_parent: list[CallTree] = []
        self._loop_began = start.at
        self._loop_waited = 0.0
        self._loop_busy: dict[str, tuple[int, float]] = {}
        self.trace.budget.admits()
        self.trace.child(
            r.EXPERIMENT_STARTED,
            start.at,
            start.at + INSTANT,
            self._identity(),
            links=self._links(),
        )

    def sum_up_the_past(self) -> None:
        """One loop span for all that a compacted journal has only the totals of."""
        driver = self._timeline.driver
        self._loop_began, self._loop_waited = self._timeline.start.at, driver.waited
        self._loop_busy = {c.name: (c.calls, c.seconds) for c in driver.culprits.values()}
        self._send_loop(driver.last_heartbeat)

    def call(self, call: e.DriverCall) -> int:
        """Returns how many spans were merged away."""
        waiting = self._awaiting_parent
        tree = CallTree(call, tuple(t for t in waiting if t.call.depth > call.depth))
        self._awaiting_parent = [t for t in waiting if t.call.depth <= call.depth]
        if call.depth:
            self._awaiting_parent.append(tree)
            if len(self._awaiting_parent) <= MAX_AWAITING_PARENT:
                return 0
            tree = self._awaiting_parent.pop(0)
        return self._send_tree(tree)

    def heartbeat(self, beat: e.Heartbeat) -> None:
        self._loop_waited += beat.waited
        for row in beat.busy:
            calls, seconds = self._loop_busy.get(row.culprit, (0, 0.0))
            self._loop_busy[row.culprit] = (calls + row.calls, seconds + row.seconds)
        if beat.at - self._loop_began >= max(MIN_LOOP_SPAN, beat.at * LOOP_SPAN_GROWTH):
            self._send_loop(beat.at)

    def close(self, ended: e.RunEnded) -> None:
        timeline = self._timeline
        for tree in self._awaiting_parent:
            self._send_tree(tree)
        self._flush_window(last=True)
        self._send_loop(timeline.now)
        attributes = self._identity() | present(
            {
                r.EXPERIMENT_STATUS: ended.status.value,
                r.EXPERIMENT_TRIALS: len(timeline.trials),
                r.SUSPENDED_SECONDS: tidy(timeline.suspended_seconds) or None,
                r.BUSY_SECONDS: tidy(timeline.driver.busy),
                r.IDLE_SECONDS: tidy(timeline.driver.waited),
                r.CUT_SHORT: ended.status is e.RunStatus.KILLED or None,
            }
        )
        attributes |= {r.SECONDS + p.value: tidy(s) for p, s in timeline.totals.seconds.items()}
        attributes |= _outcome(timeline)
        steps = Profile.of(timeline.profiles.run)
        if steps.total.seconds:
            attributes |= split(steps.categories(), steps.total.seconds, steps.total.samples)
        run_id = timeline.start.run_id
        trials = [trial_root(run_id, t.id) for t in timeline.trials.values() if t.attempts]
        self.trace.close(
            r.EXPERIMENT,
            timeline.start.at,
            timeline.now,
            attributes,
            failure=ended.failure,
            events=_hotspot_events(steps, timeline.now),
            links=(*self._links(), *trials[:MAX_LINKS]),
        )

    def _identity(self) -> Attributes:
        start, plan = self._timeline.start, self._timeline.plan
        return present(
            {
                r.TRAINABLE: plan.trainable,
                r.SEARCHER: plan.searcher,
                r.SCHEDULER: plan.scheduler,
                r.OBJECTIVE_NAME: plan.metric,
                r.OBJECTIVE_MODE: plan.mode and plan.mode.value,
                r.JOB_ID: plan.job_id,
                r.PREVIOUS_RUN_ID: self._timeline.previous_run_id,
                **{name: start.identity.get(key) for key, name in r.IDENTITY.items()},
            }
        )

    def _links(self) -> tuple[Root, ...]:
        links = []
        if parent := _TRACEPARENT.fullmatch(self._timeline.start.traceparent):
            links.append(Root(int(parent[1], 16), int(parent[2], 16)))
        if previous := self._timeline.previous_run_id:
            links.append(experiment_root(previous))
        return tuple(link for link in links if all(link))

    def _send_loop(self, end: float) -> None:
        ranked = sorted(self._loop_busy.items(), key=lambda item: -item[1][1])
        if ranked and self.trace.budget.admits(vital=True):
            totals = tuple(
                SpanEvent(end, r.CULPRIT_TOTAL, self._total_of(name, calls, spent))
                for name, (calls, spent) in ranked[:100]
            )
            attributes: Attributes = {
                r.BUSY_SECONDS: tidy(sum(spent for _, (_, spent) in ranked)),
                r.IDLE_SECONDS: tidy(self._loop_waited),
                r.CULPRIT: ranked[0][0],
            }
            self.trace.child(
                r.WORK_SPANS[e.Work.LOOP], self._loop_began, end, attributes, events=totals
            )
        self._loop_began, self._loop_waited, self._loop_busy = end, 0.0, {}

    def _total_of(self, culprit: str, calls: int, seconds: float) -> Attributes:
        total: Attributes = {r.CULPRIT: culprit, r.CALLS: calls, r.BUSY_SECONDS: tidy(seconds)}
        if self._timeline.driver.culprits[culprit].is_estimate:
            total[r.ESTIMATED] = True
        return total

    def _send_tree(self, tree: CallTree) -> int:
        members = tree.flat()
        failed = any(member.call.error_type for member in members)
        if self.trace.budget.admits(len(members), vital=failed):
            self._send_call(tree, None)
            return 0
        own = [(m.call, m.call.seconds - sum(t.call.seconds for t in m.inside)) for m in members]
        to_blame = max(own, key=lambda pair: pair[1])[0]
        window = self.trace.budget.merge(to_blame, *self._extent(tree.call))
        for call, seconds in own:
            window.add(call.work.value, seconds)
        self._flush_window()
        return len(members)

    def _flush_window(self, *, last: bool = False) -> None:
        if (window := self.trace.budget.take_window(early=last)) and window.slowest:
            parent_id = self.trace.merged(r.DRIVER_MERGED, window, {})
            self._send_call(CallTree(window.slowest, ()), parent_id, (window.start, window.end))

    def _send_call(
        self, tree: CallTree, parent_id: int | None, within: tuple[float, float] | None = None
    ) -> None:
        call, (start, end) = tree.call, self._extent(tree.call)
        if within:  # Times are rounded to the microsecond, each on its own.
            start = min(max(start, within[0]), within[1])
            end = max(start, min(end, within[1]))
        trial = self._timeline.trials.get(-1 if call.trial is None else call.trial)
        attributes = {
            r.CULPRIT: call.culprit,
            r.TRIAL_ID: trial.id if trial else None,
            r.DECISION: call.decision,
            r.ERROR_TYPE: call.error_type,
        }
        span_id = self.trace.child(
            r.WORK_SPANS[call.work],
            start,
            end,
            present(attributes),
            parent_id=parent_id,
            error=call.error_type,
            links=(trial_root(self._timeline.start.run_id, trial.id),) if trial else (),
        )
        for inner in tree.inside:
            self._send_call(inner, span_id, (start, end))

    def _extent(self, call: e.DriverCall) -> tuple[float, float]:
        return max(self._timeline.start.at, call.at - call.seconds), call.at


def _outcome(timeline: Timeline) -> Attributes:
    """What the search has found, and what that took."""
    attributes: Attributes = {}
    if best := best_of(timeline):
        attributes |= {r.BEST_TRIAL: best.trial.id, r.BEST_VALUE: best.value}
        if best.run_id == timeline.start.run_id and best.seconds is not None:
            attributes[r.BEST_SECONDS] = tidy(best.seconds)
    if goodput := goodput_of(timeline, ()):
        attributes[r.GOODPUT_SHARE] = round(goodput.share, DIGITS)
        attributes |= {r.GOODPUT_SECONDS + use.value: tidy(s) for use, s in goodput.seconds.items()}
    return attributes


def _hotspot_events(steps: Profile, at: float) -> tuple[SpanEvent, ...]:
    return tuple(
        SpanEvent(
            at,
            r.HOTSPOT,
            {
                r.FUNCTION: spot.frame.function,
                r.FILE: spot.frame.file,
                r.LINE: spot.frame.line,
                r.PROFILE_CATEGORY: spot.category.value,
                r.HOTSPOT_SECONDS: round(spot.spent.seconds, DIGITS),
                r.HOTSPOT_SHARE: round(steps.share(spot.spent.seconds), DIGITS),
            },
        )
        for spot in leaders(steps, steps.hotspots())
    )
