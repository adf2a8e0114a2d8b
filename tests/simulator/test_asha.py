"""The simulated ASHA decides as Tune's own does."""

import math
import random
from types import SimpleNamespace

import pytest

from otel_tune.model.events import Mode
from otel_tune.simulator.asha import Rungs
from otel_tune.simulator.change import Asha
from otel_tune.timeline.curve import Point

pytestmark = pytest.mark.slow


def random_curve(draw, length):
    """With ties, NaN and results that lack the metric."""
    period, level = draw.choice([1, 1, 1, 3]), draw.random()
    values = (round(level + draw.gauss(0, 0.1), draw.choice([1, 6])) for _ in range(length))
    values = (math.nan if draw.random() < 0.05 else value for value in values)
    return [Point(0.0, n, value, 0.0) for n, value in enumerate(values, 1) if n % period == 0]


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("asha", [Asha(1, 4, 30), Asha(2, 2, 16), Asha(5, 3, 50), Asha(3, 2.5, 40)])
def test_every_decision_is_the_same(asha, mode):
    from ray.tune.schedulers import ASHAScheduler

    draw = random.Random(str(asha))
    tunes, ours = (
        ASHAScheduler(metric="loss", mode=mode.value, **asha._asdict()),
        Rungs(asha, asha.max_t, mode),
    )
    running, stops = {}, 0
    for number in range(200):
        curve = random_curve(draw, 45)
        tunes.on_trial_add(None, SimpleNamespace(trial_id=number))
        running[number] = (curve, {check.point.iteration: check for check in ours.checks(curve)})
    while running:
        number = draw.choice(list(running)[:8])
        curve, checks = running[number]
        point = curve.pop(0)
        result = {"training_iteration": point.iteration, "loss": point.value}
        decision = tunes.on_trial_result(None, SimpleNamespace(trial_id=number), result)
        goes_on = point.iteration not in checks or ours.goes_on(checks[point.iteration])
        assert goes_on == (decision == "CONTINUE"), (number, point)
        stops += not goes_on and point.iteration < asha.max_t
        if not (goes_on and curve):
            del running[number]
    assert 100 < stops < 200
