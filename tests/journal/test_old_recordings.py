"""Recordings made by earlier releases, on other machines."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
every_journal = pytest.mark.parametrize(
    "journal", sorted(FIXTURES.glob("format-*/*.jsonl")), ids=lambda path: path.stem
)


def narrowed(report, expected):
    """`report` without the keys that `expected` lacks, since a report may gain keys."""
    if isinstance(report, dict) and isinstance(expected, dict):
        return {key: narrowed(report[key], expected[key]) for key in expected if key in report}
    if isinstance(report, list) and isinstance(expected, list) and len(report) == len(expected):
        return list(map(narrowed, report, expected))
    return report


@pytest.mark.slow
@every_journal
def test_it_opens_to_the_report_that_it_always_had(workspace, journal):
    expected = json.loads(journal.with_suffix(".json").read_text())
    assert narrowed(workspace.report(str(journal)), expected) == expected


def test_a_recorded_stack_still_leads_to_the_line_that_hung(workspace):
    report = workspace.report(str(FIXTURES / "format-1" / "killed_in_a_hang.jsonl"))
    assert "in next_batch (train.py:33)" in report["findings"][0]["summary"]


@pytest.mark.slow
@every_journal
def test_it_opens_the_same_after_a_zip(workspace, journal, tmp_path):
    folder = tmp_path / "sent" / "run"
    folder.mkdir(parents=True)
    shutil.copy(journal, folder / "journal.jsonl")
    shutil.unpack_archive(
        shutil.make_archive(tmp_path / "runs", "zip", folder.parent), workspace.runs
    )
    assert workspace.report() == workspace.report(str(journal))
