"""A few numbers tell when a signal was last at any level."""

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_tune.model.evidence import Activity
from otel_tune.probe.peaks import MAX_PEAKS, Peaks

hundredths = st.integers(0, 99).map(lambda n: n / 100)


def quiet_for(values, level):
    peaks = Peaks()
    for at, value in enumerate(values, 1):
        peaks.add(at, value)
    kept = peaks.as_of(len(values))
    assert len(kept) <= MAX_PEAKS
    return Activity(len(values), {"signal": kept}).quiet_for([("signal", level)])


@settings(derandomize=True, database=None)
@given(st.lists(hundredths, max_size=60), hundredths.filter(bool))
def test_it_is_exact_or_errs_towards_progress(values, level):
    truth = next((ago for ago, v in enumerate(reversed(values)) if v >= level), len(values))
    assert quiet_for(values, level) <= truth
    assert quiet_for(values, level) == truth or len(set(values)) > MAX_PEAKS


def test_fading_noise_does_not_drag_the_last_work_forward():
    noise = [0.01 * 0.99**n for n in range(1000)]
    assert quiet_for([1.0, *noise], 0.05) == len(noise)
