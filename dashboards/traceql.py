"""The Tempo views. Each matches on one span, because Tempo splits a long trace across blocks."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_tune.model.profile import Category
from otel_tune.telemetry import registry as r
from otel_tune.timeline.phases import Phase


class View(NamedTuple):
    span: str
    columns: Mapping[str, str]
    """The heading of each attribute to show."""
    condition: str = ""
    runs: str = "run"
    """The variable that holds the runs' ids."""
    also_select: str = ""

    def query(self) -> str:
        # Anchored, because before Tempo 2.7 an empty list would match every run.
        conditions = [f'name = "{self.span}"', f'span.{r.RUN_ID} =~ "^(${{{self.runs}:pipe}})$"']
        shown = [f"span.{attribute}" for attribute in self.columns] + [self.also_select]
        matched = " && ".join(filter(None, [*conditions, self.condition]))
        return f"{{ {matched} }} | select({', '.join(filter(None, shown))})"


_TRIAL = {r.TRIAL_ID: "Trial"}
_RESULT = {r.TRIAL_STATUS: "Status", r.ITERATION: "Iterations", r.OBJECTIVE_VALUE: "Objective"}
# Quoted, since a key may hold spaces and slashes. Values are filtered in the table.
_HYPERPARAMETER = "span.${hyperparameter:doublequote}"

STALLS = View(
    r.TRIAL_STALL,
    _TRIAL
    | {
        r.FINDING_AGE: "Still for",
        r.FUNCTION: "In",
        r.HOST: "Host",
        r.PID: "Process",
        r.EVIDENCE + "held_up_by": "Held up by",
        r.EVIDENCE + "held_up_host": "Its host",
        r.EVIDENCE + "held_up_pid": "Its process",
        r.FINDING_SUMMARY: "Summary",
        r.STACK: "Stack",
    },
)
ACTIONS = View(
    r.EXPERIMENT_ACTION,
    _TRIAL | {r.ACTION_KIND: "Action", r.ACTION_SUMMARY: "Summary", r.STACK: "Stack"},
)
FINDINGS = View(
    r.EXPERIMENT_FINDING,
    {r.FINDING_SEVERITY: "Severity", r.FINDING_SUMMARY: "Summary", r.FINDING_ADVICE: "Advice"},
)
FAILED = View(
    r.TRIAL,
    _TRIAL | {r.ERROR_TYPE: "Error", r.FAILURES: "Failures", r.ITERATION: "Iterations"},
    "status = error",
    also_select="statusMessage",
)
DIVERGED = View(r.TRIAL, _TRIAL | {r.ITERATION: "Iterations"}, f"span.{r.DIVERGED} = true")
REDONE = View(
    r.TRIAL,
    _TRIAL | {r.REDONE_SECONDS: "Redone", r.PAUSES: "Pauses", r.FAILURES: "Failures"},
    f"span.{r.REDONE_SECONDS} > 0",
)
SLOWEST = View(
    r.TRIAL,
    _TRIAL
    | _RESULT
    | {
        r.SECONDS + Phase.QUEUED: "Queued",
        r.SECONDS + Phase.TRAINING: "In steps",
        r.SECONDS + Phase.WAITING: "Waiting for driver",
    },
    "duration > $slow_trial",
)
LONG_WAITS = View(
    r.PHASE_SPANS[Phase.WAITING], _TRIAL | {r.CULPRIT: "Driver was in"}, "duration > $long_wait"
)
SLOW_SAVES = View(
    r.PHASE_SPANS[Phase.SAVING],
    _TRIAL | {r.CHECKPOINT_BYTES: "Size", r.HOST: "Host"},
    "duration > $slow_save",
)
LOADING_STEPS = View(
    r.PHASE_SPANS[Phase.TRAINING],
    _TRIAL
    | {
        r.ITERATION: "Iteration",
        r.PROFILE_SHARE + Category.DATA_LOADING: "Loading data",
        r.PROFILE_SAMPLES: "Samples",
        r.HOST: "Host",
    },
    f'span.{r.STEP_MOSTLY} = "{Category.DATA_LOADING}"',
)
LONG_SECTIONS = View(
    r.TRIAL_SECTION,
    _TRIAL | {r.SECTION_NAME: "Section", r.ITERATION: "Iteration", r.HOST: "Host"},
    "duration > $long_section",
)
_PROCESS = _TRIAL | {
    r.PROCESS_TITLE: "Title",
    r.PROCESS_ROLE: "Role",
    r.PROCESS_PARENT: "Parent",
    r.HOST: "Host",
    r.PID: "Process",
}
STARTED_PROCESSES = View(r.PROCESS_STARTED, _PROCESS)
ENDED_PROCESSES = View(
    r.TRIAL_PROCESS, _PROCESS | {r.PROCESS_CPU: "CPU time", r.PROCESS_MEMORY: "Memory"}
)
CREATED_BY_HYPERPARAMETER = View(
    r.TRIAL_CREATED, _TRIAL, f"{_HYPERPARAMETER} != nil", also_select=_HYPERPARAMETER
)
ENDED_BY_HYPERPARAMETER = CREATED_BY_HYPERPARAMETER._replace(span=r.TRIAL, columns=_TRIAL | _RESULT)
