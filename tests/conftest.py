import os

import pytest
from click.testing import CliRunner

from otel_tune.cli.main import main
from tests.support.chat import Chat
from tests.support.receiver import Receiver
from tests.support.scripts import Workspace

# Tests export only to servers that they start.
for name in [name for name in os.environ if name.startswith("OTEL_") or name == "TRACEPARENT"]:
    del os.environ[name]
os.environ["OTEL_TUNE_STRICT"] = "1"


def pytest_addoption(parser):
    parser.addoption("--all-scenarios", action="store_true", help="about 25 minutes more")
    parser.addoption("--record", action="store_true", help="keep the scenarios' recordings")


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as space:
        yield space


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def chat():
    with Chat() as server:
        yield server


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """The folder of recordings. Commands run in an empty folder beside it."""
    monkeypatch.setenv("OTEL_TUNE_DIR", str(tmp_path / "runs"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "runs"


@pytest.fixture
def cli(runs):
    def invoke(*arguments, status=0, **options):
        done = CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )
        assert done.exit_code == status, done.output
        return done.output

    return invoke
