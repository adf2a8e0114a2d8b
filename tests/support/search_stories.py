"""Searches with an objective, for the rules, the simulator and the outputs that read them."""

from math import nan

from otel_tune.model import events as e
from tests.support.story import Story

LOSS = {"metric": "loss", "mode": e.Mode.MIN, "is_function": True, "scheduler": "FIFOScheduler"}
ASHA = {
    "scheduler": "AsyncHyperBandScheduler",
    "early_stopping": e.EarlyStopping("training_iteration", "loss", 4, 20),
}


def search(lives, lanes=2, *, configs=(), start=0.5, stall_after=30.0, **options):
    """Each life is a trial's results, or a function of the trial. They queue for the lanes."""
    options = LOSS | {"total_trials": len(lives), "searcher": "BasicVariantGenerator"} | options
    story = Story([{"CPU": float(lanes)}], start={"stall_after": stall_after}, **options)
    free = [0.0] * lanes
    for number, life in enumerate(lives):
        trial = story.trial(**(configs[number] if configs else {"n": number}))
        trial.begin(min(free), process=start, setup=0.0)
        life(trial) if callable(life) else trial.reports(life).end()
        free[free.index(min(free))] = trial.at
    return story


def falling(scale, steps=20):
    return [scale / step for step in range(1, steps + 1)]


def diverging(after=2, steps=20, to=nan):
    return [*falling(1.0, after), *[to] * (steps - after)]


RATES = (0.01, 3.0, 0.1, 5.0, 0.2, 8.0, 0.3, 10.0)


def high_rates_diverge(**options):
    lives = [diverging() if rate > 1 else falling(rate) for rate in RATES]
    configs = [{"lr": rate, "depth": index // 4} for index, rate in enumerate(RATES)]
    return search(lives, configs=configs, **options)


def paused_once(then, *, iteration=None, trials=2, options=(), **resumed):
    """Ten steps, a pause, and then those results."""

    def life(trial):
        trial.reports(falling(1.0, 10)).pause().resume(iteration, **resumed).reports(then).end()

    return search([life] * trials, **dict(options))


def gives_up(trials=5, asked=40, configs=(), **options):
    configs = configs or [{"x": 1 / (n + 3)} for n in range(trials)]
    story = search(
        [[1.0]] * trials, configs=configs, **{"searcher": "Bayes", "total_trials": asked} | options
    )
    story.tell(e.SearchFinished(0.5))
    return story
