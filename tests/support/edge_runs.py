"""Runs that bring every kind of finding to its edges: one of a thing, none of it, very little."""

from itertools import combinations_with_replacement, product
from math import inf

from otel_tune.model import events as e
from otel_tune.model.evidence import (
    CheckpointTransfer,
    ChildStack,
    Headroom,
    Inspection,
    ProcessStats,
)
from otel_tune.model.nested import RankTimes, Role
from otel_tune.model.profile import Purpose
from tests.support import search_stories as searches
from tests.support import step_stories
from tests.support.story import ONE_CPU, STACK, Story
from tests.support.tree_story import WorkerStory, train_workers, waiting_for

INSTANT = 0.0001
STATS = ProcessStats({"Writer": 0}, 10, 10**8, 0)


def story_of(nodes=({"CPU": 4.0},), **options):
    names = {"scheduler": "Cohorts", "searcher": "Shortlist"}
    return Story(nodes, beat=4, start={"stall_after": 5.0}, **names | options)


def request(*bundles, strategy="PACK"):
    return e.Request(bundles, strategy)


def in_lanes(story, trials, lanes, life, request=ONE_CPU, **start):
    """All trials exist from the beginning, and each takes the first lane to come free."""
    free = [0.0] * lanes
    for _ in range(trials):
        trial = story.trial(request=request, n=len(story.trials)).begin(min(free), **start)
        life(trial)
        free[free.index(min(free))] = trial.end().at
    return story


def steps(count, seconds, **how):
    return lambda trial: trial.steps(count, seconds, **how)


def quiet():
    story = story_of()
    story.tell(e.SearchFinished(1.0))
    yield story
    for count, seconds, start in product((0, 1), (INSTANT, 60), (INSTANT, 3)):
        yield in_lanes(story_of(), 1, 1, steps(count, seconds), process=start, setup=start)


def stalls():
    inspections = (
        None,
        Inspection("gil_held", STACK),
        Inspection("frozen"),
        Inspection("no_answer"),
    )
    children = Inspection("alive", children=(ChildStack(7, "loader", STACK),))
    for trials, history, seconds in product((1, 2), (0, 1), (INSTANT, 1)):
        ways = [{"still_for": 59.0}, {"still_for": 59.0, "stack": ()}, {"spinning_for": 59.0}]
        ways += [{"still_for": 59.0, "deadlocked": True}, *inspections[1:], children]
        for way in ways:
            story = story_of(max_failures=trials - 1)
            for _ in range(trials):
                trial = story.trial().begin().steps(history, seconds).send()
                if isinstance(way, dict):
                    trial.seen(60, **way)
                elif way.children:
                    trial.seen(60, still_for=59.0).inspected(way)
                else:
                    trial.silent(10, way)
                trial.answer(70).end()
            yield story


def starvation():
    for trials, need, group in product((1, 2), (1.0, 9.0), ("", "group-0")):
        story = story_of([{"CPU": float(trials)}])
        story.demand = (e.Demand(request({"CPU": need}), 1, inside_group=group),)
        for _ in range(trials):
            story.trial().begin().send().seen(20, still_for=19.0, waits_on_ray=True).wait(20).end()
        yield story


def stragglers():
    for slow, usual in product((1, 2), (INSTANT, 0.1, 5)):
        story = story_of([{"CPU": 6.0}])
        for number in range(6):
            story.trial(n=number).begin().steps(1, 60 if number < slow else usual).end()
        yield story


def no_room():
    asks = (
        request({"GPU": 1.0}),
        request({"CPU": 4.5}),
        request({"memory": 2e9}),
        request({"CPU": 1.0}, {"CPU": 1.0}, {"CPU": 1.0}, strategy="STRICT_SPREAD"),
        request({"CPU": 3.0}, {"CPU": 2.0}, strategy="STRICT_PACK"),
    )
    for ask, nodes, autoscaling in product(asks, (1, 2), (False, True)):
        story = story_of([{"CPU": 4.0, "memory": 1e9}] * nodes, autoscaling=autoscaling)
        story.autoscaler = e.Autoscaler(launching=False, since=0.0) if autoscaling else None
        story.trial(request=ask).wait(40).end()
        yield story
    for trials, cpus in product((1, 2), (1.0, 4.0)):
        story = story_of([{"CPU": cpus}])
        story.held_outside = {"CPU": cpus}
        story.tell(e.HoldersSeen(1.0, ("actor Cache (pid 7, job 01)",) * (trials - 1)))
        for _ in range(trials):
            story.trial().wait(40).end()
        yield story
    for each, lanes in product((0.01, 1.0), (1, 2)):
        story = story_of([{"CPU": 4 * each}])
        story.held_outside = {"CPU": (4 - lanes) * each}
        yield in_lanes(story, 8, lanes, steps(1, 12), request({"CPU": each}))


def idle_slots():
    scarce = (("GPU", 1, 1), ("GPU", 4, 4), ("GPU", 4, 2), ("TPU", 4, 4), ("memory", 8e9, 8e9))
    for (name, has, asks), cpus in product((*scarce, ("licence", 1, 1)), (2, 3, 7)):
        story = story_of([{"CPU": float(cpus), name: float(has)}])
        ask = request({"CPU": 1.0, name: float(asks)})
        yield in_lanes(story, 7, int(has // asks), steps(1, 12), ask)
    for limit in (1, 2):
        story = story_of(max_concurrent=limit, total_trials=8)
        for number in range(8):
            story.trial(at=number // limit * 12.2).begin().steps(1, 12).end()
        yield story
    # The last trials are long enough to fill every slot in the end.
    for last in (INSTANT, 30):
        story = story_of(max_pending=1, total_trials=16, reuse_actors=True)
        for number in range(16):
            life = last if number >= 12 else 1
            story.trial(at=number * 4.1).begin(process=3.9).steps(1, life).end()
        yield story


def start_up():
    plans = ({}, {"is_function": True}, {"reuse_actors": True}, {"standalone": True})
    starts = ({"process": 20, "setup": 0}, {"process": 0, "setup": 20})
    for plan, start, trials, work in product(plans, starts, (1, 2), (INSTANT, 20)):
        yield in_lanes(story_of(**plan), trials, 1, steps(1, work), **start)


def busy_driver():
    culprits = [(f"Mine.{work}", work) for work in e.Work]
    culprits += [("CSVLoggerCallback.on_trial_result", e.Work.CALLBACK)]
    for (name, work), calls in product(culprits, (1, 10)):
        story = story_of(total_trials=1, num_to_keep=calls // 10 or None, allows_buffering=True)
        in_lanes(story, 1, 1, steps(calls, INSTANT, wait=30 / calls))
        for call in range(calls):
            story.driver_busy(name, work, call * 30 / calls, (call + 1) * 30 / calls, STACK)
        yield story
    at_the_end = in_lanes(story_of(total_trials=1), 1, 1, steps(1, 1))
    at_the_end.driver_busy("Upload.on_experiment_end", e.Work.CALLBACK, 2, 30)
    yield at_the_end
    for trials in (0, 1):
        story = story_of(total_trials=1)
        story.driver_busy("Model.suggest", e.Work.SEARCHER, 0, 30)
        for _ in range(trials):
            story.trial(at=30).begin().steps(1, 1).end()
        yield story


def checkpoints():
    plans = ({}, {"is_function": True}, {"checkpoint_frequency": 1})
    for plan, count, work, is_save in product(plans, (1, 4), (INSTANT, 5), (True, False)):
        transfer = CheckpointTransfer(is_save, 0.0, 10.0, 1 if count == 1 else None)
        yield in_lanes(story_of(**plan), 1, 1, steps(count, 10 + work, transfers=(transfer,)))


def pauses():
    for trials, process, interval in product((1, 4), (INSTANT, 5), (None, 1.0)):
        story = story_of(perturbation_interval=interval)
        for _ in range(trials):
            trial = story.trial().begin()
            for _ in range(4 // trials):
                trial.steps(1, 5).call(e.Call.SAVE, INSTANT, 10**9).pause().wait(1)
                trial.begin(process=process)
            trial.steps(1, 1).end()
        yield story
    for trials, limit in product((1, 2), (None, 1)):
        for stop in (lambda t: t.pause(), lambda t: t, lambda t: t.end()):
            story = story_of(total_trials=3, max_concurrent=limit)
            for _ in range(trials):
                stop(story.trial().begin().steps(1, 1))
            story.tell(e.SearchFinished(40.0))
            yield story


def failures():
    for trials, tries, died, work in product((1, 2), (1, 2, 4), (True, False), (0, 5)):
        story = story_of(max_failures=-1 if tries == 4 else tries - 1)
        for _ in range(trials):
            trial = story.trial()
            for attempt in range(tries):
                trial.begin(process=INSTANT, setup=INSTANT).steps(bool(work), work)
                trial.fail(died=died, retry=attempt < tries - 1)
        yield story


def sick_cluster():
    for lost, crashes, work in product((1, 2), (False, True), (INSTANT, 5)):
        story = story_of([{"CPU": 1.0}] * 2 + [{}])
        trial = story.trial().begin(process=0, setup=0).steps(1, work)
        trial.fail(died=True, retry=True) if crashes else trial.end()
        story.tell(e.NodesSeen(6.0, tuple(story.nodes[lost:])), e.SearchFinished(30.0))
        yield story
    story = story_of()
    story.trial().assign(0).wait(60).end()
    yield story
    story = in_lanes(story_of(), 1, 1, steps(40, 1))
    story.tell(*(e.GcsTimed(4.0 * i + 1, 1.0) for i in range(4)))
    yield story


def growth():
    rising = (
        lambda n: {"threads": {"Writer": 1 + 6 * n}},
        lambda n: {"open_files": 1 + 30 * n},
        lambda n: {"processes": 6 * n},
        lambda n: {"memory": 10**8 * (n + 1)},
    )
    for rise, seconds in product(rising, (INSTANT, 5)):
        story = story_of()
        trial = story.trial().begin()
        for step in range(8):
            trial.steps(1, seconds).stats(STATS._replace(**rise(step)))
        yield story
    for cores, ran in product((0.5, 1.0, 4.0), (INSTANT, 10.0)):
        sample = STATS._replace(cores=cores, ran=ran, waited_for_core=20.0)
        story = story_of([{"CPU": 1.0}])
        story.trial().begin().steps(1, 30).stats(sample).end()
        yield story
    for resource, unit, left in product(("disk", "memory", "shared_memory"), (1, 10**9), (0, 1)):
        story = story_of()
        trial = story.trial().begin()
        for step in reversed(range(8)):
            room = Headroom(resource, "/results", (step + left) * unit, 10**10)
            trial.steps(1, 5).stats(STATS._replace(headroom=(room,)))
        yield story
    for seconds, capacity in product((0.0, 5.0), (0, 10**9)):
        story = story_of()
        story.tell(e.SpillSeen(1.0, 0, 0.0, capacity), e.SpillSeen(9.0, 10**9, seconds, capacity))
        yield story


def nested_work():
    """Ranks that stand in every mix of places, one slow rank, and workers of every role."""
    places = ("", "barrier", "backward", "returned")
    for size in (1, 2, 3):
        for mix in combinations_with_replacement(places, size):
            trial = (story := story_of()).trial().begin().steps(1, INSTANT).send()
            controller, ranks = train_workers(trial, size)
            for rank, place in zip(ranks, mix, strict=True):
                if place == "returned":
                    rank.sampled(20, has_returned=True)
                else:
                    rank.in_a_call(20, still_for=19.0, collective=place)
            trial.seen(20, still_for=19.0, **waiting_for(controller)).wait(100).end()
            yield story
    for role, stack in product((Role.TASK, Role.ENV_RUNNER, Role.LEARNER), ((), STACK)):
        trial = (story := story_of()).trial().begin().steps(1, INSTANT).send()
        workers = [WorkerStory(trial, role) for _ in range(2)]
        for worker in workers:
            worker.in_a_call(20, still_for=19.0, stack=stack)
        trial.seen(20, still_for=19.0, **waiting_for(*workers)).answer(60).steps(1, 60).end()
        yield story
    for count in (1, 2):
        story = story_of()
        for trial in (story.trial().begin() for _ in range(count)):
            for rank, waited in zip(train_workers(trial, 2)[1], (0.0, 30.0), strict=True):
                rank.seen(20, rank_times=RankTimes(30.0, waited, 9, waited / 9, 0))
            trial.steps(1, 40).end()
        yield story


def inside_steps():
    loader = "train:30 torch/utils/data/dataloader.py:__next__:630"
    for trials in (1, 2):
        yield step_stories.with_each_step(loader, Purpose.LOADER, 4, trials=trials)
        yield step_stories.slowing([0.2 * step + 0.1 for step in range(32)], trials=trials)
    yield step_stories.with_each_step("train:30 json.load", Purpose.READING, 4)
    yield step_stories.with_each_step(step_stories.LOCK, Purpose.LOCK, 1)
    for purpose in (Purpose.READING, Purpose.IMPORTING, Purpose.COMPUTE):
        yield step_stories.with_first_step("train:28 prepare:5", purpose, 20)
    for cpus, cores in ((4, 1.05), (1, 0.02)):
        yield step_stories.reserving(cpus, cores)
    for reports in (True, False):
        yield step_stories.saving(Purpose.MODEL_SAVING, reports=reports)
    yield step_stories.capturing(19_000_000, 2.5, captured="")
    yield step_stories.growing_driver(4_000_000)


def wasted_search():
    quick = {"beat": 4, "stall_after": 5.0}
    yield searches.high_rates_diverge(**searches.ASHA | quick)
    yield searches.search([searches.diverging(to=inf), searches.falling(1.0, 3)], **quick)
    whole = searches.falling(1.0)
    for trials, is_function in product((1, 2), (True, False)):
        options = quick | {"is_function": is_function}
        yield searches.paused_once(whole, trials=trials, options=options)
        yield searches.paused_once(whole[2:], iteration=2, trials=trials, options=options)
        yield searches.paused_once(
            whole, iteration=10, ignored=True, trials=trials, options=options
        )
    for lives, changed in (([1.0], {}), (whole, {"time_attr": "epoch"}), (whole[:2], {})):
        stopping = searches.ASHA["early_stopping"]._replace(**changed)
        yield searches.search([lives] * 4, **searches.ASHA | quick | {"early_stopping": stopping})
    for trials in (1, 5):
        yield searches.gives_up(trials, **quick)


FAMILIES = (
    *(quiet, stalls, starvation, stragglers, no_room, idle_slots, start_up, busy_driver),
    *(checkpoints, pauses, failures, sick_cluster, growth, nested_work, inside_steps),
    wasted_search,
)
