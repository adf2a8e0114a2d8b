"""Pprof's format: a gzipped `perftools.profiles.Profile`."""

import gzip
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

from otel_tune.diagnosis.profile import Profile
from otel_tune.model.evidence import Frame
from otel_tune.model.tally import OTHER
from otel_tune.util.text import printable

_PACKAGE = "otel_tune.pprof"
# What we write of pprof's profile.proto: each field's number, its type, and whether it repeats.
# Generated code would be tied to one release of protobuf, and users' releases vary.
_MESSAGES: dict[str, dict[str, tuple[int, type | str, bool]]] = {
    "Profile": {
        "sample_type": (1, "ValueType", True),
        "sample": (2, "Sample", True),
        "mapping": (3, "Mapping", True),
        "location": (4, "Location", True),
        "function": (5, "Function", True),
        "string_table": (6, str, True),
        "comment": (13, int, True),
        "default_sample_type": (14, int, False),
    },
    "ValueType": {"type": (1, int, False), "unit": (2, int, False)},
    "Sample": {"location_id": (1, int, True), "value": (2, int, True), "label": (3, "Label", True)},
    "Label": {"key": (1, int, False), "str": (2, int, False)},
    "Mapping": {"id": (1, int, False), "has_functions": (7, int, False)},
    "Location": {"id": (1, int, False), "mapping_id": (2, int, False), "line": (4, "Line", True)},
    "Line": {"function_id": (1, int, False), "line": (2, int, False)},
    "Function": {"id": (1, int, False), "name": (2, int, False), "filename": (4, int, False)},
}
_TIMES = ("running", "core_wait", "blocked", "wall")


def export(profile: Profile, title: str) -> bytes:
    strings = {"": 0}
    locations: dict[Frame, int] = {}
    functions: dict[tuple[str, str], int] = {}

    def index(text: str) -> int:
        # Pprof prints names to a terminal as they are.
        return strings.setdefault(printable(text), len(strings))

    message = _profile_class()(comment=[index(title)], default_sample_type=index("wall"))
    message.sample_type.add(type=index("samples"), unit=index("count"))
    for name in _TIMES:
        message.sample_type.add(type=index(name), unit=index("nanoseconds"))
    for place, spent in profile.places.items():
        inner_first = reversed(place.stack or (OTHER,))
        times = (spent.running, spent.waited_for_core, spent.blocked, spent.seconds)
        sample = message.sample.add(
            location_id=[locations.setdefault(frame, len(locations) + 1) for frame in inner_first],
            value=[spent.samples, *(round(seconds * 1e9) for seconds in times)],
        )
        sample.label.add(key=index("stage"), str=index(place.stage.value))
        sample.label.add(key=index("category"), str=index(place.purpose.category.value))
    # Without this, pprof looks for a binary to take the names from.
    message.mapping.add(id=1, has_functions=1)
    for frame, number in locations.items():
        function = functions.setdefault((frame.function, frame.file), len(functions) + 1)
        location = message.location.add(id=number, mapping_id=1)
        location.line.add(function_id=function, line=frame.line)
    for (name, file), number in functions.items():
        message.function.add(id=number, name=index(name), filename=index(file))
    message.string_table.extend(strings)
    return gzip.compress(message.SerializeToString(), mtime=0)


@cache
def _profile_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(
        name="otel_tune/pprof.proto", package=_PACKAGE, syntax="proto3"
    )
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind, repeats) in fields.items():
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if repeats else field.LABEL_OPTIONAL
            if isinstance(kind, str):
                field.type, field.type_name = field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                # On the wire, pprof's uint64 and bool are the same as an int64 of that value.
                field.type = field.TYPE_STRING if kind is str else field.TYPE_INT64
    return message_factory.GetMessages([file])[f"{_PACKAGE}.Profile"]
