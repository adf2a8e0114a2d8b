"""What the page works out for itself, against Python's answers."""

import math
import random

import pytest

from otel_tune.util.text import duration, percent

pytestmark = pytest.mark.browser


def test_the_page_rounds_as_the_sentences_do(in_module):
    draw = random.Random(0)
    # Exact halves are where the two languages differ.
    values = [n / d for d in (8, 128, 200, 2000) for n in range(1, 2000)]
    values += [n * 30.0 for n in range(1, 400)] + [10 ** draw.uniform(-9, 9) for _ in range(2000)]
    rows = in_module(
        "kit/format.js",
        """({ duration, percent, measure }, values) =>
            values.map((value) => [duration(value), percent(value), measure(-value)].join())""",
        values,
    )
    assert rows == [f"{duration(v)},{percent(v)},{-v:.6g}" for v in values]


def test_the_chance_of_a_setting_is_fishers(in_module):
    cases = [[3, 3, 3, 6], [0, 4, 2, 10], [40, 300, 90, 1000]]
    chances = in_module(
        "settings/effects.js",
        "({ chanceOf }, cases) => cases.map((each) => chanceOf(...each))",
        cases,
    )
    exact = [
        sum(
            math.comb(marked, k) * math.comb(all_ - marked, drawn - k)
            for k in range(hits, drawn + 1)
        )
        / math.comb(all_, drawn)
        for hits, drawn, marked, all_ in cases
    ]
    assert chances == pytest.approx(exact)


def test_settings_that_do_not_matter_seldom_stand_out(in_module):
    draw = random.Random(0)
    runs = [
        [
            {"index": index, "pace": draw.lognormvariate(0, 1), "stalls": []}
            | {"crashes": [{}] * (draw.random() < 0.2)}
            for index in range(40)
        ]
        for _ in range(100)
    ]
    settings = [
        {"values": list("abcd"), "groupOf": [draw.randrange(4) for _ in range(40)]}
        for _ in range(10)
    ]
    alarms = in_module(
        "settings/effects.js",
        """({ effectsIn }, [runs, settings]) => runs.map((trials) => {
            const byPace = trials.toSorted((a, b) => a.pace - b.pace);
            return effectsIn(settings, trials, byPace).length;
        })""",
        [runs, settings],
    )
    assert sum(map(bool, alarms)) <= 5
