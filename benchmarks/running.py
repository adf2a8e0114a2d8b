"""Run one of `scripts` on a Ray of its own, with export on to a receiver."""

import contextlib
import json
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tests.support.receiver import Receiver
from tests.support.scripts import Script, Workspace

SCRIPTS = Path(__file__).with_name("scripts")


class Running(NamedTuple):
    script: Script
    workspace: Workspace
    receiver: Receiver

    def figures(self) -> list[Any]:
        """Wait for the script, and read the lines that it has marked."""
        lines = self.script.wait(timeout=900).output.splitlines()
        return [json.loads(line[7:]) for line in lines if line.startswith("FIGURE ")]


@contextlib.contextmanager
def running(name: str, **variables: str) -> Iterator[Running]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Receiver() as receiver,
        Workspace(Path(folder)) as workspace,
    ):
        options = {"OTEL_TUNE": None, "PYTHONPATH": folder} | receiver.variables() | variables
        yield Running(workspace.start((SCRIPTS / name).read_text(), **options), workspace, receiver)


def spread(values: Sequence[float], form: str) -> str:
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle:{form}} (quartiles {low:{form}} to {high:{form}}, n={len(values)})"
