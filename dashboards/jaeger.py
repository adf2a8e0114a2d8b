"""Jaeger's UI config: a menu of searches, and links between a trial and its experiment."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode

from otel_tune.model.events import Status
from otel_tune.model.profile import Category
from otel_tune.telemetry import registry as r
from otel_tune.timeline.phases import Phase

# The UI fetches each trace that it lists, whole.
MAX_TRACES = 100


def build() -> dict[str, object]:
    searches = {
        "Stalled trials": _search(r.TRIAL_STALL),
        "Failed trials": _search(r.TRIAL, {r.TRIAL_STATUS: Status.ERROR}),
        "Diverged trials": _search(r.TRIAL, {r.DIVERGED: "true"}),
        "Trials that otel-tune ended or gave up on": _search(r.TRIAL_ACTION),
        "Trials with actors or child processes": _search(r.PROCESS_STARTED),
        "Trials over 10 min": _search(r.TRIAL, longer_than="10m"),
        **_slow("Waits for the driver", Phase.WAITING),
        **_slow("Saves", Phase.SAVING),
        "Steps that mostly load data": _mostly(Category.DATA_LOADING),
        "Steps that mostly wait": _mostly(Category.WAITING),
        "Trials with sections": _search(r.TRIAL_SECTION),
        f"By hyperparameter (add a tag: {r.CONFIG}lr=0.01)": _search(r.TRIAL_CREATED),
        "Experiments with findings": _search(r.EXPERIMENT_FINDING),
        "All experiments": _search(r.EXPERIMENT_STARTED),
    }
    this_run = {r.RUN_ID: _value(r.RUN_ID)}
    this_trial = this_run | {r.TRIAL_ID: _value(r.TRIAL_ID)}
    links = [
        (
            r.EXPERIMENT_TRACE_ID,
            "This trial's experiment",
            f"/trace/{_value(r.EXPERIMENT_TRACE_ID)}",
        ),
        (r.EXPERIMENT_NAME, "This run's experiment", _search(r.EXPERIMENT_STARTED, this_run)),
        (r.RUN_ID, "This run's trials", _search(r.TRIAL_CREATED, this_run)),
        (r.TRIAL_ID, "This trial", _search(r.TRIAL_CREATED, this_trial)),
    ]
    items = [{"label": k, "url": url, "anchorTarget": "_self"} for k, url in searches.items()]
    return {
        "dependencies": {"menuEnabled": False},
        "monitor": {"menuEnabled": False},
        "menu": [{"label": "Ray Tune", "items": items}],
        "linkPatterns": [
            {"type": "tags", "key": key, "text": text, "url": url} for key, text, url in links
        ],
        # A collapsed row has room for a few tags, and would spend it on ids in alphabetical order.
        "topTagPrefixes": [
            r.FINDING_SUMMARY,
            r.ACTION_SUMMARY,
            r.STACK,
            r.PROCESS_TITLE,
            r.TASK_NAME,
            r.SECTION_NAME,
            r.PROFILE_SHARE,
            r.CULPRIT,
            r.ERROR_TYPE,
            "ray.tune.trial.",
            r.CONFIG,
            "ray.tune.experiment.",
            "ray.tune.",
        ],
    }


def _slow(what: str, phase: Phase) -> dict[str, str]:
    search = _search(r.PHASE_SPANS[phase], {r.SLOW_PHASE: phase})
    return {f"{what} over {r.SLOW_FROM[phase]:g} s": search}


def _mostly(category: Category) -> str:
    return _search(r.PHASE_SPANS[Phase.TRAINING], {r.STEP_MOSTLY: category})


def _value(attribute: str) -> str:
    """The UI puts the clicked span's value here."""
    return f"#{{{attribute}}}"


def _search(span: str, tags: Mapping[str, str] | None = None, longer_than: str = "") -> str:
    parameters = {
        "service": r.DEFAULT_SERVICE,
        "operation": span,
        "tags": json.dumps(tags, separators=(",", ":")) if tags else "",
        "minDuration": longer_than,
        "lookback": "2d",
        "limit": MAX_TRACES,
    }
    query = urlencode({key: value for key, value in parameters.items() if value}, quote_via=quote)
    return "/search?" + re.sub("%23%7B.*?%7D", lambda value: unquote(value[0]), query)
