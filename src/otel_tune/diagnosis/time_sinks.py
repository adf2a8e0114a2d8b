"""Measure what trials spend on one purpose, for the rules that read the profile."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from otel_tune.diagnosis.finding import locate
from otel_tune.diagnosis.profile import ENOUGH_SAMPLES, Hotspot, Profile, total_of
from otel_tune.diagnosis.progress import progress_of
from otel_tune.diagnosis.run import NOTE_SHARE, Run
from otel_tune.diagnosis.standstill import Cause
from otel_tune.model.evidence import Frame, Stack
from otel_tune.model.profile import TRAINING, Purpose, Scope, Stage
from otel_tune.timeline.trial import Trial

# Of a stack that a finding shows: the user's frames, and so many of the library's below them.
LIBRARY_FRAMES = 2

Counts = Callable[[Stage, Purpose], bool]


class TimeSink(NamedTuple):
    seconds: float
    """Trial-seconds."""
    share: float
    """Of the trials' steps."""
    trials: tuple[str, ...]
    """Those that spent a real share of their time on it, worst first."""
    profile: Profile


def time_sink(
    run: Run,
    counts: Counts,
    scope: Scope = Scope.TRIAL,
    counts_in: Callable[[Trial], Counts] | None = None,
) -> TimeSink | None:
    """None if it is too little to grade. `counts_in` narrows `counts` for each trial."""
    profiles = run.timeline.profiles
    in_scope = {key[1:]: spent for key, spent in profiles.totals.items() if key[0] is scope}
    at_most = total_of(spent for key, spent in in_scope.items() if counts(*key))
    if total_of(in_scope.values()).samples < ENOUGH_SAMPLES:
        return None
    if run.grade(at_most.seconds / run.concurrency) is None:
        return None
    spent_by: list[tuple[float, float, str]] = []
    for number, tally in profiles.by_trial.items():
        if has_stood_still(run, trial := run.timeline.trials[number]):
            continue
        own_counts, sunk, whole, in_steps = counts_in(trial) if counts_in else counts, 0.0, 0.0, 0.0
        for (own_scope, stage, purpose, _), spent in tally.places.items():
            in_steps += spent.seconds * (own_scope is Scope.TRIAL and stage in TRAINING)
            if own_scope is scope:
                sunk += spent.seconds * (is_sunk := own_counts(stage, purpose))
                whole += spent.seconds * (is_sunk or stage in (*TRAINING, Stage.ANY))
        # Ranks run side by side, so their seconds are scaled to the trial's.
        scale = 1.0 if scope is Scope.TRIAL else min(1.0, in_steps / (whole or 1.0))
        spent_by.append((sunk * scale, whole * scale, trial.id))
    seconds, whole = sum(row[0] for row in spent_by), sum(row[1] for row in spent_by)
    if run.grade(seconds / run.concurrency) is None:
        return None
    affected = (id_ for sunk, own, id_ in sorted(spent_by)[::-1] if sunk > NOTE_SHARE * own)
    profile = Profile.of(profiles.run, scope, list(Stage)).where(lambda p: counts(*p[1:3]))
    return TimeSink(seconds, seconds / whole, tuple(affected), profile)


def has_stood_still(run: Run, trial: Trial) -> bool:
    """Then its time is a standstill's, and tells nothing of what its steps cost."""
    evidence = trial.evidence or trial.last_evidence
    if trial.stalls or evidence is None:
        return any(stall.alert.details.get("cause") != Cause.BUSY_LOCK for stall in trial.stalls)
    progress = progress_of(evidence.sample)
    return max(progress.still_for, progress.spinning_for) >= run.stall_after


def heaviest(profile: Profile) -> Hotspot | None:
    return next(iter(profile.hotspots()), None)


def where(profile: Profile, spot: Hotspot | None) -> str:
    """`, mostly in load (train.py:12)`, or nothing."""
    if spot is None:
        return ""
    share = profile.share(spot.spent.seconds)
    how_much = "" if share >= 0.9 else "mostly " if share > 0.5 else "more than anywhere else "
    return f", {how_much}in {locate(spot.frame)}"


def stack_to_show(spot: Hotspot | None) -> Stack:
    if spot is None:
        return ()
    stack = tuple(frame for frame in spot.stack if frame.file)
    below = stack[stack.index(spot.frame) + 1 :][:LIBRARY_FRAMES]
    return (*_users_and_last(stack[: stack.index(spot.frame) + 1]), *below)


def _users_and_last(stack: Stack) -> Iterable[Frame]:
    return (frame for frame in stack if frame.is_users or frame is stack[-1])
