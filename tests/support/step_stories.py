"""Searches with one fault inside their steps. Each takes the size of its fault."""

from otel_tune.model import events as e
from otel_tune.model.evidence import CheckpointTransfer, ProcessStats
from otel_tune.model.profile import Purpose, Stage
from tests.support.profile_story import profile, profiled_steps
from tests.support.story import ONE_CPU, Story

FIT = ("train:30 fit:21", Purpose.COMPUTE, 1.0)
LOCK = "train:30 open_cache:9 filelock/_api.py:acquire:300"


def search(first, later, *, trials=2, lanes=2, steps=20, cores=1.0, request=ONE_CPU, **story):
    """`first` and `later` are the places of a trial's first step, and of its others."""
    first_wave = story.pop("first_wave", first)
    story = {"nodes": [{"CPU": float(lanes)}], "is_function": True, "beat": 4} | story
    told, free = Story(total_trials=trials, **story), [0.0] * lanes
    for _ in range(trials):
        trial = told.trial(request=request).begin(min(free))
        places = first_wave if trial.number < lanes else first
        profiled_steps(trial, 1, places, stage=Stage.FIRST_STEP, cores=cores)
        if steps > 1:
            profiled_steps(trial, steps - 1, later, cores=cores)
        free[free.index(min(free))] = trial.end().at
    return told


def with_each_step(path, purpose, seconds, **how):
    return search([FIT, (path, purpose, seconds)], [FIT, (path, purpose, seconds)], **how)


def with_first_step(path, purpose, seconds, **how):
    return search([FIT, (path, purpose, seconds)], [FIT], **{"trials": 8, "steps": 4} | how)


def reserving(cpus, cores, **how):
    how = {"trials": 8, "lanes": 2, "nodes": [{"CPU": 2.0 * cpus}]} | how
    request = how.pop("request", e.Request(({"CPU": float(cpus)},)))
    return search([FIT], [FIT], cores=cores, request=request, **how)


def slowing(lengths, purpose=Purpose.COMPUTE, trials=1, path="train:31 replay:12"):
    """Each step takes a second in `fit`, and the next of `lengths` in `replay`."""
    story = Story(beat=4)
    for _ in range(trials):
        trial = story.trial().begin().steps(1, 1)
        for number, seconds in enumerate(lengths):
            places = [FIT, (path, purpose, seconds)]
            profiled_steps(trial, 1, places, stage=Stage.EARLY if number < 5 else Stage.LATE)
        trial.end()
    return story


def saving(purpose, *, reports, every=1):
    story = Story(is_function=True, beat=4)
    trial = story.trial().begin()
    for step in range(1, 21):
        transfers = (CheckpointTransfer(True, 2.9, 0.05, 10**7),) * (reports and step % every == 0)
        trial.send().answer(3, transfers=transfers)
        profile(trial, [FIT, ("train:33 write:14 gzip.py:write:289", purpose, 1.95)])
    trial.end()
    return story


def capturing(size, load_seconds, captured="ROWS"):
    story = Story(
        trainable="train",
        trainable_bytes=size,
        trainable_load_seconds=load_seconds,
        captured=captured,
    )
    for number in range(4):
        story.driver_busy("TuneController.add_trial", e.Work.LOOP, 8 * number, 8 * number + 7.5)
        story.trial(8 * number + 7.5).begin().steps(2, 0.1).end()
    return story


def growing_driver(result_bytes, in_jumps_of=1):
    story = Story(beat=4)
    for number in range(40):
        trial = story.trial().begin(2.0 * number).steps(1, 1).end()
        memory = 10**8 + (number - number % in_jumps_of) * 2 * 10**7
        story.tell(e.StatsTaken(trial.at, ProcessStats({}, 10, memory, 0)))
        story.tell(e.ResultWeighed(trial.at, "predictions", result_bytes))
    return story
