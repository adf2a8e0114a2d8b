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


def test_a_failed_run_is_not_called_healthy():
    timeline = healthy().play(10)
    timeline.apply(e.RunEnded(10, e.RunStatus.FAILED, e.Failure("TuneError", "no")))
    assert verdict(timeline, diagnose(timeline)) == "This run failed with TuneError."


@pytest.mark.parametrize("kind", e.Kind)
def test_every_kind_of_finding_can_be_named_as_a_cause(kind):
    assert "_" not in cause(Finding(kind, e.Severity.WARNING, "", ""))


def test_usage_adds_up_to_the_cluster_with_the_rest_idle():
    used = judged(usage, healthy(nodes=[{"CPU": 16.0}]))
    assert sum(used.seconds.values()) == pytest.approx(16 * 20.2)
    assert used.share("idle") == pytest.approx(0.75)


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
