"""What export imports, and on which thread. Each test needs an interpreter of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scripts import NO_EXPORT

pytestmark = pytest.mark.slow

EXPORT_A_RUN = """
import json, os, sys, threading
from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.telemetry.export import exporter as exporting
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.telemetry.export.destinations import Providers, choose_destinations
from otel_tune.telemetry.gauges import Gauges
from tests.support.story import Story

class Watch:
    late, deadlocks = None, int(os.environ.get("DEADLOCKS", 0))

    def find_spec(self, name, path=None, target=None):
        if self.late is not None and threading.current_thread() is not threading.main_thread():
            self.late.append(name)
        if name == "opentelemetry.sdk.trace.export" and self.deadlocks:
            self.deadlocks -= 1
            raise sys.modules["_frozen_importlib"]._DeadlockError(name)

sys.meta_path.insert(0, watch := Watch())
story = Story(beat=10)
story.trial().begin().steps(3, 1).send().seen(40, still_for=39.0).answer(90).end()
exporting.OPEN_TIMEOUT = 60
exporter = exporting.Exporter(story.start, choose_destinations(Providers(), os.environ, print))
exporter.start()
watch.late = []
timeline = story.play(observe=lambda t: [RecordBuilder(t, exporter.accept)], live=True)
exporter.show(Gauges(timeline).read(diagnose(timeline), 0, {}))
exporter.close(60)
print("\\n" + json.dumps([watch.late, list(sys.modules)]))
"""


def export_a_run(variables):
    """The output, what our threads imported once the user's had gone on, and all modules."""
    done = subprocess.run(
        [sys.executable, "-c", EXPORT_A_RUN],
        env=os.environ | variables,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, *json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_export_thread_imports_nothing_while_the_users_code_runs(receiver, protocol):
    _, late, modules = export_a_run(receiver.variables(protocol))
    assert late == []
    assert ("grpc" in modules) == (protocol == "grpc")
    assert all(receiver.requests.values())


def test_an_import_that_loses_to_another_thread_is_tried_again(receiver):
    export_a_run(receiver.variables() | {"DEADLOCKS": "1"})
    assert receiver.spans("tune.experiment")


def test_with_nothing_to_export_the_sdk_is_not_imported():
    _, _, modules = export_a_run(NO_EXPORT)
    assert not {"opentelemetry", "requests", "grpc"} & set(modules)


@pytest.mark.parametrize("exporters", ["console", "otlp,console"])
def test_the_console_gets_every_signal_and_needs_no_protobuf(receiver, exporters):
    output, _, modules = export_a_run(receiver.variables() | dict.fromkeys(NO_EXPORT, exporters))
    for printed in ('"name": "tune.experiment"', '"resource_metrics"', '"severity_text"'):
        assert printed in output
    assert (
        all(receiver.requests.values()) == ("google.protobuf" in modules) == ("otlp" in exporters)
    )
