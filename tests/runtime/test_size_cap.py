"""A journal stays under its cap, and reads as the whole one would."""

import subprocess
import sys
from array import array
from collections import Counter, deque
from enum import Enum
from math import nan
from pathlib import Path

import pytest
from msgspec.structs import astuple, replace

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.progress import has_moved
from otel_tune.journal.format import FILE_NAME, HEADER, encode_block
from otel_tune.journal.inventory import inventory, remove
from otel_tune.journal.reader import RecordingError
from otel_tune.journal.store import PARTIAL, folder_name
from otel_tune.journal.writer import JournalWriter
from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, Inspection
from otel_tune.model.summary import Compacted
from otel_tune.report.as_json import report_data
from otel_tune.report.history import RunHistory
from otel_tune.report.recording import Recording
from otel_tune.runtime.compaction import Compactor
from otel_tune.runtime.recorder import Recorder
from otel_tune.telemetry import registry
from otel_tune.telemetry.export.destinations import Providers
from otel_tune.telemetry.records import SpanRecord
from otel_tune.telemetry.spans.builder import RecordBuilder
from otel_tune.timeline.pace import Pace
from otel_tune.timeline.series import Series
from otel_tune.timeline.summarize import summarize
from otel_tune.timeline.timeline import Timeline
from tests.support.long_run import LongRun
from tests.support.scripts import NO_EXPORT
from tests.support.search_stories import ASHA, falling, high_rates_diverge, paused_once
from tests.support.story import Story
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

# What a summary leaves out. It bears on spans and memory, and on no report.
NOT_SUMMARIZED = {
    *("compacted", "changes", "_changes", "_has_moved", "_handlers", "_peers", "_totals"),
    *("marks", "_recent", "_tracebacks"),
}


def eventful_run():
    story = Story(total_trials=4, max_failures=1)
    story.trial().begin().steps(
        300, 0.5, wait=0.1, transfers=(CheckpointTransfer(True, 0, 0.4, 7),)
    ).end()
    stalling = story.trial().begin().steps(40, 1).send().seen(40, still_for=39.0)
    stalling.inspected(Inspection("alive")).answer(60).steps(9, 1).fail(retry=True).begin().fail()
    paused = story.trial().begin().steps(50, 1).call(e.Call.SAVE, 2, size=5).pause().wait(29)
    paused.begin().steps(50, 1).end()
    story.trial().begin().steps(3, 1).send().silent(100, Inspection("gil_held"))
    for at in range(0, 180, 2):
        story.driver_busy("Upload.on_trial_result", e.Work.CALLBACK, at, at + 0.5)
    story.tell(e.ClockShifted(20, 64.0, suspended=True), e.ClockShifted(40, -8.0))
    story.driver_busy("Upload.on_experiment_end", e.Work.CALLBACK, 181, 200)
    return story


def save(events, path):
    path.write_bytes(HEADER + encode_block(events))
    return path


def state(value):
    """All that a timeline holds, in a form that can be compared."""
    if isinstance(value, array):
        return value.tobytes()
    if isinstance(value, Enum | str | int | float | None):
        return value
    if isinstance(value, Pace):  # A summary rounds it.
        return [round(seconds, 6) for seconds in value.blocks], value.steps, value.steps_per_block
    if isinstance(value, e.Failure):
        return value._replace(traceback=None)
    if isinstance(value, e.Fact):
        return state(astuple(value))
    if isinstance(value, tuple | list | deque):
        return [state(each) for each in value]
    if isinstance(value, Counter):
        return +value
    names = set(getattr(value, "__dict__", None) or getattr(value, "__slots__", ()))
    held = {name: state(getattr(value, name)) for name in names - NOT_SUMMARIZED}
    if isinstance(value, dict):
        # Reading a history makes empty entries in it.
        held |= {key: state(x) for key, x in value.items() if getattr(x, "count", 1) != 0}
    return held


def report(timeline):
    data = report_data(timeline, diagnose(timeline))
    del data["experiment"]["thinned"]
    return data


def totals(timeline):
    """The report without its lists of single errors."""
    data = report(timeline)
    return data | {"trials": [trial | {"errors": None} for trial in data["trials"]]}


def spans_of(journal):
    records = []
    recording = Recording(journal)
    recording.attach(lambda timeline: RecordBuilder(timeline, records.append))
    recording.catch_up()
    return [record for record in records if isinstance(record, SpanRecord)]


class Capped:
    """A long run, written through a compactor."""

    def __init__(self, folder, max_mb, run):
        self.run, self.said, self.rounds = run, [], 0
        self.timeline = Timeline(Story(**run.plan._asdict()).start, has_moved)
        folder /= folder_name(self.timeline.start)
        self.path = folder / FILE_NAME
        self.writer = JournalWriter(folder, shared=False, once_open=lambda: None)
        self.compactor = Compactor(self.timeline, self.writer, max_mb, self.said.append)
        self.writer.thread.start()
        self.compactor.append([self.timeline.start])
        self.tell(run.opening())

    def tell(self, events):
        deque(map(self.timeline.apply, events := list(events)), 0)
        self.compactor.append(events)

    def go_on(self, rounds):
        """Returns the journal's size after each."""
        sizes = []
        for _ in range(rounds):
            self.tell(self.run.round(self.rounds))
            self.rounds += 1
            sizes.append(self.writer.size)
        wait_until(lambda: self.path.exists() and self.path.stat().st_size == sizes[-1], "the disk")
        return sizes


@pytest.fixture
def capped(tmp_path):
    made = []
    yield lambda *options: made.append(Capped(tmp_path, *options)) or made[-1]
    for each in made:
        each.writer.close(60)


@pytest.mark.parametrize("until", [190, None])
def test_wherever_the_summary_is_taken_the_report_is_the_same(tmp_path, until):
    story = eventful_run()
    story.play(until, live=True)
    whole = report(Recording(save(story.events, tmp_path / "whole")).catch_up())
    assert len(whole["findings"]) >= 3
    for at in (0, 0.15, 30, 51, 70, 85, 101, 109.3, 130, 185, 999):
        assert report(Recording(save(story.compact(at), tmp_path / "short")).catch_up()) == whole


def test_a_summary_holds_all_that_the_timeline_does(tmp_path):
    """A new field of the timeline needs a place in `summary`, or in `NOT_SUMMARIZED`."""
    story, run = eventful_run(), LongRun(11, nodes_come_and_go=True, stalls=True)
    story.play(190, live=True)
    long_run = [story.start, *run.opening(), *(x for n in range(4) for x in run.round(n))]
    searches = [high_rates_diverge(**ASHA), paused_once([nan, *falling(1.0, 60)], ignored=True)]
    for search in searches:
        search.play(live=True)
    for start, *events in (story.events, long_run, *(search.events for search in searches)):
        timeline = Timeline(start, has_moved)
        for count, event in enumerate(events):
            timeline.apply(event)
            if count % 67 == 0:
                entries = [start, Compacted(timeline.now, 1), *summarize(timeline)]
                restored = Recording(save(entries, tmp_path / "summary")).catch_up()
                restored.status = timeline.status
                assert state(restored) == state(timeline)


def test_a_series_goes_on_from_a_summary_as_it_would_have():
    whole = Series(4)
    for sample in range(100):
        resumed = Series(4)
        resumed.resume(whole.samples, whole.seen)
        whole.add(sample)
        resumed.add(sample)
        assert vars(resumed) == vars(whole)


@pytest.mark.parametrize("way", [{}, {"fails": True, "nodes_come_and_go": True, "stalls": True}])
def test_the_cap_holds_and_a_follower_keeps_up(capped, way):
    run = capped(0.25, LongRun(2, **way))
    run.go_on(1)
    follower = Recording(run.path)
    history = follower.attach(RunHistory)
    # The follower sometimes reads between two compactions, and sometimes misses one.
    for rounds in (3, 50, 2, 2, 120):
        assert max(run.go_on(rounds)) <= 250_000
        followed = follower.catch_up()
        followed.status = e.RunStatus.RUNNING
        assert totals(followed) == totals(run.timeline)
    assert followed.compacted.times > 2
    assert followed.compacted.at < followed.now
    assert sum(block.steps for block in history.lanes[0]) == 2 * run.rounds
    assert len(run.said) == 1


def test_when_the_trials_alone_do_not_fit_none_is_dropped_and_the_user_is_told(capped):
    run = capped(0.01, LongRun(30))
    summaries = []
    for _ in range(12):
        (size,) = run.go_on(1)
        summaries.append(len(encode_block(summarize(run.timeline))))
        assert 10_000 < size < 2.1 * max(summaries)
    assert len(Recording(run.path).catch_up().trials) == 30
    assert sum("may grow to a fifth more" in line for line in run.said) == 1


def test_an_ending_that_overflows_the_cap_is_not_lost(capped, tmp_path):
    run = capped(0.05, LongRun(2))
    events = [event for number in range(30) for event in run.run.round(number)]
    run.tell([*events, e.RunEnded(run.run.now, e.RunStatus.FAILED, e.Failure("Oops", "no"))])
    run.writer.close(60)
    assert report(Recording(run.path).catch_up()) == report(run.timeline)
    (entry,) = inventory(tmp_path)
    assert (entry.status, entry.seconds) == (e.RunStatus.FAILED, run.run.now)
    assert entry.size <= 50_000


KILLED_WHILE_REWRITING = """
import os, pathlib, sys
from tests.runtime.test_size_cap import Capped, LongRun
os.fsync = lambda _: os._exit(9)
Capped(pathlib.Path(sys.argv[1]), 0.05, LongRun(2)).go_on(30)
"""


def test_a_kill_while_the_journal_is_rewritten_leaves_the_old_one(tmp_path):
    command = [sys.executable, "-c", KILLED_WHILE_REWRITING, tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode == 9
    (entry,) = inventory(tmp_path)
    assert entry.journal.with_name(FILE_NAME + PARTIAL).exists()
    assert Recording(entry.journal).catch_up().trials[0].iterations > 5
    remove(entry)
    assert not entry.journal.parent.exists()


def test_a_copy_that_is_cut_within_its_summary_says_so(tmp_path):
    story = eventful_run()
    story.play(100)
    with pytest.raises(RecordingError, match="cut off within the summary"):
        Recording(save(story.compact(50)[:8], tmp_path / "cut")).catch_up()


def test_an_export_counts_every_step_and_takes_no_other_spans_id(tmp_path):
    story = eventful_run()
    story.play(live=True)
    start, opening, *rest = story.compact(150)
    versions = story.events, story.compact(60), [start, replace(opening, times=2), *rest]
    meanings = {}
    for events in versions:
        spans = spans_of(save(events, tmp_path / "journal"))
        assert sum(span.name == registry.TRIAL for span in spans) == 4
        assert any(span.name == registry.EXPERIMENT_FINDING for span in spans)
        for span in spans:
            meaning = (span.name, span.start, span.end)
            assert meanings.setdefault(span.span_id, meaning) == meaning
    own = [span for span in spans if span.attributes.get(registry.TRIAL_ID) == "t00002"]
    assert sum(span.attributes.get(registry.MERGED_STEPS, 0) for span in own) == 100


def test_a_recorder_keeps_to_the_cap(tmp_path, monkeypatch, capfd):
    for name, value in {**NO_EXPORT, "OTEL_TUNE_DIR": tmp_path, "OTEL_TUNE_MAX_MB": 0.01}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("otel_tune.runtime.recorder.CLOSING_DEADLINE", 120)
    recorder = Recorder(Providers(), e.Plan("capped", standalone=True), None)
    emit, now = recorder.emit, recorder.now

    def steps(first, last):
        for iteration in range(first, last + 1):
            emit(e.CallSent(now(), 0))
            emit(e.StepDone(now(), 0, 0.0, iteration))

    emit(e.TrialAdded(now(), 0, "only", {}))
    emit(e.ActorAssigned(now(), 0, 0))
    emit(e.ActorReady(now(), 0))
    steps(1, 500)
    recorder.start(lambda _: e.Heartbeat(now()), lambda _: None)
    wait_until(lambda: "OTEL_TUNE_MAX_MB=0.01" in capfd.readouterr().err, "the cap")
    steps(501, 10_000)
    recorder.finish(e.RunStatus.FINISHED, None)

    (journal,) = tmp_path.glob("*/journal.jsonl")
    assert journal.stat().st_size <= 10_000
    assert Recording(journal).catch_up().trials[0].iterations == 10_000
