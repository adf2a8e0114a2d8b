"""What is said of failures, lost nodes, leaks and contention, at the edges of each rule."""

import re

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStats, Worker
from tests.support.story import Story

# The telling parts of Ray 2.61's errors.
DIED = "The actor is dead because its worker process has died. Worker exit type: "
SYS_EXIT = DIED + "SYSTEM_ERROR Worker exits unexpectedly. Worker exits with an exit code 3."
CLEAN_EXIT = DIED + "INTENDED_USER_EXIT Worker exits with an exit code 0."
SIGTERM = DIED + "SYSTEM_ERROR Worker exits with an exit code 1. The process receives a SIGTERM."
SIGKILL = DIED + (
    "SYSTEM_ERROR Worker unexpectedly exits with a connection error code 2. End of file. Some "
    "common causes include: (1) the process was killed by the OOM killer due to high memory usage"
)
RAY_KILL = "The actor is dead because it was killed by `ray.kill`."
NODE_DIED = "The actor died because its node has died. Node Id: 3b49"
MONITOR = "3 worker(s) were killed due to the node running low on memory. Memory on the node"

NONSENSE = re.compile(r"\b0 ms|\b1 (times|nodes|trials|cores|CPUs)|\b0%|\b0 cores|: \.| \(\)|=0\b")


def only(story, kind, until=None):
    (found,) = (f for f in story.findings(until) if f.kind is kind)
    assert not NONSENSE.search(f"{found.summary} {found.advice}")
    return found


def die(trial, message, **how):
    return trial.begin().steps(2, 1).fail("ActorDiedError", died=True, message=message, **how)


@pytest.mark.parametrize(
    ("message", "how", "says", "never_says"),
    [
        (SYS_EXIT, "process exited with code 3", "sys.exit", "memory|dmesg"),
        (CLEAN_EXIT, "process exited with code 0", "sys.exit", "memory|dmesg"),
        (SIGTERM, "process was sent SIGTERM", "time limit", "memory|dmesg|sys.exit"),
        (RAY_KILL, "ended by ray.kill", "calls ray.kill", "memory|dmesg"),
        (NODE_DIED, "node went away", "raylet.out on node-0", "dmesg"),
        (MONITOR, "killed by Ray's memory monitor", "raylet.out on node-0", "dmesg|fewer"),
        (SIGKILL, "process died", "does not know why", "most often"),
    ],
)
def test_a_death_is_explained_by_what_ray_said(message, how, says, never_says):
    story = Story()
    die(story.trial(), message)
    found = only(story, e.Kind.TRIAL_FAILURES)
    assert found.summary == f"Trial t00000 failed ({how}), which threw away 2.2 s of work."
    assert says in found.advice
    assert not re.search(never_says, found.advice)


def test_deaths_of_different_causes_are_counted_apart_however_many():
    story = Story(max_failures=-1, beat=100)
    trial = story.trial()
    for _ in range(30):
        for message in (SYS_EXIT, SYS_EXIT.replace("3", "137"), MONITOR, MONITOR):
            die(trial, message, retry=True)
    findings = (f for f in story.findings() if f.kind is e.Kind.TRIAL_FAILURES)
    assert {f.topic: f.evidence.as_json()["failures"] for f in findings} == {
        "process exited with code 3": 30,
        "process exited with code 137": 30,
        "killed by Ray's memory monitor": 60,
    }


@pytest.mark.parametrize("killed_before", [0, 1])
def test_a_kill_for_memory_that_ends_the_experiment_counts(killed_before):
    story = Story()
    for number in range(4):
        die(story.trial(), MONITOR) if number < killed_before else story.trial().begin().send()
    timeline = story.play(5)
    failure = e.Failure("RuntimeError", f"Caught unexpected exception: {MONITOR}")
    timeline.apply(e.RunEnded(5, e.RunStatus.FAILED, failure))
    (found,) = diagnose(timeline)
    assert (found.kind, len(found.trials)) == (e.Kind.TRIAL_FAILURES, killed_before)
    assert "ended the whole experiment" in found.summary
    assert "fewer than 4 trials at once, with max_concurrent_trials" in found.advice


def test_another_error_that_ends_the_experiment_is_no_trials_failure():
    timeline = Story().play(5)
    timeline.apply(e.RunEnded(5, e.RunStatus.FAILED, e.Failure("MemoryError", "out of memory")))
    assert diagnose(timeline) == []


def test_a_failure_that_cost_nothing_and_says_nothing():
    story = Story()
    story.trial().wait(1).fail(message=" ")
    assert only(story, e.Kind.TRIAL_FAILURES).summary == "Trial t00000 failed (ValueError)."


@pytest.mark.parametrize(
    ("most", "advice"), [(-1, "set a limit"), (2, "lower it"), (0, "error.txt")]
)
def test_a_loop_that_never_reaches_a_result(most, advice):
    story = Story(max_failures=most)
    story.trial().begin().fail(retry=True).begin().fail(retry=True).begin().fail()
    found = only(story, e.Kind.TRIAL_FAILURES)
    assert found.summary == (
        "Trial t00000 failed 3 times (ValueError: it broke), again and again before the first "
        "result, which threw away 0.6 s of work. Tune gave up on it."
    )
    assert advice in found.advice


def test_tune_gives_up_over_the_last_error_only():
    story = Story(max_failures=2)
    trial = story.trial().begin().fail("OSError", retry=True).begin().fail("OSError", retry=True)
    trial.begin().fail()
    by_error = {f.topic: f for f in story.findings()}
    assert "gave up" not in by_error["OSError"].summary
    assert by_error["OSError"].severity is e.Severity.NOTE


@pytest.mark.parametrize(
    ("nodes", "trials", "seconds", "ending"),
    [
        (1, 0, 0, "The cluster lost 1 node: node-1 (n1)."),
        (1, 1, 0, "(n1). Trial t00000 was lost with it."),
        (1, 2, 9, "(t00000 and t00001) were lost with it, and 18 s of work."),
        (2, 1, 9, "(n2). Trial t00000 was lost with its node, and 9.0 s of work."),
        (5, 2, 0, "(n3) and 2 more. 2 trials (t00000 and t00001) were lost with their nodes."),
    ],
)
def test_lost_nodes(nodes, trials, seconds, ending):
    story = Story([{"CPU": 4.0}] * (nodes + 1), max_failures=3)
    for _ in range(trials):
        trial = story.trial()
        trial.worker = Worker("node-1", 7, "n1")
        trial.begin(process=0, setup=0).wait(seconds).fail(died=True)
    story.tell(e.NodesSeen(10, tuple(story.nodes[:1])))
    found = only(story, e.Kind.CLUSTER_UNHEALTHY)
    assert found.summary.endswith(ending)
    assert ("why it went" in found.advice) == (nodes == 1)
    assert ("checkpoints more often" in found.advice) == bool(seconds)


@pytest.mark.parametrize(
    ("cpus", "cores", "ending", "advice"),
    [
        (4, 1.0, "where trials may use 1 core.", "num_cpus=1"),
        (4, 1 / 3, "where trials may use 0.333 cores.", "num_cpus=1"),
        (1, 0.5, "60% of its computing time.", "OMP_NUM_THREADS"),
        (4, 0.0, "60% of its computing time.", "OMP_NUM_THREADS"),
    ],
)
def test_contention_for_few_or_unknown_cores(cpus, cores, ending, advice):
    story = Story([{"CPU": float(cpus)}])
    story.trial().begin().steps(10, 10).stats(
        ProcessStats({}, 9, 9, 0, (), cores, 40.0, 60.0)
    ).end()
    found = only(story, e.Kind.CPU_CONTENTION)
    assert found.summary.startswith("A trial was ready")
    assert found.summary.endswith(ending)
    assert advice in found.advice


def leaking(stats_at):
    story = Story()
    trial = story.trial().begin()
    for step in range(8):
        trial.steps(1, 1).stats(stats_at(step))
    trial.end()
    return story


def test_a_leak_names_its_growth():
    story = leaking(lambda step: ProcessStats({"Writer": 1 + 200 * step}, 9, 9, 0))
    assert only(story, e.Kind.RESOURCE_LEAK).summary == (
        "Worker 1000 on node-0 grew steadily from 1 to 1,401 threads over 7.0 s. New: 1,400 Writer."
    )


def test_growth_too_small_to_show_in_its_own_figures_is_no_leak():
    story = leaking(lambda step: ProcessStats({}, 9, 200 * 10**9 + step * 5 * 10**7, 0))
    assert story.findings() == []
