"""What the trials' actors hold, and which actors work for no trial."""

from collections import Counter
from collections.abc import Container, Iterator

from otel_tune.inspector.attribution import Attribution
from otel_tune.model import events as e
from otel_tune.model import placement
from otel_tune.probe.nested.ids import short_id
from otel_tune.probe.node_agent import OtelTuneNodeAgent
from otel_tune.ray_compat.actor_table import ActorTable, GroupRow

MAX_STRAY_CLASSES = 8


class TreeResources:
    def __init__(self, table: ActorTable, attribution: Attribution) -> None:
        self.groups: dict[str, GroupRow | None] = {}
        """The placement groups of nested actors, other than Tune's."""
        self._table = table
        self._attribution = attribution
        self._held: dict[int, e.Resources] = {}
        self._strays: dict[str, int] = {}

    def read_groups(self, tunes_groups: Container[str]) -> None:
        rows, known = self._attribution.rows, self.groups
        used = {rows[actor_id].group_id for actor_id in self._attribution.actors} - {""}
        self.groups = {
            id_: known.get(id_) or self._table.group(id_) for id_ in used if id_ not in tunes_groups
        }

    def news(self, now: float) -> Iterator[e.Event]:
        before, self._held = self._held, self._held_by_trial()
        for trial in sorted(before.keys() | self._held.keys()):
            if (held := self._held.get(trial, {})) != before.get(trial):
                yield e.TreeHolds(now, trial, held)
        counts = Counter(row.class_name for row in self._attribution.strays())
        del counts[OtelTuneNodeAgent.__name__]
        if (strays := dict(counts.most_common(MAX_STRAY_CLASSES))) != self._strays:
            self._strays = strays
            yield e.StraysCounted(now, strays)

    def _held_by_trial(self) -> dict[int, e.Resources]:
        """Actors that are in no placement group, and the groups that the trial has made."""
        attribution = self._attribution
        parts: dict[int, list[e.Resources]] = {}
        for actor_id, owner in attribution.actors.items():
            row = attribution.rows[actor_id]
            if row.is_alive and not row.group_id and row.resources:
                parts.setdefault(owner.trial, []).append(row.resources)
        for group in filter(None, self.groups.values()):
            if maker := attribution.actors.get(short_id(group.creator)):
                parts.setdefault(maker.trial, []).append(group.resources)
        return {trial: placement.total(each) for trial, each in parts.items()}
