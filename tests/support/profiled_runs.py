"""Whole profiled runs, for the tests of what reports say about them."""

from otel_tune.model import events as e
from otel_tune.model.evidence import Frame
from otel_tune.model.profile import Purpose, Scope, Spent, Stage
from otel_tune.model.tally import Place, Tally
from tests.support.profile_story import epoch, profile, profiled_steps
from tests.support.stories import HOSTILE
from tests.support.story import ONE_CPU, Story

ONE_GPU = e.Request(({"CPU": 1.0, "GPU": 1.0},))
ODD_NAME = f"a;b 7\nc\u2028é{HOSTILE}"
IN_RAY = [("train:50 ray/_private/worker.py:get:2000", Purpose.RAY_WAIT, 2.0)]


def one_trial(places=None, steps=20, *, unsampled=0, request=ONE_CPU, sections=(), **options):
    places = places or epoch()
    story = Story([{"CPU": 1.0, "GPU": 1.0}], **options)
    trial = profiled_steps(story.trial(request=request).begin(), steps, places, sections=sections)
    trial.steps(unsampled, sum(seconds for *_, seconds in places)).end()
    return story


def with_scope(story, scope, places):
    stage = Stage.LATE if scope in (Scope.THREADS, Scope.CHILDREN) else Stage.ANY
    profile(story.trials[0], places, scope=scope, stage=stage)
    return story


def with_stacks(story, *rows, sections=()):
    """`rows` are (stack, spent), for what a path or a purpose can't say."""
    tally, trial = Tally(10_000), story.trials[0]
    for stack, spent in rows:
        tally.add(Place(Scope.TRIAL, Stage.LATE, Purpose.LOADER, stack), spent)
    tally.sections = dict(sections)
    story.tell(e.Profiled(trial.at, trial.number, tally.pack()))
    return story


def oddly_named(**options):
    """35 s of epochs, and 50 s in a function, a file and a section that are all `ODD_NAME`."""
    stack = (Frame(ODD_NAME, ODD_NAME, 3, True),)
    spent = Spent(2000, 50.0, 30.0, 5.0)
    return with_stacks(one_trial(**options), (stack, spent), sections={ODD_NAME: 9.0})
