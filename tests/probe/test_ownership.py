"""Training code that is installed is the user's all the same."""

import functools
import importlib
import sys

import pytest

from otel_tune.probe import ownership
from otel_tune.probe.ownership import claim_package_of, owner

SOURCE = """
import functools

def train(config, data=None): ...

def retrying(function):
    return functools.wraps(function)(lambda *args: function(*args))

class Upload:
    def __call__(self): ...
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    (folder / "lab").mkdir(parents=True)
    for file in ("lab/__init__.py", "labtools.py"):
        (folder / file).write_text(SOURCE)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(ownership, "_users_packages", set())
    yield importlib.import_module("lab"), importlib.import_module("labtools")
    del sys.modules["lab"], sys.modules["labtools"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda lab, _: lab.train,
        lambda lab, _: functools.partial(lab.train, data=1),
        lambda lab, tools: tools.retrying(lab.train),
        lambda lab, _: lab.Upload,
        lambda lab, _: lab.Upload(),
        lambda lab, _: lab.Upload().__call__,
    ],
)
def test_the_package_that_defines_it_is_the_users_wherever_it_is_installed(installed, wrap):
    lab, tools = installed
    assert owner(lab.__file__) == "library"
    claim_package_of(wrap(lab, tools))
    assert owner("/opt/other/lib/python3.11/dist-packages/lab/data/load.py") == "user"
    assert owner(tools.__file__) == "library"


def test_rays_own_trainables_and_the_standard_library_are_never_the_users(installed):
    names = {}
    exec(compile("def step(): ...", "/lib/site-packages/ray/rllib/ppo.py", "exec"), names)
    claim_package_of(names["step"])
    claim_package_of(functools.wraps)
    assert not ownership._users_packages
