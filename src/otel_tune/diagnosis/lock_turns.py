"""Tell a trial that waits its turn at a busy lock from one that waits for a holder that hangs."""

from otel_tune.diagnosis.profile import blamed_frame
from otel_tune.diagnosis.run import Run
from otel_tune.model.evidence import Stack
from otel_tune.model.profile import Purpose
from otel_tune.timeline.trial import Trial


def waits_its_turn(run: Run, trial: Trial, stack: Stack, since: float) -> bool:
    """File locks are unfair, so one trial can be passed over for long while the others go on."""
    profiles, frame = run.timeline.profiles, blamed_frame(stack)
    if frame is None or not any(key[2] is Purpose.LOCK for key in profiles.totals):
        return False
    at_locks = (blamed_frame(p.stack) for p in profiles.run.places if p.purpose is Purpose.LOCK)
    if not any(each and (each.file, each.line) == (frame.file, frame.line) for each in at_locks):
        return False
    lately = max(since, run.now - run.stall_after * 2)
    others = (each for each in run.timeline.trials.values() if each is not trial)
    return any(each.history.steps and each.since > lately for each in others)
