"""Redact every event before it reaches the journal and the timeline.

It goes by the shape of an event, so a new field is cleaned without being named here.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar, cast

from otel_tune.model import events as e
from otel_tune.model.evidence import (
    Frame,
    Headroom,
    Inspection,
    Peak,
    ProcessStacks,
    TaskRef,
    Worker,
)
from otel_tune.model.nested import OpenTask
from otel_tune.model.profile import PackedProfile
from otel_tune.util.redaction.text import clean_address, encodable, hide_known_secrets, hide_secrets

AnEvent = TypeVar("AnEvent", bound=e.Event)

WITHOUT_TEXT = (e.CallSent, e.StepDone)
"""Emitted for every result, and free of the user's text, so they skip redaction."""

# These tie events together, or lead to files and machines. A password that happens to be part of
# one must not make it useless.
_IDENTIFIERS: dict[type, tuple[str, ...]] = {
    e.RunStarted: ("run_id", "traceparent", "version"),
    e.RunResumes: ("previous_run_id",),
    e.Driver: ("host", "machine"),
    e.Plan: ("name", "path", "scheme", "job_id", "ray_version"),
    e.TrialAdded: ("id",),
    e.ActorAssigned: ("group_id",),
    e.Process: ("id", "parent"),
    e.TasksRan: ("process",),
    e.WorkerSampled: ("process",),
    e.NestedInspected: ("process",),
    OpenTask: ("id", "group_id"),
    TaskRef: ("task_id", "actor_id"),
    e.Node: ("id", "address"),
    e.Demand: ("inside_group",),
    e.Sum: ("phase",),
    e.Decided: ("decision",),
    Inspection: ("state",),
    e.Alerted: ("key", "trials"),
    e.AlertCleared: ("key",),
    Worker: ("host", "node_id"),
    ProcessStacks: ("host",),
    Frame: ("file",),
    PackedProfile: ("files",),
    Headroom: ("resource", "place"),
}
# Evidence whose values are otel-tune's own vocabulary, which rules read back.
_OUR_WORDS = ("phase", "state", "cause")
_NUMBERS = frozenset({float, int, bool, type(None), Peak})


def redact_event(event: AnEvent) -> AnEvent:
    if isinstance(event, WITHOUT_TEXT):
        return event
    # An alert is built from redacted events, and its advice may hold a path with `token=` in it.
    redacted: Any = _redact(event, hide_known_secrets if type(event) is e.Alerted else hide_secrets)
    if isinstance(event, e.Alerted):
        redacted.details.update((k, v) for k, v in event.details.items() if k in _OUR_WORDS)
    return cast(AnEvent, redacted)


def _redact(value: Any, hide: Callable[[str], str]) -> Any:
    kind = type(value)
    if kind in _NUMBERS:
        return value
    if isinstance(value, str):
        return value if isinstance(value, Enum) else encodable(hide(value))
    if isinstance(value, dict):
        return {_redact(key, hide): _redact(item, hide) for key, item in value.items()}
    if kind in (tuple, list):
        return kind(_redact(item, hide) for item in value)
    if isinstance(value, tuple | e.Fact):
        kept = _IDENTIFIERS.get(kind, ())
        fields = ((name, getattr(value, name)) for name in kind.__match_args__)
        return kind(*(_redact(item, clean_address if n in kept else hide) for n, item in fields))
    return value
