"""A real recording of every scenario goes through today's rules and alerts, moment by moment."""

import gzip

import pytest
from msgspec.structs import replace

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.progress import has_moved
from otel_tune.diagnosis.run import Run
from otel_tune.journal.reader import JournalReader
from otel_tune.model import events as e
from otel_tune.report.as_json import report_data
from otel_tune.report.terminal import closing_summary
from otel_tune.runtime.alerts import Alerter
from otel_tune.runtime.ending.targets import due_cases
from otel_tune.timeline.timeline import Timeline
from tests.support.scenarios import EXPECTED, FOLDER, faults_in, recording_of


def replay(name, folder, **start_with):
    (journal := folder / "journal").write_bytes(gzip.decompress(recording_of(name).read_bytes()))
    start, *events = JournalReader(journal).read()
    timeline, printed = Timeline(replace(start, **start_with), has_moved), []
    alerter = Alerter(timeline, printed.append)
    for event in events:
        timeline.apply(event)
        if isinstance(event, e.Heartbeat) or (event is events[-1] and not timeline.is_over):
            for alert in alerter.review(diagnose(timeline)):
                timeline.apply(alert)
    return timeline, printed


@pytest.mark.parametrize("name", EXPECTED)
def test_the_verdict_is_right(name, tmp_path):
    timeline, printed = replay(name, tmp_path)
    findings = diagnose(timeline)
    if timeline.is_over:
        printed.append(closing_summary(timeline, findings, None))
    assert faults_in(report_data(timeline, findings), "\n".join(printed), EXPECTED[name]) == []


NEVER_ENDED = {"process_frozen", "probe_falls_silent", "shared_actor_hangs"}


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name].get("hangs")])
def test_after_an_hour_every_certain_hang_is_to_be_ended_and_nothing_else(name, tmp_path):
    timeline, _ = replay(name, tmp_path, kill_after=600.0)
    stalls = [f for f in diagnose(timeline) if f.kind is e.Kind.TRIAL_STALLED and not f.is_past]
    hung = set() if name in NEVER_ENDED else {trial for f in stalls for trial in f.trials}
    timeline.now += 3600
    assert {case.trial.id for case, _ in due_cases(Run(timeline))} == hung


def test_every_script_has_an_expected_verdict():
    assert {script.stem for script in FOLDER.glob("*.py")} == set(EXPECTED)
