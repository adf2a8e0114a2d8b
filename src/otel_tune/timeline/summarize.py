"""Sum a timeline up in facts and totals. `restore` is the way back."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import astuple
from itertools import chain

from msgspec.structs import replace

from otel_tune.model import events as e
from otel_tune.model import summary as s
from otel_tune.timeline import crashes, stalls
from otel_tune.timeline.durations import History
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline
from otel_tune.timeline.trial import CallEvidence, Trial

# Of the processes that no longer work for their trials, a summary keeps only the latest.
MAX_LEFT_PROCESSES = 200
MAX_ACTIONS = 10


def summarize(timeline: Timeline, *, whole: bool = False) -> Iterator[s.Entry]:
    """All that lies between `Compacted` and the next event. Unless `whole`, detail is thinned."""
    now = timeline.now
    yield from _standing_facts(timeline)
    yield from _trials(timeline, whole)
    yield from _search(timeline)
    yield from _cluster(timeline)
    yield from _stalls(timeline, whole)
    yield from _actors(timeline)
    for alert in timeline.alerts.values():
        last = None if alert.last == alert.first else alert.last
        yield s.AlertSummary(now, alert.first, last, alert.cleared_at, alert.results_read)
    yield from _trees(timeline, whole)
    yield from _profiles(timeline)
    yield from _actions(timeline, whole)
    yield _driver(timeline)
    idle = timeline.idle
    by_cause = {cause.value: s.IdleTotal(*astuple(each)) for cause, each in idle.by_cause.items()}
    yield s.IdleSummary(
        now,
        by_cause,
        idle.driver_alone,
        idle.capacity_seconds,
        idle.driver_ahead,
        idle.driver_behind,
    )
    yield _run(timeline)
    if timeline.is_over:
        yield e.RunEnded(now, timeline.status, timeline.failure)


def _standing_facts(timeline: Timeline) -> Iterator[e.Event]:
    """Facts about the whole run that an ordinary event states whole."""
    now, cluster = timeline.now, timeline.cluster
    if timeline.previous_run_id:
        yield e.RunResumes(now, timeline.previous_run_id)
    if timeline.search_finished:
        yield e.SearchFinished(now)
    yield from timeline.scheduler_keys.values()
    yield from _clock_shifts(timeline)
    yield timeline.own_cost
    yield e.HoldersSeen(now, cluster.holders)
    yield from cluster.latencies
    yield from filter(None, (cluster.first_spill, cluster.last_spill))


def _clock_shifts(timeline: Timeline) -> Iterator[e.ClockShifted]:
    """Each keeps its time, by which spans are put on the wall clock. The oldest are summed."""
    kept = timeline.clock_shifts
    if len(kept) == kept.maxlen:
        suspended = timeline.suspended_seconds - sum(x.seconds for x in kept if x.suspended)
        otherwise = timeline.wall_clock_ahead - suspended - sum(x.seconds for x in kept)
        yield e.ClockShifted(kept[0].at, suspended, suspended=True)
        yield e.ClockShifted(kept[0].at, otherwise)
    yield from kept


def _actions(timeline: Timeline, whole: bool) -> Iterator[s.ActionsSummary]:
    """Only the last keeps its stacks, which are most of its size."""
    actions = timeline.actions
    if actions.latest:
        *earlier, last = list(actions.latest)[-MAX_ACTIONS:]
        thinned = (*(replace(acted, stacks=()) for acted in earlier), last)
        latest = tuple(actions.latest) if whole else thinned
        counts = {action.value: count for action, count in actions.counts.items()}
        yield s.ActionsSummary(timeline.now, latest, counts, actions.streak)


def _cluster(timeline: Timeline) -> Iterator[s.Entry]:
    now, cluster = timeline.now, timeline.cluster
    yield s.ClusterSummary(
        now,
        e.NodesSeen(cluster.changed_at, tuple(cluster.nodes.values()), cluster.autoscaling),
        cluster.joined,
        cluster.nodes_lost,
        tuple(cluster.lost),
        cluster.usage,
        tuple(since for _, since in cluster.unplaced()),
        cluster.min_used,
        cluster.used_beyond,
    )
    for room, series in cluster.headroom.items():
        samples = tuple((at, left.free, left.total) for at, left in series.samples)
        yield s.HeadroomSummary(now, *room, samples, series.seen)


def _trials(timeline: Timeline, whole: bool) -> Iterator[s.TrialSummary]:
    now = timeline.now
    kept = {n: crashes.thinned(trial.crashes, now) for n, trial in timeline.crashed.items()}
    # Tracebacks would be most of the summary, and a finding shows only the latest of its kind.
    latest: dict[Hashable, s.Crash] = {}
    for crash in sorted(chain(*kept.values()), key=lambda crash: -crash.at):
        latest.setdefault(crashes.likeness(crash), crash)
    traced = set(latest.values())
    for number, trial in timeline.trials.items():
        own = (c if c in traced else crashes.without_traceback(c) for c in kept.get(number, ()))
        yield _trial(trial, now, tuple(trial.crashes if whole else own))


def _trial(trial: Trial, now: float, crashes: tuple[s.Crash, ...]) -> s.TrialSummary:
    latest = (trial.config, trial.status, trial.iterations, trial.request)
    return s.TrialSummary(
        now,
        e.TrialAdded(trial.added_at, trial.number, trial.id, *latest),
        trial.status_since,
        trial.requested_at,
        trial.ended_at,
        trial.objective,
        trial.checkpoint_bytes,
        trial.pauses,
        trial.resuming,
        trial.attempt,
        {phase.value: spent for phase, spent in trial.closed_seconds.items() if spent},
        _finished(trial.history),
        trial.phase.value,
        trial.since,
        tuple(trial.calls),
        _evidence(trial.evidence),
        crashes,
        _evidence(trial.last_evidence),
        tuple(round(seconds, 6) for seconds in trial.pace.blocks),
        trial.pace.steps,
    )


def _search(timeline: Timeline) -> Iterator[s.SearchSummary]:
    for number, trial in timeline.trials.items():
        redoing = trial.redoing.summary() if trial.redoing else None
        ending = (trial.stopped_by_scheduler, trial.scheduler_time, trial.was_cut_off)
        facts = (dict(trial.streaks), redoing, *ending)
        if trial.curve.reports or any(facts):
            yield s.SearchSummary(timeline.now, number, trial.curve.summary(), *facts)


def _stalls(timeline: Timeline, whole: bool) -> Iterator[s.StallsSummary]:
    """Those that ended alike in one place share the latest alert, since each holds a stack."""
    alerts: dict[Hashable, e.Alerted] = {}
    rows: dict[Hashable, list[s.TrialStall]] = {}
    for number, trial in timeline.trials.items():
        for stall in trial.stalls if whole else stalls.thinned(trial.stalls):
            alerted = stall.alert
            when = alerted.at if whole or stall.ended is None else None
            group = (alerted.key, alerted.severity, stall.recovered, when)
            alerts[group] = max(alerted, alerts.get(group, alerted), key=lambda alert: alert.at)
            rows.setdefault(group, []).append(
                s.TrialStall(
                    number,
                    stall.since,
                    stall.ended,
                    stall.recovered,
                    stall.times,
                    stall.other_seconds,
                )
            )
    for alert, own in zip(alerts.values(), rows.values(), strict=True):
        yield s.StallsSummary(timeline.now, alert, tuple(own))


def _actors(timeline: Timeline) -> Iterator[s.Entry]:
    now, actors = timeline.now, timeline.actors
    ended = set(actors.ended)
    for number in [*actors.ended, *(number for number in actors if number not in ended)]:
        actor, stopping = actors[number], timeline.leaving.get(number)
        yield s.ActorSummary(
            now,
            number,
            actor.resources,
            actor.group_id,
            actor.worker,
            tuple(actor.trials),
            actor.last_trial,
            actor.stays,
            tuple(actor.samples.samples),
            actor.samples.seen,
            number in ended,
            stopping.since if stopping else None,
            _evidence(stopping.evidence if stopping else None),
        )
    for twelfths, band in actors.core_bands.items():
        yield s.CoreUseSummary(now, twelfths, band.use, tuple(band.trials))


def _trees(timeline: Timeline, whole: bool) -> Iterator[s.Entry]:
    now, trees = timeline.now, timeline.trees
    left = list(trees.left)
    first_kept = 0 if whole else -MAX_LEFT_PROCESSES
    for member in (*left[first_kept:], *trees.active.values()):
        calls = s.Durations(*astuple(member.calls))
        seen = (member.sample, member.sampled_at, member.silent_since, member.inspection)
        yield s.MemberSummary(now, member.process, member.left_at, calls, *seen)
    dropped = (member.process.trial for member in left[:first_kept])
    forgotten = trees.forgotten + Counter(trial for trial in dropped if trial is not None)
    if trees.by_trial or forgotten or trees.strays or trees.stray_counts.samples:
        yield s.TreesSummary(
            now,
            {role.value: seconds for role, seconds in trees.cpu_seconds.items()},
            trees.peak_held,
            tuple(
                (n, trial.nested_held) for n, trial in timeline.trials.items() if trial.nested_held
            ),
            tuple(forgotten.items()),
            trees.strays,
            tuple(trees.stray_counts.samples),
            trees.stray_counts.seen,
        )


def _profiles(timeline: Timeline) -> Iterator[s.Entry]:
    now, profiles = timeline.now, timeline.profiles
    bare = (number for number in profiles.by_trial if number not in profiles.with_stacks)
    for number in (*bare, *profiles.with_stacks):
        packed = profiles.by_trial[number].pack()
        yield s.TrialProfileSummary(now, number, packed, number in profiles.with_stacks)
    if profiles.run.places or profiles.run.sections or profiles.heavy_trials:
        heavy = dict(profiles.heavy_results)
        yield s.ProfileSummary(now, profiles.run.pack(), heavy, profiles.heavy_trials)


def _driver(timeline: Timeline) -> s.DriverSummary:
    driver = timeline.driver
    return s.DriverSummary(
        timeline.now,
        tuple(s.CulpritTotal(*astuple(culprit)) for culprit in driver.culprits.values()),
        driver.waited,
        driver.busy_share,
        driver.last_heartbeat,
        driver.open_call,
        driver.stack_unchanged_since,
        tuple(timeline.driver_samples.samples),
        timeline.driver_samples.seen,
    )


def _run(timeline: Timeline) -> s.RunSummary:
    totals = timeline.totals
    phases = {
        phase.value: s.PhaseTotal(
            totals.seconds[phase],
            totals.resume_seconds[phase],
            totals.checkpoints[phase],
            totals.checkpoint_bytes.get(phase, 0),
        )
        for phase in Phase
    }
    return s.RunSummary(
        timeline.now,
        phases,
        _finished(timeline.history),
        timeline.history.longest_extra,
        timeline.history.standstills,
        totals.results_read,
        timeline.pauses,
        timeline.peak_concurrency,
        timeline.peak_paused,
        timeline.last_trial_event,
        tuple(timeline.queued),
        tuple(timeline.holding),
        tuple(timeline.crashed),
    )


def _finished(history: History) -> s.FinishedCalls:
    first = history.first_steps
    by_phase = {
        phase.value: s.Durations(pace.count, pace.total, pace.longest)
        for phase, pace in history.by_phase.items()
        if pace.count
    }
    return s.FinishedCalls(by_phase, s.Durations(first.count, first.total, first.longest))


def _evidence(evidence: CallEvidence | None) -> s.Evidence | None:
    if evidence is None:
        return None
    return s.Evidence(
        evidence.sample,
        evidence.seen_at,
        evidence.silent_since,
        evidence.inspection,
        evidence.results_read_at_finish,
    )
