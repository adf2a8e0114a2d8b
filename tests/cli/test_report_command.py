import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from markdown_it import MarkdownIt

from otel_tune.util.text import printable
from tests.support.stories import CULPRIT, HOSTILE, healthy, hostile, running_here, slow_driver
from tests.support.story import Story


def test_html_goes_beside_the_recording_for_its_owner_alone(cli, runs):
    report = healthy().write(runs).with_name("report.html")
    assert cli("report", "--html") == f"{report}\n"
    assert report.read_text().startswith("<!doctype html>")
    assert report.stat().st_mode & 0o077 == 0


def test_html_goes_to_the_file_that_is_named(cli, runs, tmp_path):
    healthy().write(runs)
    cli("report", "cifar", "--html", "out.html")
    assert "No problem found" in (tmp_path / "out.html").read_text()


def test_html_does_not_overwrite_a_report_beside_a_loose_journal(cli, runs, tmp_path):
    loose = shutil.copy(healthy().write(runs), tmp_path)
    (tmp_path / "report.html").write_text("mine")
    assert cli("report", loose, "--html").endswith("otel-tune-5eed00000001.html\n")
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--html", "cifar"], "put it before --html"),
        (["--html", "absent/out.html"], "can't write"),
        (["--json", "--markdown"], "can't be combined"),
        (["cifra"], "did you mean cifar?"),
        (["."], "holds no recording"),
        ([""], "empty name"),
        (["~nobody-at-all/run"], "no recording called"),
        (["x" * 5000], "no recording called"),
    ],
)
def test_bad_arguments_get_a_clear_error(cli, runs, arguments, complaint):
    healthy().write(runs)
    assert complaint in cli("report", *arguments, status=2)


@pytest.mark.slow
def test_open_hands_the_report_to_the_browser(runs, tmp_path, monkeypatch):
    report = healthy().write(runs).with_name("report.html")
    monkeypatch.setenv("BROWSER", "echo opened %s")
    command = [sys.executable, "-m", "otel_tune", "report", "--open"]
    assert f"opened {report.as_uri()}" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("view", [[], ["--json"], ["--markdown"], ["--html"]])
def test_fail_on_works_with_every_view(cli, runs, view):
    slow_driver().write(runs)
    assert cli("report", *view, "--fail-on", "warning", status=1)
    assert cli("report", *view, "--fail-on", "critical", status=0)


@pytest.mark.parametrize("run", ["cifar", "cif", "5eed00000002"])
def test_a_name_or_its_prefix_means_the_newest_run_of_that_name(cli, runs, run):
    healthy().write(runs)
    healthy(start={"run_id": "5eed00000002", "started_unix": 1.71e9}).write(runs)
    assert json.loads(cli("report", run, "--json"))["experiment"]["run_id"] == "5eed00000002"


def test_a_prefix_of_several_experiments_lists_them(cli, runs):
    healthy().write(runs)
    healthy(name="cifar-b", start={"run_id": "beef"}).write(runs)
    complaint = cli("report", "cif", status=2)
    assert "beef (cifar-b)" in complaint
    assert "5eed00000001 (cifar)" in complaint


def test_markdown_has_the_verdict_the_advice_and_the_shares(cli, runs):
    slow_driver().write(runs)
    page = MarkdownIt("js-default").render(cli("report", "--markdown"))
    assert f"to {CULPRIT} holding up the driver.</strong>" in page
    assert "<strong>Fix:</strong> Callbacks run inside" in page
    assert "<td>waiting for driver</td>" in page


def test_users_text_stays_text_in_markdown(cli, runs):
    hostile().write(runs, 100)
    blocks = MarkdownIt().enable("table").parse(cli("report", "--markdown"))
    inline = [child for block in blocks for child in block.children or ()]
    assert not [token for token in blocks + inline if token.type.startswith(("html", "link"))]
    texts = [token.content for token in inline]
    assert printable(HOSTILE) in texts, "the culprit's cell is whole"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ["report"],
        ["report", "--markdown"],
        ["watch"],
        ["ls"],
        ["prune", "--keep", "0", "--include-silent"],
    ],
)
def test_no_command_passes_on_a_users_terminal_escapes(cli, runs, command):
    hostile().write(runs, 100)
    output = cli(*command, color=True)
    assert printable(HOSTILE) in output
    assert "\x1b[2J" not in output
    assert "\u202e" not in output


def test_colour_is_for_terminals_that_have_not_refused_it(cli, runs):
    slow_driver().write(runs)
    assert "\x1b[33m" in cli("report", color=True)
    assert "\x1b" not in cli("report", color=True, env={"NO_COLOR": "1"})
    assert "\x1b" not in cli("report")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import otel_tune", "click otel_tune.model.events"),
        ("from otel_tune.cli.main import main", "rich psutil otel_tune.model.events"),
        ("import otel_tune; otel_tune.load()._repr_html_()", "pyarrow rich"),
    ],
)
def test_nothing_heavy_is_imported_before_it_is_needed(runs, code, unwanted):
    healthy().write(runs)
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    imported = set(subprocess.check_output(command, text=True).split())
    assert not imported & {"ray", "opentelemetry", *unwanted.split()}


def test_a_live_drivers_stale_recording_gets_no_all_clear(cli, runs):
    journal = healthy(start=running_here()).write(runs, until=10)
    assert "No problem found so far" in cli("report")
    os.utime(journal, (time.time() - 7200,) * 2)
    assert "This recording has not grown for 2" in cli("report")


def test_a_run_with_no_trial_gets_no_all_clear(cli, runs):
    Story().write(runs, until=5)
    assert "This run had no trial." in cli("report")
