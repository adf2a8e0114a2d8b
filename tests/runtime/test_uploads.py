"""The copies among an experiment's results, and reading them back."""

import json
import os

import pyarrow
import pytest
from pyarrow import fs

from otel_tune.runtime import uploads as archivist
from otel_tune.runtime.uploads import Uploader, copy_beside
from tests.support.stories import healthy
from tests.support.waiting import wait_until


@pytest.fixture(params=["mounted", "remote"])
def storage(request, tmp_path):
    """The results' folder, and how Tune would name it. Only a mounted disk is appended to."""
    (results := tmp_path / "bucket" / "cifar").mkdir(parents=True)
    if request.param == "mounted":
        return results, str(results), fs.LocalFileSystem()
    return results, "bucket/cifar", fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())


def started(journal, path, filesystem):
    copy = copy_beside(path, journal.parent.name, filesystem, shared=False)
    keeper = Uploader(journal.parent, copy, shared=False)
    keeper.thread.start()
    return keeper


def finish(keeper, has_journal=True):
    keeper.end(lambda: "the page", None, has_journal=has_journal)
    keeper.wait(60)


def test_the_journal_is_copied_as_it_grows_and_the_report_at_the_end(runs, storage, monkeypatch):
    monkeypatch.setattr(archivist, "FIRST_WAIT", 0.01)
    results, *where = storage
    journal = healthy().write(runs)
    whole, copy = journal.read_bytes(), results / "otel_tune" / journal.parent.name / journal.name
    journal.write_bytes(whole[:999])
    keeper = started(journal, *where)
    wait_until(lambda: copy.exists() and copy.read_bytes() == whole[:999], "the first copy")
    with journal.open("ab") as file:
        file.write(whole[999:])
    finish(keeper)
    kept = {path.name: path.read_bytes() for path in copy.parent.iterdir()}
    assert kept == {"journal.jsonl": whole, "report.html": b"the page"}
    assert keeper.report.read_text() == "the page"


def test_a_compacted_journal_replaces_its_copy_and_is_appended_to(runs, storage):
    results, path, filesystem = storage
    whole = healthy().write(runs / "whole").read_bytes()
    journal = healthy().write(runs, compacted_at=10)
    compacted, copy = journal.read_bytes(), copy_beside(path, "run", filesystem, shared=False)
    for content in (whole[:2000], compacted[:-50], compacted):
        journal.write_bytes(content)
        copy.put_journal(journal)
        assert [each.read_bytes() for each in (results / "otel_tune/run").iterdir()] == [content]


class WithoutMove(fs.SubTreeFileSystem):
    """As pyarrow's Azure file system is, on an account with a flat namespace."""

    def move(self, source, target):
        raise pyarrow.ArrowNotImplementedError("FileSystem::Move() is not implemented")


def test_storage_that_cannot_move_a_file_gets_its_copies_too(runs, tmp_path):
    journal, filesystem = healthy().write(runs), WithoutMove(str(tmp_path), fs.LocalFileSystem())
    finish(started(journal, "bucket", filesystem))
    kept = {path.name: path.read_bytes() for path in tmp_path.glob("bucket/otel_tune/*/*")}
    assert kept == {"journal.jsonl": journal.read_bytes(), "report.html": b"the page"}


def test_with_no_journal_the_report_still_reaches_the_results(runs, storage):
    results, *where = storage
    finish(keeper := started(runs / "unwritable" / "journal.jsonl", *where), has_journal=False)
    assert keeper.report is None
    assert (results / "otel_tune" / "unwritable" / "report.html").read_text() == "the page"


def test_storage_that_fails_costs_one_warning(runs, storage, capsys):
    results, *where = storage
    (results / "otel_tune").write_text("in the way")
    finish(keeper := started(healthy().write(runs), *where))
    assert capsys.readouterr().err.count("can't keep a copy") == 1
    assert keeper.report.exists()


def test_storage_that_hangs_holds_up_neither_the_end_nor_the_report(runs, tmp_path, capsys):
    journal = healthy().write(runs)
    (folder := tmp_path / "otel_tune" / journal.parent.name).mkdir(parents=True)
    os.mkfifo(folder / journal.name)  # Opening it blocks until somebody reads.
    keeper = started(journal, str(tmp_path), fs.LocalFileSystem())
    keeper.end(lambda: "the page", None, has_journal=True)
    wait_until(keeper._page_done.is_set, "the report")
    keeper.wait(0.05)
    assert keeper.report.exists()
    assert "the storage is too slow" in capsys.readouterr().err
    (folder / journal.name).read_bytes()
    keeper.thread.join()


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("depth", range(4))
def test_run_may_be_the_results_or_anything_down_to_the_copy(cli, tmp_path, scheme, depth):
    copies = tmp_path / "results" / "otel_tune"
    healthy().write(copies)
    newest = healthy(start={"run_id": "newest", "started_unix": 1.71e9}).write(copies)
    run = f"{scheme}{[newest, *newest.parents][depth]}"
    assert json.loads(cli("report", run, "--json"))["experiment"]["run_id"] == "newest"


def test_a_uri_that_holds_no_recording_gets_a_clear_error(cli, tmp_path):
    assert "no recording at file://" in cli("report", tmp_path.as_uri(), status=2)
    assert "can't read nonsense://" in cli("report", "nonsense://results", status=2)
