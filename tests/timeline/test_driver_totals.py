"""The driver's totals, as every report gives them."""

import pytest

from otel_tune.model import events as e
from otel_tune.timeline.driver import DriverLoad


def totals(driver):
    return {each.name: (each.calls, each.seconds, each.longest) for each in driver.totals()}


def busy(name, calls, seconds):
    return e.Busy(name, e.Work.CALLBACK, calls, seconds)


def test_the_longest_call_leaves_out_those_inside_it_as_the_total_does():
    driver = DriverLoad()
    driver.call(e.DriverCall(5.0, 4.0, "inner", e.Work.CALLBACK, depth=1))
    driver.call(e.DriverCall(5.0, 5.0, "outer", e.Work.RESULT))
    driver.heartbeat(e.Heartbeat(6.0, 0.5, (busy("inner", 1, 4.0), busy("outer", 3, 1.5))))
    assert totals(driver) == {"inner": (1, 4.0, 4.0), "outer": (3, 1.5, 1.0)}


@pytest.mark.parametrize(("timed", "longest"), [(3.0, 2.0), (0.1, 1.0)])
def test_the_longest_call_lies_between_the_mean_and_the_total(timed, longest):
    driver = DriverLoad()
    driver.call(e.DriverCall(3.0, timed, "save", e.Work.SAVE))
    driver.heartbeat(e.Heartbeat(4.0, 2.0, (busy("save", 2, 2.0),)))
    assert totals(driver) == {"save": (2, 2.0, longest)}


def test_a_call_that_has_not_returned_counts_and_so_does_its_caller():
    driver, hung = DriverLoad(), e.OpenCall("upload", e.Work.CALLBACK, 10.0)
    rows = busy("upload", 2, 92.0), busy("outer", 0, 0.5)
    driver.heartbeat(e.Heartbeat(100.0, 7.5, rows, hung))
    assert totals(driver) == {"upload": (3, 92.0, 90.0), "outer": (1, 0.5, 0.0)}
