import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.finding import Finding
from otel_tune.model import events as e
from otel_tune.report.overview import cause, usage, verdict
from tests.support.stories import CULPRIT, hang, healthy, slow_driver
from tests.support.story import Story


def judged(view, story, until=None, live=True):
    timeline = story.play(until, live=live)
    return view(timeline, diagnose(timeline))


def test_the_verdict_names_the_costliest_cause_and_its_cost():
    lost = slow_driver().findings()[0].lost_seconds
    assert judged(verdict, slow_driver()) == (
        f"This run lost about {lost:.0f} s of its 50 s to {CULPRIT} holding up the driver."
    )


def test_the_verdict_on_a_hang_names_the_users_line():
    assert judged(verdict, hang(), 200) == (
        "This run won't finish unaided, because of 1 trial standing still in next_batch "
        "(train.py:22)."
    )


def test_a_run_that_finished_is_never_said_to_be_unable_to():
    finding = Finding(e.Kind.CLUSTER_UNHEALTHY, e.Severity.CRITICAL, "", "")
    assert verdict(healthy().play(), [finding]) == (
        "This run needs a look, because of an unhealthy cluster."
    )


def test_a_healthy_run_is_told_how_much_of_it_was_in_steps():
    assert judged(verdict, healthy()) == (
        "No problem found: 99% of the cluster's CPU time was spent in steps."
    )


def failed_run(message):
    timeline = healthy().play(10)
    timeline.apply(e.RunEnded(10, e.RunStatus.FAILED, e.Failure("OSError", message)))
    return timeline


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("The disk is full.", "OSError: The disk is full."),
        ("No room.\n\nSee the docs", "OSError: No room. See the docs."),
        ('ray::train()\n  File "a.py", line 1\nOSError: no room', "OSError: no room."),
        ("x" * 1000, f"OSError: {'x' * 300}…."),
        ("", "OSError."),
    ],
    ids=["sentence", "lines", "traceback", "long", "empty"],
)
def test_the_verdict_on_a_failed_run_has_the_errors_message(message, said):
    assert verdict(failed_run(message), []) == f"This run failed with {said}"


def test_a_critical_finding_does_not_hide_the_error():
    finding = Finding(e.Kind.CLUSTER_UNHEALTHY, e.Severity.CRITICAL, "", "")
    assert verdict(failed_run("no room"), [finding]).endswith(
        "because of an unhealthy cluster, and failed with OSError: no room."
    )


@pytest.mark.parametrize("kind", e.Kind)
def test_every_kind_of_finding_can_be_named_as_a_cause(kind):
    assert "_" not in cause(Finding(kind, e.Severity.WARNING, "", ""))


def test_usage_adds_up_to_the_cluster_with_the_rest_idle():
    used = judged(usage, healthy(nodes=[{"CPU": 16.0}]))
    assert sum(used.seconds.values()) == pytest.approx(16 * 20.2)
    assert used.share("idle") == pytest.approx(0.75)


def test_what_something_else_holds_is_not_idle():
    story = healthy(nodes=[{"CPU": 16.0}])
    story.held_outside = {"CPU": 8.0}
    used = judged(usage, story)
    assert (used.share("held_by_others"), used.share("idle")) == pytest.approx((0.5, 0.25))


def test_what_a_trials_workers_hold_outside_its_group_is_not_idle():
    story = Story()
    story.trial().begin().steps(10, 2.0).end()
    story.tell(e.TreeHolds(1.0, 0, {"CPU": 3.0}))
    assert judged(usage, story).share("training") == pytest.approx(20 / 20.2)


def test_usage_counts_gpus_where_trials_ask_for_them():
    story = Story([{"CPU": 64.0, "GPU": 2.0}])
    story.trial(request=e.Request(({"CPU": 1.0, "GPU": 1.0},))).begin().steps(5, 2.0).end()
    used = judged(usage, story)
    assert (used.resource, used.share("idle")) == ("GPU", pytest.approx(0.5))


@pytest.mark.parametrize("announced", [True, False])
def test_a_stall_does_not_count_as_training(announced):
    used = judged(usage, hang(), 200, announced)
    assert used.seconds["stalled"] == pytest.approx(179.8)
    assert used.seconds["training"] == pytest.approx(20 + 199.8)


def test_with_no_cluster_known_nothing_is_idle():
    used = judged(usage, healthy(nodes=[]))
    assert (used.resource, used.seconds["idle"], used.seconds["training"]) == (None, 0, 80)
