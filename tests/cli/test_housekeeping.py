"""`ls` and `prune`."""

import gzip
import os
import time
import zipfile

import pytest

from otel_tune.journal.inventory import inventory
from tests.support.stories import healthy, running_here

DAY = 86400


@pytest.fixture
def three(runs):
    """Finished runs of 1, 10 and 100 days ago."""
    return {
        days: healthy(start={"run_id": f"d{days}", "started_unix": time.time() - days * DAY}).write(
            runs, live=False
        )
        for days in (1, 10, 100)
    }


def left(runs):
    return [entry.start.run_id for entry in inventory(runs)]


def test_ls_gives_each_runs_status_and_length_newest_first(cli, runs):
    healthy(start={"run_id": "done"}).write(runs)
    healthy(start={"run_id": "dead", "started_unix": 1.71e9}).write(runs, until=12)
    torn = healthy(start={"run_id": "live", **running_here()}).write(runs, until=5)
    torn.write_bytes(torn.read_bytes() + b'["h",6')
    rows = [line.split() for line in cli("ls").splitlines()[1:]]
    assert [(row[0], row[3], row[4], row[-1]) for row in rows] == [
        ("live", "running", "5.0", "cifar"),
        ("dead", "killed", "12", "cifar"),
        ("done", "finished", "20", "cifar"),
    ]


def test_ls_says_how_to_make_a_first_recording(cli):
    assert "OTEL_TUNE=1" in cli("ls")


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        (["--older-than", "30d"], ["d1", "d10"]),
        (["--older-than", "1w"], ["d1"]),
        (["--keep", "1"], ["d1"]),
        (["--keep", "2", "--older-than", "48h"], ["d1"]),
        (["--max-size", "1GB"], ["d1", "d10", "d100"]),
        (["--keep", "0", "--dry-run"], ["d1", "d10", "d100"]),
    ],
)
def test_prune_deletes_what_is_beyond_any_limit(cli, runs, three, limits, kept):
    cli("prune", *limits)
    assert left(runs) == kept
    assert len(list(runs.iterdir())) == len(kept)


def test_prune_by_size_deletes_the_oldest_first(cli, runs, three):
    cli("prune", "--max-size", f"{2.5 * three[1].stat().st_size / 1000}kB")
    assert left(runs) == ["d1", "d10"]


def test_prune_never_touches_a_running_run(cli, runs, three):
    healthy(start={"run_id": "live", **running_here()}).write(runs, until=5)
    cli("prune", "--keep", "0", "--max-size", "0kB", "--older-than", "0d")
    assert left(runs) == ["live"]


def test_prune_keeps_a_live_run_after_a_step_of_the_wall_clock(cli, runs):
    driver = running_here()["driver"]
    if driver.started_ticks is None:
        pytest.skip("only Linux derives start times from the clock")
    stepped = driver._replace(started_unix=driver.started_unix - DAY)
    start = {"run_id": "live", "driver": stepped, "started_unix": time.time() - DAY}
    healthy(start=start).write(runs, until=5)
    cli("prune", "--keep", "0", "--include-silent")
    assert left(runs) == ["live"]


def test_prune_deletes_a_run_with_no_ending_only_if_it_is_sure_or_told_to(cli, runs):
    gone = running_here()["driver"]._replace(pid=2**22 + 1)
    healthy(start={"run_id": "dead", "driver": gone}).write(runs, until=5)
    healthy(start={"run_id": "elsewhere"}).write(runs, until=5)
    assert "Kept 1 run from another machine" in cli("prune", "--keep", "0")
    assert left(runs) == ["elsewhere"]
    cli("prune", "--keep", "0", "--include-silent")
    assert left(runs) == []


def test_a_runs_age_counts_from_its_last_write_though_its_machine_slept(cli, runs, three):
    os.utime(three[100].parent, (time.time() - 100 * DAY,) * 2)
    cli("prune", "--older-than", "1w")
    assert left(runs) == ["d1", "d100"]


@pytest.mark.parametrize("ending", ["gz", "zip"])
def test_a_compressed_run_is_named_as_such_and_not_passed_over(cli, runs, three, ending):
    packed = three[1].with_suffix(f".jsonl.{ending}")
    if ending == "gz":
        packed.write_bytes(gzip.compress(three[1].read_bytes()))
    else:
        with zipfile.ZipFile(packed, "w") as archive:
            archive.write(three[1])
    three[1].unlink()
    for run in ([], ["d1"], ["cifar"], [packed], [packed.parent], [runs]):
        assert "zip; unpack" in cli("report", *run, status=2).replace(" archive", "")
    assert f"not listed: {packed}" in cli("ls")
    assert "cifar" in cli("report", "d10")
    if ending == "gz":
        assert '"run_id": "d1"' in cli("report", "--json", runs.as_uri())


def test_prune_leaves_what_is_not_ours(cli, runs, three, tmp_path):
    three[1].with_name("notes.txt").write_text("mine")
    three[1].with_name("report.html").write_text("ours")
    three[10].parent.rename(runs / "baseline")
    three[100].parent.symlink_to(three[100].parent.rename(tmp_path / "elsewhere"))
    (runs / "other").mkdir()
    (runs / "other" / "journal.jsonl").write_text("somebody else's\n")
    cli("prune", "--keep", "0")
    assert [path.name for path in three[1].parent.iterdir()] == ["notes.txt"]
    assert left(runs) == ["d10", "d100"]
    assert (runs / "other" / "journal.jsonl").exists()


@pytest.mark.parametrize(
    "limits", [[], ["--older-than", "30"], ["--older-than", "1m"], ["--max-size", "-1GB"]]
)
def test_prune_deletes_nothing_on_a_guess(cli, runs, three, limits):
    assert "Error:" in cli("prune", *limits, status=2)
    assert len(left(runs)) == 3
