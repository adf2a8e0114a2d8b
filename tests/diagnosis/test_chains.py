"""A stall follows the trial's wait into its workers."""

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.model.evidence import ChildStack, Inspection, RayWait, Wait
from otel_tune.model.nested import Role, Usage
from otel_tune.report.as_json import report_data
from otel_tune.report.recording import Recording
from tests.support.story import Story
from tests.support.tree_story import WorkerStory, stack_at, train_workers, waiting_for

STILL = {"still_for": 59.0}
POLLS = {"wait": Wait(has_timeout=True, repeats=50)}
SEEN_AT = 65.5


@pytest.fixture
def story():
    return Story()


@pytest.fixture
def trial(story):
    """Five steps of a second, and then one that stays open."""
    return story.trial().begin().steps(5, 1.0).send()


def waits(trial, *workers, timeout=None):
    return trial.seen(60, **STILL, **waiting_for(*workers, timeout=timeout))


def stalls(story, until=80, **options):
    return [f for f in story.findings(until, **options) if f.kind is e.Kind.TRIAL_STALLED]


def only_stall(story, until=80):
    (finding,) = stalls(story, until)
    return finding


def test_the_finding_gives_the_chain_to_the_line_and_how_to_free_it(story, trial):
    actor = WorkerStory(trial)
    task = WorkerStory(trial, Role.TASK, "fetch", parent=actor, host="node-7")
    actor.in_a_call(SEEN_AT, "roll", **STILL, **waiting_for(task))
    task.in_a_call(SEEN_AT, "read_shard", **STILL)
    waits(trial, actor)
    finding, pid = only_stall(story), task.process.worker.pid
    assert finding.severity is e.Severity.WARNING
    assert finding.summary.endswith(
        f"It waits for actor Rollouts (pid {actor.process.worker.pid} on node-0), which waits in "
        f"roll (data.py:41) for task fetch (pid {pid} on node-7), which is blocked in read_shard "
        "(data.py:41)."
    )
    assert f"`kill -9 {pid}` on node-7" in finding.advice
    evidence = finding.evidence.as_json()
    assert [link["name"] for link in evidence["chain"]] == ["Rollouts", "fetch"]
    assert (evidence["pid"], evidence["held_up_pid"]) == (trial.worker.pid, pid)


@pytest.mark.parametrize(
    "at_work",
    [
        lambda worker: worker.in_a_call(10, advancing=True),
        lambda worker: worker.sampled(10, serving=True),
        lambda worker: worker.sampled(10, computing=True, is_watched=False),
    ],
    ids=["in one long call", "on the calls before it", "with no watcher"],
)
def test_a_wait_on_a_worker_that_advances_is_no_stall_however_long(story, trial, at_work):
    waits(trial, at_work(WorkerStory(trial)))
    assert stalls(story, 3000) == []


def test_a_busy_worker_that_is_not_waited_for_hides_nothing(story, trial):
    WorkerStory(trial, name="Prefetcher").in_a_call(10, advancing=True)
    waits(trial, WorkerStory(trial).in_a_call(SEEN_AT, **STILL))
    assert only_stall(story).evidence.held_up_by == "actor Rollouts"


def test_workers_that_have_finished_are_not_suspects(story, trial):
    done = WorkerStory(trial, name="Done").sampled(10)
    waits(trial, done, WorkerStory(trial).in_a_call(SEEN_AT, **STILL))
    finding = only_stall(story)
    assert (finding.evidence.held_up_by, finding.severity) == ("actor Rollouts", "warning")


def test_a_queue_is_as_still_as_what_fills_it(story, trial):
    queue = WorkerStory(trial, Role.SERVICE, "_QueueActor").in_a_call(SEEN_AT, **STILL)
    producer = WorkerStory(trial, name="Producer").in_a_call(10, advancing=True)
    waits(trial, queue)
    assert stalls(story, 100) == []
    producer.in_a_call(160, "produce", **STILL)
    assert only_stall(story, 170).evidence.held_up_by == "actor Producer"


def test_a_call_of_a_concurrent_actor_may_be_released_by_another_worker(story, trial):
    barrier = WorkerStory(trial).in_a_call(SEEN_AT, **STILL, deadlocked=True, concurrent=True)
    other = WorkerStory(trial, name="Other").in_a_call(10, advancing=True)
    waits(trial, barrier)
    assert stalls(story, 100) == []
    other.sampled(110)
    assert only_stall(story, 120).severity is e.Severity.WARNING


def test_actors_that_wait_for_each_other_are_a_deadlock(story, trial):
    first, second = WorkerStory(trial, name="First"), WorkerStory(trial, name="Second")
    first.in_a_call(SEEN_AT, **STILL, **waiting_for(second))
    second.in_a_call(SEEN_AT, **STILL, **waiting_for(first))
    waits(trial, first)
    finding = only_stall(story)
    assert (finding.severity, finding.evidence.cause) == (e.Severity.CRITICAL, "wait_cycle")


def test_a_worker_that_waits_on_a_queue_is_no_deadlock(story, trial):
    queue = WorkerStory(trial, Role.SERVICE, "_QueueActor").in_a_call(SEEN_AT, **STILL)
    waits(trial, WorkerStory(trial).in_a_call(SEEN_AT, **STILL, **waiting_for(queue)))
    assert only_stall(story).evidence.cause == "unseen_work"


def test_nor_is_a_ring_through_an_actor_that_takes_several_calls_at_once(story, trial):
    first, second = WorkerStory(trial, name="First"), WorkerStory(trial, name="Second")
    first.in_a_call(SEEN_AT, **STILL, **waiting_for(second), concurrent=True)
    second.in_a_call(SEEN_AT, **STILL, **waiting_for(first))
    waits(trial, first)
    assert only_stall(story).evidence.cause == "unseen_work"


def test_a_timeout_on_the_way_makes_it_a_note_until_it_has_run_out(story, trial):
    waits(trial, WorkerStory(trial).in_a_call(SEEN_AT, **STILL), timeout=100)
    assert only_stall(story).severity is e.Severity.NOTE
    assert only_stall(story, 120).severity is e.Severity.WARNING


def test_a_long_timeout_draws_no_advice_to_add_one_or_to_kill(story, trial):
    waits(trial, WorkerStory(trial).in_a_call(SEEN_AT, **STILL), timeout=9000)
    finding = only_stall(story, 400)
    assert finding.severity is e.Severity.WARNING
    assert "timeout" not in finding.advice
    assert "kill" not in finding.advice


def test_a_trial_that_polls_is_excused_by_a_worker_that_computes_and_not_one_that_answers(
    story, trial
):
    worker = WorkerStory(trial).sampled(10, serving=True, computing=True)
    trial.seen(60, **STILL, **POLLS)
    assert stalls(story) == []
    worker.sampled(90, serving=True)
    assert only_stall(story, 100).evidence.cause == "wait_loop"


def test_a_still_worker_of_a_trial_that_polls_is_named_and_not_blamed(story, trial):
    WorkerStory(trial).in_a_call(SEEN_AT, "listen", **STILL)
    trial.seen(60, **STILL, **POLLS)
    finding = only_stall(story)
    assert "Among its workers, actor Rollouts" in finding.summary
    assert f"kill -9 {trial.worker.pid}`" in finding.advice


def test_a_wait_for_work_that_is_nowhere_does_not_stay_a_note(story, trial):
    trial.seen(60, **STILL, waits_on_ray=True, ray_wait=RayWait(()))
    assert [only_stall(story, at).severity for at in (80, 400)] == ["note", "warning"]


def test_a_shared_actor_is_named_and_is_not_the_one_to_kill(story, trial):
    waits(trial, WorkerStory(trial, name="Server", shared=True).in_a_call(SEEN_AT, **STILL))
    finding = only_stall(story)
    assert "shared actor Server" in finding.summary
    assert f"kill -9 {trial.worker.pid}`" in finding.advice
    assert story.play(80).trees.of(trial.number) == []


def test_a_worker_that_holds_the_gil_is_shown_with_its_stack(story, trial):
    worker = WorkerStory(trial).sampled(20, silent_since=10.0)
    waits(trial, worker.inspected(50, Inspection("gil_held", stack_at("match"))))
    finding = only_stall(story)
    assert finding.evidence.state == "gil_held"
    assert "holds the interpreter lock in match (data.py:41)" in finding.summary


def test_a_workers_child_is_named_and_a_pools_idle_worker_is_not(story, trial):
    idle = stack_at("worker")[0]._replace(file="/lib/multiprocessing/pool.py", is_users=False)
    children = (ChildStack(7, "", (idle,), "lock"), ChildStack(8, "", stack_at("fetch"), "socket"))
    worker = WorkerStory(trial).in_a_call(SEEN_AT, **STILL)
    waits(trial, worker.inspected(70, Inspection("alive", children=children)))
    finding = only_stall(story)
    assert "child process 8 waits on a socket with no timeout in fetch" in finding.summary
    assert "spawn" not in finding.advice


@pytest.mark.slow
def test_the_stall_ends_when_the_worker_goes_on_although_the_trial_still_waits(story, trial):
    worker = WorkerStory(trial).in_a_call(SEEN_AT, **STILL)
    waits(trial, worker)
    worker.in_a_call(100, advancing=True)
    (finding,) = stalls(story, 900, live=True)
    assert (finding.severity, finding.is_past) == (e.Severity.NOTE, True)
    assert finding.lost_seconds < 100


def test_a_compacted_journal_gives_the_same_report(story, trial, tmp_path):
    worker = WorkerStory(trial).ran("roll", 5.5, 6.0).in_a_call(SEEN_AT, **STILL)
    WorkerStory(trial, Role.FORKED, "", parent=worker).seen(9, is_active=False)
    story.tell(e.TreeHolds(7, trial.number, {"CPU": 2.0}))
    waits(trial, worker)
    reports = []
    for at in (None, 75):
        timeline = Recording(story.write(tmp_path / str(at), 80, compacted_at=at)).catch_up()
        reports.append(report_data(timeline, diagnose(timeline)))
    whole, compacted = reports
    assert len(whole["trials"][0]["processes"]) == 2
    assert whole["findings"][0]["evidence"]["chain"]
    assert (whole["trials"], whole["findings"]) == (compacted["trials"], compacted["findings"])


class TestRanks:
    @pytest.fixture
    def ranks(self, trial):
        controller, ranks = train_workers(trial, 4)
        waits(trial, controller)
        return ranks

    @staticmethod
    def all_reduce(*ranks, name="all_reduce"):
        for rank in ranks:
            # As NCCL waits: busy all the while.
            rank.in_a_call(SEEN_AT, "share", collective=name, advancing=True, in_one_place_for=59.0)

    def test_the_odd_one_out_is_named_although_the_others_spin(self, story, ranks):
        self.all_reduce(*ranks[:3])
        ranks[3].in_a_call(SEEN_AT, "read_shard", **STILL)
        finding = only_stall(story)
        assert finding.summary.endswith(
            "Rank 3 never reached all_reduce; it is blocked in read_shard (data.py:41), pid "
            f"{ranks[3].process.worker.pid} on node-0. Ranks 0, 1 and 2 wait at all_reduce in "
            "share (data.py:41)."
        )
        assert [place.ranks for place in finding.evidence.ranks] == [[3], [0, 1, 2]]

    def test_ranks_that_wait_for_one_that_works_are_no_stall(self, story, ranks):
        self.all_reduce(*ranks[1:])
        ranks[0].in_a_call(SEEN_AT, "validate", advancing=True)
        assert stalls(story, 3000) == []

    def test_a_loop_of_quick_collectives_is_progress(self, story, ranks):
        for rank in ranks:
            rank.in_a_call(SEEN_AT, collective="all_reduce", advancing=True)
        assert stalls(story, 3000) == []

    def test_ranks_in_different_collectives_can_never_meet(self, story, ranks):
        self.all_reduce(*ranks[:3])
        self.all_reduce(ranks[3], name="barrier")
        finding = only_stall(story)
        assert (finding.severity, finding.evidence.held_up_by) == ("critical", "rank 3")

    def test_nor_can_they_meet_one_that_has_returned(self, story, ranks):
        self.all_reduce(*ranks[1:])
        ranks[0].sampled(SEEN_AT, has_returned=True)
        assert "rank 0 has returned from the training function" in only_stall(story).summary

    @pytest.mark.parametrize("names", [["all_reduce"] * 4, ["send", "recv"] * 2])
    def test_a_long_transfer_between_all_of_them_is_at_first_a_note(self, story, ranks, names):
        for rank, name in zip(ranks, names, strict=True):
            self.all_reduce(rank, name=name)
        assert only_stall(story).severity is e.Severity.NOTE

    @pytest.mark.parametrize(
        ("last", "expected"), [(STILL, ["rank 3"]), ({"advancing": True}, []), (STILL | POLLS, [])]
    )
    def test_gpu_ranks_that_stay_on_one_line_wait_only_if_another_is_blocked(
        self, story, ranks, last, expected
    ):
        for rank in ranks[:3]:
            rank.seen(10, usage=Usage(2.0, 0.0, 10**9, 1.0, 10**9))
            rank.in_a_call(SEEN_AT, "log_loss", advancing=True, in_one_place_for=59.0)
        ranks[3].in_a_call(SEEN_AT, "read_shard", **last)
        assert [finding.evidence.held_up_by for finding in stalls(story)] == expected


class TestEnvRunners:
    @pytest.fixture
    def trial(self, story):
        return story.trial().begin().steps(5, 1.0)

    @pytest.fixture
    def runner(self, trial):
        WorkerStory(trial, Role.ENV_RUNNER, ordinal=1).sampled(6, serving=True)
        return WorkerStory(trial, Role.ENV_RUNNER, ordinal=2).ran("apply", 5.3, 6.0)

    def test_one_that_rllib_has_given_up_on_is_a_stall_while_steps_go_on(
        self, story, trial, runner
    ):
        runner.in_a_call(SEEN_AT, "ask_simulator", **STILL)
        trial.steps(10, 60.0)
        (finding,) = stalls(story, 600, live=True)
        assert (finding.severity, finding.evidence.held_up_by) == ("warning", "env runner 2")
        assert len(story.printed) == 1

    def test_a_stall_that_rllib_stops_waiting_for_is_not_called_over(self, story, trial, runner):
        runner.ran("apply", 6, 50).in_a_call(SEEN_AT, "ask_simulator", **STILL)
        waits(trial.send(), runner).answer(70).steps(10, 10.0)
        (finding,) = stalls(story, 150, live=True)
        assert (finding.severity, finding.evidence.given_up) == ("warning", True)
        assert len(story.printed) == 1

    def test_it_is_still_a_warning_once_the_trial_has_ended(self, story, trial, runner):
        runner.in_a_call(SEEN_AT, "ask_simulator", **STILL)
        trial.steps(3, 60.0).end()
        (finding,) = stalls(story, None, live=True)
        assert (finding.severity, finding.is_past) == ("warning", True)

    def test_one_whose_episodes_always_take_that_long_is_not(self, story, trial, runner):
        runner.ran("apply", 6, 60).in_a_call(120, "ask_simulator", **STILL)
        trial.steps(200, 1.0)
        assert stalls(story, 150) == []
