"""From a finding to the line and back, and the address, on recordings of real runs."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from otel_tune.model.nested import Role
from tests.support.browser import READY, column
from tests.support.stories import HOSTILE, hostile
from tests.support.story import Story
from tests.support.tree_story import WorkerStory, waiting_for

pytestmark = pytest.mark.browser


def go_on(page):
    page.locator("#trail .next button").click()


def in_sight(page):
    """All that an address should bring back."""
    parts = "#shown, #trail, #zoomed, #trial, #profile, #settings, #trials"
    fields = "all => all.map((field) => field.value)"
    page.wait_for_selector(READY)
    # The timeline is drawn in the next frame.
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.locator(parts).all_inner_texts(), page.locator("input, select").evaluate_all(fields)


def test_a_stall_leads_through_the_trial_to_the_rank_and_its_line_and_back(page, show):
    show("one_rank_never_arrives")
    whole = page.locator("#zoomed").inner_text()
    page.locator("#finding-trial_stalled .summary").click()
    go_on(page)
    expect(page.locator("#zoomed")).not_to_have_text(whole)
    expect(page.get_by_role("heading", name="Stood still")).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Stood still")).to_contain_text("on head, pid")
    go_on(page)
    expect(page.locator(".tree [aria-expanded=true]")).to_have_text("rank 1")
    expect(page.locator("#process .here")).to_contain_text("queue.Queue().get()")
    expect(page.locator("#process .here")).to_be_in_viewport()

    page.get_by_role("button", name="rank 2", exact=True).click()
    expect(page.locator("#process .here")).to_contain_text("on_each_rank")
    page.locator("#trail").get_by_role("button", name="trial_stalled").click()
    expect(page.locator("#trial")).to_be_hidden()
    expect(page.locator("#finding-trial_stalled .summary")).to_be_in_viewport()


def test_a_trials_stack_is_not_given_as_that_of_an_actor_that_has_none(page, show):
    show("shared_actor_hangs")
    expect(page.locator("#findings .stack figcaption")).to_contain_text("Where it stands")
    page.locator("#findings .path button", has_text="actor Scoreboard").click()
    expect(page.locator("#trial .stack figcaption")).to_have_text("The trial, innermost call last")
    expect(page.locator("#process")).to_contain_text("no stack of it")


def test_a_finding_on_several_trials_leads_to_the_one_whose_chain_it_shows(page, show):
    story = Story()
    for steps in (5, 3):
        trial = story.trial().begin().steps(steps, 1.0)
        own = WorkerStory(trial, Role.TRIAL, "", worker=trial.worker)
        actor = WorkerStory(trial, name="Rollouts", parent=own)
        trial.send().seen(60, still_for=60.0, **waiting_for(actor))
        actor.in_a_call(trial.at, "rollouts", still_for=60.0, deadlocked=True)
    show(story.write(Path("runs"), 100, live=False))
    expect(page.locator(".chain li").first).to_contain_text("pid 1001")
    page.locator("#findings .path button", has_text="actor Rollouts").click()
    expect(page.locator("#trial-title")).to_have_text("Trial t00001")
    expect(column(page, "pid", ".tree")).to_have_text(["1001", str(actor.process.worker.pid)])


def test_a_teardown_that_hangs_after_a_pause_leads_to_its_stack(page, show):
    show("teardown_hangs_after_a_pause")
    page.locator("#findings .path button", has_text="trial process").click()
    expect(page.locator("#process .here")).to_contain_text("threading.Event().wait()")


def test_a_stuck_scheduler_is_not_laid_on_a_trials_process(page, show):
    show("scheduler_never_resumes")
    expect(page.locator("#finding-scheduler_stuck .path")).not_to_contain_text("pid")


def test_slow_input_leads_to_its_function_in_the_flame_graph(page, show):
    show("rereads_its_shards")
    step = page.locator("#finding-slow_input .path button", has_text="flame graph")
    function = step.inner_text().split()[0]
    step.click()
    expect(page.locator(".flame .match")).to_have_text([function])
    expect(page.locator(".flame .match")).to_be_in_viewport()
    expect(page.locator("#trail")).to_contain_text(function)


def test_a_trial_leads_back_to_the_findings_that_name_it(page, show):
    show("killed_and_retried", address="#filter=error%3D*")
    column(page, "trial").first.get_by_role("button").click()
    page.locator(".named-by button").first.click()
    expect(page.locator(".finding [aria-pressed=true]")).to_be_in_viewport()


def test_reload_brings_back_the_view_and_back_undoes_each_step(page, show):
    show("unpickles_its_table_first")
    steps = [
        lambda: page.get_by_label("Filter trials").press_sequentially("steps>0"),
        page.locator("#finding-slow_startup .summary").click,
        column(page, "trial").first.get_by_role("button").click,
        page.get_by_label("Zoom in").click,
        lambda: page.get_by_label("Lanes", exact=True).select_option("node"),
        page.locator("#trials th button", has_text="trial").click,
        page.locator(".flame .users").last.click,
    ]
    views = [in_sight(page)]
    for step in steps:
        step()
        views.append(in_sight(page))
        assert views[-1] != views[-2]
    page.reload()
    page.wait_for_selector(READY)
    assert in_sight(page) == views.pop()
    expect(page.locator(".flame")).to_be_in_viewport()
    for view in reversed(views):
        page.evaluate("new Promise((done) => { onpopstate = () => done(); history.back(); })")
        assert in_sight(page) == view


def test_back_returns_to_the_filter_before_and_a_pasted_link_scrolls(page, show):
    show("healthy_asha")
    box = page.get_by_label("Filter trials")
    for text in ("lr<0.1", "lr>0.1"):
        box.fill(text)
        box.press("Enter")
    page.go_back()
    expect(box).to_have_value("lr<0.1")
    page.evaluate("location.hash = 'filter=is%3Dbest&at=trials'")
    expect(column(page, "is")).to_have_text(["best"])
    expect(page.locator("#trials table")).to_be_in_viewport()


def test_users_text_goes_through_the_address_as_text(page, show):
    show(hostile(), 100)
    page.locator("#trials td button").first.click()
    page.get_by_label("Filter trials").fill(f'"{HOSTILE}&trial=x#"')
    assert re.fullmatch(r"[\w%+*.=&-]+", page.url.partition("#")[2])
    before = in_sight(page)
    page.reload()
    page.wait_for_selector(READY)
    assert in_sight(page) == before
    expect(page.locator("img")).to_have_count(0)


def test_an_address_that_does_not_fit_the_run_says_so(page, show):
    nonsense = "time=9-x&lanes=3&sort=__proto__&scope=constructor&stage=%&call=7.x&process=1&at=no"
    show("rereads_its_shards", address=f"#trial=<b>gone&finding=none&{nonsense}")
    expect(page.locator("#remarks")).to_have_text(
        "This report has no finding “none”. This report has no trial “<b>gone”."
    )
    expect(page.locator(".flame .users").first).to_be_visible()


def test_cpus_that_something_else_holds_are_not_called_idle(page, show):
    show("actor_holds_the_cluster")
    expect(page.locator("#usage .legend li").first).to_have_text(re.compile(r"held by others"))
    expect(page.locator("#usage")).not_to_contain_text("100% idle")


def test_the_drivers_table_counts_a_hung_call(page, show):
    show("callback_hangs")
    time, calls, longest = (
        column(page, t, "#culprits").first for t in ("time", "calls", "longest")
    )
    expect(calls).not_to_have_text("0")
    expect(longest).to_have_text(time.inner_text())
