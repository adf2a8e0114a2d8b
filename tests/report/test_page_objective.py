"""The objective, goodput and the estimates on the page, against what the commands say."""

import json
import re

import pytest
from playwright.sync_api import expect

from otel_tune.model.events import Mode
from otel_tune.util.text import duration
from tests.support.browser import column
from tests.support.search_stories import falling, high_rates_diverge, search

pytestmark = pytest.mark.browser


def point_at_the_top_left(page, title):
    """Of a plot's range, which has a margin of a twenty-fifth."""
    area = page.locator(".plot", has_text=title).locator(".u-over")
    box = area.bounding_box()
    area.hover(position={"x": box["width"] / 27, "y": box["height"] / 27})


def test_a_real_searchs_best_trial_and_goodput_are_the_terminals(page, show, cli):
    journal = show("healthy_asha")
    text = cli("report", journal)
    expect(page.locator("#objective")).to_contain_text(re.search("The lowest.*", text)[0])
    expect(page.locator("#goodput")).to_contain_text(re.search("Goodput is .*? time", text)[0])
    expect(page.locator("#objective canvas")).to_have_count(3)
    page.get_by_role("button", name="The best trial").click()
    best = json.loads(cli("report", journal, "--json"))["experiment"]["best"]
    expect(page.locator("#trial")).to_contain_text(f"Trial {best['trial']}")
    expect(page.locator("#trial")).to_contain_text(f"{best['value']:.6g}. It is the best trial.")


@pytest.mark.parametrize(("mode", "best", "rest"), [(Mode.MIN, 2, 0), (Mode.MAX, 1, 3)])
def test_the_best_follows_the_mode_and_the_filter(page, show, mode, best, rest):
    show(search([falling(scale, 10) for scale in (2, 4, 1, 3)], start=0.0, mode=mode))
    spent = 20 if best < 2 else 40
    expect(page.locator("#objective")).to_contain_text(
        f"The best trial came after {spent} s of CPU"
    )
    page.get_by_label("Filter trials").fill("-is=best")
    expect(page.locator("#objective")).to_contain_text(f"The best of those shown, t0000{rest},")


def test_a_point_of_a_curve_tells_of_its_trial_and_opens_it(page, show):
    show(search([falling(scale, 10) for scale in (2, 8, 1)]))
    point_at_the_top_left(page, "of each trial")
    expect(page.get_by_role("tooltip")).to_have_text("Trial t00001loss 8 at iteration 1")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#trial-title")).to_have_text("Trial t00001")


def test_diverged_trials_are_marked_and_their_finding_leads_to_the_moment(page, show):
    show(high_rates_diverge())
    expect(page.locator("#objective .legend")).to_contain_text("◆ diverged")
    page.get_by_role("button", name="steps after diverging").click()
    expect(column(page, "is")).to_have_text(["diverged"] * 4)
    page.locator("#finding-trial_diverged").get_by_role("button", name="trial t00001").click()
    expect(page.locator("#trial")).to_contain_text("diverged when loss turned NaN at iteration 3")
    expect(page.locator("#zoomed")).to_have_text("0:02 to 0:22")


def test_a_real_runs_diverged_trials_are_the_json_reports(page, show, cli):
    journal = show("weights_blow_up", address="#filter=is%3Ddiverged&sort=id")
    trials = json.loads(cli("report", journal, "--json"))["trials"]
    diverged = sorted(trial["id"] for trial in trials if trial["diverged"])
    assert 0 < len(diverged) < len(trials)
    expect(column(page, "trial")).to_have_text(diverged)


def test_the_estimates_are_whatifs_and_end_a_findings_path(page, show, cli):
    journal = show("holds_a_lock_while_it_trains")
    asked = json.loads(cli("whatif", journal, "--json"))
    expect(page.locator("#estimates")).to_contain_text(
        re.search("With nothing changed.*", cli("whatif", journal))[0]
    )
    expect(column(page, "the run would take", "#estimates")).to_contain_text(
        [duration(change["seconds"]) for change in asked["suggestions"]]
    )
    expect(page.locator("#estimates canvas")).to_have_count(2)

    page.locator("#finding-lock_contention .summary").click()
    for arrived in ("#trial-title", ".flame .match", "#estimates .chosen"):
        page.locator("#trail .next button").click()
        expect(page.locator(arrived)).to_be_in_viewport()
    expect(page.locator("#trail .next")).to_have_count(0)
    page.locator("#estimates .chosen button").click()
    expect(page.locator("#finding-lock_contention .summary")).to_be_in_viewport()


def test_the_simulators_refusal_is_given_in_place_of_estimates(page, show):
    show("gpu_not_there")
    expect(page.locator("#estimates")).to_contain_text("There are no estimates. No trial has")
    expect(page.locator("#objective")).to_be_hidden()


def test_values_of_any_size_are_drawn(page, show):
    curves = [[1e-300, 1.0, 1e300], [-1e308, 0.0, 1e308], [1e20] * 3, [0.0, 5e-324, 0.0]]
    show(search(curves))
    for number in range(len(curves)):
        page.get_by_role("button", name=f"t0000{number}", exact=True).click()
        expect(page.locator("#trial-title")).to_contain_text(f"t0000{number}")
        expect(page.locator("#trial canvas")).to_have_count(2)
