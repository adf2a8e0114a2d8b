import dataclasses
import json

import pytest

import otel_tune
from tests.support.stories import slow_driver


def test_load_gives_what_the_json_report_does(cli, runs):
    journal = slow_driver().write(runs)
    report, data = otel_tune.load(journal), json.loads(cli("report", "--json"))
    assert (report.name, report.status, report.seconds) == ("cifar", "finished", 50.2)
    assert (
        json.loads(json.dumps(list(map(dataclasses.asdict, report.findings)))) == data["findings"]
    )
    assert [trial.seconds for trial in report.trials] == [t["seconds"] for t in data["trials"]]
    assert report == otel_tune.load("cifar") == otel_tune.load()


def test_its_types_can_be_named(runs):
    report = otel_tune.load(slow_driver().write(runs))
    assert isinstance(report, otel_tune.Report)
    assert isinstance(report.findings[0], otel_tune.Finding)
    assert isinstance(report.trials[0], otel_tune.Trial)
    assert not hasattr(otel_tune, "RunHistory")


def test_an_unknown_run_raises_with_the_near_matches(runs):
    slow_driver().write(runs)
    with pytest.raises(otel_tune.RecordingError, match="did you mean cifar"):
        otel_tune.load("cifra")
