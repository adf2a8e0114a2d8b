from collections import OrderedDict
from types import SimpleNamespace

import pytest

from otel_tune.hooks.weighing import heaviest_captured, heaviest_in_result

ROWS = [{"text": "word " * 20} for _ in range(5000)]


class Touchy:
    def __getattr__(self, name):
        raise AssertionError(name)

    __len__ = __sizeof__ = __bool__ = __getattr__


@pytest.mark.parametrize(
    "value", [bytes(10**6), ROWS, {"deep": [bytes(10**5)] * 10}, SimpleNamespace(rows=bytes(10**6))]
)
def test_the_heavy_key_is_found_with_about_its_size(value):
    key, size = heaviest_in_result({"loss": 0.1, "odd": Touchy(), "predictions": value})
    assert key == "predictions"
    assert 0.9e6 < size < 2e6


def test_a_light_result_or_a_heavy_config_is_nothing():
    assert heaviest_in_result({"loss": 0.1, "history": [0.5] * 100, "config": ROWS}) is None


def test_the_captured_variable_is_named():
    class Model:
        table = ROWS

    assert heaviest_captured(lambda config: len(ROWS)) == "ROWS"
    assert heaviest_captured(Model) == "table"
    assert heaviest_captured(lambda config: len(config)) == ""


@pytest.mark.parametrize("kind", [dict, OrderedDict])
@pytest.mark.parametrize("place", [0, 20])
def test_one_heavy_field_among_many_counts_once(kind, place):
    fields = kind((f"field{number}", bytes(10**6 * (number == place))) for number in range(30))
    assert 1e6 < heaviest_in_result({"info": fields})[1] < 1.1e6
