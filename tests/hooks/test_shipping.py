import pickle

import msgspec
import pytest

from otel_tune.model.evidence import Timing


@pytest.mark.slow
def test_unpickling_the_probe_in_the_driver_leaves_its_types_decodable():
    import ray.cloudpickle

    from otel_tune.hooks.shipping import ship_by_value

    ship_by_value()
    assert msgspec.convert([1.5], Timing) == Timing(1.5)
    assert pickle.loads(ray.cloudpickle.dumps(Timing)) is Timing
    assert msgspec.convert([1.5], Timing) == Timing(1.5)
