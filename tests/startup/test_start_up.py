"""`OTEL_TUNE` alone switches tracing on, however the package was installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import OURS, python_without

ROOT = Path(__file__).parents[2]
LOADED = """
import sys
print(*sorted(m for m in sys.modules if m.lstrip("_").startswith(
    ("otel_tune", "wrapt", "opentelemetry", "ray")
)))
"""
IS_PATCHED = """
from ray.tune.execution.tune_controller import TuneController
print("patched:", hasattr(TuneController.step, "__wrapped__"))
"""


@pytest.mark.parametrize("value", [None, "", "0", "false", "FALSE", "no", "off"])
def test_nothing_is_imported_when_it_is_off(workspace, value):
    assert workspace.run(LOADED, OTEL_TUNE=value).output.strip() == ""


@pytest.mark.parametrize("value", ["1", "true", "Yes", " ON "])
def test_when_it_is_on_the_package_waits_for_ray(workspace, value):
    assert workspace.run(LOADED, OTEL_TUNE=value).output.strip() == "_otel_tune_start"


@pytest.mark.slow
def test_reading_a_recording_needs_neither_ray_nor_the_sdk(workspace):
    source = (
        "import otel_tune.cli.main, otel_tune.report.recording, otel_tune.diagnosis.diagnose\n"
        + LOADED
    )
    loaded = workspace.run(source, OTEL_TUNE=None).output.split()
    assert {name.partition(".")[0] for name in loaded} == {"otel_tune"}


@pytest.mark.ray
def test_a_value_that_is_neither_on_nor_off_is_named(workspace):
    assert workspace.run(IS_PATCHED, OTEL_TUNE="please").output.splitlines() == [
        "otel-tune: OTEL_TUNE='please' is not one of 1, true, yes, on; using 0 (off)",
        "patched: False",
    ]


@pytest.mark.ray
@pytest.mark.parametrize(("value", "is_on"), [('"1"', True), ("'off'", False)])
def test_quotes_around_the_value_change_nothing(workspace, value, is_on):
    assert workspace.run(IS_PATCHED, OTEL_TUNE=value).output == f"patched: {is_on}\n"


@pytest.mark.ray
def test_a_fault_while_switching_on_never_reaches_the_users_import(workspace):
    source = "import sys\nsys.modules['wrapt'] = None\nimport ray.tune\nprint('imported')"
    complaint, last = workspace.run(source, OTEL_TUNE_STRICT=None).output.splitlines()
    assert complaint.startswith("otel-tune: internal error while switching on")
    assert last == "imported"


@pytest.mark.install
@pytest.mark.ray
@pytest.mark.parametrize("way", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_an_install_switches_on_runs_the_demo_and_an_uninstall_leaves_nothing(
    workspace, tmp_path, way
):
    def call(*command, **options):
        subprocess.run(command, check=True, **options)

    source = tmp_path / "source"
    for name in ("src", "startup", "collector", "dashboards"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    python, packages = python_without(tmp_path / "python", *OURS)
    pip = (sys.executable, "-m", "pip", "--python", python, "-q")
    if way == "wheel":
        call(*pip, "wheel", "--no-deps", "-w", tmp_path, source)
        (wanted,) = tmp_path.glob("*.whl")
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for command in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "all"]):
            call("git", *command, cwd=source)
        wanted = f"git+{source.as_uri()}"
    call(*pip, "install", "--no-deps", wanted)
    shutil.rmtree(source)

    script = workspace.run(IS_PATCHED + "import otel_tune; print(otel_tune)", launcher=(python,))
    assert "patched: True" in script.output
    assert str(packages) in script.output
    if way == "wheel":  # From git, pip builds the same wheel.
        demo = workspace.start_command([python.with_name("otel-tune"), "demo"]).wait()
        for planted in ("slow_input", "trial_stalled", "driver_backlog", "trial_failures"):
            assert f"otel-tune: warning {planted}" in demo.output
    call(*pip, "uninstall", "-y", "otel-tune")
    assert [path for path in packages.iterdir() if "otel_tune" in path.name] == []
