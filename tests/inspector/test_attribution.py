"""Whose an actor or a task is."""

import pytest

from otel_tune.inspector.attribution import Attribution
from otel_tune.ray_compat.actor_table import ActorRow

pytestmark = pytest.mark.slow  # It imports Ray.


def actor(name, made_by, group="", *, is_shared=False):
    return ActorRow(name.encode(), name, True, is_shared, name, made_by, "node", 1, group, {})


def trials_of(attribution):
    return {attribution.rows[id_].class_name: o.trial for id_, o in attribution.actors.items()}


ROOTS = [actor("zero", "driver", "g0"), actor("one", "driver", "g1")]


def test_actors_belong_to_the_trial_that_made_them_at_any_depth_and_shared_ones_to_none():
    rows = [
        actor("rank", "ctrl", "trains"),
        actor("ctrl", "one"),
        actor("named", "zero", "g0", is_shared=True),
        actor("helper", "named", "g0"),
        actor("logger", "driver"),
        actor("byjob", "a pooled worker", "g0"),
    ]
    attribution = Attribution("driver")
    attribution.update([*rows, *ROOTS], {"g0": 0, "g1": 1}, 1.0)
    assert trials_of(attribution) == {"zero": 0, "byjob": 0, "one": 1, "ctrl": 1, "rank": 1}
    assert {row.class_name for row in attribution.strays()} == {"helper", "logger"}


def test_a_named_actor_is_a_stray_only_once_the_trial_that_made_it_has_ended():
    attribution, rows = Attribution("driver"), [ROOTS[0], actor("named", "zero", is_shared=True)]
    attribution.update(rows, {"g0": 0}, 1.0)
    assert list(attribution.strays()) == []
    attribution.update(rows, {"g0": 1}, 2.0)
    assert list(attribution.strays()) == rows[1:]


def test_a_reused_actors_helper_joins_the_next_trial_only_once_that_calls_it():
    attribution, rows = Attribution("driver"), [ROOTS[0], actor("cache", "zero", "g0")]
    attribution.update(rows, {"g0": 0}, 1.0)
    for now in (2.0, 3.0):
        attribution.update(rows, {"g0": 5}, now)
        assert trials_of(attribution) == {"zero": 5}
    attribution.is_used_again(b"cache".hex())
    attribution.update(rows, {"g0": 5}, 4.0)
    assert trials_of(attribution) == {"zero": 5, "cache": 5}


def test_a_task_is_its_submitters_or_else_its_groups_and_only_while_that_trial_runs():
    attribution = Attribution("driver")
    attribution.update(ROOTS, {"g0": 0, "g1": 1}, 1.0)
    attribution.submitted(["t"], attribution.actors[b"one".hex()])
    assert [attribution.of_task(task, "g0").trial for task in ("t", "other")] == [1, 0]
    assert attribution.of_task("other", "") is None
    attribution.update(ROOTS, {"g0": 0, "g1": None}, 2.0)
    assert attribution.of_task("t", "") is None
