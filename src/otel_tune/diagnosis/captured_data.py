"""What it costs that data has been pickled into the trainable."""

from otel_tune.diagnosis.run import Run
from otel_tune.model.events import MIN_CAPTURED_BYTES, Work

# For each trial the driver unpickles the trainable twice, and pickles it again for the actor.
LOADS_PER_TRIAL = 3


def captured_data_cost(run: Run) -> float:
    """The seconds by which it has held up the run, through the driver."""
    plan, timeline = run.plan, run.timeline
    if plan.trainable_bytes < MIN_CAPTURED_BYTES:
        return 0.0
    culprits = timeline.driver.culprits.values()
    could_be = sum(each.seconds for each in culprits if each.work in (Work.LOOP, Work.ACTORS))
    loading = LOADS_PER_TRIAL * plan.trainable_load_seconds * len(timeline.trials)
    return min(loading, could_be, run.lost_to_the_driver)
