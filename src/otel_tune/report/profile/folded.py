"""Folded stacks, as flamegraph.pl and inferno read them. The counts are milliseconds."""

from collections import defaultdict

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.evidence import Frame
from otel_tune.model.tally import OTHER
from otel_tune.util.text import printable

# The format has no escapes. A semicolon ends a frame, and to JavaScript the others end a line.
_SEPARATORS = str.maketrans({";": r"\x3b", "\u2028": r"\u2028", "\u2029": r"\u2029"})


def export(profile: Profile, title: str) -> bytes:
    """The format has no place for `title`."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for place, spent in profile.places.items():
        seconds[";".join(map(_name, place.stack or (OTHER,)))] += spent.seconds
    lines = (f"{stack} {max(1, round(1000 * seconds[stack]))}\n" for stack in sorted(seconds))
    return "".join(lines).encode()


def _name(frame: Frame) -> str:
    where = f" ({frame.file}:{frame.line})" if frame.file else ""
    return printable(frame.function + where).translate(_SEPARATORS)
