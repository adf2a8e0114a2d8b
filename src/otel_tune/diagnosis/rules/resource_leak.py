"""The driver or a reused actor grows across steps, trials or experiments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from otel_tune.diagnosis.captured_data import captured_data_cost
from otel_tune.diagnosis.evidence import Evidence
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.run import Run
from otel_tune.diagnosis.trend import steady_rise
from otel_tune.model.events import Kind, Severity
from otel_tune.model.evidence import ProcessStats
from otel_tune.model.nested import CHILD_ROLES, Role
from otel_tune.model.summary import StatsSample
from otel_tune.util.text import duration, plural, size, some


class Gauge(NamedTuple):
    """One thing that a process can leak, and how much growth in it is normal."""

    resource: str
    read: Callable[[ProcessStats], float]
    minimum: float
    """Smaller growth is what libraries set up on first use."""
    per_open_trial: float
    """What Tune and its loggers rightly hold while a trial is open."""
    per_done_trial: float
    advice: str
    per_ray_worker: float = 0
    """What Ray rightly holds for each worker that a trial calls."""


GAUGES = (
    Gauge(
        "threads",
        lambda stats: sum(stats.threads.values()),
        8,
        4,
        0,
        "Stop and join them when their trial ends: in cleanup() for a trainable, and in "
        "on_trial_complete and on_trial_error for a callback.",
    ),
    Gauge(
        "open_files",
        lambda stats: stats.open_files,
        40,
        12,
        0,
        "Close files, sockets and writers when their step or trial ends; `ls -l /proc/PID/fd` "
        "shows which pile up. Raising `ulimit -n` only delays the failure.",
        per_ray_worker=2,  # A connection each way.
    ),
    Gauge(
        "processes",
        lambda stats: stats.processes,
        8,
        4,
        0,
        "Close and join pools, loaders and subprocesses when their step or trial ends.",
    ),
    Gauge(
        "memory",
        lambda stats: stats.memory,
        250e6,
        5e6,
        0.2e6,
        "Look for lists and caches that outlive a step or trial; tracemalloc snapshots find them.",
    ),
)
MEMORY = GAUGES[-1]
# A pool adds threads up to its default size before it levels off.
POOL_THREADS, POOL_SIZE = "Thread(_worker)", 32
# This runs every second, so on a large cluster only the actors with most history are examined.
MAX_EXAMINED = 200
# A pool of actors that fills as the first trials start rarely has more.
MIN_LEAKED_ACTORS = 6
# Tune's snapshots hold each result several more times, as text.
MEMORY_PER_BYTE = 15
MIN_KEPT_BYTES = 50e6


class Process(NamedTuple):
    name: str
    samples: Sequence[StatsSample]
    across: str
    trials: tuple[str, ...] = ()


@dataclass(frozen=True)
class LeakEvidence(Evidence):
    resource: Annotated[str, "`threads`, `open_files`, `memory` or `processes`."]
    from_: Annotated[float, "The count, or the bytes, at first."]
    to: Annotated[float, "The same at last."]
    threads: Annotated[dict[str, int] | None, "The new threads, by class and target."] = None
    actor_class: Annotated[str | None, "That of the Ray actors that pile up, if they do."] = None
    result_key: Annotated[str | None, "The heavy key in the results that the driver keeps."] = None


def find(run: Run) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    for process in _processes(run):
        for gauge in GAUGES:
            topic = f"{'actor' if process.trials else 'driver'}:{gauge.resource}"
            if topic not in found and _leaks(run, gauge, process):
                found[topic] = _finding(gauge, process, topic)
    if driver_memory := found.pop("driver:memory", None) or _grows_with_results(run):
        yield from _explained(run, driver_memory)
    yield from found.values()
    yield from _actors_that_outlive_trials(run)


def _grows_with_results(run: Run) -> Finding | None:
    """Snapshots make that growth uneven, but its cause is known, so it need not be steady."""
    profiles, samples = run.timeline.profiles, run.timeline.driver_samples.samples
    kept = max(profiles.heavy_results.values(), default=0)
    grown = samples[-1].stats.memory - samples[0].stats.memory if samples else 0
    if kept < MIN_KEPT_BYTES or not MEMORY.minimum <= grown <= kept * MEMORY_PER_BYTE:
        return None
    driver = Process("The driver", samples, duration(samples[-1].at - samples[0].at))
    return _finding(MEMORY, driver, "driver:memory", "grew")


def _explained(run: Run, leak: Finding) -> Iterator[Finding]:
    """The driver's growth, with what Tune is known to keep of each trial."""
    evidence, profiles = leak.evidence, run.timeline.profiles
    assert isinstance(evidence, LeakEvidence)
    grown = evidence.to - evidence.from_
    key, kept = next(iter(profiles.heavy_results.most_common(1)), ("", 0))
    if kept * MEMORY_PER_BYTE >= grown:
        yield replace(
            leak,
            summary=f"{leak.summary} Tune keeps each ended trial's last result, and those hold "
            f"{size(kept)} under the key {key!r}.",
            fix=f"Leave {key!r} out of what trials report: put it in a checkpoint or a file, and "
            "report its path or a summary. Tune also copies results into its snapshots.",
            evidence=replace(evidence, result_key=key),
        )
    # Copies of captured data are no leak of the user's, and `slow_startup` tells what to do.
    elif not run.grade(captured_data_cost(run)):
        yield leak


def _actors_that_outlive_trials(run: Run) -> Iterator[Finding]:
    counts = run.timeline.trees.stray_counts.samples
    for name, last in counts[-1].by_class.items() if counts else ():
        alive = [count.by_class.get(name, 0) for count in counts]
        # Each running trial may rightly have one.
        spare = [n - count.trials_open for n, count in zip(alive, counts, strict=True)]
        if steady_rise(spare) < MIN_LEAKED_ACTORS or last - run.concurrency < MIN_LEAKED_ACTORS:
            continue
        ended = plural(counts[-1].trials_done - counts[0].trials_done, "trial")
        yield Finding(
            Kind.RESOURCE_LEAK,
            Severity.WARNING,
            f"{name} actors outlive their trials: they grew steadily from {alive[0]:,} to "
            f"{last:,} while {ended} ended. Each is a process, and keeps its memory and resources.",
            "End each with its trial, by ray.kill or by dropping every handle to it: in "
            "on_trial_complete and on_trial_error for a callback, and in cleanup() for a "
            "trainable. Or share one actor between the trials.",
            evidence=LeakEvidence("processes", alive[0], last, actor_class=name),
            topic=f"actors:{name}",
        )


def _processes(run: Run) -> Iterator[Process]:
    timeline = run.timeline
    own = timeline.driver_samples.samples
    ends = [StatsSample(0.0, stats, 0, 0) for stats in timeline.start.earlier]
    ends += own[-1:] if timeline.is_over else []
    yield Process("The driver", ends, plural(len(ends), "experiment"))
    if own:
        yield Process("The driver", own, duration(own[-1].at - own[0].at))
    actors = sorted(timeline.actors.items(), key=lambda item: (-item[1].stays, item[0]))
    for _, actor in actors[:MAX_EXAMINED]:
        if len(samples := actor.samples.samples) > 1:
            name = (
                f"Worker {actor.worker.pid} on {actor.worker.host}" if actor.worker else "A worker"
            )
            many = len(actor.trials) > 1
            across = (
                plural(len(actor.trials), "trial")
                if many
                else duration(samples[-1].at - samples[0].at)
            )
            yield Process(name, samples, across, tuple(actor.trials))


def _leaks(run: Run, gauge: Gauge, process: Process) -> bool:
    samples = process.samples
    values = [gauge.read(sample.stats) for sample in samples]
    if gauge.resource == "threads":
        pooled = [min(POOL_SIZE, sample.stats.threads.get(POOL_THREADS, 0)) for sample in samples]
        values = [value - pool for value, pool in zip(values, pooled, strict=True)]
    if steady_rise(values) < gauge.minimum:
        return False
    if gauge.resource == "memory" and size(values[0]) == size(values[-1]):
        return False  # The message would round both sizes to the same figure.
    # Against the busiest moment, since trials that end would otherwise pass for growth.
    more_open = max(sample.trials_open for sample in samples) - samples[0].trials_open
    more_open = min(more_open, samples[-1].trials_open)
    more_done = samples[-1].trials_done - samples[0].trials_done
    allowed = gauge.per_open_trial * more_open + gauge.per_done_trial * more_done
    allowed += gauge.per_ray_worker * _most_ray_workers(run, process.trials)
    return values[-1] - values[0] - allowed >= gauge.minimum


def _most_ray_workers(run: Run, trial_ids: Sequence[str]) -> int:
    """Not their sum, since a reused actor serves one trial at a time."""
    timeline, others = run.timeline, (Role.TRIAL, *CHILD_ROLES)
    trees = (timeline.trees.of(timeline.by_id[trial_id].number) for trial_id in trial_ids)
    return max((sum(m.process.role not in others for m in tree) for tree in trees), default=0)


def _finding(gauge: Gauge, process: Process, topic: str, grew: str = "grew steadily") -> Finding:
    first, last = process.samples[0].stats, process.samples[-1].stats
    before, after = gauge.read(first), gauge.read(last)
    is_memory = gauge.resource == "memory"
    growth = (
        f"{size(before)} to {size(after)} of memory"
        if is_memory
        else f"{before:,} to {after:,} {gauge.resource.replace('_', ' ')}"
    )
    summary = f"{process.name} {grew} from {growth} over {process.across}."
    added = None
    if gauge.resource == "threads":
        added = {name: count - first.threads.get(name, 0) for name, count in last.threads.items()}
        added = {name: count for name, count in added.items() if count > 0}
        summary += f" New: {some([f'{count:,} {name}' for name, count in added.items()])}."
    advice = gauge.advice
    if len(process.trials) > 1:
        advice += " reuse_actors=False hides it, at the cost of a new process for each trial."
    # Replay buffers and data caches fill for a long time within one trial, and by design.
    by_design = is_memory and len(process.trials) == 1
    severity = Severity.NOTE if by_design else Severity.WARNING
    return Finding(
        Kind.RESOURCE_LEAK,
        severity,
        summary,
        advice,
        process.trials,
        evidence=LeakEvidence(gauge.resource, before, after, added),
        topic=topic,
    )
