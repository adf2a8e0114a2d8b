import json
from math import nan

import pytest
from msgspec.structs import replace

from otel_tune.model import events as e
from tests.support.search_stories import falling, high_rates_diverge, search


def answer(cli, *options):
    return json.loads(cli("whatif", "--json", *options))


@pytest.fixture
def recorded(runs):
    return high_rates_diverge().write(runs)


def test_an_answer_comes_with_the_error_on_the_unchanged_run(cli, recorded):
    data = answer(cli, "--cluster", "CPU=8")
    assert (data["recorded_seconds"], data["replay_seconds"], data["seconds"]) == (82, 82, 20.5)
    assert (data["concurrency"], data["resource_seconds"]) == (8, 164)
    said = cli("whatif", "--cluster", "CPU=8")
    assert "With nothing changed the simulator gives 82 s: exact." in said
    assert "With a cluster of 8 CPU: about 20 s (75% less), with up to 8 trials at once." in said


def test_with_no_option_each_suggestion_can_be_asked_again(cli, recorded):
    suggestions = answer(cli)["suggestions"]
    assert [each["options"] for each in suggestions] == [
        "--asha --grace-period 2",
        "--cluster CPU=4",
        "--without trial_diverged",
    ]
    for each in suggestions:
        assert answer(cli, *each["options"].split())["seconds"] == each["seconds"]
    assert "4 CPU  3 min (no change)" in cli("whatif")


def test_options_combine(cli, recorded):
    data = answer(cli, "--cluster", "CPU=8", "--max-concurrent", 4, "--without", "Trial-Diverged")
    assert (data["concurrency"], data["seconds"]) == (4, 27.5)


def test_it_says_whether_the_winner_survives_asha(cli, runs):
    late_bloomer = [*[0.9] * 8, *falling(0.01, 8)]
    search([falling(0.5, 16), falling(0.6, 16), late_bloomer], lanes=1).write(runs)
    assert answer(cli, "--asha")["asha"] == {
        "trials_stopped": 2,
        "winner": "t00002",
        "winner_survives": False,
        "winner_stopped_at": 1,
        "best_value": 0.5 / 16,
    }
    assert "is stopped at iteration 1, and t00000 wins with 0.03125." in cli("whatif", "--asha")
    assert "t00002 (0.00125), survives." in cli("whatif", "--grace-period", 10)


def test_a_winner_that_max_t_cuts_short_counts_with_its_value_there(cli, runs):
    search([falling(0.5, 16), falling(0.6, 16)]).write(runs)
    assert answer(cli, "--max-t", 2)["asha"]["best_value"] == 0.25
    assert "is stopped at iteration 2, and still wins with 0.25." in cli("whatif", "--max-t", 2)


@pytest.mark.slow
def test_a_searchers_limit_is_raised_since_with_none_its_trials_start_one_by_one(cli, runs):
    limited = {"searcher": "OptunaSearch", "max_concurrent": 4, "max_pending": 4}
    story = search([falling(1.0, 5)] * 64, lanes=4, start=5, **limited)
    story.told[0] = e.NodesSeen(0.0, (e.Node("n0", "node-0", True, {"CPU": 16.0}),), False)
    story.write(runs)
    suggested = {each["options"]: each["seconds"] for each in answer(cli)["suggestions"]}
    assert suggested["--max-concurrent 8"] == 80
    assert answer(cli, "--max-concurrent", 0)["seconds"] > 300


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed",
    ["cpu=6", " CPU = 6 ", "CPU:6", "CPU=6.0", "cpus=6", "CPU=6,", "CPU=6, GPU=0", '{"CPU": 6}'],
)
def test_amounts_are_read_as_people_type_them(cli, recorded, typed):
    assert answer(cli, "--cluster", typed)["concurrency"] == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--cluster", "6"], 2, "is not NAME=NUMBER"),
        (["--cluster", ""], 2, "is not NAME=NUMBER"),
        (["--request", "CPU=0,5"], 2, "is not NAME=NUMBER"),
        (["--cluster", "CPU=nan"], 2, "is not NAME=NUMBER"),
        (["--cluster", "CPU=1.2.3"], 2, "is not a number"),
        (["--cluster", "CPU=-1"], 2, "must be 0, or from 0.0001 to"),
        (["--cluster", "CPU=1e308"], 2, "must be 0, or from 0.0001 to"),
        (["--reduction-factor", "nan"], 2, "nan is not a number"),
        (["--cluster", "CPU=2", "--cluster", "cpu=4"], 2, "CPU is given twice"),
        (["--cluster", "CUP=6"], 2, "no resource 'CUP'. It has CPU and GPU"),
        (["--without", "nans"], 2, "This run has trial_diverged"),
        (["--without", "straggler"], 3, "no straggler finding"),
        (["--request", "CPU=3"], 3, "does not fit 2 CPU"),
    ],
)
def test_what_can_not_be_answered_gets_its_cause(cli, recorded, options, status, words):
    assert words in cli("whatif", *options, status=status)


def test_the_report_gives_the_objective_and_goodput(cli, recorded):
    data = json.loads(cli("report", "--json"), parse_constant=pytest.fail)
    experiment, (sound, diverged, *_) = data["experiment"], data["trials"]
    assert (experiment["mode"], experiment["best"]["trial"], experiment["best"]["seconds"]) == (
        "min",
        "t00000",
        20.5,
    )
    assert experiment["goodput"]["share"] == pytest.approx(92 / 164, abs=1e-4)
    assert (sound["diverged"], diverged["diverged"]) == (False, True)
    assert [point["value"] for point in diverged["curve"][:3]] == [1.0, 0.5, "nan"]
    for said in (cli("report"), cli("report", "--markdown")):
        assert (
            "The lowest loss is 0.0005, which trial t00000 reached after 20 s. 4 trials diverged."
            in said
        )
        assert (
            "Goodput is 56% of the reserved CPU time. The rest went on steps after diverging "
            "(41%) and starting (2%)." in said
        )


def test_a_long_curve_keeps_its_ends_and_its_nans_through_a_summary(cli, runs):
    search([[*falling(1.0, 900), *[nan] * 100]]).write(runs, live=False, compacted_at=950)
    (trial,) = json.loads(cli("report", "--json"))["trials"]
    first, *between, last = trial["curve"]
    assert (first["iteration"], last["iteration"], last["value"]) == (1, 1000, "nan")
    assert 22 <= len(between) <= 48


def test_watch_says_when_the_run_will_end(cli, runs, monkeypatch):
    monkeypatch.setattr("otel_tune.report.recording.is_alive", lambda *_: True)
    search([falling(1.0, 10)] * 8, start=2.0).write(runs, until=24)
    assert "ends    in about 24 s, at " in cli("watch", "--once")
    assert json.loads(cli("report", "--json"))["experiment"]["remaining_seconds"] == 24


def test_a_restored_run_is_joined_to_the_one_before_it(cli, runs):
    """Tune's snapshot knew of two steps of the second trial, which had taken twelve."""
    search([falling(0.1, 5), falling(1.0)]).write(runs, until=12.5)
    later = search([], restored=True, total_trials=2)
    later.start = replace(later.start, run_id="5eed00000002", started_unix=1.8e9)
    later.trial(), later.trial().resume(2).reports(falling(1.0)[2:]).end()
    done, going = (event for event in later.told if isinstance(event, e.TrialAdded))
    later.told.remove(e.PlacementRequested(0.0, 0, done.request))
    later.told[later.told.index(done)] = replace(
        done, status=e.Status.TERMINATED, iterations=5, objective=0.02
    )
    later.told[later.told.index(going)] = replace(going, iterations=2)
    later.write(runs)
    data = json.loads(cli("report", "--json"))
    experiment = data["experiment"]
    assert experiment["earlier_runs"] == [
        {"run_id": "5eed00000001", "status": "killed", "seconds": 12.5}
    ]
    assert experiment["best"] == {
        "trial": "t00000",
        "value": 0.02,
        "seconds": 5.5,
        "run_id": "5eed00000001",
    }
    assert [point["iteration"] for point in data["trials"][1]["curve"]] == [
        *range(1, 13),
        *range(3, 21),
    ]
    (finding,) = data["findings"]
    assert finding["evidence"] == {
        "cause": "too_few",
        "after": ["restore"],
        "times": 1,
        "steps": 10,
    }
    assert "It continues 1 earlier run (5eed00000001): 31 s in all." in cli("report")


@pytest.mark.parametrize(
    ("snapshot", "counter"), [(40, None), (40, (39, 40)), (25, (24, 40))], ids=str
)
def test_a_restored_trial_that_goes_on_from_its_own_files_has_lost_nothing(
    cli, runs, snapshot, counter
):
    search([falling(1.0, 80)]).write(runs, until=40.5)
    later = search([], restored=True, total_trials=1)
    later.start = replace(later.start, run_id="5eed00000002", started_unix=1.8e9)
    given = None if snapshot == 40 else snapshot
    later.trial().resume(given, counter=counter).reports(falling(1.0, 80)[40:]).end()
    (added,) = (event for event in later.told if isinstance(event, e.TrialAdded))
    later.told[later.told.index(added)] = replace(
        added, iterations=snapshot, objective=1 / snapshot
    )
    assert later.findings() == []
    later.write(runs)
    data = json.loads(cli("report", "--json"))
    assert (data["findings"], len(data["experiment"]["earlier_runs"])) == ([], 1)
