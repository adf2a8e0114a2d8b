"""Build the measurements that a probe would send for a call that behaves in a given way."""

from otel_tune.model.evidence import Activity, Peak, ProbeSample, Signal


def sample(*fields, still_for=0.0, spinning_for=0.0, advancing=False, deadlocked=False, **facts):
    """With none of the first three, the probe has only begun to measure."""
    peaks = {Signal.THREAD_CPU: still_for, Signal.LEFT_LOOP: still_for or spinning_for}
    if still_for:
        peaks[Signal.OFF_CPU] = 0.0
    activity = Activity(
        max(still_for, spinning_for, float(advancing)),
        {signal.value: (Peak(ago, 1.0),) for signal, ago in peaks.items()},
        blocked_in="untimed" if deadlocked else "other",
    )
    return ProbeSample(*fields, activity=activity, **facts)
