"""A real recording of every scenario goes through today's rules and alerts, moment by moment."""

import gzip

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.progress import has_moved
from otel_tune.journal.reader import JournalReader
from otel_tune.model import events as e
from otel_tune.report.as_json import report_data
from otel_tune.report.terminal import closing_summary
from otel_tune.runtime.alerts import Alerter
from otel_tune.timeline.timeline import Timeline
from tests.support.scenarios import EXPECTED, FOLDER, faults_in, recording_of


@pytest.mark.parametrize("name", EXPECTED)
def test_the_verdict_is_right(name, tmp_path):
    (journal := tmp_path / "journal").write_bytes(gzip.decompress(recording_of(name).read_bytes()))
    start, *events = JournalReader(journal).read()
    timeline, printed = Timeline(start, has_moved), []
    alerter = Alerter(timeline, printed.append)
    for event in events:
        timeline.apply(event)
        if isinstance(event, e.Heartbeat) or (event is events[-1] and not timeline.is_over):
            for alert in alerter.review(diagnose(timeline)):
                timeline.apply(alert)
    findings = diagnose(timeline)
    if timeline.is_over:
        printed.append(closing_summary(timeline, findings, None))
    assert faults_in(report_data(timeline, findings), "\n".join(printed), EXPECTED[name]) == []


def test_every_script_has_an_expected_verdict():
    assert {script.stem for script in FOLDER.glob("*.py")} == set(EXPECTED)
