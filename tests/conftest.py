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
    parser.addoption("--thorough", action="store_true", help="also what CI has no time for")
    parser.addoption("--record", action="store_true", help="keep the scenarios' recordings")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        left_out = [item for item in items if item.get_closest_marker("thorough")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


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
