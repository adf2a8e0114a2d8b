"""A secret goes into a real recorder by every door, and comes out of none."""

import base64
import contextlib
import gzip
import html
import io
import json
import re
import shlex
import string
from urllib.parse import quote, quote_plus

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from otel_tune.cli.main import main
from otel_tune.model import events as e
from otel_tune.model.evidence import (
    ChildStack,
    Frame,
    Inspection,
    ProbeSample,
    ProcessStats,
    Worker,
)
from otel_tune.runtime.recorder import Recorder
from otel_tune.telemetry.export.destinations import Providers
from otel_tune.util.redaction import clean_text, flatten_config, learn_config
from tests.support.receiver import Receiver
from tests.support.secrets import forget_secrets
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

# No escaping changes these two, so an output that has any spelling of the secret has them.
HEAD, TAIL = "Qz7Jx", "Wv9Kq"
BEFORE = "refusedwith"
NAME = "max_token=128"

secrets = st.text(string.printable + "é√😀", max_size=40).map(lambda middle: HEAD + middle + TAIL)
SPELLINGS = [
    str,
    repr,
    ascii,
    json.dumps,
    quote,
    quote_plus,
    shlex.quote,
    html.escape,
    lambda secret: repr(secret.encode()),
    lambda secret: repr(f'say "{secret}"'),
    lambda secret: repr([shlex.quote(secret)]),
    lambda secret: repr(json.dumps({"value": secret})),
]
SOURCES = [
    lambda secret: ({"api_token": secret}, {}),
    lambda secret: ({"credentials": {"hub": [secret]}}, {}),
    lambda secret: ({"command": ["fetch", "--password", secret]}, {}),
    lambda secret: ({"data": f"https://me:{quote(secret, safe='')}@host/data"}, {}),
    lambda secret: ({}, {"HUB_TOKEN": secret}),
    lambda secret: ({}, {"OTEL_EXPORTER_OTLP_HEADERS": f"x-auth={quote(secret, safe='')}"}),
]


@given(secrets, st.sampled_from(SPELLINGS), st.sampled_from(SOURCES[:4]))
@settings(max_examples=300, deadline=None)
def test_a_secret_is_hidden_in_any_spelling(secret, spell, source):
    forget_secrets()
    learn_config(source(secret)[0])
    cleaned = clean_text(f"{BEFORE} {spell(secret)}", 5000)
    assert cleaned.startswith(BEFORE)
    assert not re.search(f"{HEAD}|{TAIL}", cleaned)


@given(secrets, st.text(string.ascii_lowercase, max_size=6))
@settings(deadline=None)
def test_basic_auth_gives_away_at_most_a_character_at_each_end(secret, user):
    forget_secrets()
    learn_config({"password": secret})
    header = base64.b64encode(f"{user}:{secret}".encode()).decode()
    before, after = clean_text(header).split("[redacted]")
    assert len(before) * 6 < (len(user) + 2) * 8
    assert len(after.rstrip("=")) <= 1


def record(text, config, stderr):
    """One trial stalls and one fails, and `text` is in every field that users' text can reach."""
    plan = e.Plan(NAME, path=f"/results/{NAME}")
    recorder = Recorder(Providers(), plan, None, lead=1000)  # So that the stall has lasted.
    learn_config(config)
    stack = (Frame(text, "/app/train.py", 1, True, text),)
    failure, worker = e.Failure(text, text, text), Worker("node", 1, "n0")
    for trial in (0, 1):
        recorder.emit(e.TrialAdded(1.0, trial, f"t{trial}", flatten_config(config) | {text: text}))
        recorder.emit(e.ActorAssigned(1.0, trial, trial))
        recorder.emit(e.ActorReady(1.0, trial, 0.0, 0.0, worker))
        recorder.emit(e.StatusChanged(1.0, trial, e.Status.RUNNING))
        recorder.emit(e.CallSent(1.0, trial))
    for event in (
        e.ConfigChanged(2.0, 0, {"note": text}),
        e.DriverCall(9.0, 5.0, text, e.Work.CALLBACK, error_type=text),
        e.Heartbeat(9.0, 0.0, (e.Busy(text, e.Work.CALLBACK, 1, 5.0),)),
        e.StatsTaken(9.0, ProcessStats({text: 1}, 1, 1, 1), 0),
        e.HoldersSeen(9.0, (text,)),
        e.TrialFailed(10.0, 1, failure),
        e.StatusChanged(10.0, 1, e.Status.ERROR),
        e.TrialEnded(10.0, 1),
        e.ProbeSampled(
            999.0, 0, 1.0, ProbeSample(1, worker, 998, 600, False, 998, 0, "", True, False, stack)
        ),
        e.WorkerInspected(
            999.0, 0, 1.0, Inspection("alive", stack, (ChildStack(2, text, stack),), (text,))
        ),
    ):
        recorder.emit(event)
    recorder.start(lambda _: e.Heartbeat(recorder.now()), lambda _: None)
    try:
        wait_until(lambda: "trial_stalled" in stderr.getvalue(), "the alert")
    finally:
        recorder.finish(e.RunStatus.FAILED, failure)


def outputs_of(folder, receiver):
    (journal,) = folder.glob("*/journal.jsonl")
    page = journal.with_name("report.html").read_text()
    data = gzip.decompress(base64.b64decode(re.search(r"H4sI[\w+/=]+", page)[0])).decode()
    commands = ("report", "report --json", "report --markdown", "watch --once")
    # Whoever reads a recording does not know its secrets.
    forget_secrets()
    return {
        "journal": journal.read_text(),
        "page": page + data,
        **{signal: str(requests) for signal, requests in receiver.requests.items()},
        **{
            line: CliRunner().invoke(main, [*line.split(), str(journal)]).output
            for line in commands
        },
    }


@given(secrets, st.sampled_from(SOURCES))
@example(f"{HEAD}'\"\\ é\n%{TAIL}", SOURCES[4])
@settings(max_examples=8, deadline=None, suppress_health_check=[HealthCheck.too_slow])
def test_no_output_holds_a_secret(tmp_path_factory, secret, source):
    forget_secrets()
    folder, stderr = tmp_path_factory.mktemp("runs"), io.StringIO()
    config, environ = source(secret)
    text = " ".join([BEFORE, *(spell(secret) for spell in SPELLINGS)])
    with Receiver() as receiver:
        with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stderr(stderr):
            for name, value in (environ | receiver.variables() | {"OTEL_TUNE_DIR": folder}).items():
                patch.setenv(name, str(value))
            patch.setattr("otel_tune.runtime.recorder.CLOSING_DEADLINE", 120)
            record(text, config, stderr)
        outputs = outputs_of(folder, receiver) | {"stderr": stderr.getvalue()}

    assert [name for name, output in outputs.items() if re.search(f"{HEAD}|{TAIL}", output)] == []
    # The text around the secret did reach each of them, and the experiment kept its name.
    assert [name for name, output in outputs.items() if BEFORE not in output] == []
    assert [name for name, output in outputs.items() if NAME not in output] == []
    assert f"under /results/{NAME}" in outputs["journal"]
