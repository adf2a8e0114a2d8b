"""Profiles for a `Story`: say where a trial's time went."""

from collections import Counter

from otel_tune.model import events as e
from otel_tune.model.evidence import Frame
from otel_tune.model.profile import Inside, Purpose, Scope, Spent, Stage
from otel_tune.model.tally import Place, Tally
from tests.support.story import Story

SAMPLE_EVERY = 0.025
BLOCKED = (Purpose.WAITING, Purpose.LOCK, Purpose.RAY_WAIT, Purpose.COMMUNICATION)


def stack_of(path):
    """`train:30 load:12 torch/data.py:fetch:52 time.sleep`: the user's, a library's, and C."""
    frames = []
    for word in path.split():
        match word.split(":"):
            case [function, line]:
                frames.append(Frame(function, "/app/train.py", int(line), True))
            case [file, function, line]:
                frames.append(Frame(function, f"/lib/site-packages/{file}", int(line), False))
            case _:
                frames.append(Frame(word, "", 0, False))
    return tuple(frames)


def packed(places, *, scope=Scope.TRIAL, stage=Stage.LATE, sections=(), cpu_seconds=0.0):
    """`places` are (path, purpose, seconds)."""
    tally = Tally(10_000)
    for path, purpose, seconds in places:
        running = 0.0 if purpose in BLOCKED else seconds
        spent = Spent(max(1, round(seconds / SAMPLE_EVERY)), seconds, running)
        tally.add(Place(scope, stage, purpose, stack_of(path)), spent)
    tally.sections, tally.cpu_seconds = dict(sections), cpu_seconds
    return tally.pack()


def profile(trial, places, **how):
    trial.story.tell(e.Profiled(round(trial.at, 6), trial.number, packed(places, **how)))
    return trial


def profiled_steps(trial, count, places, *, stage=Stage.LATE, cores=0.0, sections=()):
    """Steps that each spend their time in `places`, and pass through each `SectionRun`."""
    seconds, shares, in_sections = sum(place[2] for place in places), Counter(), Counter()
    for _, purpose, own in places:
        shares[purpose.category] += own / seconds
    for run in sections:
        in_sections[run.name] += run.seconds * count
    inside = Inside(round(seconds / SAMPLE_EVERY), dict(shares), tuple(sections))
    for _ in range(count):
        trial.send()
        trial.story.tell(e.CallProfiled(round(trial.began + seconds, 6), trial.number, inside))
        trial.answer(seconds)
    whole = [(path, purpose, own * count) for path, purpose, own in places]
    cpu_seconds = cores * seconds * count
    return profile(trial, whole, stage=stage, sections=in_sections, cpu_seconds=cpu_seconds)


def epoch(loading=0.2):
    return [
        ("train:30 run_epoch:21 torch/nn/module.py:forward:80", Purpose.COMPUTE, 0.5),
        ("train:30 run_epoch:23 torch/_tensor.py:backward:520", Purpose.COMPUTE, 0.9),
        (
            "train:30 run_epoch:20 torch/utils/data/dataloader.py:__next__:630 "
            "Images.__getitem__:12 Images.distort:8",
            Purpose.LOADER,
            loading,
        ),
        ("train:32 validate:26 time.sleep", Purpose.WAITING, 0.1),
        ("train:33 wandb/run.py:log:1800", Purpose.LOGGING, 0.05),
    ]


def profiled_search(trials=4, *, loading=0.2, steps=20, sections=(), **story):
    """A search whose epochs mostly compute, unless `loading` takes seconds."""
    told = Story(is_function=True, total_trials=trials, **story)
    for number in range(trials):
        trial = told.trial(lr=10.0**-number).begin()
        places, how = epoch(loading), {"cores": 1.0, "sections": sections}
        profiled_steps(trial, 1, places, stage=Stage.FIRST_STEP, **how)
        profiled_steps(trial, 5, places, stage=Stage.EARLY, **how)
        profiled_steps(trial, steps - 6, places, **how).end()
    waiting = [("<module>:40 ray/tune/tuner.py:Tuner.fit:340", Purpose.RAY_WAIT, trial.at)]
    told.tell(e.Profiled(trial.at, None, packed(waiting, scope=Scope.DRIVER, stage=Stage.ANY)))
    return told
