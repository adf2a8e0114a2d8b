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
# From one degree of freedom up.
T_95 = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)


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


def interval(values: Sequence[float], form: str) -> str:
    """The mean of independent rounds, with its 95% interval by Student's t."""
    mean, count = statistics.fmean(values), len(values)
    margin = T_95[min(count, len(T_95) + 1) - 2] * statistics.stdev(values) / count**0.5
    return f"{mean:{form}} (95%: {mean - margin:{form}} to {mean + margin:{form}}, n={count})"
