"""Stragglers, resources and leaks, once a trial is all the processes that work for it."""

import pytest

from otel_tune.model import events as e
from otel_tune.model.evidence import ProcessStats, RayWait
from otel_tune.model.nested import RankTimes, Role, Usage
from tests.support.story import ONE_CPU, Story
from tests.support.tree_story import WorkerStory, stack_at, train_workers, waiting_for


def of_kind(story, kind, until=None):
    return [finding for finding in story.findings(until) if finding.kind == kind]


def ranks_that_waited(*waits):
    story = Story()
    trial = story.trial().begin()
    _, ranks = train_workers(trial, len(waits))
    for rank, (seconds, count, longest) in zip(ranks, waits, strict=True):
        times = RankTimes(100.0, seconds, count, longest, 20, stack_at("read_shard")[0])
        rank.seen(100, rank_times=times)
    trial.steps(20, 5.0).end()
    return of_kind(story, "straggler")


def test_a_rank_that_is_always_last_is_a_straggler():
    (finding,) = ranks_that_waited((60, 20, 4), (60, 20, 4), (2, 3, 1))
    assert (finding.severity, finding.evidence.rank) == ("warning", 2)
    assert "read_shard (data.py:41)" in finding.summary
    assert 50 < finding.lost_seconds < 60


@pytest.mark.parametrize(
    "waits",
    [[(40, 10, 4), (35, 10, 4)], [(0, 0, 0), (62, 6, 60)], [(1, 9, 0.2), (9, 20, 0.5)]],
    ids=["they take turns", "one long wait", "little waiting"],
)
def test_other_ways_of_waiting_are_not(waits):
    assert ranks_that_waited(*waits) == []


def limited_to_one(workers_hold):
    story = Story([{"CPU": 4.0}], max_concurrent=1, total_trials=4)
    for number in range(4):
        trial = story.trial(51 * number).begin()
        story.tell(e.TreeHolds(trial.at + 20, trial.number, workers_hold))
        trial.steps(10, 5.0).end()
    return of_kind(story, "concurrency_capped")


def test_a_limit_that_leaves_room_for_the_trials_workers_is_no_cap():
    assert limited_to_one({"CPU": 3.0}) == []


def test_the_limit_that_is_advised_leaves_room_for_them():
    (finding,) = limited_to_one({"CPU": 1.0})
    assert "room for 2 at once" in finding.summary


class TestWorkersThatAreNotPlaced:
    @staticmethod
    def two_trainers(cpus):
        story = Story([{"CPU": cpus}])
        story.demand = (e.Demand(ONE_CPU, 1, is_group=True),)
        return story, [story.trial().begin().send() for _ in range(2)]

    @staticmethod
    def start_training(trial, ranks):
        controller, ranks = train_workers(trial, ranks)
        for rank in ranks:
            rank.in_a_call(10, advancing=True)
        trial.seen(60, still_for=59.0, **waiting_for(controller))

    def test_starve_if_the_trials_hold_the_cluster(self):
        story, trials = self.two_trainers(2.0)
        for trial in trials:
            self.start_training(trial, 0)
        (finding,) = story.findings(80)
        assert (finding.kind, finding.severity) == ("nested_starvation", "critical")
        assert "max_concurrent_trials=1" in finding.advice

    def test_only_queue_if_another_trials_workers_have_the_room(self):
        story, (running, waiting) = self.two_trainers(3.0)
        self.start_training(running, 1)
        story.tell(e.TreeHolds(5, running.number, {"CPU": 1.0}))
        self.start_training(waiting, 0)
        (finding,) = story.findings(3000)
        assert (finding.severity, finding.trials) == ("note", (waiting.id,))

    def test_starve_if_the_trials_own_idle_actors_fill_its_bundles(self):
        story = Story()
        trial = story.trial(request=e.Request(({"CPU": 1.0},) * 2)).begin().send()
        story.demand = (e.Demand(ONE_CPU, 1, inside_group="group-0"),)
        first = WorkerStory(trial).in_a_call(10, advancing=True)
        trial.seen(60, still_for=59.0, waits_on_ray=True, ray_wait=RayWait(()))
        assert story.findings(80) == []
        first.sampled(90)
        assert [f.kind for f in story.alarms(100)] == ["nested_starvation"]


def actors_alive(counts):
    story = Story([{"CPU": 1.0}])
    for number, count in enumerate(counts):
        trial = story.trial(11 * number).begin().steps(2, 5.0)
        story.tell(e.StraysCounted(trial.at - 1, {"Uploader": count, "Registry": 1}))
        story.tell(e.StatusChanged(trial.at, trial.number, e.Status.TERMINATED))
        story.tell(e.TrialEnded(trial.at, trial.number, 2), e.ActorEnded(trial.at, trial.actor))
    return of_kind(story, "resource_leak")


def test_actors_that_outlive_their_trials_are_a_leak():
    (finding,) = actors_alive(range(1, 21))
    assert finding.evidence.as_json() == {
        "resource": "processes",
        "from": 1,
        "to": 20,
        "actor_class": "Uploader",
    }


@pytest.mark.parametrize(
    "counts",
    [[16] * 20, [1, 2] * 10, [*range(1, 11), *[10] * 20]],
    ids=["a pool", "one a trial, ended with it", "a pool that fills"],
)
def test_actors_that_level_off_are_not(counts):
    assert actors_alive(counts) == []


@pytest.mark.parametrize(("files_a_step", "leaks"), [(8, 0), (16, 0), (30, 1)])
def test_connections_to_a_growing_pool_of_workers_are_no_leak_of_files(files_a_step, leaks):
    story = Story()
    trial = story.trial().begin()
    for step in range(20):
        for _ in range(8):
            WorkerStory(trial)
        trial.steps(1, 20.0).stats(ProcessStats({}, 50 + files_a_step * step, 100_000_000, 0))
    assert len(of_kind(story, "resource_leak", trial.at)) == leaks
    trial.end()
    assert len(of_kind(story, "resource_leak")) == leaks


@pytest.mark.parametrize(("greedy", "source"), [(0, "own"), (1, "neighbour"), (None, "unknown")])
def test_contention_is_traced_to_the_trial_whose_processes_cause_it(greedy, source):
    story = Story()
    trials = [story.trial().begin() for _ in range(2)]
    for _ in range(0 if greedy is None else 6):
        WorkerStory(trials[greedy], Role.FORKED, "", usage=Usage(30.0, 70.0, 10**8))
    trials[1].steps(10, 10.0).end()
    trials[0].steps(10, 10.0).stats(ProcessStats({}, 0, 0, 0, (), 4.0, 30.0, 70.0)).end()
    (finding,) = of_kind(story, "cpu_contention")
    assert (finding.evidence.source, finding.trials) == (source, (trials[0].id,))
    assert (f"processes of {trials[greedy or 0].id} want" in finding.summary) == (
        greedy is not None
    )
