"""Every public name of the installed otel-tune, one to a line.

At a release, save them with: python -m tests.support.surface > tests/fixtures/surface/COMMIT.txt
"""

import dataclasses
import inspect
import json
from importlib.metadata import entry_points
from pathlib import Path

import click
from click.testing import CliRunner

import otel_tune
from otel_tune.cli.main import main
from otel_tune.model.events import Kind
from otel_tune.telemetry import registry
from otel_tune.util.settings import Settings, variable

JOURNALS = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*/*.jsonl"))
# Their keys are the user's, or depend on the kind of finding.
OPEN_OBJECTS = ("config", "lost_resource_seconds", "evidence", "sections")


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        need = "required" if parameter.default is parameter.empty else "optional"
        yield f"python {name} parameter {place} {parameter.name} {need}"


def python_names():
    for name in [*otel_tune.__all__, "load_ipython_extension", "unload_ipython_extension"]:
        thing = getattr(otel_tune, name)
        yield f"python {name}"
        if inspect.isfunction(thing):
            yield from parameters(name, thing)
        elif inspect.isclass(thing):
            fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
            members = {*vars(thing), *(field.name for field in fields)}
            public = (m for m in members if not m.startswith("_") or m == "_repr_html_")
            yield from (f"python {name}.{member}" for member in public)
    for group in ("console_scripts", "opentelemetry_instrumentor"):
        ours = (point for point in entry_points(group=group) if "otel_tune" in point.value)
        yield from (f"entry-point {group} {point.name}" for point in ours)


def command_names(command=main, name="otel-tune"):
    yield f"command {name}"
    for parameter in command.params:
        for flag in parameter.opts:
            yield f"command {name} {flag}"
            choices = parameter.type.choices if isinstance(parameter.type, click.Choice) else ()
            yield from (f"command {name} {flag} {choice}" for choice in choices)
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from command_names(inner, f"{name} {inner_name}")


def json_keys(node, path=""):
    if isinstance(node, list):
        for item in node:
            yield from json_keys(item, f"{path}[]")
    elif isinstance(node, dict):
        for key, value in node.items():
            yield f"json {path}.{key}"
            if key not in OPEN_OBJECTS:
                yield from json_keys(value, f"{path}.{key}")


def public_names():
    names = {*python_names(), *command_names()}
    for setting in dataclasses.fields(Settings):
        names.add(f"setting {variable(setting.name)} default={setting.metadata['default']}")
    for journal in JOURNALS:
        report = CliRunner().invoke(main, ["report", str(journal), "--json"]).stdout
        names.update(json_keys(json.loads(report)))
    names.update(f"kind {kind}" for kind in Kind)
    names.update(f"span {name}" for name in registry.SPANS)
    names.update(f"span-event {name}" for name in registry.SPAN_EVENTS)
    names.update(f"attribute {name}" for name in registry.ATTRIBUTES)
    for metric in registry.METRICS:
        names.add(f"metric {metric.name} {metric.instrument.value} {metric.unit}")
        names.update(f"metric {metric.name} by {name}" for name in metric.attributes)
    return names


if __name__ == "__main__":
    print("\n".join(sorted(public_names())))
