"""The base of each kind's evidence. The JSON reference is generated from its subclasses."""

from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Annotated, Any

from otel_tune.model.events import Config
from otel_tune.model.evidence import Stack

StackField = Annotated[
    Stack, "Frames, outermost first: `function`, `file`, `line`, `is_users`, `source`."
]
# A kind has at most one of these. Line numbers are not among them, since they move with edits.
_SUBJECT_KEYS = ("culprit", "resource", "limit", "phase")


@dataclass(frozen=True)
class Evidence:
    """Annotate each field with its meaning. JSON omits one that is at a default of None."""

    def as_json(self) -> dict[str, Any]:
        return {
            each.name.removesuffix("_"): as_json(value)  # `from` is a keyword.
            for each in fields(self)
            if (value := getattr(self, each.name)) is not None or each.default is not None
        }

    def scalars(self) -> Config:
        """The part that an alert records, and that becomes span attributes."""
        return {k: v for k, v in self.as_json().items() if isinstance(v, str | int | float)}

    @property
    def subject(self) -> str | None:
        """What tells two findings of one kind apart, even in different runs."""
        scalars = self.scalars()
        return next((str(scalars[key]) for key in _SUBJECT_KEYS if key in scalars), None)


@dataclass(frozen=True)
class RecordedEvidence(Evidence):
    """Of a finding that is known only from its alert, such as a standstill that is over."""

    details: Config = field(default_factory=dict)
    stack: Stack | None = None
    recovered: bool | None = None

    def as_json(self) -> dict[str, Any]:
        own = super().as_json()
        return {**own.pop("details"), **own}


def as_json(value: Any) -> Any:
    """Named tuples become objects, and enums their values."""
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "_asdict") or isinstance(value, dict):
        items = value if isinstance(value, dict) else value._asdict()
        return {key: as_json(item) for key, item in items.items()}
    return [as_json(item) for item in value] if isinstance(value, tuple | list) else value
