"""The runs that the views are tried on."""

import heapq
import random
import time

from msgspec.structs import replace

from otel_tune.journal.liveness import this_driver
from otel_tune.model import events as e
from otel_tune.model.evidence import (
    ChildStack,
    Frame,
    Inspection,
    ProcessStacks,
    ThreadStack,
    Worker,
)
from tests.support.story import STACK, Story

CULPRIT = "Upload.on_trial_result"
CHILD = ChildStack(
    5978, "python", (Frame("read_batch", "/app/train.py", 12, True, "with shard_lock:"),)
)
HOSTILE = "</script><img src=x onerror=alert(1)><!--[red]:fire:\x1b[2J\u202e`|$data"


def running_here():
    """`start` for a story whose driver is this process, so that it counts as running."""
    return {"driver": this_driver(), "started_unix": time.time()}


def healthy(**options):
    story = Story(**options)
    for number in range(4):
        story.trial(lr=number / 10).begin().steps(10, 2.0).end()
    return story


def slow_driver(**options):
    """Four trials on two nodes wait 3 s for the driver after every step of 2 s. One fails."""
    story = Story(({"CPU": 2.0}, {"CPU": 2.0}), metric="loss", **options)
    for number in range(4):
        trial = story.trial(lr=number / 10, optimizer="adam")
        trial.worker = Worker(f"node-{number % 2}", 1000 + number, f"n{number % 2}")
        trial.begin().steps(10 - number, 2.0, wait=3.0)
        trial.fail() if number == 3 else trial.end()
    for step in range(10):
        story.driver_busy(CULPRIT, e.Work.CALLBACK, 5 * step + 2.2, 5 * step + 5.2)
    return story


def hang(**options):
    """The first trial deadlocks with its child at 20.2 s. Play it until 200 s."""
    story = Story(({"CPU": 2.0},), **options)
    stuck = story.trial(lr=0.1).begin().steps(10, 2.0).send()
    stuck.seen(40, still_for=40.0, deadlocked=True, children=(CHILD.pid,))
    stuck.inspected(Inspection("alive", children=(CHILD,)))
    story.trial(lr=0.2).begin().steps(150, 2.0)
    story.trial(lr=0.3)
    return story


def hang_ended(**options):
    """A trial deadlocks with its child, is ended at 720 s, and finishes when it is retried."""
    story = Story(beat=10, max_failures=1, **{"start": {"kill_after": 600.0}} | options)
    trial = story.trial(lr=0.1).begin().steps(10, 2.0).send()
    trial.seen(40, still_for=40.0, deadlocked=True, children=(CHILD.pid,))
    trial.inspected(Inspection("alive", children=(CHILD,)))
    taken = ProcessStacks("trial t00000", "node-0", 1000, (ThreadStack("Thread-1", STACK),))
    trial.wait(660).killed(stacks=(taken,)).begin().steps(12, 2.0).end()
    return story


def hostile(**options):
    """`HOSTILE` in every place that a user's text can reach. Play it until 100 s."""
    story = Story(name=HOSTILE, metric=HOSTILE, trainable=HOSTILE, searcher=HOSTILE, **options)
    stack = (Frame(HOSTILE, HOSTILE, 1, True, HOSTILE),)
    stuck, failing = story.trial(**{HOSTILE: HOSTILE}), story.trial(__proto__=1)
    stuck.worker = Worker(HOSTILE, 1, HOSTILE)
    stuck.begin().steps(3, 1.0).send().seen(40, still_for=40.0, deadlocked=True, stack=stack)
    stuck.inspected(
        Inspection("alive", children=(ChildStack(2, HOSTILE, stack),), native=(HOSTILE,))
    )
    failing.begin().steps(3, 1.0)
    story.tell(e.TrialFailed(failing.at, failing.number, e.Failure(HOSTILE, HOSTILE, HOSTILE)))
    failing.end(e.Status.ERROR)
    story.driver_busy(HOSTILE, e.Work.CALLBACK, 5.0, 9.0)
    story.told = [
        replace(event, id=HOSTILE + event.id) if isinstance(event, e.TrialAdded) else event
        for event in story.told
    ]
    return story


def sweep(trials, steps, *, nodes=4, cores=8):
    """A random search with 12 values to a config, slow starts and one failure in a hundred."""
    story = Story([{"CPU": float(cores)}] * nodes, metric="loss", beat=max(1.0, trials / 2000))
    draw = random.Random(0)
    free = [(0.0, slot) for slot in range(nodes * cores)]
    for number in range(trials):
        at, slot = heapq.heappop(free)
        trial = story.trial(max(0.0, at - 30), **{f"x{i}": draw.random() for i in range(12)})
        trial.worker = Worker(f"node-{slot // cores}", 1000 + number, f"n{slot // cores}")
        trial.begin(at, process=draw.uniform(3, 5), setup=draw.uniform(0.5, 1))
        for _ in range(steps):
            trial.steps(1, draw.uniform(0.3, 0.7), wait=draw.uniform(0, 0.1))
        trial.fail() if number % 100 == 99 else trial.end()
        heapq.heappush(free, (trial.at + 0.01, slot))
    return story
