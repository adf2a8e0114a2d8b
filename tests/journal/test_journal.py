import bz2
import codecs
import contextlib
import errno
import gzip
import json
import lzma
import os
import random
import stat
import subprocess
import sys
import time
import typing
import zlib
from itertools import product

import numpy
import psutil
import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.journal.format import FILE_NAME, HEADER, MAX_RECORD_BYTES, TYPES, encode_block
from otel_tune.journal.liveness import is_alive, ran_here, this_driver
from otel_tune.journal.reader import JournalReader, RecordingError
from otel_tune.journal.store import write_whole
from otel_tune.journal.writer import JournalWriter
from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, Frame
from otel_tune.model.summary import Entry
from otel_tune.report.recording import Recording
from otel_tune.util.redaction.events import redact_event
from tests.support.story import Story
from tests.support.waiting import wait_until

SAVED = CheckpointTransfer(True, 0.5, 0.25, 10)


@pytest.fixture
def story():
    story = Story(beat=20)
    story.trial(name="naïve </script>\n").begin().steps(3, 1).send().seen(60, still_for=59.0)
    story.trial(lr=0.1).begin().steps(2, 1).call(e.Call.SAVE, 1, size=5).fail()
    return story


def read(path):
    return list(JournalReader(path).read())


def test_every_event_has_a_tag_of_its_own():
    assert set(TYPES.values()) == set(typing.get_args(Entry))
    assert all(tag.islower() for tag in TYPES)


def test_events_come_back_as_they_were_written(story, tmp_path):
    events = read(story.write(tmp_path, until=80))
    assert events == story.events
    assert list(map(type, events)) == list(map(type, story.events))
    assert e.Alerted in map(type, events)


def test_every_form_of_a_result_comes_back_across_chunks(tmp_path):
    forms = product((None, 0.0, 1e-6), (None, 0, 7), (None, 0.0, -1e300), ((), (SAVED,)), (0, 1))
    events = [e.StepDone(1e-6, 3, *form, bool(more)) for *form, more in forms]
    events += [e.CallSent(2.0, 0, call) for call in e.Call]
    longer_than_a_chunk = e.ConfigChanged(3.0, 0, {"text": "x" * 200_000})
    blocks = [events * 30, [longer_than_a_chunk], events]
    (path := tmp_path / FILE_NAME).write_bytes(HEADER + b"".join(map(encode_block, blocks)))
    assert read(path) == [event for block in blocks for event in block]


def test_a_journal_cut_at_any_byte_reads_up_to_the_cut_and_on_from_there(story, tmp_path):
    whole = story.write(tmp_path, until=80).read_bytes()
    path = tmp_path / "growing"
    reader, events = JournalReader(path), []
    with path.open("wb", buffering=0) as file:
        for length in range(len(whole)):
            file.write(whole[length : length + 1])
            events += reader.read()
            lines = whole[: length + 1].split(b"\n")[1:-1]
            assert len(events) == sum(not line.startswith(b'["#"') for line in lines)
    assert events == story.events


def test_a_changed_digit_is_found_by_the_checksum(story, tmp_path):
    path = story.write(tmp_path)
    path.write_bytes(path.read_bytes().replace(b'"lr":0.1', b'"lr":0.7'))
    with pytest.raises(RecordingError, match=r"damaged at line \d+: lines 2 to \d+ fail"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x04\x95 a pickle", "is not an otel-tune journal"),
        (b'["otel-tune journal", 99]\n', "has journal format 99.*upgrade otel-tune"),
        (HEADER + b'["h",1]\n["h","soon"]\n', "line 3: Expected `float`, got `str`"),
        (HEADER + b'["s",1.5,0,0.5,1,"low"]\n', "line 2: Expected `float . null`, got `str`"),
        (HEADER + b'["c",1.5,0.5]\n', "line 2: Expected `int`, got `float`"),
        (HEADER + b'{"wat":1}\n', "line 2: the line is not a record"),
        (HEADER + b"[" * 100_000 + b"\n", "line 2"),
        (HEADER + b"x" * (MAX_RECORD_BYTES + 1), "a record passes 4,000,000 bytes"),
    ],
    ids=[
        "foreign",
        "newer",
        "wrong type",
        "wrong objective",
        "wrong trial",
        "no record",
        "deep",
        "huge",
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    (path := tmp_path / FILE_NAME).write_bytes(content)
    with pytest.raises(RecordingError, match=message):
        read(path)


def test_a_copy_with_windows_line_ends_reads_the_same(story, tmp_path):
    path = story.write(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert read(path) == story.events


def test_a_copy_with_a_byte_order_mark_reads_the_same(story, tmp_path):
    path = story.write(tmp_path)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes())
    assert read(path) == story.events


@pytest.mark.parametrize(
    ("repack", "cause"),
    [
        (gzip.compress, "gzip; unpack it with gunzip"),
        (bz2.compress, "bzip2"),
        (lzma.compress, "xz"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (lambda data: data.decode().encode("utf-16-le"), "UTF-16"),
        (lambda data: data.decode().encode("utf-16-be"), "UTF-16"),
    ],
)
def test_a_repacked_journal_is_told_what_was_done_to_it(story, tmp_path, repack, cause):
    path = story.write(tmp_path)
    path.write_bytes(repack(path.read_bytes()))
    with pytest.raises(RecordingError, match=cause):
        read(path)


@pytest.mark.slow
def test_mangled_journals_open_or_are_refused_and_never_crash(story, tmp_path):
    path = story.write(tmp_path, until=80)
    unchecked = [
        line for line in path.read_bytes().splitlines(True) if not line.startswith(b'["#"')
    ]
    dice, opened = random.Random(7), 0
    for _ in range(400):
        lines = unchecked.copy()
        index = dice.randrange(len(lines))
        line, spot = lines[index], dice.randrange(len(lines[index]))
        changed = line[:spot] + bytes([dice.choice(b'0179-e",[]{\xff')]) + line[spot + 1 :]
        lines[index] = dice.choice([b"", line * 2, changed, changed, dice.choice(lines)])
        path.write_bytes(b"".join(lines))
        with contextlib.suppress(RecordingError):
            diagnose(Recording(path).catch_up())
            opened += 1
    assert 0 < opened < 400


def test_a_result_costs_the_journal_about_100_bytes():
    at = 86_400.123456
    result = [e.StepDone(at, 9999, 0.012345, 99_999, 0.12345678901234568), e.CallSent(at, 9999)]
    assert len(encode_block(result * 100)) < 105 * 100


@pytest.mark.parametrize(("shared", "others"), [(False, 0), (True, 0o044)])
def test_a_recording_is_private_unless_shared(tmp_path, shared, others):
    before = os.umask(0o022)
    try:
        writer = JournalWriter(tmp_path / "run", shared=shared, once_open=lambda: None)
        writer.thread.start()
        writer.append(encode_block([Story().start]))
        writer.close(timeout=60)
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "run" / FILE_NAME).stat().st_mode) & 0o077 == others


def test_a_zombie_or_a_stranger_with_the_same_pid_is_not_the_driver():
    me = this_driver()
    assert is_alive(me, last_heard_unix=0)
    earlier = me._replace(started_unix=me.started_unix - 100, started_ticks=None)
    assert not is_alive(earlier, last_heard_unix=0)
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as child:
        process = psutil.Process(child.pid)
        wait_until(lambda: process.status() == psutil.STATUS_ZOMBIE, "the child to end")
        zombie = me._replace(pid=child.pid, started_unix=process.create_time())
        assert not is_alive(zombie, last_heard_unix=time.time())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux derives start times from the clock")
def test_a_step_of_the_wall_clock_does_not_change_which_process_is_the_driver():
    me = this_driver()
    assert is_alive(me._replace(started_unix=me.started_unix - 3600), last_heard_unix=0)
    assert not is_alive(me._replace(started_ticks=me.started_ticks - 1), time.time())
    renamed = me._replace(machine="old-name " + me.machine.partition(" ")[2])
    assert is_alive(renamed, last_heard_unix=0)


def test_a_driver_recorded_without_ticks_is_known_by_its_open_journal(tmp_path):
    journal = tmp_path / FILE_NAME
    command = [sys.executable, "-S", "-c", "input()"]
    with journal.open("wb") as file, subprocess.Popen(command, stdin=-1, stdout=file) as child:
        stepped = this_driver()._replace(pid=child.pid, started_unix=0.0, started_ticks=None)
        assert is_alive(stepped, 0, journal)
        assert not is_alive(stepped, 0, tmp_path / "another")
        child.communicate(b"\n")


def test_a_run_elsewhere_whose_clock_stood_still_is_running_but_a_copy_is_not(story, tmp_path):
    journal = story.write(tmp_path, until=80)
    assert Recording(journal).catch_up().status is e.RunStatus.KILLED
    os.utime(journal.parent, (story.start.started_unix,) * 2)
    assert Recording(journal).catch_up().status is e.RunStatus.RUNNING


def test_a_driver_on_another_host_is_alive_while_its_heartbeat_is_recent():
    name, _, namespace = this_driver().machine.split(" ")
    assert ran_here(this_driver()._replace(machine=f"{name} earlier-boot {namespace}"))
    assert not ran_here(this_driver()._replace(machine=f"other earlier-boot {namespace}"))
    elsewhere = this_driver()._replace(machine="another", pid=0)
    assert is_alive(elsewhere, time.time() - 20)
    assert not is_alive(elsewhere, time.time() - 3600)


def with_lines(journal, *lines):
    block = b"".join(line + b"\n" for line in lines)
    journal.write_bytes(journal.read_bytes() + block + b'["#",%d]\n' % zlib.crc32(block))


@pytest.mark.parametrize("option", ["--json", "--markdown", "--html"])
def test_a_lone_surrogate_of_the_first_release_spoils_no_report(story, tmp_path, cli, option):
    journal = story.write(tmp_path, until=80)
    with_lines(journal, rb'["config",81,0,{"path":"caf\udce9"}]')
    output = cli("report", str(journal), option)
    if option == "--json":
        assert json.loads(output)["trials"][0]["config"] == {"path": "caf\udce9"}


def test_a_file_that_cannot_be_written_whole_leaves_no_part_behind(tmp_path):
    def blocks():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        write_whole(tmp_path / "summary.jsonl", blocks(), shared=False)
    assert not list(tmp_path.glob("summary*"))


def test_what_a_later_release_has_added_is_left_out_with_a_note(story, tmp_path, cli):
    journal = story.write(tmp_path, until=80)
    with_lines(
        journal,
        b'["horoscope",81,{"train":3}]',
        b'["config",82,0,{"lr":0.5},"a new field"]',
        b'["nodes",83,[["n0","node-0",true,{"CPU":9},"a new field inside"]]]',
    )
    timeline = Recording(journal).catch_up()
    assert (timeline.trials[0].config, timeline.cluster.total) == ({"lr": 0.5}, {"CPU": 9})
    assert "3 lines could not be read whole" in cli("report", journal, "--json")


def test_text_that_an_earlier_release_wrote_with_a_lone_surrogate_is_read(story, tmp_path):
    with_lines(journal := story.write(tmp_path, until=80), rb'["holders",81,["caf\udce9"]]')
    assert read(journal)[-1].holders == ("caf\udce9",)


def test_numpys_values_and_undecodable_file_names_can_be_written(tmp_path):
    frame = Frame("step", os.fsdecode(b"caf\xe9.py"), 1, True)
    call = e.DriverCall(numpy.float64(1.5), 0.5, os.fsdecode(b"\xe9"), e.Work.SETUP, stack=(frame,))
    (path := tmp_path / FILE_NAME).write_bytes(HEADER + encode_block([redact_event(call)]))
    assert [(event.at, event.stack[0].file) for event in read(path)] == [(1.5, "caf?.py")]
