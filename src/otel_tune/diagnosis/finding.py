"""What a rule returns."""

from dataclasses import dataclass, field
from pathlib import PurePath

from otel_tune.diagnosis.evidence import Evidence
from otel_tune.model.events import Kind, Resources, Severity
from otel_tune.model.evidence import Frame, Stack
from otel_tune.simulator.change import Change
from otel_tune.util.text import duration


@dataclass(frozen=True)
class Finding:
    kind: Kind
    severity: Severity
    summary: str
    fix: str
    trials: tuple[str, ...] = ()
    lost_seconds: float = 0.0
    """How much sooner the experiment would have ended without this. A rule gives a rough figure,
    and `pricing` replaces it."""
    lost_resource_seconds: Resources = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    topic: str = ""
    """Tells findings of one kind apart, and stays the same from one moment to the next."""
    since: float | None = None
    """When the standstill began, if it is one."""
    stack: Stack = ()
    way_out: str = ""
    """How to free the run right now. Unlike the fix, it holds only while the process lives."""
    continues: str | None = None
    """The alert key to use, in place of one made from the kind and topic."""
    is_past: bool = False
    """The standstill has ended, so it is reported and no longer alerted."""
    remedy: Change | None = None
    """The run without this, for the simulator."""
    is_replayed: bool = False
    """`lost_seconds` comes from replaying the run with the remedy."""

    @property
    def advice(self) -> str:
        return f"{self.fix} {self.way_out}".strip()

    @property
    def key(self) -> str:
        return self.continues or alert_key(self.kind, self.topic)


def alert_key(kind: Kind, topic: str) -> str:
    """Keys are only ever compared, never taken apart."""
    return f"{kind}:{topic}"


def location_in(stack: Stack) -> str:
    """`in next_batch (train.py:22)`: the user's innermost frame, or else anyone's."""
    frame = next(
        (frame for frame in reversed(stack) if frame.is_users), stack[-1] if stack else None
    )
    return f"in {locate(frame)}" if frame else "at an unknown place"


def locate(frame: Frame) -> str:
    return f"{frame.function} ({PurePath(frame.file).name}:{frame.line})"


def frame_line(frame: Frame) -> str:
    return f"{'>' if frame.is_users else ' '} {locate(frame)}  {frame.source}".rstrip()


def brief_duration(seconds: float) -> str:
    """For what may take next to no time, such as an empty step."""
    return duration(seconds) if seconds >= 0.001 else "under 1 ms"
