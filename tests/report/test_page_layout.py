"""The page in narrow windows, and on paper."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_story
from tests.support.searches import wide_search

pytestmark = pytest.mark.browser

IS_REDRAWN = """() => [...document.querySelectorAll("#lanes, .plot canvas")].every(
    (canvas) => canvas.offsetWidth === canvas.closest("#scroller, .plot").clientWidth)"""
BROKEN_WORDS = """() => {
    const broken = [];
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        // A line of the user's code wraps wherever it must.
        if (texts.currentNode.parentElement.closest(".stack li")) continue;
        for (const { 0: word, index } of texts.currentNode.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, index);
            range.setEnd(texts.currentNode, index + word.length);
            const lines = new Set([...range.getClientRects()].map((box) => box.y));
            if (lines.size > 1) broken.push(word);
        }
    }
    return broken;
}"""
STICKING_OUT = """(selector) => {
    const { right } = document.querySelector("main").getBoundingClientRect();
    const isOut = (each) => each.getBoundingClientRect().right > right + 1;
    return [...document.querySelectorAll(selector)].filter(isOut).map((each) => each.textContent);
}"""
CUT_CELLS = """() => [...document.querySelectorAll("td.long")]
    .filter((cell) => cell.scrollWidth > cell.clientWidth).map((cell) => cell.textContent)"""


@pytest.mark.parametrize("scenario", ["healthy_asha", "one_rank_never_arrives"])
def test_labels_stay_whole_and_in_the_window_at_any_width(page, show, scenario):
    show(scenario)
    page.locator(".finding .path button").nth(1).click()
    for width in (380, 620, 660, 700, 740, 780):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(IS_REDRAWN)
        assert page.evaluate(BROKEN_WORDS) == [], width
        assert page.evaluate(CUT_CELLS) == [], width
        assert page.evaluate(STICKING_OUT, "li, p, canvas, .toolbar > *") == [], width


def test_paper_gets_every_column_in_light_colours_and_the_screen_is_put_back(page, tmp_path):
    page.emulate_media(color_scheme="dark")
    open_story(page, wide_search(30), tmp_path)
    titles = page.locator("#trials th").all_text_contents()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.wait_for_function(IS_REDRAWN)
    assert page.evaluate(STICKING_OUT, "td, canvas") == []
    assert set(page.locator("#trials th:visible").all_text_contents()) == set(titles)

    assert page.pdf().startswith(b"%PDF")
    expect(page.locator("#trials th")).to_have_text(titles)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_paper_gets_the_flame_graph(page, show):
    show("rereads_its_shards")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".flame .users", has_text="read_shards")).to_be_visible()
