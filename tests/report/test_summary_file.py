"""A report from a run's summary file is the one that its journal gives."""

import gzip
import json
import os

import pytest
from msgspec.structs import replace

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.journal.format import FILE_NAME, HEADER, encode_block
from otel_tune.journal.inventory import inventory, remove
from otel_tune.journal.reader import JournalReader
from otel_tune.journal.store import SUMMARY_NAME
from otel_tune.model import events as e
from otel_tune.model.version import __version__
from otel_tune.report import summary_file
from otel_tune.report.as_json import report_data
from otel_tune.report.recording import Recording
from otel_tune.report.summary_file import read_summary, write_summary
from otel_tune.runtime.recorder import Recorder
from otel_tune.telemetry.export.destinations import Providers
from tests.support.scenarios import EXPECTED, recording_of
from tests.support.scripts import NO_EXPORT


@pytest.fixture(autouse=True)
def every_run_is_large(monkeypatch):
    monkeypatch.setattr(summary_file, "MIN_JOURNAL_BYTES", 0)


def summed_up(name, folder, version=__version__):
    folder.mkdir(parents=True, exist_ok=True)
    (journal := folder / FILE_NAME).write_bytes(gzip.decompress(recording_of(name).read_bytes()))
    start, *events = JournalReader(journal).read()
    journal.write_bytes(HEADER + encode_block([replace(start, version=version), *events]))
    folded = Recording(journal).catch_up()
    write_summary(folded, journal, shared=False)
    return journal, folded


def report_of(timeline):
    text = json.dumps(report_data(timeline, diagnose(timeline)))
    return json.loads(text, parse_float=lambda number: round(float(number), 9))


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_the_report_is_the_same(name, tmp_path):
    journal, folded = summed_up(name, tmp_path)
    read = read_summary(Recording(journal))
    if folded.is_over and not folded.plan.restored:
        assert report_of(read) == report_of(folded)
    else:
        assert read is None


def grow_the_journal(summary):
    os.utime(summary, (0, 0))


def cut(summary):
    summary.write_bytes(summary.read_bytes()[:-200])


def damage(summary):
    summary.write_bytes(summary.read_bytes().replace(b"TERMINATED", b"TERMINATEE"))


def swap(summary):
    other, _ = summed_up("slow_save", summary.parent / "other")
    other.with_name(SUMMARY_NAME).replace(summary)


@pytest.mark.parametrize("spoil", [grow_the_journal, cut, damage, swap, os.remove])
def test_a_summary_in_doubt_is_passed_over(spoil, tmp_path, cli):
    journal, _ = summed_up("slow_callback", tmp_path)
    expected = cli("report", "--json", journal)
    spoil(journal.with_name(SUMMARY_NAME))
    assert read_summary(Recording(journal)) is None
    assert cli("report", "--json", journal) == expected


def test_another_releases_summary_is_passed_over(tmp_path):
    journal, _ = summed_up("slow_callback", tmp_path, version="0.0.0")
    assert read_summary(Recording(journal)) is None


def test_a_recorder_leaves_one_and_pruning_removes_it(runs, monkeypatch):
    for name, value in NO_EXPORT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("otel_tune.runtime.recorder.CLOSING_DEADLINE", 120)
    recorder = Recorder(Providers(), e.Plan("large", standalone=True), None)
    recorder.emit(e.TrialAdded(recorder.now(), 0, "only", {}))
    recorder.start(lambda _: e.Heartbeat(recorder.now()), lambda _: None)
    recorder.finish(e.RunStatus.FINISHED, None)

    (journal,) = runs.glob(f"*/{FILE_NAME}")
    assert report_of(read_summary(Recording(journal))) == report_of(Recording(journal).catch_up())
    (entry,) = inventory(runs)
    remove(entry)
    assert not journal.parent.exists()
