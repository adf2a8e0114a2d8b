"""The profile of real trials and their workers, from the sampler to the report and the spans."""

import pytest

from tests.support.receiver import Receiver, assert_whole_trees
from tests.support.scripts import Workspace

# No part of this is too new for the oldest Ray, since scripts/matrix runs it too.
SCRIPT = """
    import multiprocessing, os, sys, time
    import ray
    from ray import train, tune
    from otel_tune import section

    api = tune if hasattr(tune, "Checkpoint") else train
    SECONDS = float(os.environ["SECONDS_EACH"])

    def spin():
        until = time.monotonic() + SECONDS
        while time.monotonic() < until:
            pass

    def in_child(): spin(), spin()
    def warm_up(): spin()
    def first_way(): spin()
    def second_way(): spin()

    @ray.remote(num_cpus=0)
    class Simulator:
        def roll_out(self):
            with section("roll out"):
                spin()

    def fit(config):
        simulator = Simulator.remote()
        warm_up()
        child = multiprocessing.get_context("fork").Process(target=in_child)
        child.start()
        for epoch in range(4):
            with section("work"):
                (first_way, second_way)[config["way"]]()
            ray.get(simulator.roll_out.remote())
            api.report({"epoch": epoch})
        child.join()
        names = [open(f"/proc/self/task/{t}/comm").read() for t in os.listdir("/proc/self/task")]
        print("PROFILERS", names.count("otel-tune-prof\\n"))

    ray.init(num_cpus=1, include_dashboard=False)
    tune.run(fit, config={"way": tune.grid_search([0, 1])}, reuse_actors=True, verbose=0)
"""


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def traced(tmp_path_factory, receiver):
    with Workspace(tmp_path_factory.mktemp("profiled")) as space:
        space.script = space.run(SCRIPT, SECONDS_EACH="0.8", **receiver.variables())
        yield space


def seconds_by_name(functions):
    return {row["function"].split(".")[-1]: row["seconds"] for row in functions}


def test_the_samples_cover_the_steps_and_name_their_functions(traced):
    report = traced.report()
    in_steps = sum(trial["seconds"]["training"] for trial in report["trials"])
    seconds = seconds_by_name(report["profile"]["functions"])
    assert report["profile"]["seconds"] == pytest.approx(in_steps, rel=0.15)
    assert (seconds["first_way"], seconds["second_way"]) == pytest.approx((3.2, 3.2), rel=0.3)
    assert "internal error" not in traced.script.output
    assert "PROFILERS 1" in traced.script.output


def test_trials_that_share_an_actor_and_their_first_steps_are_kept_apart(traced):
    _, second = traced.report()["trials"]
    own = traced.cli("profile", "--trial", second["id"]).stdout
    assert ("first_way" in own, "second_way" in own) == (False, True)
    first_step, early = (
        traced.cli("profile", "--stage", s).stdout for s in ("first_step", "early")
    )
    assert "warm_up" in first_step
    assert "warm_up" not in early.partition("By stage")[0]


def test_children_workers_and_the_driver_have_scopes_of_their_own(traced):
    scopes = {each["scope"]: each for each in traced.report()["profile"]["scopes"]}
    assert "in_child" in seconds_by_name(scopes["children"]["functions"])
    assert "roll_out" in seconds_by_name(scopes["workers"]["functions"])
    assert scopes["driver"]["samples"]


def test_sections_and_the_split_reach_the_report_and_the_spans(traced, receiver):
    for trial in traced.report()["trials"]:
        assert 3.2 <= trial["sections"]["work"] < trial["seconds"]["training"]
        assert trial["sections"]["roll out"] >= 0.8
    spans = receiver.spans()
    assert_whole_trees(spans)
    assert sum(span.name == "tune.trial.section" for span in spans) == 8
    assert any("ray.tune.profile.share.compute" in span.attributes for span in spans)
    assert receiver.points("ray.tune.section.time")
    assert receiver.points("ray.tune.profile.hotspot.time")


def test_one_setting_turns_it_off(workspace):
    script = workspace.run(SCRIPT, SECONDS_EACH="0.1", OTEL_TUNE_PROFILE="0")
    report = workspace.report()
    assert (report["profile"], report["trials"][0]["sections"]) == (None, {})
    assert "PROFILERS 0" in script.output
