"""What a rule returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from otel_tune.model.events import Kind, Resources, Severity
from otel_tune.model.evidence import Frame, Stack
from otel_tune.util.text import duration


@dataclass(frozen=True)
class Finding:
    kind: Kind
    severity: Severity
    summary: str
    advice: str
    trials: tuple[str, ...] = ()
    lost_seconds: float = 0.0
    """How much sooner the experiment would have ended without this."""
    lost_resource_seconds: Resources = field(default_factory=dict)
    evidence: Mapping[str, object] = field(default_factory=dict)
    """Values that JSON can hold."""
    topic: str = ""
    """Tells findings of one kind apart, and stays the same from one moment to the next."""
    since: float | None = None
    """When the standstill began, if it is one."""
    stack: Stack = ()
    is_past: bool = False
    """It is history, and no longer something to announce."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.topic}"


def topic_of(key: str) -> str:
    return key.partition(":")[2]


def location_in(stack: Stack) -> str:
    """`in next_batch (train.py:22)`: the user's innermost frame, or else anyone's."""
    frame = next(
        (frame for frame in reversed(stack) if frame.is_users), stack[-1] if stack else None
    )
    return f"in {locate(frame)}" if frame else "at an unknown place"


def locate(frame: Frame) -> str:
    return f"{frame.function} ({PurePath(frame.file).name}:{frame.line})"


def brief_duration(seconds: float) -> str:
    """For what may take next to no time, such as an empty step."""
    return duration(seconds) if seconds >= 0.001 else "under 1 ms"


def frames(stack: Stack) -> list[dict[str, object]]:
    return [frame._asdict() for frame in stack]
