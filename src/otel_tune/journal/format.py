"""The journal's bytes. docs/recordings.md describes them."""

import json
import zlib
from collections.abc import Iterable
from typing import Any

from otel_tune.model import events as e
from otel_tune.model import summary as s
from otel_tune.util.decoding import decoder

FILE_NAME = "journal.jsonl"
VERSION = 1
MAGIC = "otel-tune journal"
HEADER = json.dumps([MAGIC, VERSION]).encode() + b"\n"
CHECKSUM_TAG = "#"
MAX_RECORD_BYTES = 4_000_000

# Tags are part of the format: never change or reuse one.
TYPES: dict[str, type[s.Entry]] = {
    "run": e.RunStarted,
    "resumes": e.RunResumes,
    "clock": e.ClockShifted,
    "end": e.RunEnded,
    "trial": e.TrialAdded,
    "config": e.ConfigChanged,
    "status": e.StatusChanged,
    "requested": e.PlacementRequested,
    "assigned": e.ActorAssigned,
    "ready": e.ActorReady,
    "dismissed": e.ActorDismissed,
    "actor_end": e.ActorEnded,
    "c": e.CallSent,
    "s": e.StepDone,
    "d": e.CallDone,
    "sums": e.CallsSummed,
    "decided": e.Decided,
    "failed": e.TrialFailed,
    "trial_end": e.TrialEnded,
    "search_end": e.SearchFinished,
    "h": e.Heartbeat,
    "driver": e.DriverCall,
    "vitals": e.StatsTaken,
    "cost": e.OwnCost,
    "abridged": e.Abridged,
    "nodes": e.NodesSeen,
    "usage": e.UsageSeen,
    "latency": e.GcsTimed,
    "spill": e.SpillSeen,
    "holders": e.HoldersSeen,
    "sighted": e.ProbeSampled,
    "silent": e.WentSilent,
    "look": e.WorkerInspected,
    "alert": e.Alerted,
    "cleared": e.AlertCleared,
    "compacted": s.Compacted,
    "trial_sum": s.TrialSummary,
    "stalls_sum": s.StallsSummary,
    "alert_sum": s.AlertSummary,
    "actor_sum": s.ActorSummary,
    "cores_sum": s.CoreUseSummary,
    "headroom_sum": s.HeadroomSummary,
    "cluster_sum": s.ClusterSummary,
    "driver_sum": s.DriverSummary,
    "idle_sum": s.IdleSummary,
    "run_sum": s.RunSummary,
}
_LAYOUT = {
    shape: (tag, tuple(reversed(shape._field_defaults.values()))) for tag, shape in TYPES.items()
}
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_TRAIN = e.Call.TRAIN


def encode_block(events: Iterable[s.Entry]) -> bytes:
    """One line an event, then a line with their checksum."""
    block = "".join(map(_line, events)).encode()
    return block + f'["{CHECKSUM_TAG}",{zlib.crc32(block)}]\n'.encode()


def _line(event: s.Entry) -> str:
    # The two lines of an ordinary result are spelt out, since the encoder is slow to set up.
    if type(event) is e.CallSent and event.call is _TRAIN:
        return f'["c",{event.at},{event.trial}]\n'
    if type(event) is e.StepDone:
        at, trial, seconds, iteration, objective, transfers, more = event
        if not (seconds is None or iteration is None or transfers or more):
            ending = "]\n" if objective is None else f",{objective}]\n"
            return f'["s",{at},{trial},{seconds},{iteration}{ending}'
    tag, defaults_from_end = _LAYOUT[type(event)]
    row: list[Any] = [tag, *event]
    for default in defaults_from_end:
        if row[-1] != default:
            break
        row.pop()
    return _to_json(row) + "\n"


def events_of(rows: Iterable[Any]) -> list[s.Entry]:
    """From parsed lines. Raises ValueError, LookupError or TypeError at one that is no event."""
    events: list[s.Entry] = []
    add, make = events.append, tuple.__new__
    for row in rows:
        tag, length = row[0], len(row)
        # The same two lines are checked on the spot.
        if tag == "c" and length == 3:
            _, at, trial = row
            if type(at) is float and type(trial) is int:
                add(make(e.CallSent, (at, trial, _TRAIN)))
                continue
        elif tag == "s" and 5 <= length <= 6:
            _, at, trial, seconds, iteration, objective = row if length == 6 else (*row, None)
            if (
                type(at) is type(seconds) is float
                and type(trial) is type(iteration) is int
                and (objective is None or type(objective) is float)
            ):
                add(make(e.StepDone, (at, trial, seconds, iteration, objective, (), False)))
                continue
        add(decoder(TYPES[tag])(row[1:]))
    return events
