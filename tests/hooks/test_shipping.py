import pickle
import subprocess
import sys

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


@pytest.mark.slow
def test_the_probe_loads_where_the_package_is_missing():
    import ray.cloudpickle

    from otel_tune.hooks.shipping import ship_by_value
    from otel_tune.probe.probe import Probe

    ship_by_value()
    source = "import pickle, sys; sys.modules['otel_tune'] = None; pickle.load(sys.stdin.buffer)"
    pickled = ray.cloudpickle.dumps(Probe)
    done = subprocess.run([sys.executable, "-c", source], input=pickled, capture_output=True)
    assert done.returncode == 0, done.stderr
