"""`otel-tune stack`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from otel_tune.cli.main import main

ROOT = Path(__file__).resolve().parents[2]


def stack(*arguments):
    return CliRunner().invoke(main, ["stack", *map(str, arguments)])


def test_it_writes_everything_that_compose_mounts_readable_by_containers(tmp_path):
    umask = os.umask(0o077)
    try:
        result = stack(tmp_path / "new")
    finally:
        os.umask(umask)

    collector = tmp_path / "new" / "collector"
    services = yaml.safe_load((collector / "compose.yaml").read_text())["services"].values()
    mounted = {volume.split(":")[0] for service in services for volume in service["volumes"]}
    assert f"-f {collector / 'compose.yaml'} --profile all" in result.output
    assert all((collector / name).exists() for name in mounted if name.startswith("."))
    assert (collector / "../dashboards/grafana/fleet.json").is_file()
    assert all(path.stat().st_mode & 0o004 for path in (tmp_path / "new").rglob("*"))


def test_it_keeps_edited_files_unless_forced(tmp_path):
    stack(tmp_path)
    edited, deleted = tmp_path / "collector/alerts.yaml", tmp_path / "collector/tempo.yaml"
    assert stack(tmp_path).exit_code == 0
    edited.write_text("mine")
    deleted.unlink()

    refused = stack(tmp_path)

    assert (refused.exit_code, edited.read_text(), deleted.exists()) == (1, "mine", False)
    assert f"would overwrite {edited}" in refused.output
    assert stack(tmp_path, "--force").output.startswith("Wrote 2 files")
    assert edited.read_text() == (ROOT / "collector/alerts.yaml").read_text()


@pytest.mark.parametrize(("name", "reason"), [("file", "is a file"), ("file/x", "Not a directory")])
def test_a_place_that_cannot_be_a_folder_is_refused(tmp_path, name, reason):
    (tmp_path / "file").touch()

    result = stack(tmp_path / name)

    assert result.exit_code
    assert reason in result.output


@pytest.mark.slow
def test_away_from_a_checkout_it_uses_the_bundled_copy(tmp_path):
    package = shutil.copytree(ROOT / "src/otel_tune", tmp_path / "lib/site/otel_tune")

    def run():
        command = [sys.executable, "-m", "otel_tune", "stack", tmp_path / "out"]
        return subprocess.run(command, cwd=package.parent, capture_output=True, text=True)

    assert "lacks the stack's files" in run().stderr
    for name in ("collector", "dashboards/grafana"):
        shutil.copytree(ROOT / name, package / "bundled" / name)
    assert run().returncode == 0
    assert (tmp_path / "out/collector/compose.yaml").is_file()
