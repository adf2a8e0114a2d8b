"""Time by stack, in bounded memory. Workers and the timeline both sum their profiles in it.

It is pickled to workers by value, like `evidence`.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from otel_tune.model.evidence import Frame, Stack
from otel_tune.model.profile import (
    PackedFrame,
    PackedProfile,
    PackedStack,
    Purpose,
    Scope,
    Spent,
    Stage,
)

OTHER = Frame("(other)", "", 0, False)
"""Stands for calls that were too small to keep apart."""
OTHER_SECTIONS = "(other)"
MAX_SECTIONS = 100
NOTHING = Spent()


class Place(NamedTuple):
    scope: Scope
    stage: Stage
    purpose: Purpose
    stack: Stack
    """A frame with no file is `OTHER`, or a function written in C, such as `time.sleep`."""


class Tally:
    __slots__ = ("_max_places", "cpu_seconds", "places", "sections")

    def __init__(self, max_places: int) -> None:
        """It is pruned to half of `max_places` whenever it passes that."""
        self.places: dict[Place, Spent] = {}
        self.sections: dict[str, float] = {}
        self.cpu_seconds = 0.0
        self._max_places = max_places

    def add(self, place: Place, spent: Spent) -> None:
        self.places[place] = self.places.get(place, NOTHING).plus(spent)
        if len(self.places) > self._max_places:
            self.prune(self._max_places // 2)

    def add_section(self, name: str, seconds: float) -> None:
        if name not in self.sections and len(self.sections) >= MAX_SECTIONS:
            name = OTHER_SECTIONS
        self.sections[name] = self.sections.get(name, 0.0) + seconds

    def absorb(self, packed: PackedProfile) -> None:
        for place, spent in unpack(packed):
            self.add(place, spent)
        for name, seconds in packed.sections.items():
            self.add_section(name, seconds)
        self.cpu_seconds += packed.cpu_seconds

    def prune(self, limit: int) -> None:
        """Cut the lightest branches. Totals by scope, stage and purpose stay exact."""
        # Each scope and stage is cut by its own size, so a day of steps spares a short set-up.
        groups: defaultdict[tuple[Scope, Stage], dict[Place, Spent]] = defaultdict(dict)
        for place, spent in self.places.items():
            groups[place.scope, place.stage][place] = spent
        trees = [_Branches(places) for places in groups.values()]
        least_share = 0.5 / limit
        while len(self.places) > limit and least_share <= 2:
            self.places = {}
            for tree in trees:
                for place, spent in tree.cut(least_share):
                    self.places[place] = self.places.get(place, NOTHING).plus(spent)
            least_share *= 2

    def forget_stacks(self) -> None:
        places, self.places = self.places, {}
        for place, spent in places.items():
            self.add(place._replace(stack=(OTHER,)), spent)

    def pack(self) -> PackedProfile:
        files: dict[str, int] = {}
        frames: dict[Frame, int] = {}
        stacks: list[PackedStack] = []
        before: Stack = ()
        for place, spent in sorted(self.places.items(), key=lambda item: item[0].stack):
            pairs = zip(before, place.stack, strict=False)
            shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            own = tuple(frames.setdefault(frame, len(frames)) for frame in place.stack[shared:])
            rounded = Spent(spent.samples, *(round(seconds, 4) for seconds in spent[1:]))
            stacks.append(PackedStack(*place[:3], shared, own, rounded))
            before = place.stack
        packed_frames = tuple(
            PackedFrame(f.function, files.setdefault(f.file, len(files)), f.line, f.is_users)
            for f in frames
        )
        sections = {name: round(seconds, 6) for name, seconds in self.sections.items()}
        cpu_seconds = round(self.cpu_seconds, 3)
        return PackedProfile(tuple(files), packed_frames, tuple(stacks), sections, cpu_seconds)


def unpack(packed: PackedProfile) -> Iterator[tuple[Place, Spent]]:
    frames = [Frame(f.function, packed.files[f.file], f.line, f.is_users) for f in packed.frames]
    stack: Stack = ()
    for each in packed.stacks:
        stack = (*stack[: each.shared], *(frames[index] for index in each.frames))
        yield Place(each.scope, each.stage, each.purpose, stack), each.spent


class _Branches:
    """Some places as a call tree, with the seconds under each of its nodes."""

    def __init__(self, places: dict[Place, Spent]) -> None:
        self._places = places
        self._total = sum(spent.seconds for spent in places.values())
        self._under: defaultdict[int, float] = defaultdict(float)
        self._in_leaf: defaultdict[Stack, float] = defaultdict(float)
        self._paths: list[list[int]] = []
        nodes: dict[tuple[int, Frame], int] = {}
        for place, spent in places.items():
            node, path = -1, []
            for frame in place.stack:
                node = nodes.setdefault((node, frame), len(nodes))
                self._under[node] += spent.seconds
                path.append(node)
            self._paths.append(path)
            self._in_leaf[place.stack[-1:]] += spent.seconds

    def cut(self, least_share: float) -> Iterator[tuple[Place, Spent]]:
        least = least_share * self._total
        for (place, spent), path in zip(self._places.items(), self._paths, strict=True):
            depth = sum(self._under[node] >= least for node in path)
            if depth == len(path):
                yield place, spent
                continue
            outer, leaf = place.stack[:depth], place.stack[-1:]
            if outer[-1:] != (OTHER,):
                outer += (OTHER,)
            # A function that many light paths lead to, as a layer's `forward`, keeps its own time.
            keeps_leaf = self._in_leaf[leaf] >= least and leaf != (OTHER,)
            yield place._replace(stack=outer + leaf * keeps_leaf), spent
