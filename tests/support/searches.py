"""A large search with a config to find trials by."""

import random

from otel_tune.model.events import Mode
from otel_tune.model.evidence import Worker
from tests.support.search_stories import falling
from tests.support.story import Story

SLOTS = 50
FIRST_SEED = 2**63


def wide_search(trials=1000):
    """Steps are three times as long with 12 layers, and with sgd a third of the trials fail."""
    story = Story([{"CPU": SLOTS / 2}] * 2, metric="loss", mode=Mode.MIN, beat=10.0)
    draw, free = random.Random(0), [0.0] * SLOTS
    for number in range(trials):
        slot = free.index(min(free))
        config = {
            "layers": draw.choice([1, 2, 10, 11, 12]),
            "optimizer": draw.choice(["adam", "adamw", "sgd"]),
            "lr": 10 ** draw.uniform(-6, -1),
            "seed": FIRST_SEED + number,
            "dropout": draw.choice([None, 0.1, 0.5]),
            "note": draw.choice(["warm start", "a,b", 'say "hi"']),
            "steps": draw.choice([100, 200]),
            "dataset": "Imagenet 21k",
        }
        trial = story.trial(free[slot], **config)
        trial.worker = Worker(f"node-{1 + slot % 2 * 9}", 1000 + number, f"n{slot % 2}")
        seconds = draw.uniform(1.0, 1.2) * (3 if config["layers"] == 12 else 1)
        trial.begin().reports(falling(draw.uniform(1.0, 9.0), 3), seconds)
        if config["optimizer"] == "sgd" and draw.random() < 1 / 3:
            trial.fail("MemoryError", message="CUDA out of memory")
        else:
            trial.end()
        free[slot] = trial.at + 0.01
    return story
