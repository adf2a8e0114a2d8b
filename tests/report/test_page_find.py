"""Finding trials among a thousand: the filter, the table, the settings and the CSV."""

import csv
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import column, open_story
from tests.support.searches import FIRST_SEED, wide_search
from tests.support.story import Story

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def trials(shared_page, tmp_path_factory):
    """What is true of each trial, to judge the page by."""
    story = wide_search()
    open_story(shared_page, story, tmp_path_factory.mktemp("wide"))
    timeline = story.feed.timeline
    return [
        SimpleNamespace(
            id=trial.id,
            failed=bool(trial.crashes),
            node=trial.worker.host,
            duration=trial.ended_at - trial.added_at,
            **trial.config,
        )
        for trial in timeline.trials.values()
    ]


@pytest.fixture
def tab(shared_page, trials):
    shared_page.get_by_label("Filter trials").fill("")
    return shared_page


def exported(tab):
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Export as CSV").click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def expect_kept(tab, text, count):
    tab.get_by_label("Filter trials").fill(text)
    expect(tab.get_by_role("status")).to_have_text(f"{count:,} of 1,000 trials")


KEPT = {
    "layers=1": lambda t: t.layers == 1,
    "layers == 1.0": lambda t: t.layers == 1,
    "optimizer=adam": lambda t: t.optimizer == "adam",
    "optimizer~ADAM": lambda t: t.optimizer != "sgd",
    "optimizer=adam,sgd layers!=1,2": lambda t: t.optimizer != "adamw" and t.layers > 2,
    "lr<1e-4": lambda t: t.lr < 1e-4,
    "layers>=10 -layers>11": lambda t: t.layers in (10, 11),
    "layers=2..10": lambda t: t.layers in (2, 10),
    "dropout=none": lambda t: t.dropout is None,
    "dropout<=0.1": lambda t: t.dropout == 0.1,
    f"seed={FIRST_SEED + 7}": lambda t: t.id == "t00007",
    'note="warm start","a,b"': lambda t: t.note != 'say "hi"',
    'note="say ""hi"""': lambda t: t.note == 'say "hi"',
    "config.steps=100": lambda t: t.steps == 100,
    "imagenet": lambda t: True,
    'dataset="Imagenet 21k"': lambda t: True,
    "-imagenet": lambda t: False,
    "status=error": lambda t: t.failed,
    "error=* node=node-1": lambda t: t.failed and t.node == "node-1",
    "error!=MemoryError": lambda t: not t.failed,
    'message~"out of memory"': lambda t: t.failed,
    "duration>5s": lambda t: t.duration > 5,
    "duration=3500ms..0.1 min": lambda t: 3.5 <= t.duration <= 6,
    "t0099 termin": lambda t: t.id >= "t00990" and not t.failed,
}


@pytest.mark.parametrize("text", KEPT)
def test_the_filter_keeps_just_the_trials_that_match(tab, trials, text):
    expect_kept(tab, text, sum(map(KEPT[text], trials)))
    expect(tab.locator("#remarks")).to_be_empty()


@pytest.mark.parametrize("title", ["lr", "duration"])
def test_a_value_finds_its_trial_as_the_page_shows_it(tab, title):
    name, shown = (column(tab, each).first.inner_text() for each in ("trial", title))
    expect_kept(tab, f"id={name} {title}={shown}", 1)
    expect(tab.locator("#remarks")).to_be_empty()


def test_over_a_thousand_steps_are_found_as_the_page_shows_them(page, show):
    story = Story(beat=100.0)
    for steps in (1001, 1):
        story.trial().begin().steps(steps, 0.1).end()
    show(story)
    page.get_by_label("Filter trials").fill(f"steps={column(page, 'steps').first.inner_text()}")
    expect(column(page, "trial")).to_have_text(["t00000"])


def test_the_objective_says_how_many_curves_it_draws(tab):
    expect(tab.locator("#objective .legend")).to_contain_text("101 of 1,000 curves are drawn")


MISTAKES = {
    "layer=1": "is named “layer”. Did you mean layers?",
    "depth=1": "is named “depth”. The config has layers, optimizer, lr,",
    "layers=": "“layers=” needs a value.",
    "=1": "“=” needs a name before it.",
    "layers=>1": "“=>” is not an operator.",
    "lr<small": "“lr” needs a number, and “small” is not one.",
    "duration>5y": "“duration” needs a time such as 90s",
    "optimizer>1": "“optimizer” holds no numbers",
    "layers=10..2": "Put its lower end first.",
    "steps>1,000": "“steps>” takes one number, with no comma in it.",
    "layers=1 and lr<1": "There is no “and”. Every term must hold",
    "layers=2..": "A range has two ends",
    "status=failed": "“status” can't be “failed”, only PENDING, RUNNING",
    'note="warm': "A quotation mark is not closed.",
    "x" * 2001: "at most 2000 characters",
}


@pytest.mark.parametrize("text", MISTAKES, ids=lambda text: text[:20])
def test_a_mistake_is_named_and_hides_no_trial(tab, text):
    expect_kept(tab, text, 1000)
    expect(tab.locator("#remarks .problem")).to_contain_text(MISTAKES[text])


def test_a_name_that_is_also_a_config_key_is_pointed_out(tab):
    expect_kept(tab, "steps=3", 1000)
    expect(tab.locator("#remarks")).to_contain_text("write config.steps")


def test_the_syntax_is_on_the_page_with_an_example_that_works(tab, trials):
    example = tab.locator("#syntax kbd").first
    expect(example).to_be_visible()
    expect_kept(tab, example.inner_text(), sum(t.layers == trials[0].layers for t in trials))


def test_a_filter_and_a_finding_are_said_to_both_apply(tab, trials):
    expect_kept(tab, "layers=1", ones := sum(t.layers == 1 for t in trials))
    finding = tab.locator("#finding-trial_failures .summary")
    finding.click()
    expect(tab.locator("#remarks")).to_contain_text(f"Both apply: the filter keeps {ones} trials")
    expect(column(tab, "layers").first).to_have_text("1")
    tab.get_by_role("button", name="Clear the filter").click()
    expect(tab.locator("#remarks")).to_be_empty()
    finding.click()


def test_keys_that_vary_are_columns_that_sort_as_numbers(tab):
    expect(tab.locator("#trials th", has_text="dataset")).to_have_count(0)
    for first in ("12", "1"):
        tab.locator("#trials th button", has_text="layers").click()
        expect(column(tab, "layers").first).to_have_text(first)


def test_the_planted_settings_stand_out_and_no_others(tab, trials):
    slow, failing = "With layers=12, the median step takes 3.3 s", "With optimizer=sgd, "
    expect(tab.locator("#effects li")).to_have_count(2)
    expect(tab.locator("#effects li")).to_contain_text([slow, failing])
    tab.locator("#effects").get_by_role("button", name="optimizer=sgd").click()
    expect(tab.get_by_label("Filter trials")).to_have_value("optimizer=sgd")
    expect(tab.locator("#effects li")).to_contain_text([slow])
    expect(tab.locator("#effects li")).to_have_count(1)


@pytest.mark.parametrize("key", ["lr", "note"])
def test_a_row_of_settings_filters_to_the_trials_that_it_counts(tab, key):
    tab.locator("#setting").select_option(key)
    terms, counts = (column(tab, t, "#settings").all_inner_texts() for t in ("value", "trials"))
    assert sum(map(int, counts)) == 1000
    for term, count in zip(terms, counts, strict=True):
        expect_kept(tab, term, int(count))


@pytest.mark.parametrize(("stopped", "said"), [(10, "are left out"), (30, "Only first steps")])
def test_a_setting_that_gets_trials_stopped_early_is_not_called_slow(page, show, stopped, said):
    story = Story([{"CPU": 40.0}])
    for number in range(40):
        is_bad = number < stopped
        trial = story.trial(lr=1.0 if is_bad else 0.1, name=f"run {number}").begin()
        trial.steps(1, 10.0).steps(0 if is_bad else 4, 1.0).end()
    show(story, address="#setting=name")
    expect(page.locator("#effects")).to_contain_text("no setting taken alone stands out")
    expect(page.locator("#settings")).to_contain_text(said)
    expect(page.locator("#settings")).to_contain_text("In no row: 28 trials")


def test_the_csv_has_every_row_that_is_kept_with_values_in_full(tab, trials):
    tab.get_by_label("Filter trials").fill("optimizer=adam")
    rows = exported(tab)
    assert [row["id"] for row in rows[:25]] == column(tab, "trial").all_inner_texts()
    assert {r["id"]: (float(r["lr"]), int(r["seed"]), r["note"], r["dataset"]) for r in rows} == {
        t.id: (t.lr, t.seed, t.note, t.dataset) for t in trials if t.optimizer == "adam"
    }


def test_users_text_in_the_csv_is_never_a_formula(page, show):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", '=A1&"\n,x"']
    story = Story()
    for value in (*formulas, -0.5, "plain"):
        story.trial(**{"=key": value}).begin().steps(1, 1.0).end()
    show(story, address="#sort=id")
    cells = [row["'=key"] for row in exported(page)]
    assert cells == [*(f"'{formula}" for formula in formulas), "-0.5", "plain"]
