"""The `profile` of the JSON report. Scripts depend on its keys: add freely, never rename."""

from typing import Annotated

from msgspec import Struct

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.profile import Category, Scope, Stage
from otel_tune.report.profile.subject import Subject

# By own time, so many take in every function that has 1% to itself.
TOP_FUNCTIONS = 100
TOP_FUNCTIONS_OF_A_SCOPE = 10
# A function of the user's with this share is listed, however many of libraries' outrank it.
USERS_SHARE = 0.005

Categories = Annotated[dict[Category, float], "Seconds, largest first. One with none is left out."]


class FunctionJson(Struct):
    function: Annotated[str, "Its name, after its class's where that is known."]
    file: Annotated[str, "Its path where it ran."]
    line: Annotated[int, "The one at which it spent most."]
    seconds: Annotated[float, "With its callees. Functions are sorted by this."]
    self_seconds: Annotated[float, "Without its callees in Python."]


class StageJson(Struct):
    stage: Annotated[Stage, "Of the threads that run trials' code. It is never `any`."]
    samples: Annotated[int, "How many were taken in it."]
    seconds: Annotated[float, "The time that they stand for."]
    categories: Categories


class ScopeJson(Struct):
    scope: Annotated[Scope, "Whose threads these are. It is never `trial`."]
    samples: Annotated[int, "In steps, for `threads` and `children`. At any time, for the others."]
    seconds: Annotated[float, "Summed over threads. Never add it to `profile.seconds`."]
    categories: Categories
    functions: Annotated[list[FunctionJson], "As `profile.functions`, with limits of 10."]


class ProfileJson(Struct):
    samples: Annotated[int, "Of the threads that run trials' code, in steps."]
    seconds: Annotated[float, "The wall time that they stand for. Divide by this for a share."]
    margin: Annotated[float, "How far off a share may be: 0.03 is 3 points."]
    enough_samples: Annotated[bool, "The margin is at most 0.1."]
    running_seconds: Annotated[float, "On a core."]
    core_wait_seconds: Annotated[float, "Ready to run, and waiting for a core."]
    blocked_seconds: Annotated[float, "The rest."]
    uses_accelerator: Annotated[bool, "Then a device's time shows where the host waits for it."]
    categories: Categories
    functions: list[FunctionJson]
    stages: list[StageJson]
    scopes: list[ScopeJson]


def profile_json(subject: Subject) -> ProfileJson | None:
    if not subject.tally.places:
        return None
    own = subject.own
    return ProfileJson(
        *_size(own),
        margin=round(own.margin, 4),
        enough_samples=own.has_enough_samples,
        running_seconds=round(own.total.running, 3),
        core_wait_seconds=round(own.total.waited_for_core, 3),
        blocked_seconds=round(own.total.blocked, 3),
        uses_accelerator=subject.uses_accelerator,
        categories=categories_json(own),
        functions=_functions(own, TOP_FUNCTIONS),
        stages=[
            StageJson(stage, *_size(part), categories_json(part))
            for stage, part in subject.stages().items()
        ],
        scopes=[
            ScopeJson(
                scope,
                *_size(part),
                categories_json(part),
                _functions(part, TOP_FUNCTIONS_OF_A_SCOPE),
            )
            for scope, part in subject.other_scopes().items()
        ],
    )


def categories_json(profile: Profile) -> dict[Category, float]:
    return {category: round(seconds, 3) for category, seconds in profile.categories().items()}


def _size(profile: Profile) -> tuple[int, float]:
    return profile.total.samples, round(profile.total.seconds, 3)


def _functions(profile: Profile, top: int) -> list[FunctionJson]:
    rows = profile.functions()
    users = [row for row in rows if row.is_users]
    kept = {
        *rows[:top],
        *users[:top],
        *sorted(rows, key=lambda row: -round(row.self_seconds, 6))[:top],
    }
    kept.update(row for row in users if profile.share(row.spent.seconds) >= USERS_SHARE)
    return [
        FunctionJson(
            row.function,
            row.file,
            row.line,
            round(row.spent.seconds, 3),
            round(row.self_seconds, 3),
        )
        for row in rows
        if row in kept
    ]
