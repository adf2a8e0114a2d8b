"""Read a tally: by category, by function and by line. Rules and reports both ask these."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import NamedTuple

from otel_tune.model.evidence import Frame, Stack
from otel_tune.model.profile import TRAINING, Category, Purpose, Scope, Spent, Stage
from otel_tune.model.tally import Place, Tally
from otel_tune.timeline.timeline import Timeline

# With fewer, a share may be off by more than 10 points.
ENOUGH_SAMPLES = 100
ACCELERATORS = ("GPU", "TPU", "HPU", "NPU", "neuron_cores")


class Function(NamedTuple):
    function: str
    file: str
    line: int
    """The one at which it spent most."""
    is_users: bool
    spent: Spent
    """With its callees."""
    self_seconds: float


class Hotspot(NamedTuple):
    """The innermost line of the user's that led to some time, or else the innermost of anyone's."""

    frame: Frame
    spent: Spent
    category: Category
    """That of most of it."""
    stack: Stack
    """The heaviest through it."""


class Profile:
    """Some of a tally's places."""

    def __init__(self, places: Iterable[tuple[Place, Spent]]) -> None:
        self.places = dict(places)
        self.total = total_of(self.places.values())

    @classmethod
    def of(
        cls,
        tally: Tally | None,
        scope: Scope = Scope.TRIAL,
        stages: Collection[Stage] = (*TRAINING, Stage.ANY),
    ) -> "Profile":
        """By default, the threads that run trials' code, while training."""
        places = tally.places.items() if tally else ()
        return cls(item for item in places if item[0].scope is scope and item[0].stage in stages)

    def where(self, keep: Callable[[Place], bool]) -> "Profile":
        return Profile(item for item in self.places.items() if keep(item[0]))

    def spent_on(self, *purposes: Purpose) -> "Profile":
        return self.where(lambda place: place.purpose in purposes)

    def share(self, seconds: float) -> float:
        return seconds / self.total.seconds if self.total.seconds else 0.0

    @property
    def margin(self) -> float:
        """How far off a share may be: two standard errors of one that is a half."""
        return 1 / math.sqrt(max(1, self.total.samples))

    @property
    def has_enough_samples(self) -> bool:
        return self.total.samples >= ENOUGH_SAMPLES

    def categories(self) -> dict[Category, float]:
        """Seconds, largest first."""
        seconds: defaultdict[Category, float] = defaultdict(float)
        for place, spent in self.places.items():
            seconds[place.purpose.category] += spent.seconds
        return dict(sorted(seconds.items(), key=lambda item: -item[1]))

    def functions(self) -> list[Function]:
        """Those written in Python, largest first. Time in C counts as its caller's own."""
        whole: defaultdict[tuple[str, str], Spent] = defaultdict(Spent)
        own: defaultdict[tuple[str, str], float] = defaultdict(float)
        by_line: defaultdict[Frame, float] = defaultdict(float)
        for place, spent in self.places.items():
            stack = without_native_call(place.stack)
            # Once for each function, however deep it recurses.
            for key, frame in {(f.function, f.file): f for f in stack if f.file}.items():
                whole[key] = whole[key].plus(spent)
                by_line[frame] += spent.seconds
            if stack:
                own[stack[-1].function, stack[-1].file] += spent.seconds
        # Samples often tie, and the order in which they were added must not decide.
        lines = sorted(by_line, key=lambda frame: (round(by_line[frame], 6), frame.line))
        busiest = {(frame.function, frame.file): frame for frame in lines}
        rows = (
            Function(*key, busiest[key].line, busiest[key].is_users, spent, own[key])
            for key, spent in whole.items()
        )
        return sorted(
            rows, key=lambda r: (-round(r.spent.seconds, 6), round(r.self_seconds, 6), r[:2])
        )

    def hotspots(self) -> list[Hotspot]:
        """Largest first. They do not overlap, and each function has one."""
        groups: defaultdict[tuple[str, str], list[tuple[Place, Spent]]] = defaultdict(list)
        for place, spent in self.places.items():
            if frame := blamed_frame(place.stack):
                groups[frame.function, frame.file].append((place, spent))
        found = map(_hotspot, map(Profile, groups.values()))
        return sorted(found, key=_largest_first)

    def hotspots_by_category(self) -> list[Hotspot]:
        """For showing a category beside a share: a function has one for each that it works in."""
        parts = (self.spent_on(*(p for p in Purpose if p.category is c)) for c in self.categories())
        return sorted((spot for part in parts for spot in part.hotspots()), key=_largest_first)


def total_of(spents: Iterable[Spent]) -> Spent:
    return reduce(Spent.plus, spents, Spent())


def without_native_call(stack: Stack) -> Stack:
    return stack[:-1] if stack and not stack[-1].file and "." in stack[-1].function else stack


def blamed_frame(stack: Stack) -> Frame | None:
    """A comprehension or a lambda has no name to tell, so its time goes to its caller."""
    inner_first = [frame for frame in reversed(stack) if frame.file]
    users = [frame for frame in inner_first if frame.is_users]
    named = (frame for frame in users or inner_first if not frame.function.endswith(">"))
    return next(named, next(iter(users or inner_first), None))


def uses_accelerator(timeline: Timeline) -> bool:
    """Then a thread's time shows where it waited for the device, not what the device did."""
    bundles = (*timeline.next_request().bundles, timeline.trees.peak_held)
    return any(bundle.get(name) for bundle in bundles for name in ACCELERATORS)


def _largest_first(spot: Hotspot) -> tuple[float, Frame]:
    return -spot.spent.seconds, spot.frame


def _hotspot(profile: Profile) -> Hotspot:
    by_line: defaultdict[Frame | None, float] = defaultdict(float)
    for place, spent in profile.places.items():
        by_line[blamed_frame(place.stack)] += spent.seconds
    frame = max(by_line, key=by_line.__getitem__)
    through = (place for place in profile.places if blamed_frame(place.stack) == frame)
    heaviest = max(through, key=lambda place: profile.places[place].seconds)
    assert frame is not None
    return Hotspot(frame, profile.total, next(iter(profile.categories())), heaviest.stack)
