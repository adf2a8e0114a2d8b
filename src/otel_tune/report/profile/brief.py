"""Where the steps' time went, in the few words that a verdict or a summary has room for."""

from collections.abc import Iterator
from typing import NamedTuple

from otel_tune.diagnosis.finding import locate
from otel_tune.diagnosis.profile import Profile
from otel_tune.model.profile import Scope
from otel_tune.report.profile import wording
from otel_tune.report.profile.subject import Subject
from otel_tune.util.text import percent

# With a wait for other processes to explain, their places need the room.
MAX_PLACES_OF_A_WAITER = 2


class TopPlace(NamedTuple):
    share: str
    category: str
    location: str


class Part(NamedTuple):
    """One scope's time."""

    scope: Scope
    heading: str
    places: list[TopPlace]


class Brief(NamedTuple):
    parts: list[Part]
    notes: list[str]


def brief(subject: Subject, limit: int) -> Brief:
    """Empty for a run with no profile, or no step."""
    own, scope = subject.own, subject.waited_for
    if not _can_tell(subject):
        return Brief([], [])
    if not own.has_enough_samples:
        return Brief([], [f"There are {wording.too_few(own)} to say where the steps' time went."])
    own_places = top_places(own, min(limit, MAX_PLACES_OF_A_WAITER) if scope else limit)
    parts = [Part(Scope.TRIAL, f"Steps were {wording.split(own, 3)}", own_places)]
    if scope:
        theirs = subject.profile(scope)
        heading = f"They waited for {wording.SCOPES[scope]}, whose time was "
        parts.append(Part(scope, heading + wording.split(theirs, 3), top_places(theirs, limit)))
    notes = [wording.coverage_note(subject)] * subject.is_partly_covered
    return Brief(parts, notes + [wording.ACCELERATOR] * subject.uses_accelerator)


def brief_lines(subject: Subject, limit: int) -> Iterator[str]:
    parts, notes = brief(subject, limit)
    for part in parts:
        yield f"  {part.heading}.{' Top places:' * bool(part.places)}"
        yield from wording.columns(part.places, "><<")
    yield from (f"  {note}" for note in notes)


def inside_steps(subject: Subject) -> str:
    """What follows `... was spent in steps` in a sentence, if anything is known."""
    profile, scope = subject.own, subject.waited_for
    if not _can_tell(subject):
        return ""
    if not profile.has_enough_samples:
        return f", with {wording.too_few(profile)} to say on what"
    opening = "which were"
    if scope in (Scope.RANKS, Scope.WORKERS):
        profile = subject.profile(scope)
        opening = f"mostly waiting for {wording.SCOPES[scope]}, whose time was"
    places = "".join(f", with {top.share} in {top.location}" for top in top_places(profile, 1))
    limits = [f"the samples cover {percent(subject.coverage)} of it"] * subject.is_partly_covered
    limits += ["accelerator time shows only where Python waits for it"] * subject.uses_accelerator
    but = f"; {', and '.join(limits)}" * bool(limits)
    return f", {opening} {wording.split(profile, 2)}{places}{but}"


def top_places(profile: Profile, limit: int) -> list[TopPlace]:
    return [
        TopPlace(percent(share), wording.category_name(spot.category), locate(spot.frame))
        for spot in profile.hotspots_by_category()[:limit]
        if (share := profile.share(spot.spent.seconds)) >= wording.MIN_SHARE
    ]


def _can_tell(subject: Subject) -> bool:
    return bool(subject.own.places or (subject.tally.places and subject.steps))
