"""Tell the inspector what is overdue."""

from otel_tune.inspector.call_monitor import Subject
from otel_tune.inspector.inspector import Brief
from otel_tune.model.events import Call
from otel_tune.probe.sampler import first_post_after
from otel_tune.timeline.phases import Phase
from otel_tune.timeline.timeline import Timeline


def make_brief(timeline: Timeline) -> Brief:
    least, now = timeline.start.stall_after, timeline.now
    subjects = []
    for trial in timeline.holding.values():
        age = now - trial.since
        if not trial.calls or trial.actor is None:
            continue
        # A starting trial is watched at once, for its pid and for the moment that set-up begins.
        is_start = trial.calls[0] is Call.START
        if age < first_post_after(least) and not is_start:
            continue
        phase, start, _ = trial.open_pieces(now)[-1]
        expected = trial.expectation(phase, least)
        overdue_at = start + expected.overdue_after
        # Early enough that silence can be proved by the time it is overdue.
        if is_start or trial.watch or now >= overdue_at - 2 * least or timeline.driver.open_call:
            has_history = expected.usual is not None
            subject = Subject(
                trial.number, trial.actor, trial.since, is_start, overdue_at, has_history
            )
            subjects.append(subject._replace(worker=trial.worker))
    for actor, leaver in timeline.leaving.items():
        if now - leaver.since >= first_post_after(least):
            expected = leaver.trial.expectation(Phase.STOPPING, least)
            overdue_at = leaver.since + expected.overdue_after
            subject = Subject(leaver.trial.number, actor, leaver.since, False, overdue_at, False)
            subjects.append(subject._replace(worker=timeline.reserved_by[actor].worker))
    request = timeline.next_request()
    usage = timeline.cluster.usage
    needed = {name for bundle in request.bundles for name in bundle}
    blocked = (
        bool(timeline.queued and usage and not usage.free_slots)
        and now - timeline.last_trial_event >= first_post_after(least)
        and (not timeline.reserved_by or any(timeline.cluster.least_used.get(n) for n in needed))
    )
    actors = timeline.reserved_by.values() if blocked else ()
    return Brief(
        tuple(subjects),
        request,
        blocked,
        frozenset(actor.group_id for actor in actors),
        frozenset(actor.worker.pid for actor in actors if actor.worker),
    )
