"""Speedscope's own format: https://www.speedscope.app/file-format-schema.json."""

import json

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.evidence import Frame
from otel_tune.model.tally import OTHER
from otel_tune.model.version import __version__
from otel_tune.util.text import printable


def export(profile: Profile, title: str) -> bytes:
    # A tally has no order in time. Sorted, like stacks are neighbours and are drawn as one.
    places = sorted(profile.places, key=lambda place: place.stack)
    frames: dict[Frame, int] = {}
    samples = [
        [frames.setdefault(frame, len(frames)) for frame in place.stack or (OTHER,)]
        for place in places
    ]
    weights = [round(profile.places[place].seconds, 6) for place in places]
    sampled = {
        "type": "sampled",
        "name": title,
        "unit": "seconds",
        "startValue": 0,
        "endValue": sum(weights),
        "samples": samples,
        "weights": weights,
    }
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"otel-tune@{__version__}",
        "name": title,
        "shared": {"frames": list(map(_frame, frames))},
        "profiles": [sampled],
    }
    return f"{json.dumps(document)}\n".encode()


def _frame(frame: Frame) -> dict[str, object]:
    where = {"file": printable(frame.file), "line": frame.line} if frame.file else {}
    return {"name": printable(frame.function), **where}
