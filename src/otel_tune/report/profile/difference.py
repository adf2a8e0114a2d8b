"""What differs between two profiles by more than chance would make it."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from otel_tune.diagnosis.finding import locate
from otel_tune.diagnosis.profile import Function, Profile
from otel_tune.model.evidence import Frame
from otel_tune.model.profile import Scope, Spent
from otel_tune.model.tally import NOTHING, Place
from otel_tune.report.profile.subject import Subject
from otel_tune.report.profile.wording import MIN_SHARE, category_name
from otel_tune.timeline.phases import Phase

# Two runs of one script differ by about this much.
NOISE = 0.05
# Dozens of rows are tested at once, so at the usual two, some would pass by chance.
STANDARD_ERRORS = 3.0


class Amount(NamedTuple):
    """What one side spent on something."""

    share: float
    step: float
    """The seconds that a share of 1 stands for in each step."""
    samples: int | None
    """Of the whole profile. None if the time is exact."""

    @property
    def per_step(self) -> float:
        return self.share * self.step

    @property
    def error(self) -> float:
        """Agresti and Coull's standard error, which is not 0 for what was never sampled."""
        if self.samples is None:
            return 0.0
        count = self.samples + 4
        share = (min(1.0, self.share) * self.samples + 2) / count
        return self.step * math.sqrt(share * (1 - share) / count)


class Difference(NamedTuple):
    name: str
    a: Amount
    b: Amount

    @property
    def change(self) -> float:
        return self.b.per_step - self.a.per_step

    @property
    def is_real(self) -> bool:
        a, b = self.a, self.b
        return abs(self.change) > max(
            STANDARD_ERRORS * math.hypot(a.error, b.error),
            NOISE * max(a.per_step, b.per_step),
            MIN_SHARE * max(a.step, b.step),
        )


class Sampled(NamedTuple):
    """One side's profile of one scope."""

    profile: Profile
    step: float

    @classmethod
    def of(cls, subject: Subject, scope: Scope) -> "Sampled":
        """The steps' length is exact, so a profile of only some of them is scaled up to it."""
        profile = subject.profile(scope)
        threads = profile.total.seconds / subject.own.total.seconds
        return cls(profile, threads * mean_step(subject))

    def amount(self, seconds: float) -> Amount:
        return Amount(self.profile.share(seconds), self.step, self.profile.total.samples)


def mean_step(subject: Subject) -> float:
    return subject.seconds[Phase.TRAINING] / subject.steps


def by_category(a: Sampled, b: Sampled) -> list[Difference]:
    old, new = a.profile.categories(), b.profile.categories()
    return [
        Difference(category_name(key), a.amount(old.get(key, 0.0)), b.amount(new.get(key, 0.0)))
        for key in old | new
    ]


def by_section(a: Subject, b: Subject) -> list[Difference]:
    def amount(subject: Subject, name: str) -> Amount:
        share = subject.tally.sections.get(name, 0.0) / subject.seconds[Phase.TRAINING]
        return Amount(share, mean_step(subject), None)

    names = a.tally.sections | b.tally.sections
    return [Difference(name, amount(a, name), amount(b, name)) for name in names]


def by_function(a: Sampled, b: Sampled) -> Iterator[Difference]:
    """The real ones, callees included. A library's function counts if its own time changed too."""
    old, new = _matched(_functions(a.profile), _functions(b.profile))
    for key, row in (old | new).items():
        absent = row._replace(spent=NOTHING, self_seconds=0.0)
        was, now = old.get(key, absent), new.get(key, absent)
        name = locate(Frame(*row[:4]))
        whole = Difference(name, a.amount(was.spent.seconds), b.amount(now.spent.seconds))
        own = Difference(name, a.amount(was.self_seconds), b.amount(now.self_seconds))
        if whole.is_real and (row.is_users or own.is_real):
            yield whole


def _functions(profile: Profile) -> list[Function]:
    """With files cut to what two machines, or two copies of a working directory, have in common."""
    frames = {frame for place in profile.places for frame in place.stack}
    short = {frame: frame._replace(file=_portable(frame.file)) for frame in frames}
    places: dict[Place, Spent] = {}
    for place, spent in profile.places.items():
        moved = place._replace(stack=tuple(short[frame] for frame in place.stack))
        places[moved] = places.get(moved, NOTHING).plus(spent)
    return Profile(places.items()).functions()


def _portable(file: str) -> str:
    _, installed, within = file.rpartition("-packages/")
    return within if installed else PurePath(file).name


def _matched(*sides: list[Function]) -> Iterator[dict[tuple[str, str], Function]]:
    """A user's function goes by its name alone if it can: a fixed script is often a renamed one."""
    counts = (Counter(row.function for row in side if row.is_users) for side in sides)
    ambiguous = {name for count in counts for name, times in count.items() if times > 1}
    for side in sides:
        yield {
            (row.function, "" if row.is_users and row.function not in ambiguous else row.file): row
            for row in side
        }
