"""Bring a new timeline to the state that a summary describes."""

from bisect import insort
from collections.abc import Callable
from typing import Any

from otel_tune.model import summary as s
from otel_tune.model.events import Action
from otel_tune.model.evidence import Headroom
from otel_tune.model.nested import Role
from otel_tune.timeline.actors import Actor, CoreBand
from otel_tune.timeline.cluster import HeadroomKey
from otel_tune.timeline.driver import Culprit
from otel_tune.timeline.durations import DurationStats, History
from otel_tune.timeline.idle import Cause, IdleTime
from otel_tune.timeline.pace import Pace
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.redoing import Redoing
from otel_tune.timeline.stalls import Stall
from otel_tune.timeline.timeline import Alert, StoppingActor, Timeline
from otel_tune.timeline.trees import Member
from otel_tune.timeline.trial import CallEvidence


def restore(timeline: Timeline, line: s.Summary) -> None:
    _RESTORERS[type(line)](timeline, line)


def _compacted(timeline: Timeline, opening: s.Compacted) -> None:
    timeline.reset()
    timeline.now, timeline.compacted = opening.at, opening


def _trial(timeline: Timeline, summary: s.TrialSummary) -> None:
    trial = timeline.new_trial(summary.added)
    trial.status_since = summary.status_since
    trial.requested_at = summary.requested_at
    trial.ended_at = summary.ended_at
    trial.objective = summary.objective
    trial.checkpoint_bytes = summary.checkpoint_bytes
    trial.pauses, trial.resuming = summary.pauses, summary.resuming
    trial.attempt = summary.attempt
    trial.closed_seconds |= {Phase(name): spent for name, spent in summary.seconds.items()}
    _fill(trial.history, summary.finished)
    trial.phase, trial.since = Phase(summary.phase), summary.since
    trial.calls = list(summary.open_calls)
    trial.evidence, trial.last_evidence = (
        _call_evidence(summary.evidence),
        _call_evidence(summary.last_evidence),
    )
    trial.crashes = list(summary.crashes)
    trial.pace = Pace(summary.pace, summary.paced_steps)
    timeline.admit(trial, summary.at)


def _search(timeline: Timeline, summary: s.SearchSummary) -> None:
    trial = timeline.trials[summary.trial]
    trial.curve.resume(summary.curve)
    trial.streaks.update(summary.streaks)
    trial.redoing = Redoing.resume(summary.redoing) if summary.redoing else None
    trial.stopped_by_scheduler = summary.stopped_by_scheduler
    trial.scheduler_time, trial.was_cut_off = summary.scheduler_time, summary.was_cut_off


def _stalls(timeline: Timeline, summary: s.StallsSummary) -> None:
    for trial, since, ended, recovered, times, other_seconds in summary.stalls:
        stall = Stall(summary.alert, since, ended, recovered, times, other_seconds)
        insort(timeline.trials[trial].stalls, stall, key=_open_one_last)


def _open_one_last(stall: Stall) -> tuple[bool, float]:
    return stall.ended is None, stall.since


def _alert(timeline: Timeline, summary: s.AlertSummary) -> None:
    first, last = summary.first, summary.last or summary.first
    timeline.alerts[first.key] = Alert(first, last, summary.cleared_at, summary.results_read)


def _actions(timeline: Timeline, summary: s.ActionsSummary) -> None:
    actions = timeline.actions
    actions.latest.extend(summary.latest)
    actions.counts.update({action: summary.counts.get(action, 0) for action in Action})
    actions.streak = summary.streak


def _actor(timeline: Timeline, summary: s.ActorSummary) -> None:
    actor = timeline.actors[summary.actor] = Actor(
        summary.resources,
        summary.group_id,
        dict.fromkeys(summary.trials),
        summary.last_trial,
        summary.stays,
        summary.worker,
    )
    actor.samples.resume(summary.samples, summary.samples_taken)
    if summary.has_ended:
        timeline.actors.ended.append(summary.actor)
    else:
        timeline.reserved_by[summary.actor] = actor
    if summary.dismissed_at is not None:
        timeline.leaving[summary.actor] = StoppingActor(
            timeline.by_id[actor.last_trial], summary.dismissed_at, _call_evidence(summary.teardown)
        )


def _core_use(timeline: Timeline, summary: s.CoreUseSummary) -> None:
    band = CoreBand(summary.use, dict.fromkeys(summary.trials))
    timeline.actors.core_bands[summary.twelfths] = band


def _headroom(timeline: Timeline, summary: s.HeadroomSummary) -> None:
    host, resource, place, samples = summary.host, summary.resource, summary.place, summary.samples
    timeline.cluster.series_of(HeadroomKey(host, resource, place)).resume(
        [(at, Headroom(resource, place, free, total)) for at, free, total in samples],
        summary.samples_taken,
    )


def _cluster(timeline: Timeline, summary: s.ClusterSummary) -> None:
    cluster = timeline.cluster
    cluster.nodes_seen(summary.nodes)
    cluster.changed_at = summary.nodes.at
    cluster.joined, cluster.nodes_lost = summary.nodes_joined, summary.nodes_lost
    cluster.lost = list(summary.lost)
    cluster.min_used, cluster.used_beyond = summary.min_used, summary.used_beyond
    if summary.usage:
        cluster.resume_usage(summary.usage, summary.demand_since)


def _member(timeline: Timeline, summary: s.MemberSummary) -> None:
    seen = (summary.sample, summary.sampled_at, summary.silent_since, summary.inspection)
    member = Member(summary.process, summary.left_at, DurationStats(*summary.calls), *seen)
    timeline.trees.add(member)
    if summary.left_at is None:
        timeline.trees.join(member)


def _trees(timeline: Timeline, summary: s.TreesSummary) -> None:
    trees = timeline.trees
    trees.cpu_seconds |= {Role(role): seconds for role, seconds in summary.cpu_seconds.items()}
    trees.peak_held, trees.strays = summary.peak_held, summary.strays
    trees.forgotten.update(dict(summary.forgotten))
    trees.stray_counts.resume(summary.stray_counts, summary.strays_counted)
    for trial, held in summary.held:
        timeline.trials[trial].nested_held = held


def _trial_profile(timeline: Timeline, summary: s.TrialProfileSummary) -> None:
    profiles, trial = timeline.profiles, timeline.trials[summary.trial]
    profiles.add_to_trial(trial.number, trial.id, summary.profile, timeline.trials)
    if not summary.has_stacks:
        profiles.with_stacks.pop(trial.number, None)


def _profile(timeline: Timeline, summary: s.ProfileSummary) -> None:
    profiles = timeline.profiles
    profiles.add_to_run(summary.profile)
    profiles.heavy_results.update(summary.heavy_results)
    profiles.heavy_trials = summary.heavy_trials


def _driver(timeline: Timeline, summary: s.DriverSummary) -> None:
    driver = timeline.driver
    driver.culprits = {row.name: Culprit(*row) for row in summary.culprits}
    driver.waited, driver.busy_share = summary.waited, summary.busy_share
    driver.last_heartbeat = summary.last_heartbeat
    driver.open_call = summary.open_call
    driver.stack_unchanged_since = summary.stack_unchanged_since
    timeline.driver_samples.resume(summary.samples, summary.samples_taken)


def _idle(timeline: Timeline, summary: s.IdleSummary) -> None:
    idle = timeline.idle
    idle.by_cause |= {Cause(name): IdleTime(*row) for name, row in summary.by_cause.items()}
    idle.driver_alone, idle.capacity_seconds = summary.driver_alone, summary.capacity_seconds
    idle.driver_ahead, idle.driver_behind = summary.driver_ahead, summary.driver_behind


def _run(timeline: Timeline, summary: s.RunSummary) -> None:
    totals, trials = timeline.totals, timeline.trials
    for name, total in summary.phases.items():
        phase = Phase(name)
        totals.seconds[phase], totals.resume_seconds[phase] = total.seconds, total.resume_seconds
        if total.checkpoints:
            totals.checkpoints[phase] = total.checkpoints
            totals.checkpoint_bytes[phase] = total.checkpoint_bytes
    totals.results_read = summary.results_read
    _fill(timeline.history, summary.finished)
    timeline.history.longest_extra = summary.longest_extra
    timeline.history.standstills = summary.long_standstills
    timeline.pauses = summary.pauses
    timeline.peak_concurrency, timeline.peak_paused = summary.peak_concurrency, summary.peak_paused
    timeline.last_trial_event = summary.last_trial_event
    timeline.queued = {number: trials[number] for number in summary.queued}
    timeline.holding = {number: trials[number] for number in summary.holding}
    timeline.crashed = {number: trials[number] for number in summary.crashed}


def _fill(history: History, finished: s.FinishedCalls) -> None:
    history.first_steps = DurationStats(*finished.first_steps)
    history.by_phase |= {
        Phase(name): DurationStats(*row) for name, row in finished.by_phase.items()
    }


def _call_evidence(evidence: s.Evidence | None) -> CallEvidence | None:
    return CallEvidence(*evidence) if evidence else None


_RESTORERS: dict[type, Callable[[Timeline, Any], None]] = {
    s.Compacted: _compacted,
    s.TrialSummary: _trial,
    s.SearchSummary: _search,
    s.StallsSummary: _stalls,
    s.AlertSummary: _alert,
    s.ActorSummary: _actor,
    s.CoreUseSummary: _core_use,
    s.HeadroomSummary: _headroom,
    s.ClusterSummary: _cluster,
    s.DriverSummary: _driver,
    s.IdleSummary: _idle,
    s.MemberSummary: _member,
    s.TreesSummary: _trees,
    s.TrialProfileSummary: _trial_profile,
    s.ProfileSummary: _profile,
    s.ActionsSummary: _actions,
    s.RunSummary: _run,
}
