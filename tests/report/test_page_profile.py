"""The page's "Inside the steps", in a real browser."""

import pytest
from playwright.sync_api import expect

from otel_tune.diagnosis.finding import Finding, locate
from otel_tune.diagnosis.profile import Profile
from otel_tune.model import events as e
from otel_tune.model.evidence import Frame
from otel_tune.model.profile import Purpose, Scope, Spent, Stage
from otel_tune.model.tally import Place, Tally
from otel_tune.report import page_profile
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.timeline import profiles
from otel_tune.util.settings import read_settings
from tests.support.browser import READY
from tests.support.deep_profile import deep_epoch, deep_search
from tests.support.profile_story import epoch, profile, profiled_search, stack_of
from tests.support.stories import HOSTILE, slow_driver
from tests.support.story import Story

pytestmark = pytest.mark.browser


def one_trial(places, **how):
    story = Story()
    profile(story.trial().begin().steps(1, 100.0), places, **how).end()
    return story


def one_place(stack, spent, sections=()):
    story, tally = Story(), Tally(10)
    tally.add(Place(Scope.TRIAL, Stage.LATE, Purpose.COMPUTE, stack), spent)
    tally.sections = dict(sections)
    story.trial().begin().steps(1, 100.0).end()
    story.tell(e.Profiled(100.0, 0, tally.pack()))
    return story


def call(within, name):
    return within.locator(".flame").get_by_role("button", name=name, exact=True)


def share_of_width(page, name):
    return call(page, name).bounding_box()["width"] / page.locator(".flame").bounding_box()["width"]


def rows(page):
    return page.locator(".flame").evaluate("graph => +graph.style.getPropertyValue('--rows')")


def open_trial(page, trial="t00000"):
    page.get_by_role("button", name=trial, exact=True).click()
    return page.locator("#profile")


def test_a_run_with_no_profile_has_no_such_part(page, show):
    show(slow_driver())
    open_trial(page)
    expect(page.locator("#trial")).to_contain_text("Phases")
    expect(page.get_by_text("Inside the steps")).to_have_count(0)


def test_no_legend_or_table_calls_a_step_training(page, show):
    show(profiled_search())
    open_trial(page)
    words = " ".join(page.locator("#usage, #timeline, #profile, #trials, #trial").all_inner_texts())
    assert "in steps" in words
    assert "training" not in words.lower()


def test_the_bars_split_time_by_category_and_by_state(page, show):
    show(one_trial(deep_epoch()))
    expect(page.locator(".categories li")).to_have_text(
        ["compute 58%", "data loading 24%", "checkpoint writing 8%", "waiting 6%", "logging 4%"]
    )
    expect(page.locator(".states li")).to_have_text(["running 94%", "blocked 6%"])
    expect(page.locator(".caveat")).to_have_count(0)


def test_the_top_places_are_the_read_apis_and_lead_to_their_calls(page, show):
    story = profiled_search(loading=3.0)
    show(story)
    spots = Profile.of(story.play().profiles.run).hotspots()
    expect(page.locator(".places td button")).to_have_text([locate(s.frame) for s in spots])
    page.get_by_role("button", name="train (train.py:33)", exact=True).click()
    expect(page.locator(".flame .match")).to_have_text(["train"])


def test_width_is_time_and_colour_is_category_and_whose_code(page, show):
    show(one_trial(deep_epoch()))
    assert share_of_width(page, "Images.__getitem__") == pytest.approx(24 / 99.4, abs=0.002)
    orange = "rgb(230, 159, 0)"
    expect(call(page, "Images.__getitem__")).to_have_css("background-color", orange)
    expect(call(page, "load")).to_have_class("call data_loading")
    expect(call(page, "load")).not_to_have_css("background-color", orange)
    expect(call(page, "train")).to_have_class("call mixed users")


def test_hovering_tells_of_a_call(page, show):
    show(one_place(stack_of("train:30 fit:12 numpy.dot"), Spent(400, 10.0, 5.0, 3.0)))
    call(page, "fit").hover()
    expect(page.locator(".readout p")).to_have_text(
        [
            "fit /app/train.py:12, your code",
            "10 s (100%), self time 10 s · 50% running, 30% waiting for a core, 20% blocked "
            "· 100% compute",
        ]
    )
    call(page, "train").hover()
    expect(page.locator(".readout")).to_contain_text("no self time")
    call(page, "numpy.dot").hover()
    expect(page.locator(".readout")).to_contain_text("numpy.dot written in C")


def test_a_click_zooms_and_brings_out_narrow_calls(page, show):
    show(one_trial([*epoch(100.0), ("train:32 validate:27 score:3", Purpose.COMPUTE, 0.35)]))
    expect(call(page, "score")).to_have_count(0)
    call(page, "validate").click()
    assert share_of_width(page, "score") == pytest.approx(0.35 / 0.45, abs=0.002)
    expect(call(page, "run_epoch")).to_have_count(0)
    page.get_by_role("button", name="Reset zoom").click()
    expect(call(page, "run_epoch")).to_be_visible()


def test_the_keyboard_walks_and_zooms_a_graph_that_is_one_stop_for_tab(page, show):
    show(one_trial(epoch()))
    own = open_trial(page)
    own.get_by_label("Fold library calls").focus()
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(call(own, "validate")).to_be_focused()
    expect(own.locator(".readout")).to_contain_text("train.py:26")
    expect(own.locator(".flame .call")).to_have_text(["all", "train", "validate", "time.sleep"])
    page.keyboard.press("Escape")
    expect(call(own, "run_epoch")).to_be_visible()
    page.keyboard.press("Tab")
    expect(own.locator(".places th button").first).to_be_focused()


def test_folding_keeps_the_users_calls_and_the_one_that_is_running(page, show):
    show(one_trial(deep_epoch(1)))
    kept = page.locator(".flame .users").all_inner_texts()
    assert rows(page) == 15
    expect(call(page, "Conv2d.forward")).to_be_visible()
    call(page, "lightning: Trainer.fit ⋯").hover()
    expect(page.locator(".readout")).to_contain_text("10 functions folded")
    page.get_by_label("Fold library calls").uncheck()
    assert rows(page) == 41
    expect(page.locator(".flame .users")).to_have_text(kept)


def test_a_search_finds_folded_calls_and_counts_recursion_once(page, show):
    show(one_trial(deep_epoch(1)))
    page.get_by_label("Search calls").fill("sequential.")
    expect(page.locator(".found")).to_have_text("Found in 27 s (28%)")
    expect(page.locator(".flame .match")).to_have_text(["torch: Module._wrapped_call_impl ⋯"] * 3)
    page.get_by_label("Search calls").fill("zzz")
    expect(page.locator(".found")).to_have_text("Not found")


def test_scopes_and_stages_are_offered_where_sampled_and_never_added(page, show):
    story = Story()
    trial = story.trial().begin().steps(1, 100.0)
    profile(trial, [("compile:1", Purpose.COMPUTE, 10.0)], stage=Stage.FIRST_STEP)
    profile(trial, [("fit:2", Purpose.COMPUTE, 80.0)])
    profile(trial, [("build:3", Purpose.IMPORTING, 5.0)], stage=Stage.SETUP)
    profile(trial, [("rank:4", Purpose.COMPUTE, 110.0)], scope=Scope.RANKS, stage=Stage.ANY).end()
    show(story)
    scope, stage = page.get_by_label("Scope"), page.get_by_label("Stage")
    calls = page.locator(".flame .users")
    expect(scope.locator("option")).to_have_text(["Trial threads", "Ranks"])
    expect(stage.locator("option")).to_have_text(
        ["All steps", "First step", "Late steps", "Set-up"]
    )
    expect(calls).to_have_text(["fit", "compile"])
    expect(page.locator(".sampled")).to_contain_text("90 s in 3,600 samples.")
    stage.select_option("Set-up")
    expect(calls).to_have_text(["build"])
    scope.select_option("Ranks")
    expect(calls).to_have_text(["rank"])
    expect(stage).to_be_disabled()
    expect(page.locator(".sampled")).to_contain_text("summed over ranks. That can exceed wall time")


def test_it_says_when_there_are_too_few_samples(page, show):
    show(one_place(stack_of("train:30"), Spent(25, 0.6, 0.6)))
    expect(page.locator(".caveat")).to_have_text(
        "Too few samples: a share may be off by 20 points."
    )


def test_a_run_on_gpus_is_warned_that_a_host_profile_can_mislead(page, show):
    story = Story([{"GPU": 1.0}])
    trial = story.trial(request=e.Request(({"GPU": 1.0},))).begin().steps(1, 100.0)
    profile(trial, deep_epoch()).end()
    show(story)
    expect(page.locator("#profile .caveat")).to_contain_text("GPU work is asynchronous")
    expect(open_trial(page).locator(".caveat")).to_contain_text("GPU work is asynchronous")


def test_a_trial_shows_its_own_profile_and_its_longest_sections(page, show, monkeypatch):
    monkeypatch.setattr(page_profile, "MAX_SECTION_ROWS", 2)
    story = Story()
    for name in ("first", "second"):
        trial, sections = story.trial().begin().steps(1, 10.0), {"short": 1.0, "long": 4.0}
        profile(trial, [(f"{name}:1", Purpose.COMPUTE, 10.0)], sections=sections).end()
    show(story)
    expect(page.locator(".sections td")).to_have_text(["8.0 s", "long", "2.0 s", "short"])
    own = open_trial(page, "t00001")
    expect(own.locator(".flame .users")).to_have_text(["second"])
    expect(own.locator(".sections td")).to_have_text(["4.0 s", "long"])
    expect(own).to_contain_text("The longest 1 of 2.")


def test_sections_show_where_nothing_was_sampled(page, show):
    show(one_trial([], sections={"augment": 3.0}))
    expect(page.locator("#profile td")).to_have_text(["3.0 s", "augment"])
    expect(page.locator(".flame")).to_be_hidden()


def test_a_trial_without_stacks_has_its_totals_and_the_command(page, show, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_TRIALS_WITH_STACKS", 1)
    story = Story()
    for at in (0, 200, 400):
        profile(story.trial().begin(at).steps(1, 100.0), deep_epoch()).end()
    show(story)
    own = open_trial(page)
    expect(own.locator(".categories")).to_contain_text("data loading 24%")
    expect(own.locator("kbd")).to_have_text("otel-tune profile 5eed00000001 --trial t00000")
    expect(own.locator(".flame")).to_be_hidden()


def test_users_text_stays_text(page, show):
    page.set_viewport_size({"width": 380, "height": 700})
    stack = (Frame(HOSTILE, HOSTILE.replace("/", ""), 1, True), Frame("__proto__", "x", 2, False))
    show(one_place(stack, Spent(400, 10.0, 10.0), {HOSTILE: 1.0}))
    page.locator(".flame .users").hover()
    text = "</script><img src=x onerror=alert(1)><!--[red]:fire:\\u001b[2J\\u202e"
    for part in (".flame", ".readout", ".places", ".sections"):
        expect(page.locator(part)).to_contain_text(text)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_details_stay_in_sight_on_a_deep_graph_in_a_small_window(page, show):
    page.set_viewport_size({"width": 380, "height": 600})
    show(deep_search(1))
    page.get_by_label("Fold library calls").uncheck()
    for key in ("Tab", *["ArrowDown"] * 17):
        page.keyboard.press(key)
    focused, readout = call(page, "Closure.closure"), page.locator(".readout")
    expect(readout).to_contain_text("Closure.closure")
    expect(readout).to_be_in_viewport(ratio=0.95)
    assert 0 <= focused.bounding_box()["y"] <= readout.bounding_box()["y"] - 19


def test_the_stack_of_a_slow_place_is_not_called_a_standstill(page):
    story, stack = profiled_search(), stack_of("train:32 validate:26 time.sleep")
    story.play(observe=lambda timeline: [RunHistory(timeline)])
    finding = Finding(e.Kind.STRAGGLER, e.Severity.WARNING, "Slow.", "Hurry.", stack=stack)
    page.goto("about:blank")
    page.set_content(report_html(story.feed.views[0], [finding], read_settings({}, print)))
    page.wait_for_selector(READY)
    expect(page.locator(".finding figcaption")).to_have_text("Where the time goes")
    expect(page.locator(".finding .stack li").last).to_have_text("time.sleep")
