"""PromQL over the registry's metrics, for the runs that the pickers have chosen.

Queries name runs by id alone. An experiment's name is the user's text, and enters none.
"""

from collections.abc import Mapping

from otel_tune.telemetry import registry as r

_UNIT_SUFFIXES = {"s": "_seconds", "By": "_bytes", "1": "_ratio"}


def label(attribute: str) -> str:
    return attribute.replace(".", "_")


def name(metric: r.Metric) -> str:
    """As the Collector translates it. A unit in braces adds nothing."""
    total = "_total" if metric.instrument is r.Instrument.COUNTER else ""
    return label(metric.name) + _UNIT_SUFFIXES.get(metric.unit, "") + total


RUN = label(r.RUN_ID)
EXPERIMENT = label(r.EXPERIMENT_NAME)
Where = Mapping[str, str] | None
"""A regular expression for each attribute."""


def select(metric: r.Metric, where: Where = None, part: str = "") -> str:
    """`part` is a histogram's `_bucket`, `_sum` or `_count`."""
    matchers = {r.RUN_ID: "${run:pipe}", **(where or {})}
    inside = ", ".join(f'{label(key)}=~"{pattern}"' for key, pattern in matchers.items())
    return f"{name(metric)}{part}{{{inside}}}"


def by(operator: str, expression: str, *attributes: str) -> str:
    """Aggregate within each run."""
    labels = ", ".join([EXPERIMENT, RUN, *map(label, attributes)])
    return f"{operator} by ({labels}) ({expression})"


def current(metric: r.Metric, where: Where = None) -> str:
    """With `max`, so that a run that was also sent by `otel-tune export` counts once."""
    return by("max", select(metric, where), *metric.attributes)


def latest(metric: r.Metric, where: Where = None, part: str = "") -> str:
    """The last value in the dashboard's range, which an ended run has too."""
    return by("max", f"last_over_time({select(metric, where, part)}[$__range])", *metric.attributes)


def rate(metric: r.Metric, window: str = "$__rate_interval") -> str:
    return f"rate({select(metric)}[{window}])"


def gained(metric: r.Metric, where: Where, window: str) -> str:
    """Not by `increase`, which misses a series' first sample and extrapolates."""
    series = select(metric, where)
    before = f"last_over_time({series}[{window}] offset {window})"
    return by("max", f"({series} - {before}) or {series}", *metric.attributes)


def share(part: str, whole: str, *within: str) -> str:
    """Of the sum of `whole`, in each run and each value of `within`."""
    labels = ", ".join([RUN, *map(label, within)])
    return f"({part}) / on ({labels}) group_left () ({by('sum', whole, *within)} > 0)"


IS_RUNNING = f"({by('min', select(r.RUNNING))} == 1)"


def while_running(expression: str) -> str:
    """Nothing for a run that has ended or gone silent, whatever its last values were."""
    return f"({expression}) and on ({RUN}) {IS_RUNNING}"


def quantile(share: float, phases: str) -> str:
    """Not by `rate`, which misses a series' first sample: that may hold every trial's start."""
    window = select(r.PHASE_DURATION, {r.TRIAL_PHASE: phases}, "_bucket") + "[$__rate_interval]"
    now, before = f"last_over_time({window})", f"last_over_time({window} offset $__rate_interval)"
    buckets = f"({now} - {before}) or {now}"
    return f"histogram_quantile({share}, {by('sum', buckets, r.TRIAL_PHASE, 'le')})"
