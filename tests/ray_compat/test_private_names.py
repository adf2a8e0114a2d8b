"""Every private name that an adapter uses is one that `doctor` checks.

That no other code uses one is ruff's SLF001.
"""

import ast
import re
import string
from pathlib import Path

import pytest

import otel_tune
from otel_tune.util.capability import Capability

PACKAGE = Path(otel_tune.__file__).parent
# A named tuple's, and what is only looked for with a default, on objects that may lack it.
OPTIONAL = {"_replace", "_max_concurrent", "_tracer"}


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


@pytest.mark.parametrize(
    ("adapter", "table"),
    [("ray_compat", "ray_compat/capabilities.py"), ("telemetry/sdk", "telemetry/sdk/compat.py")],
)
def test_each_is_part_of_a_capability(adapter, table):
    strings = ast.walk(ast.parse((PACKAGE / table).read_text()))
    texts = (node.value for node in strings if isinstance(node, ast.Constant))
    declared = {word for text in texts for word in re.findall(r"\w+", str(text))}
    used = {name for path in (PACKAGE / adapter).glob("*.py") for name in private_names(path)}
    private = {name for name in used if re.fullmatch(r"_[a-zA-Z]\w+", name)}
    assert private
    assert private - declared - OPTIONAL == set()


def test_an_attribute_that_only_instances_have_is_found_and_a_renamed_one_is_not():
    assert Capability("", "threading:Thread._target").is_available
    renamed = Capability("x", "threading:Thread._renamed", "no_such_module:name")
    assert renamed.describe_loss() == "has no Thread._renamed, name; lost from recordings: x"
    assert not Capability("y", "threading:Thread.run", needs=(renamed,)).is_available
    assert renamed.describe_loss().endswith("lost from recordings: x; y")


def test_a_constructor_that_someone_else_has_wrapped_hides_no_attribute(monkeypatch):
    original = string.Template.__init__
    assert not Capability("", "string:Template._set_by_the_constructor").is_available
    monkeypatch.setattr(string.Template, "__init__", lambda *args: original(*args))
    assert Capability("", "string:Template._set_by_the_constructor").is_available
