"""Notices and listeners, from the rules to a receiver on loopback."""

import json
import logging
import socket
import threading
import time

import pytest
from markdown_it import MarkdownIt

import otel_tune
from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.diagnosis.finding import Finding
from otel_tune.diagnosis.progress import has_moved
from otel_tune.model import events as e
from otel_tune.model.evidence import Wait
from otel_tune.report.as_json import report_data
from otel_tune.runtime.alerts import Alerter
from otel_tune.runtime.notices import outbox, receivers
from otel_tune.runtime.notices.news import NewsDesk, Occasion
from otel_tune.runtime.notices.notice import Notice
from otel_tune.runtime.notices.notifier import Notifier
from otel_tune.timeline.timeline import Timeline
from otel_tune.util import guard, listeners
from otel_tune.util.redaction import clean_output
from otel_tune.util.settings import read_settings
from tests.support.chat import KEY, Chat
from tests.support.secrets import forget_secrets
from tests.support.stories import hang, hang_ended
from tests.support.story import Story
from tests.support.waiting import wait_until

EXPERIMENT = {"name": "cifar", "run_id": "5eed"}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(outbox, "GATHER_FOR", 0.01)
    monkeypatch.setattr(guard, "_said", set())
    yield
    for thread in threading.enumerate():
        if thread.name == "otel-tune-notices":
            thread.join(60)
    listeners.LISTENERS.clear()
    forget_secrets()


def row(summary="It hangs.", severity="critical"):
    keys = {"kind": "trial_stalled", "advice": "Look.", "lost_seconds": 1.0}
    return keys | {"summary": summary, "severity": severity}


def news_of(story, until=None):
    story.play(until, live=True)
    timeline = Timeline(story.start, has_moved)
    desk, news = NewsDesk(timeline), []
    for event in story.events[1:]:
        timeline.apply(event)
        if isinstance(event, e.Heartbeat | e.Alerted | e.AlertCleared):
            news += desk.review(diagnose(timeline))
    return news


def notify(story, until, *addresses):
    timeline = story.play(until, live=True)
    notifier, findings = Notifier(timeline, addresses), diagnose(timeline)
    notifier.start()
    notifier.review(findings)
    return notifier, timeline, findings


def finish(notifier, findings):
    notifier.close(findings)
    notifier.wait(time.monotonic() + 60)


def test_a_stall_is_news_when_it_is_raised_worsens_and_is_over_and_not_in_between():
    story = Story(beat=20)
    trial = story.trial().begin().steps(5, 2.0).send()
    trial.seen(40, still_for=40.0, wait=Wait(False)).answer(3000).steps(50, 2.0).end()
    news = news_of(story)
    assert [(occasion.value, finding.severity.value) for occasion, finding, _ in news] == [
        ("raised", "warning"),
        ("raised", "critical"),
        ("over", "note"),
    ]
    assert "then went on" in news[-1].finding.summary


def test_the_news_of_a_kill_says_so():
    assert "until ended by otel-tune" in news_of(hang_ended())[-1].finding.summary


def test_a_stall_that_passes_where_an_earlier_one_was_killed_is_not_said_to_be_killed():
    story = Story(beat=10)
    trial = story.trial().begin().steps(5, 2.0).send().seen(40, still_for=40.0, deadlocked=True)
    trial.wait(600).killed().begin().steps(9, 2.0).send().seen(40, still_for=40.0, deadlocked=True)
    trial.answer(100).steps(20, 2.0).end()
    assert "then went on" in news_of(story)[-1].finding.summary


def test_giving_up_is_news_again():
    story = hang(beat=10)
    story.tell(e.Acted(150.0, e.Action.GIVE_UP, 0, "otel-tune leaves it."))
    remarks = [(each.occasion, each.remark) for each in news_of(story, 200)]
    assert remarks == [(Occasion.RAISED, ""), (Occasion.RAISED, "otel-tune leaves it.")]


def test_a_cost_that_hovers_around_its_threshold_is_raised_once():
    timeline = Story().play(1)
    alerter, desk, news = Alerter(timeline, print), NewsDesk(timeline), []
    cost = Finding(e.Kind.SLOW_INPUT, e.Severity.WARNING, "It reads.", "Cache.")
    for at in range(10, 2000, 10):
        timeline.now, findings = at, [cost] * (at < 1000 and at % 100 < 50)
        for event in alerter.review(findings):
            timeline.apply(event)
        news += desk.review(findings)
    assert [each.occasion for each in news] == [Occasion.RAISED, Occasion.OVER]


def test_500_hung_trials_are_one_notice_with_the_reports_keys_and_then_comes_the_summary(chat):
    story = Story(({"CPU": 500.0},), beat=50)
    for _ in range(500):
        story.trial().begin().steps(3, 2.0).send().seen(40, still_for=40.0, deadlocked=True)
    notifier, timeline, findings = notify(story, 100, chat.address)
    wait_until(lambda: chat.notices, "the notice")
    notifier.review(findings)
    finish(notifier, findings)
    assert chat.events() == ["raised", "ended"]
    report, notice = json.loads(json.dumps(report_data(timeline, findings))), chat.notices[0]
    assert (notice["experiment"], notice["finding"]) == (
        report["experiment"],
        report["findings"][0],
    )
    assert "500 trials" in notice["text"]
    assert "in next_batch (train.py:22)" in notice["text"]
    assert "500 RUNNING" in chat.notices[1]["text"]


@pytest.mark.slow
def test_news_beyond_the_rate_waits_in_bounded_memory_and_goes_as_one_notice(monkeypatch):
    monkeypatch.setattr(outbox, "ONE_MORE_EVERY", 3600.0)
    sent = []
    box = outbox.Outbox("the address", sent.append)
    box.thread.start()
    for number in range(outbox.BURST):
        box.put(EXPERIMENT, {f"k{number}": outbox.Item(Occasion.RAISED, row())})
        wait_until(lambda number=number: len(sent) > number, "a notice")
    for number in range(1000):
        box.put(EXPERIMENT, {f"later{number}": outbox.Item(Occasion.RAISED, row())})
    box.thread.join(0.2)
    assert len(sent) == outbox.BURST
    box._send_a_group()
    assert len(sent[-1].findings) == outbox.MAX_WAITING
    assert f"{outbox.MAX_WAITING - 3} more findings" in sent[-1].as_json()["text"]
    box.close(None)


@pytest.mark.parametrize(
    "text",
    [
        "<!channel> <@U012> <!subteam^S1> @channel @here @all",
        "<https://evil.example|click> [click](https://evil.example) ![x](//evil.example/x.png)",
        "*bold* __init__ ~gone~ :fire: \n# heading\n> quote",
        "a`b *bold* `<!here>` ``[x](y)`` \\`*c*",
    ],
)
def test_users_text_stays_text(text):
    notice = Notice(Occasion.RAISED, EXPERIMENT | {"name": text}, [row(text)])
    shown = notice.as_json()["text"]
    assert len(shown.splitlines()) == 4
    assert "<" not in shown
    for version in (shown, notice.as_plain_text()):
        assert not any(mention in version for mention in ("<!", "<@", "@channel", "@here", "@U"))
    tokens = [
        t
        for block in MarkdownIt("gfm-like", {"linkify": False}).parse(shown)
        for t in block.children or ()
    ]
    assert {token.type for token in tokens} <= {"text", "code_inline", "softbreak"}
    assert notice.as_json()["finding"]["summary"] == text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "arrives"), [(503, True), (429, True), (403, False), (302, False)]
)
def test_a_refusal_costs_one_line_and_is_retried_if_that_may_help(status, arrives, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    with Chat(status, status) as chat:
        notifier, _, findings = notify(hang(beat=20), 100, chat.address)
        wait_until(lambda: chat.notices if arrives else guard._said, "an answer")
        finish(notifier, findings)
    assert ("raised" in chat.events()) is arrives
    assert set(chat.paths) == {f"/services/{KEY}"}
    (line,) = capsys.readouterr().err.splitlines()
    assert f"the address in OTEL_TUNE_NOTIFY answered {status}" in line
    assert KEY not in line + caplog.text


@pytest.mark.slow
def test_receivers_that_hang_or_are_down_hold_up_neither_the_run_nor_the_others(
    chat, capsys, monkeypatch
):
    monkeypatch.setattr(receivers, "TIMEOUT", (600.0, 600.0))
    with Chat(None) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}/{KEY}"
        notifier, _, findings = notify(hang(beat=20), 100, silent.address, down, chat.address)
        wait_until(lambda: chat.notices and silent.paths and guard._said, "all three")
        finish(notifier, findings)
        lines = capsys.readouterr().err.splitlines()
    wait_until(lambda: chat.events() == ["raised", "ended"], "the summary")
    assert "address 2 in OTEL_TUNE_NOTIFY can't be reached" in lines[0]
    assert "address 1 in OTEL_TUNE_NOTIFY has not yet answered" in lines[1]
    assert KEY not in "".join(lines)


@pytest.mark.slow
def test_other_schemes_go_through_apprise(chat, capsys, caplog):
    caplog.set_level(logging.DEBUG)
    addresses = chat.address.replace("http", "json"), f"nosuchchat://{KEY}"
    notifier, _, findings = notify(hang(beat=20, name="<!channel>"), 100, *addresses)
    wait_until(lambda: chat.notices, "the notice")
    finish(notifier, findings)
    assert "next_batch" in chat.notices[0]["message"]
    assert "<!channel>" not in chat.notices[0]["message"]
    said = capsys.readouterr().err
    assert "address 2 in OTEL_TUNE_NOTIFY is not one that Apprise knows" in said
    assert KEY.split("/")[-1] not in said + caplog.text


A, B = (
    f"https://chat.example/{KEY}",
    "mailto://me:hunter22@example.com?to=a@example.com,b@example.com",
)


@pytest.mark.parametrize(
    "text", [f"{A} {B}", f"{A},{B}", f"'{A}, {B}'", f'["{A}", "{B}"]', f"<{A}>;\r\n{B}\n"]
)
def test_addresses_are_read_as_people_type_them_and_are_secrets(text):
    complaints = []
    settings = read_settings({"OTEL_TUNE_NOTIFY": text}, complaints.append)
    assert (settings.notify, complaints) == ((A, B), [])
    shown = clean_output(f"{settings} {A} {B} {KEY.split('/')[-1]}")
    assert "x9Kq2" not in shown
    assert "hunter22" not in shown
    assert "https://chat.example" in shown


def test_an_address_from_another_variable_is_a_secret_too():
    assert read_settings({"OTEL_TUNE_NOTIFY": "$CHAT", "CHAT": A}, print).notify == (A,)
    assert "x9Kq2" not in clean_output(A)


def test_a_bad_address_is_named_by_its_place_and_the_rest_are_used_once(chat, capsys):
    addresses = "chat.example/abc", chat.address, chat.address, "http://"
    notifier, _, findings = notify(hang(beat=20), 100, *addresses)
    finish(notifier, findings)
    wait_until(lambda: not any(box.thread.is_alive() for box in notifier._outboxes), "the summary")
    assert chat.events().count("ended") == 1
    said = capsys.readouterr().err
    assert "address 1 in OTEL_TUNE_NOTIFY has no scheme" in said
    assert "address 4 in OTEL_TUNE_NOTIFY is not a valid URL" in said


@pytest.mark.slow
def test_listeners_that_raise_or_hang_cost_neither_the_run_nor_the_others(capsys):
    release, heard = threading.Event(), []
    otel_tune.on_finding(lambda finding: release.wait())
    otel_tune.on_finding(lambda finding: 1 / 0)
    assert otel_tune.on_finding(heard.append) == otel_tune.on_finding(heard.append) == heard.append
    notifier, _, findings = notify(hang(beat=20), 100)
    finish(notifier, findings)
    wait_until(lambda: heard and guard._said, "the listeners")
    release.set()
    (finding,) = heard
    assert isinstance(finding, otel_tune.Finding)
    assert (finding.kind, finding.trials) == ("trial_stalled", ("t00000",))
    assert "raised ZeroDivisionError" in capsys.readouterr().err


def test_a_listeners_error_is_said_once_and_not_while_the_others_may_print(capsys):
    otel_tune.on_finding(lambda finding: 1 / 0)
    notifier, _, findings = notify(hang(beat=20), 100)
    listeners.LISTENERS[0].wait(60, time.monotonic() + 60)
    assert capsys.readouterr().err == ""
    notifier.review(findings)
    assert "raised ZeroDivisionError" in capsys.readouterr().err
    finish(notifier, findings)
    assert capsys.readouterr().err == ""


def test_what_can_not_be_a_listener_is_refused_at_once():
    async def later(finding):
        pass

    for wrong in (later, "print"):
        with pytest.raises(TypeError, match="plain function"):
            otel_tune.on_finding(wrong)
