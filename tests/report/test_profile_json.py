import json

import pytest

import otel_tune
from otel_tune.model import events as e
from otel_tune.model.profile import Purpose, Scope, SectionRun, Stage
from otel_tune.report.as_json import report_data
from otel_tune.timeline import profiles
from tests.support.profile_story import packed, profile, profiled_search
from tests.support.profiled_runs import ONE_GPU, one_trial, with_scope
from tests.support.stories import healthy


def data_of(story):
    return json.loads(json.dumps(report_data(story.play(), [])))


def test_a_run_with_no_profile_has_null():
    data = data_of(healthy())
    assert data["profile"] is None
    assert (data["trials"][0]["sections"], data["trials"][0]["categories"]) == ({}, {})


def test_functions_are_summed_over_trials():
    functions = {row["function"]: row for row in data_of(profiled_search())["profile"]["functions"]}
    assert functions["run_epoch"] == {
        "function": "run_epoch",
        "file": "/app/train.py",
        "line": 23,
        "seconds": 128.0,
        "self_seconds": 0.0,
    }
    assert functions["validate"]["self_seconds"] == 8.0


def test_other_stages_and_scopes_are_kept_out_of_the_totals():
    story = with_scope(one_trial(request=ONE_GPU), Scope.RANKS, [("work:7", Purpose.COMPUTE, 99.0)])
    profile(story.trials[0], [("setup:2", Purpose.IMPORTING, 5.0)], stage=Stage.SETUP)
    found = data_of(story)["profile"]
    functions, stages, (ranks,) = (found.pop(key) for key in ("functions", "stages", "scopes"))
    assert found == {
        "samples": 1400,
        "seconds": 35.0,
        "margin": 0.0267,
        "enough_samples": True,
        "running_seconds": 33.0,
        "core_wait_seconds": 0.0,
        "blocked_seconds": 2.0,
        "uses_accelerator": True,
        "categories": {"compute": 28.0, "data_loading": 4.0, "waiting": 2.0, "logging": 1.0},
    }
    assert not {"work", "setup"} & {row["function"] for row in functions}
    assert [(row["stage"], row["seconds"]) for row in stages] == [("setup", 5.0), ("late", 35.0)]
    assert (ranks["scope"], ranks["categories"]) == ("ranks", {"compute": 99.0})
    assert ranks["functions"][0]["function"] == "work"


def test_deep_libraries_are_cut_and_crowd_out_no_function_of_the_users():
    deep = " ".join(f"lib.py:wrapper{depth}:1" for depth in range(400))
    places = [(f"train:1 {deep}", Purpose.COMPUTE, 1.0)]
    places += [(f"train:2 mine{n}:3 lib.py:shared:1", Purpose.COMPUTE, 0.02) for n in range(120)]
    names = [row["function"] for row in data_of(one_trial(places))["profile"]["functions"]]
    assert {"wrapper399", *(f"mine{n}" for n in range(120))} <= set(names)
    assert len(names) < 330


def test_a_trial_keeps_its_totals_after_its_stacks_are_forgotten(monkeypatch):
    monkeypatch.setattr(profiles, "MAX_TRIALS_WITH_STACKS", 1)
    story = profiled_search(sections=[SectionRun("load", 0.0, 0.2)])
    for trial in story.trials:
        profile(trial.wait(1), [("stop:1", Purpose.COMPUTE, 1.0)], stage=Stage.STOP)
    for trial in data_of(story)["trials"]:
        assert trial["sections"] == {"load": 4.0}
        assert trial["categories"]["compute"] == pytest.approx(28)


def test_load_has_sections_even_with_no_samples(runs):
    story = healthy()
    story.tell(e.Profiled(5.0, 0, packed([], sections={"load": 3.0})))
    assert otel_tune.load(story.write(runs)).trials[0].sections == {"load": 3.0}
    assert data_of(story)["profile"] is None
