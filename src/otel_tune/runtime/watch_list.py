"""Tell the inspector what is overdue."""

from otel_tune.inspector.call_monitor import WatchedCall
from otel_tune.inspector.inspector import WatchList
from otel_tune.model.events import Call
from otel_tune.probe.sampler import first_post_after
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline


def make_watch_list(timeline: Timeline) -> WatchList:
    stall_after, now = timeline.start.stall_after, timeline.now
    calls = []
    for trial in timeline.holding.values():
        age = now - trial.since
        if not trial.calls or trial.actor is None:
            continue
        # A starting trial is watched at once, for its pid and for the moment that set-up begins.
        is_start = trial.calls[0] is Call.START
        if age < first_post_after(stall_after) and not is_start:
            continue
        phase, start, _ = trial.open_pieces(now)[-1]
        expected = trial.expectation(phase, stall_after)
        overdue_at = start + expected.overdue_after
        # Early enough that silence can be proved by the time it is overdue.
        if (
            is_start
            or trial.evidence
            or now >= overdue_at - 2 * stall_after
            or timeline.driver.open_call
        ):
            has_history = expected.usual is not None
            call = WatchedCall(
                trial.number, trial.actor, trial.since, is_start, overdue_at, has_history
            )
            calls.append(call._replace(worker=trial.worker))
    for actor, stopping in timeline.leaving.items():
        if now - stopping.since >= first_post_after(stall_after):
            expected = stopping.trial.expectation(Phase.STOPPING, stall_after)
            overdue_at = stopping.since + expected.overdue_after
            call = WatchedCall(
                stopping.trial.number, actor, stopping.since, False, overdue_at, False
            )
            calls.append(call._replace(worker=timeline.reserved_by[actor].worker))
    request = timeline.next_request()
    usage = timeline.cluster.usage
    needed = {name for bundle in request.bundles for name in bundle}
    blocked = (
        bool(timeline.queued and usage and not usage.free_slots)
        and now - timeline.last_trial_event >= first_post_after(stall_after)
        and (not timeline.reserved_by or any(timeline.cluster.min_used.get(n) for n in needed))
    )
    actors = timeline.reserved_by.values() if blocked else ()
    return WatchList(
        tuple(calls),
        request,
        blocked,
        _groups(timeline),
        frozenset(actor.worker.pid for actor in actors if actor.worker),
    )


def _groups(timeline: Timeline) -> dict[str, int | None]:
    served = {trial.actor: trial.number for trial in timeline.holding.values()}
    actors = timeline.reserved_by.items()
    return {actor.group_id: served.get(number) for number, actor in actors if actor.group_id}
