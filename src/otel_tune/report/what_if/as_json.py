"""`otel-tune whatif --json`. Scripts depend on its keys: add freely, never rename."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from otel_tune.report.what_if.answers import Answer
from otel_tune.simulator.replay import Simulator


class AshaJson(Struct):
    trials_stopped: Annotated[int, "Before their end."]
    winner: Annotated[str | None, "The recorded run's best trial."]
    winner_survives: Annotated[bool | None, "Null if there is no best trial."]
    winner_stopped_at: Annotated[int | None, "The iteration, if it does not."]
    best_value: Annotated[float | None, "The best of the trials' last values, under ASHA."]


class ChangeJson(Struct):
    title: Annotated[str, "What is different."]
    options: Annotated[str, "Those of `whatif` that ask for it."]
    seconds: Annotated[float, "How long the run would take."]
    concurrency: Annotated[int, "The most trials at once."]
    cluster: Annotated[dict[str, float], "Its totals."]
    resource: Annotated[str | None, "The dearest that trials ask for."]
    resource_seconds: Annotated[float, "The cost: that resource's total, times `seconds`."]
    caveats: Annotated[list[str], "Sentences on what the simulator can't know."]
    asha: Annotated[AshaJson | None, "Null unless ASHA was replayed."]


class WhatIfJson(ChangeJson):
    recorded_seconds: Annotated[float, "How long the run took."]
    replay_seconds: Annotated[float, "The simulator's answer with nothing changed."]
    replay_error: Annotated[float, "Their ratio, less 1."]
    suggestions: Annotated[list[ChangeJson], "With no option: the changes that pay best."]


def change_json(answer: Answer) -> ChangeJson:
    question, estimate = answer.question, answer.estimate
    return ChangeJson(
        question.title,
        question.options,
        round(estimate.seconds, 3),
        estimate.concurrency,
        {name: total for name, total in estimate.cluster.items() if not name.startswith("node:")},
        answer.resource,
        round(answer.cost, 3),
        list(estimate.caveats),
        _asha(answer),
    )


def what_if_data(
    simulator: Simulator, answer: Answer, suggestions: Sequence[Answer]
) -> dict[str, Any]:
    whole = WhatIfJson(
        **msgspec.structs.asdict(change_json(answer)),
        recorded_seconds=round(simulator.recorded_seconds, 3),
        replay_seconds=round(simulator.replay_seconds, 3),
        replay_error=round(simulator.error, 4),
        suggestions=list(map(change_json, suggestions)),
    )
    data: dict[str, Any] = msgspec.to_builtins(whole)
    return data


def _asha(answer: Answer) -> AshaJson | None:
    stopped, winner = answer.estimate.stopped, answer.winner
    if stopped is None:
        return None
    if winner is None:
        return AshaJson(len(stopped), None, None, None, None)
    survives = winner.stopped_at is None
    value = winner.value if survives else winner.instead[1] if winner.instead else None
    return AshaJson(len(stopped), winner.trial, survives, winner.stopped_at, value)
