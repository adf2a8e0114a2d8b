"""What it costs that data has been pickled into the trainable."""

from otel_tune.diagnosis.run import Run
from otel_tune.model.events import MIN_CAPTURED_BYTES, Work

# For each trial the driver unpickles the trainable twice, and pickles it again for the actor.
LOADS_PER_TRIAL = 3
# It was timed once, before the driver had other work.
SLACK = 3
_LOADS_IT = (Work.LOOP, Work.ACTORS)


def may_be_loading(run: Run, work: Work, seconds: float) -> bool:
    """Whether the trainable's size explains so long a call. One turn may start several trials."""
    plan = run.plan
    at_most = LOADS_PER_TRIAL * plan.trainable_load_seconds * SLACK * run.slots
    return work in _LOADS_IT and plan.trainable_bytes >= MIN_CAPTURED_BYTES and seconds < at_most


def captured_data_cost(run: Run) -> float:
    """The seconds by which it has held up the run, through the driver."""
    plan, timeline = run.plan, run.timeline
    if plan.trainable_bytes < MIN_CAPTURED_BYTES:
        return 0.0
    culprits = timeline.driver.culprits.values()
    could_be = sum(each.seconds for each in culprits if each.work in _LOADS_IT)
    loading = LOADS_PER_TRIAL * plan.trainable_load_seconds * len(timeline.trials)
    return min(loading, could_be, run.lost_to_the_driver)
