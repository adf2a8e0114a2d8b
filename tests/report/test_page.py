"""The HTML report in a real browser. Every test also fails on a console error or a request."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

import otel_tune
from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.model.ids import trial_root
from otel_tune.model.nested import Role, Usage
from otel_tune.report import page_data
from otel_tune.report.as_html import report_html
from otel_tune.report.history import RunHistory
from otel_tune.timeline import trees
from otel_tune.util.settings import read_settings
from tests.support.browser import READY, column
from tests.support.stories import CULPRIT, HOSTILE, hang, hostile, slow_driver, sweep
from tests.support.story import Story
from tests.support.tree_story import WorkerStory, train_workers, waiting_for

pytestmark = pytest.mark.browser

RECORDINGS = sorted(Path(__file__).with_name("recordings").glob("*.jsonl"))
RELEASED = sorted(Path(__file__).parents[1].glob("fixtures/format-1/*.jsonl"))
GUTTER, ROW = 130, 22


def point_at(page, share, row=0.5, canvas="#lanes"):
    """Move the pointer to a share of the time axis."""
    page.locator(canvas).scroll_into_view_if_needed()
    box = page.locator(canvas).bounding_box()
    page.mouse.move(box["x"] + GUTTER + share * (box["width"] - GUTTER), box["y"] + row * ROW)


def colour_at(page, share, row=0.5):
    return page.locator("#lanes").evaluate(
        """(canvas, [gutter, share, y]) => {
            const pixel = new OffscreenCanvas(1, 1).getContext("2d");
            pixel.drawImage(canvas, -Math.round(gutter + share * (canvas.width - gutter)), -y);
            return [...pixel.getImageData(0, 0, 1, 1).data];
        }""",
        [GUTTER, share, round(row * ROW)],
    )


@pytest.mark.parametrize("journal", RECORDINGS, ids=lambda path: path.stem)
def test_everything_in_a_real_recording_can_be_clicked(page, show, journal):
    report = otel_tune.load(journal)
    show(journal)
    expect(page.locator("h1")).to_have_text(report.verdict)
    for finding in report.findings:
        page.locator("#findings").get_by_role("button", name=finding.summary).click()
        expect(column(page, "trial")).to_have_count(len(finding.trials or report.trials))
    page.get_by_role("button", name="Show all").click()
    page.get_by_label("Lanes", exact=True).select_option("node")
    for trial in report.trials:
        page.get_by_role("button", name=trial.id, exact=True).click()
        expect(page.locator("#trial")).to_contain_text(trial.status)
        page.keyboard.press("Escape")


@pytest.mark.parametrize("journal", RELEASED, ids=lambda path: path.stem)
def test_a_releases_recording_opens_down_to_a_trial(page, show, journal):
    show(journal)
    column(page, "trial").first.get_by_role("button").click()
    expect(page.locator("#trial")).to_contain_text("Phases")


def test_the_first_screen_has_the_verdict_the_bar_and_the_advice(page, show):
    show(slow_driver())
    for text in (f"{CULPRIT} holding up", "51% waiting for driver", "idle 15%", "Fix: Callbacks"):
        expect(page.get_by_text(text).first).to_be_in_viewport()


def test_a_failed_runs_headline_has_the_errors_message(page, show):
    story = slow_driver()
    story.tell(e.RunEnded(20.0, e.RunStatus.FAILED, e.Failure("OSError", "The disk is full.")))
    show(story, 20)
    expect(page.locator("h1")).to_have_text("This run failed with OSError: The disk is full.")


def test_the_page_carries_the_licence_of_its_library(page, show):
    show(Story(), until=0)
    page.get_by_text("Licences").click()
    expect(page.locator("#licences pre")).to_contain_text(re.compile("uPlot.*MIT License", re.S))


def test_lanes_are_coloured_by_phase(page, show):
    show(slow_driver())
    assert colour_at(page, 1 / 50.2, 0.2) == [0x00, 0x72, 0xB2, 255]
    assert colour_at(page, 4 / 50.2, 0.2) == [0xE6, 0x9F, 0x00, 255]


def test_hovering_tells_of_the_trial_the_driver_and_the_charts(page, show):
    show(slow_driver())
    tip = page.get_by_role("tooltip")
    point_at(page, 3.5 / 50.2, row=1.5)
    expect(tip).to_contain_text(re.compile(r"t00001.*waiting for driver for 3\.0 s.*node-1"))
    point_at(page, 3.5 / 50.2, row=1.5, canvas="#lanes-axis")
    expect(tip).to_contain_text(f"{CULPRIT}: 3.0 s")
    point_at(page, 3.5 / 50.2, canvas="#charts")
    expect(tip).to_contain_text(
        "4 RUNNING4 of 4 CPU reserveddriver 100% busy4 trials waiting for the driver"
    )


def test_the_pointer_zooms_and_pans(page, show):
    show(hang(), 200)
    shown = page.locator("#zoomed")
    page.get_by_label("Zoom in").click()
    expect(shown).to_contain_text("0:50 to 2:30")
    point_at(page, 0.5)
    page.mouse.down()
    point_at(page, 0.25)
    page.mouse.up()
    expect(shown).to_contain_text("1:15 to 2:55")
    expect(page.locator("#trial")).to_be_hidden()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(shown).to_contain_text("1:24 to 2:29")


def test_the_keyboard_alone_reaches_findings_lanes_and_trials(page, show):
    show(hang(), 200)
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(column(page, "trial")).to_have_text(["t00000"])
    page.keyboard.press("Enter")
    page.get_by_label("Zoom in").focus()
    for key in ("Tab", "+", "ArrowRight", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#zoomed")).to_have_text("1:10 to 2:50")
    page.keyboard.press("Enter")
    expect(page.locator("#trial h2")).to_have_text("Trial t00001")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Trial lanes")).to_be_focused()


def test_a_finding_shows_its_trials_and_its_stretch_of_time(page, show):
    story = Story()
    story.trial().begin().steps(250, 2.0).end()
    story.trial().begin(100).steps(5, 2.0).send().seen(60, still_for=60.0).answer(100.0).end()
    show(story)
    page.get_by_role("button", name="stood still").click()
    expect(page.get_by_role("status")).to_have_text("1 of 2 trials")
    expect(page.locator("#zoomed")).to_have_text("1:40 to 3:40")


def test_a_stalled_trial_shows_the_users_line_and_its_childs_beside_it(page, show):
    show(hang(), 200)
    point_at(page, 0.5)
    page.mouse.down()
    page.mouse.up()
    marked = page.locator("#trial .here")
    expect(marked).to_contain_text(["return batches.get()", "with shard_lock:"])
    own, child = (figure.bounding_box() for figure in page.locator("#trial .stack").all())
    assert own["y"] == child["y"]
    expect(page.get_by_role("heading", name="Stood still")).to_contain_text("on node-0, pid 1000")


def test_a_trial_shows_its_error_steps_attempts_and_config(page, show):
    show(slow_driver())
    page.get_by_role("button", name="t00003", exact=True).click()
    for text in ("ValueError", "Traceback", "7 steps of 2.0 s", "on node-1, pid 1003", "adam"):
        expect(page.locator("#trial")).to_contain_text(text)


def open_tree(page, trial="t00000"):
    page.get_by_role("button", name=trial, exact=True).click()
    return page.locator("#trial .tree tbody tr")


def waits_for_an_actor(name="Rollouts", **facts):
    """The second trial has no workers. Play it until 100 s."""
    story = Story()
    trial = story.trial().begin().steps(3, 1.0)
    own = WorkerStory(trial, Role.TRIAL, "", worker=trial.worker)
    actor = WorkerStory(trial, name=name, parent=own, **facts)
    trial.send().seen(60, still_for=60.0, **waiting_for(actor))
    actor.in_a_call(trial.at, name.lower(), still_for=60.0, deadlocked=True)
    second = story.trial().begin().steps(3, 1.0)
    WorkerStory(second, Role.TRIAL, "", worker=second.worker).trial.steps(1, 1.0).end()
    return story


def test_a_trial_shows_its_tree_and_marks_what_stands_still(page, show):
    show(waits_for_an_actor(host="node-7", usage=Usage(3.0, 0.0, 2 * 10**8, 0.5, 10**9)), 100)
    rows = open_tree(page)
    expect(rows).to_have_count(2)
    expect(page.locator("#trial .still td")).to_have_text(
        [
            *("actor Rollouts", "node-7", re.compile(r"^5\d+$"), "3.0 s", "200 MB", "50%, 1 GB"),
            "waits in rollouts (data.py:41)",
        ]
    )
    own, actor = column(page, "process", ".tree").evaluate_all(
        "cells => cells.map((cell) => parseFloat(getComputedStyle(cell).paddingLeft))"
    )
    assert own < actor
    expect(page.locator("#trial .stack figcaption")).to_contain_text("Held up by actor Rollouts")


def test_a_trial_with_no_workers_has_its_own_process_and_one_with_no_gpu_no_such_column(page, show):
    show(waits_for_an_actor(), 100)
    expect(open_tree(page, "t00001").locator("td")).to_have_text(
        ["trial process", "node-0", "1001"]
    )
    open_tree(page)
    expect(page.locator(".tree th")).to_have_text(
        ["process", "host", "pid", "CPU", "memory", "doing"]
    )


def test_a_finding_shows_the_chain_to_the_odd_rank_and_the_ranks_by_place(page, show):
    story = Story()
    trial = story.trial().begin().steps(3, 1.0)
    controller, ranks = train_workers(trial, 12)
    trial.send().seen(60, still_for=60.0, **waiting_for(controller))
    for rank in ranks[:3] + ranks[4:]:
        rank.in_a_call(trial.at, "share", still_for=60.0, collective="all_reduce")
    ranks[3].in_a_call(trial.at, "read_shard", still_for=60.0, deadlocked=True)
    show(story, 100)
    expect(page.locator(".chain li")).to_have_text(
        [
            "the trial (pid 1000 on node-0) in next_batch (train.py:22)",
            re.compile(r"^Train controller \(pid"),
            f"rank 3 (pid {ranks[3].process.worker.pid} on node-0) in read_shard (data.py:41)",
        ]
    )
    expect(page.locator(".ranks li")).to_have_text(
        [
            "rank 3 in read_shard (data.py:41)",
            "ranks 0, 1, 2, 4, 5, 6, 7, 8 and 3 more at all_reduce in share (data.py:41)",
        ]
    )


def test_a_stall_in_the_trials_own_process_has_no_chain(page, show):
    show(hang(), 200)
    expect(page.locator(".finding figcaption").first).to_contain_text("Where it stands")
    expect(page.locator(".holdup")).to_have_count(0)


def test_a_cut_tree_says_so_and_keeps_the_parent_of_each_row(page, show, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_TREE_ROWS", 4)
    story = Story()
    trial = story.trial().begin().steps(3, 1.0)
    runners = [WorkerStory(trial, Role.ENV_RUNNER, ordinal=n) for n in range(1, 10)]
    WorkerStory(trial, Role.PROGRAM, "simulator", parent=runners[-1])
    show(story, 10)
    expect(page.get_by_text("Detail is thinned")).to_contain_text("processes are left out")
    expect(open_tree(page)).to_contain_text(["env runner 9", "program simulator"])
    expect(page.get_by_role("heading", name="4 of 10 processes")).to_be_visible()


def test_a_tree_that_is_no_longer_kept_says_so(page, show, monkeypatch):
    monkeypatch.setattr(trees, "MAX_LEFT", 0)
    story = Story()
    trial = story.trial().begin()
    train_workers(trial, 2)
    trial.steps(3, 1.0).end()
    show(story)
    open_tree(page)
    expect(page.locator("#trial")).to_contain_text("Its 3 processes ended too long ago")


def test_users_text_in_a_tree_and_a_chain_stays_text(page, show):
    page.set_viewport_size({"width": 900, "height": 700})
    show(waits_for_an_actor(HOSTILE, host=HOSTILE), 100)
    text = "actor </script><img src=x onerror=alert(1)>"
    expect(page.locator(".chain")).to_contain_text(text)
    expect(open_tree(page).last).to_contain_text(text)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 900


def test_grouping_puts_a_nodes_trials_together(page, show):
    show(slow_driver())
    page.get_by_label("Lanes", exact=True).select_option("node")
    point_at(page, 0.1, row=1.5)
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile("t00002.*node-0"))


def test_grouping_by_node_keeps_a_lane_for_a_trial_that_never_started(page, show):
    show(hang(), 200, "#lanes=node")
    point_at(page, 0.5, row=2.5)
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile("t00002.*queued"))


def test_tables_sort_both_ways(page, show):
    show(slow_driver())
    for expected in (["10", "9", "8", "7"], ["7", "8", "9", "10"]):
        page.locator("#trials").get_by_role("button", name=re.compile("^steps")).click()
        expect(column(page, "steps")).to_have_text(expected)
    expect(column(page, "in", "#culprits")).to_have_text([CULPRIT])


def test_a_trial_links_to_its_trace_where_a_viewer_is_set(page, show):
    addresses = {"JAEGER": "http://jaeger.test/", "GRAFANA": "https://grafana.test/g"}
    show(slow_driver(), **{f"OTEL_TUNE_{name}_URL": url for name, url in addresses.items()})
    page.get_by_role("button", name="t00002", exact=True).click()
    trace = f"{trial_root('5eed00000001', 't00002').trace_id:032x}"
    jaeger, grafana = (link.get_attribute("href") for link in page.locator("#trial a").all())
    assert jaeger == f"http://jaeger.test/trace/{trace}"
    (pane,) = json.loads(parse_qs(urlsplit(grafana).query)["panes"][0]).values()
    assert (pane["datasource"], pane["queries"][0]["query"]) == ("tempo", trace)


def test_the_theme_follows_the_system_until_it_is_switched(page, show):
    page.emulate_media(color_scheme="dark")
    show(slow_driver())
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    assert colour_at(page, 1 / 50.2, 0.2) == [0x2B, 0x86, 0xC5, 255]
    page.get_by_role("button", name="Light or dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_users_text_stays_text_and_fits_a_narrow_window(page, show):
    page.set_viewport_size({"width": 900, "height": 700})
    show(hostile(), 100)
    text = "</script><img src=x onerror=alert(1)><!--[red]:fire:\\u001b[2J\\u202e`|$data"
    for part in ("#headline", "#findings", "#settings", "#trials", "#culprits", "#facts"):
        expect(page.locator(part)).to_contain_text(text)
    point_at(page, 0.5)
    expect(page.get_by_role("tooltip")).to_contain_text(text)
    for button in page.locator("#trials td button").all():
        button.click()
        expect(page.locator("#trial pre").first).to_have_text(text)
        page.keyboard.press("Escape")
    expect(page.locator("img")).to_have_count(0)
    assert page.title().startswith("</script><img")
    assert page.evaluate("document.documentElement.scrollWidth") <= 900


def test_a_thinned_run_says_so_and_keeps_its_totals(page, tmp_path):
    def shown(max_blocks):
        story = sweep(40, 10)
        timeline = story.play(observe=lambda t: [RunHistory(t, max_blocks)])
        html = report_html(story.feed.views[0], diagnose(timeline), read_settings({}, print))
        (tmp_path / "r.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "r.html").as_uri())
        page.wait_for_selector(READY)
        page.locator("#trials").get_by_role("button", name="Show more").click()
        return page.locator("#usage, #trials").all_inner_texts()

    whole = shown(100_000)
    expect(page.get_by_text("Detail is thinned")).to_be_hidden()
    assert shown(100) == whole
    expect(page.get_by_text("Detail is thinned")).to_contain_text("are merged")
    expect(column(page, "trial")).to_have_count(40)


def test_a_compacted_run_says_that_its_start_is_only_totals(page, show, runs):
    show(slow_driver().write(runs, compacted_at=20))
    expect(page.get_by_text("Detail is thinned")).to_contain_text("the recording has only totals")


def test_a_run_that_has_only_just_begun_opens(page, show):
    show(Story(nodes=()), until=0)
    expect(page.get_by_role("status")).to_contain_text("0 of 0 trials")


def test_the_report_works_inside_a_notebooks_frame(page, runs):
    page.goto("about:blank")
    page.set_content(otel_tune.load(hostile().write(runs, 100))._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#trials td button").first.click()
    expect(frame.locator("#trial")).to_contain_text("Stood still")
    with page.expect_download():
        frame.get_by_role("button", name="Export as CSV").click()
    expect(page.locator("img")).to_have_count(0)
