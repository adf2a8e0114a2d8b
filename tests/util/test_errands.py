from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_tune.util.errands import Errands, UnansweredError
from tests.support.waiting import wait_until


def test_an_errand_that_was_given_up_on_is_never_run():
    errands, done = Errands(), []
    with pytest.raises(UnansweredError):
        errands.ask(lambda: done.append(1), 0.01)
    errands.run()
    assert (done, list(errands.waiting)) == ([], [])


def test_the_value_or_the_error_goes_to_whoever_asked_and_closing_frees_them():
    errands = Errands()
    with ThreadPoolExecutor() as pool:
        good, bad = (pool.submit(errands.ask, f, 600) for f in (lambda: 7, lambda: 1 / 0))
        wait_until(lambda: len(errands.waiting) == 2, "both errands")
        errands.run()
        late = pool.submit(errands.ask, int, 600)
        wait_until(lambda: errands.waiting, "the last errand")
        errands.close()
    assert good.result() == 7
    assert isinstance(bad.exception(), ZeroDivisionError)
    assert isinstance(late.exception(), UnansweredError)
