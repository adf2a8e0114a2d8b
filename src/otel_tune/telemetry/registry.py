"""Every span, attribute and metric name. docs/telemetry.md is generated from this file.

Users' queries depend on these names: add freely, never rename.
"""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from otel_tune.diagnosis.goodput import Use
from otel_tune.model.events import Action, Work
from otel_tune.model.profile import Category, Scope, Stage
from otel_tune.timeline.phases import Phase

SCOPE = "otel_tune"
DEFAULT_SERVICE = "ray-tune"

ATTRIBUTES: dict[str, str] = {}
SPANS: dict[str, str] = {}
SPAN_EVENTS: dict[str, str] = {}


def _named(table: dict[str, str], name: str, meaning: str) -> str:
    table[name] = meaning
    return name


def _attribute(name: str, meaning: str) -> str:
    return _named(ATTRIBUTES, f"ray.tune.{name}", meaning)


def _family(name: str, member: str, meaning: str) -> str:
    _attribute(f"{name}.<{member}>", meaning)
    return f"ray.tune.{name}."


def _one_of(values: Iterable[str]) -> str:
    return ", ".join(f"`{value}`" for value in values)


EXPERIMENT_NAME = _attribute("experiment.name", "The experiment's name. On everything.")
RUN_ID = _attribute("run.id", "Tells runs of one name apart. On everything.")
PREVIOUS_RUN_ID = _attribute("run.previous_id", "The run that a restored one continues.")
EXPERIMENT_STATUS = _attribute(
    "experiment.status", "`finished`, `failed`, `interrupted`, `killed`."
)
EXPERIMENT_TRIALS = _attribute("experiment.trials", "How many trials the run had.")
SUSPENDED_SECONDS = _attribute("experiment.suspended_seconds", "How long the driver was stopped.")
EXPERIMENT_TRACE_ID = _attribute(
    "experiment.trace_id", "The experiment's trace, on a trial's root."
)
TRAINABLE = _attribute("trainable", "The trainable's name.")
SEARCHER = _attribute("searcher", "The searcher's class, behind any wrappers.")
SCHEDULER = _attribute("scheduler", "The scheduler's class.")
JOB_ID = _attribute("job.id", "Ray's job id.")
SUBMISSION_ID = _attribute("job.submission_id", "The id given by Ray Jobs.")
SLURM_JOB_ID = _attribute("slurm.job_id", "From `SLURM_JOB_ID`.")
SLURM_ARRAY_TASK_ID = _attribute("slurm.array_task_id", "From `SLURM_ARRAY_TASK_ID`.")
RAY_CLUSTER = _attribute("cluster.name", "From KubeRay's `RAY_CLUSTER_NAME`.")
POD = _named(ATTRIBUTES, "k8s.pod.name", "The driver's pod, under Kubernetes.")
NAMESPACE = _named(ATTRIBUTES, "k8s.namespace.name", "The driver's namespace, under Kubernetes.")

TRIAL_ID = _attribute("trial.id", "Tune's trial id. On every span of a trial.")
TRIAL_STATUS = _attribute("trial.status", "Tune's status for the trial.")
TRIAL_PHASE = _attribute("trial.phase", "One of the phases of a trial's life.")
# Jaeger's disk store tests a search's name and duration on the trace, not on one span of it.
SLOW_FROM = {Phase.WAITING: 1.0, Phase.SAVING: 5.0, Phase.RESTORING: 5.0}
SLOW_PHASE = _attribute(
    "trial.slow_phase", "The phase, on a wait for the driver from 1 s, a save or restore from 5 s."
)
ATTEMPT = _attribute("trial.attempt", "Counts from 1, and rises with each retry or resumption.")
PAUSES = _attribute("trial.pauses", "How often the trial was paused.")
FAILURES = _attribute("trial.failures", "How often the trial failed.")
ITERATION = _attribute("trial.iteration", "`training_iteration`: a step's own, or a trial's last.")
CONFIG = _family("config", "key", "The trial's config, with nested keys joined by `/`.")
OBJECTIVE_NAME = _attribute("objective.name", "The metric that the experiment optimises.")
OBJECTIVE_VALUE = _attribute("objective.value", "That metric: a step's own, or a trial's last.")
OBJECTIVE_MODE = _attribute("objective.mode", "`min` or `max`.")
BEST_VALUE = _attribute("objective.best.value", "The best of the trials' last values.")
BEST_TRIAL = _attribute("objective.best.trial_id", "The trial that has it.")
BEST_SECONDS = _attribute("objective.best.seconds", "How far into the run it was found.")
DIVERGED = _attribute("trial.diverged", "True if a metric has turned NaN or infinite for good.")
REDONE_SECONDS = _attribute("trial.redone_seconds", "Spent on steps that it had taken before.")
GOODPUT_SHARE = _attribute("goodput.share", "Of the reserved resource time, the useful part.")
GOODPUT_SECONDS = _family(
    "goodput.seconds", "use", "Reserved resource-seconds, by what they went on."
)
USE = _attribute("goodput.use", f"{_one_of(Use)}.")
SECONDS = _family("seconds", "phase", "Exact seconds in a phase, or in a sort of driver work.")
NODE_ID = _attribute("worker.node_id", "Ray's id for the node that ran the trial.")
HOST = _attribute("worker.host", "That node's host name.")
PID = _attribute("worker.pid", "The trial's process, or on a nested span the worker's.")
REUSED = _attribute("worker.reused", "The actor had served another trial, so set-up was a reset.")
CHECKPOINT_BYTES = _attribute("checkpoint.size", "Bytes saved or restored, where known.")
CUT_SHORT = _attribute(
    "cut_short", "It was still open when its trial was stopped or the run ended."
)
MERGED_COUNT = _attribute("merged.count", "How many spans this one stands for.")
MERGED_STEPS = _attribute("merged.steps", "How many of those were steps.")
DROPPED = _attribute(
    "dropped_spans", "Failure, finding, config, task and section spans that did not fit."
)

PROFILE_SECONDS = _family("profile.seconds", "category", "Seconds in a category, by sampling.")
PROFILE_SHARE = _family("profile.share", "category", "The same, from 0 to 1 of the time covered.")
PROFILE_COVERED = _attribute("profile.covered_seconds", "The time that the span's split is of.")
PROFILE_SAMPLES = _attribute("profile.samples", "How many samples the split rests on.")
PROFILE_STEPS = _attribute("profile.steps", "How many steps a trial's or a merged split covers.")
# Jaeger can't compare numbers. Only steps have this, for the reason given at SLOW_FROM.
STEP_MOSTLY = _attribute(
    "trial.step_mostly", "The category that took over half of a step, beyond sampling error."
)
PROFILE_CATEGORY = _attribute("profile.category", f"{_one_of(Category)}.")
PROFILE_SCOPE = _attribute("profile.scope", f"Whose threads: {_one_of(Scope)}.")
PROFILE_STAGE = _attribute("profile.stage", f"When in a trial: {_one_of(Stage)}.")
THREAD_STATES = ON_A_CORE, WAITING_FOR_CORE, BLOCKED = "running", "waiting_for_core", "blocked"
THREAD_STATE = _attribute("profile.thread_state", f"{_one_of(THREAD_STATES)}.")
HOTSPOT_SECONDS = _attribute("profile.hotspot.seconds", "Steps' seconds that a function led to.")
HOTSPOT_SHARE = _attribute("profile.hotspot.share", "The same, from 0 to 1 of the time covered.")
SECTION_NAME = _attribute("section.name", "The name given to `otel_tune.section`.")

PROCESS_ROLE = _attribute(
    "process.role", "What it does for its trial: see [roles](nested.md#the-tree)."
)
PROCESS_TITLE = _attribute("process.title", "Such as `rank 3`, or `actor Rollouts`.")
PROCESS_ORDINAL = _attribute("process.ordinal", "A world rank, or an env runner's `worker_index`.")
PROCESS_PARENT = _attribute("process.parent", "The title of the process that started it.")
PROCESS_CPU = _attribute("process.cpu_seconds", "The CPU time that it used for this trial.")
PROCESS_MEMORY = _attribute("process.memory", "Its resident bytes at last, less what is shared.")
PROCESS_GPU_BUSY = _attribute("process.gpu_busy", "The share of one GPU that it kept busy at last.")
PROCESS_GPU_MEMORY = _attribute("process.gpu_memory", "Its bytes on GPUs at last.")
TASK_NAME = _attribute("task.name", "A nested task's function, or `Class.method`.")
TASK_CALLS = _attribute("task.calls", "How many finished calls the span stands for.")
TASK_SECONDS = _attribute("task.seconds", "How long those took in all.")

CULPRIT = _attribute("driver.culprit", "`Class.method`. On a trial's wait, what the driver was in.")
WORK = _attribute("driver.work", "The sort of work, as in `tune.driver.<work>`.")
CALLS = _attribute("driver.calls", "How many calls are summed.")
ESTIMATED = _attribute("driver.estimated", "True if the sum rests on calls that were sampled.")
BUSY_SECONDS = _attribute("driver.busy_seconds", "Seconds that the driver's loop worked.")
IDLE_SECONDS = _attribute("driver.idle_seconds", "Seconds that it waited for trials.")
DECISION = _attribute("scheduler.decision", "`CONTINUE`, `PAUSE`, `STOP` or `NOOP`.")

FINDING_KIND = _attribute("finding.kind", "A kind from [findings](findings.md).")
FINDING_SEVERITY = _attribute("finding.severity", "`note`, `warning` or `critical`.")
FINDING_STATE = _attribute("finding.state", "`open`, or `past` for a standstill that is over.")
FINDING_SUMMARY = _attribute("finding.summary", "The finding's sentence.")
FINDING_ADVICE = _attribute("finding.advice", "What to do about it.")
FINDING_AGE = _attribute("finding.age_seconds", "How long the standstill has lasted.")
ACTION_KIND = _attribute("action.kind", f"{_one_of(Action)}. See [acting](acting.md).")
ACTION_SUMMARY = _attribute("action.summary", "What otel-tune saw, and what it did.")
EVIDENCE = _family("evidence", "key", "The finding's evidence, such as `state` or `culprit`.")
RESOURCE = _attribute("resource", "A Ray resource, such as `CPU`.")
OPERATION = _attribute("checkpoint.operation", "`save` or `restore`.")
SIGNAL = _attribute("self.signal", "`spans`, `measurements`, `metrics`, `logs` or `journal`.")
ERROR_TYPE = _named(ATTRIBUTES, "error.type", "The exception's class, or a finding's kind.")
STACK = _named(ATTRIBUTES, "code.stacktrace", "Where a stalled trial or driver stands.")
FUNCTION = _named(
    ATTRIBUTES, "code.function.name", "The user's innermost function there, or a hotspot's."
)
FILE = _named(ATTRIBUTES, "code.file.path", "Its file.")
LINE = _named(ATTRIBUTES, "code.line.number", "Its line.")

IDENTITY = {
    "submission_id": SUBMISSION_ID,
    "SLURM_JOB_ID": SLURM_JOB_ID,
    "SLURM_ARRAY_TASK_ID": SLURM_ARRAY_TASK_ID,
    "RAY_CLUSTER_NAME": RAY_CLUSTER,
    "pod": POD,
    "namespace": NAMESPACE,
}


def _span(name: str, meaning: str) -> str:
    return _named(SPANS, f"tune.{name}", meaning)


TRIAL = _span("trial", "The root of a trial's trace, sent when it ends. Links to the experiment.")
TRIAL_CREATED = _span("trial.created", "Sent at once with the config, so a live trial is found.")
TRIAL_RECONFIGURED = _span("trial.reconfigured", "A scheduler such as PBT has changed the config.")
PHASE_SPANS = {
    Phase.QUEUED: _span("trial.queued", "Waiting to be staged, then for resources."),
    Phase.STARTING: _span("trial.starting", "From placement until the worker begins set-up."),
    Phase.SETUP: _span("trial.setup", "`setup`, or the reset of a reused actor."),
    Phase.TRAINING: _span("trial.step", "One step, or a function's work up to `tune.report`."),
    Phase.SAVING: _span(
        "trial.saving", "A checkpoint is written. For a function, inside its step."
    ),
    Phase.RESTORING: _span("trial.restoring", "A checkpoint is read."),
    Phase.WAITING: _span(
        "trial.waiting_for_driver", "From a result being ready to the next order."
    ),
    Phase.PAUSED: _span("trial.paused", "Paused by the scheduler."),
    Phase.STOPPING: _span("trial.stopping", "Teardown."),
}
TRIAL_SECTION = _span("trial.section", "One pass through an `otel_tune.section`.")
TRIAL_MERGED = _span("trial.merged", "Stands for many spans past the budget. Holds the slowest.")
TRIAL_STALL = _span(
    "trial.stall", "The trial has stood still up to now. Repeated, ever more rarely."
)
TRIAL_PROCESS = _span("trial.process", "An actor or child process of the trial, under its parent.")
PROCESS_STARTED = _span("trial.process.started", "Sent at once, so that a live tree is found.")
TRIAL_TASK = _span("trial.task", "Calls of one function that one of its workers has finished.")
TRIAL_FINDING = _span("trial.finding", "Any other warning that names this trial.")
TRIAL_ACTION = _span("trial.action", "otel-tune has ended the trial, or has given up on it.")

EXPERIMENT = _span("experiment", "The root of the experiment's trace, sent when it ends.")
EXPERIMENT_STARTED = _span("experiment.started", "Sent at once, so that a live run is found.")
EXPERIMENT_FINDING = _span("experiment.finding", "A warning or critical finding.")
EXPERIMENT_ACTION = _span("experiment.action", "The same as on the trial, or giving up on all.")
WORK_SPANS = {
    Work.LOOP: _span("driver.loop", "A stretch of the loop, split into working and waiting."),
    Work.SETUP: _span("driver.setup", "Preparing the experiment, as sampled before the loop."),
    Work.RESULT: _span("driver.result", "Handling a result."),
    Work.SAVE: _span("driver.save", "Handling a finished checkpoint."),
    Work.SNAPSHOT: _span("driver.snapshot", "Writing the experiment's snapshot."),
    Work.ACTORS: _span("driver.actors", "Putting a started actor to work."),
    Work.CLEANUP: _span("driver.cleanup", "Ending the experiment."),
    Work.PROGRESS: _span("driver.progress", "Printing progress."),
    Work.SEARCHER: _span("driver.searcher", "A call into the searcher."),
    Work.SCHEDULER: _span("driver.scheduler", "A call into the scheduler, with its decision."),
    Work.STOPPER: _span("driver.stopper", "A call into a stopper."),
    Work.CALLBACK: _span("driver.callback", "A call into a callback."),
}
DRIVER_MERGED = _span("driver.merged", "Stands for many spans past the budget. Holds the slowest.")


def _event(name: str, meaning: str) -> str:
    return _named(SPAN_EVENTS, f"tune.{name}", meaning)


MARKS = {
    "status": _event("status", "The trial's status changed."),
    "decision": _event("decision", "The scheduler answered with other than `CONTINUE`."),
    "placement_requested": _event("placement.requested", "Tune asked Ray for resources."),
    "placement_granted": _event("placement.granted", "Tune got them, and started an actor."),
    "actor_alive": _event("actor.alive", "The driver saw that set-up had returned."),
    "actor_reused": _event("actor.reused", "The trial was given another's actor."),
    "config_changed": _event("config.changed", "The scheduler changed the config."),
}
MARK_DETAILS = {"status": TRIAL_STATUS, "decision": DECISION}
CULPRIT_TOTAL = _event("driver.busy", "On `tune.driver.loop`: all calls of one culprit, summed.")
HOTSPOT = _event("profile.hotspot", "On `tune.experiment`: a function that steps spent most in.")
EXCEPTION = _named(SPAN_EVENTS, "exception", "With the standard type, message and stack trace.")
FINDING_LOG = "tune.finding"
ACTION_LOG = "tune.action"


class Instrument(Enum):
    COUNTER = "counter"
    GAUGE = "gauge"
    HISTOGRAM = "histogram"


class Metric(NamedTuple):
    name: str
    instrument: Instrument
    unit: str
    meaning: str
    attributes: tuple[str, ...]
    """Besides the experiment's name and the run's id."""


METRICS: list[Metric] = []


def _metric(instrument: Instrument, name: str, unit: str, meaning: str, *attributes: str) -> Metric:
    METRICS.append(Metric(f"ray.tune.{name}", instrument, unit, meaning, attributes))
    return METRICS[-1]


def _gauge(name: str, unit: str, meaning: str, *attributes: str) -> Metric:
    return _metric(Instrument.GAUGE, name, unit, meaning, *attributes)


def _counter(name: str, unit: str, meaning: str, *attributes: str) -> Metric:
    return _metric(Instrument.COUNTER, name, unit, meaning, *attributes)


# From an empty step to a night's.
BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800, 7200, 28800)

PHASE_DURATION = _metric(
    Instrument.HISTOGRAM,
    "trial.phase.duration",
    "s",
    "Finished stretches of each phase, with exemplars. `waiting_for_driver` is the backlog wait.",
    TRIAL_PHASE,
)
RUNNING = _gauge("experiment.running", "{run}", "1 while the run goes on, then 0.")
ELAPSED = _gauge("experiment.elapsed", "s", "How long the run has lasted.")
SUSPENDED = _gauge("experiment.suspended", "s", "How long it was suspended for, besides.")
HEARTBEAT = _gauge("experiment.heartbeat", "s", "The Unix time of the driver's latest event.")
REMAINING = _gauge("experiment.remaining", "s", "Until the run ends. -1 while that is not known.")
BEST = _gauge(
    "objective.best", "{value}", "The best of the trials' latest values of the objective."
)
DIVERGED_TRIALS = _gauge(
    "trials.diverged", "{trial}", "Trials with a metric that is NaN or infinite for good."
)
GOODPUT = _gauge("goodput", "1", "The share of reserved resource time that did useful work.")
RESERVED_TIME = _gauge(
    "goodput.reserved_time",
    "s",
    "Reserved resource-seconds so far, by what they went on.",
    RESOURCE,
    USE,
)
TRIALS = _gauge("trials", "{trial}", "Trials by status, paused ones among them.", TRIAL_STATUS)
TRIALS_IN_PHASE = _gauge("trial.phase.trials", "{trial}", "Live trials by phase.", TRIAL_PHASE)
STALLED = _gauge("trial.stalled", "{trial}", "Trials that stand still now.")
OLDEST_STEP = _gauge("trial.oldest_step.age", "s", "The age of the oldest open step.")
OLDEST_PENDING = _gauge(
    "trial.oldest_pending.age", "s", "The longest that a trial has been PENDING."
)
DRIVER_BUSY = _counter(
    "driver.busy.time",
    "s",
    "The driver's working time. In a fast loop, its split among Tune's own calls is an estimate.",
    CULPRIT,
    WORK,
)
DRIVER_IDLE = _counter("driver.idle.time", "s", "The driver's time spent waiting for trials.")
BACKLOG_DEPTH = _gauge(
    "driver.backlog.depth", "{trial}", "Trials waiting for the driver, on average."
)
DRIVER_THREADS = _gauge("driver.threads", "{thread}", "The driver's Python threads, without ours.")
DRIVER_FILES = _gauge("driver.open_files", "{file}", "The driver's open file descriptors.")
DRIVER_MEMORY = _gauge("driver.memory", "By", "The driver's resident memory, less what is shared.")
RESERVED = _gauge("resource.reserved", "{unit}", "Held by trials and their actors.", RESOURCE)
TRAINING = _gauge("resource.training", "{unit}", "Held by trials that are in a step.", RESOURCE)
FREE = _gauge("resource.free", "{unit}", "What nothing in the cluster holds.", RESOURCE)
TOTAL = _gauge("resource.capacity", "{unit}", "What the cluster has in total.", RESOURCE)
PROCESSES = _gauge("process.count", "{process}", "Those that work for trials now.", PROCESS_ROLE)
PROCESSES_CPU = _counter("process.cpu.time", "s", "The CPU time that they use.", PROCESS_ROLE)
PROCESSES_MEMORY = _gauge("process.memory.usage", "By", "Their resident memory.", PROCESS_ROLE)
PROCESSES_GPU = _gauge("process.gpu.busy", "{gpu}", "The GPUs that they keep busy.", PROCESS_ROLE)
PROCESSES_GPU_MEMORY = _gauge("process.gpu.memory", "By", "Their memory on GPUs.", PROCESS_ROLE)
_SAMPLED = (PROFILE_SCOPE, PROFILE_STAGE)
PROFILED = _counter(
    "profile.time", "s", "Threads' wall time. Never add scopes.", *_SAMPLED, PROFILE_CATEGORY
)
IN_STATE = _counter(
    "profile.thread_state.time", "s", "The same time, by thread state.", *_SAMPLED, THREAD_STATE
)
SAMPLES_TAKEN = _counter("profile.samples", "{sample}", "The samples behind it.", *_SAMPLED)
IN_HOTSPOT = _gauge(
    "profile.hotspot.time", "s", "Steps' time so far in their top functions.", FUNCTION, FILE
)
IN_SECTION = _counter("section.time", "s", "Time in sections, with those inside.", SECTION_NAME)
STRAY_ACTORS = _gauge("actors.stray", "{actor}", "The job's actors that work for no running trial.")
CHECKPOINT_IO = _counter("checkpoint.io", "By", "Checkpoint bytes moved.", OPERATION)
PAUSED_BYTES = _gauge("paused.size", "By", "The latest checkpoints of the paused trials.")
FINDINGS = _gauge(
    "findings", "{finding}", "The run's findings.", FINDING_KIND, FINDING_SEVERITY, FINDING_STATE
)
LOST_TIME = _gauge("finding.lost_time", "s", "How much later the run ends for them.", FINDING_KIND)
LOST_RESOURCES = _gauge(
    "finding.lost_resource_time", "s", "Resource-seconds held or left idle for nothing.", RESOURCE
)
ACTIONS = _counter("actions", "{action}", "Trials ended, and times given up.", ACTION_KIND)
OWN_CPU = _counter("self.cpu.time", "s", "CPU used by otel-tune's threads in the driver.")
OWN_DROPS = _counter("self.dropped", "{item}", "What otel-tune could not keep or send.", SIGNAL)
OWN_MERGES = _counter("self.merged", "{span}", "Spans merged to keep within the budget.")
