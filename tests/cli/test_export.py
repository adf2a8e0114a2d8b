"""`otel-tune export`, on built runs."""

import json
import socket
import time

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_tune.journal.liveness import this_driver
from otel_tune.telemetry.export.send_queue import MAX_BATCH_ITEMS
from otel_tune.telemetry.records import SpanRecord
from otel_tune.telemetry.spans.builder import RecordBuilder
from tests.support.receiver import Answer, assert_whole_trees
from tests.support.story import Story

pytestmark = pytest.mark.slow

REJECTION = ExportTraceServiceResponse(
    partial_success={"rejected_spans": 3, "error_message": "too old"}
)


def story_with_a_stall(**options):
    story = Story(**options)
    story.trial(lr=0.1).begin().steps(3, 1.0).end()
    story.trial(lr=0.2).begin().steps(2, 1.0).fail()
    story.trial(lr=0.3).begin().steps(3, 1.0).send().seen(60, still_for=60, deadlocked=True)
    return story


@pytest.fixture
def journal(workspace):
    return story_with_a_stall().write(workspace.runs)


def export(workspace, *arguments, status=0, **variables):
    workspace.environ |= variables
    done = workspace.cli("export", *map(str, arguments))
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def last_value(receiver, metric):
    return receiver.points(metric)[-1][2].as_int


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_it_sends_the_spans_that_the_live_run_built(workspace, journal, receiver, protocol):
    live = []
    story_with_a_stall().play(live=True, observe=lambda t: [RecordBuilder(t, live.append)])

    done = export(workspace, **receiver.variables(protocol))

    spans = receiver.spans()
    assert [(s.name, int(s.trace_id, 16), int(s.span_id, 16), s.attributes) for s in spans] == [
        (s.name, s.root.trace_id, s.span_id, s.attributes) for s in live if type(s) is SpanRecord
    ]
    assert_whole_trees(spans)
    assert min(span.start for span in spans) == 1.7e18
    assert any("next_batch" in record.body.string_value for record in receiver.logs())
    assert last_value(receiver, "ray.tune.experiment.running") == 0
    assert done.stderr.startswith(f"Sent {len(spans)} spans, ")


def test_a_killed_runs_open_spans_are_closed_and_marked(workspace, receiver):
    story_with_a_stall().write(workspace.runs, until=70)

    done = export(workspace, **receiver.variables())

    cut = [span for span in receiver.spans() if span.attributes.get("ray.tune.cut_short")]
    assert [span.name for span in cut] == ["tune.trial.step", "tune.trial", "tune.experiment"]
    assert {span.end for span in cut} == {1_700_000_070 * 10**9}
    assert cut[-1].attributes["ray.tune.experiment.status"] == "killed"
    assert_whole_trees(receiver.spans())
    assert last_value(receiver, "ray.tune.experiment.running") == 0
    assert last_value(receiver, "ray.tune.trial.stalled") == 0
    assert "was killed" in done.stderr


def test_stall_spans_join_up_to_draw_the_step_that_hangs(workspace, receiver):
    story_with_a_stall().write(workspace.runs, until=200)

    export(workspace, **receiver.variables())

    step, stalls = receiver.spans("tune.trial.step")[-1], receiver.spans("tune.trial.stall")
    assert len(stalls) > 1
    assert [span.start for span in stalls] == [step.start, *(span.end for span in stalls[:-1])]


def test_a_run_that_is_still_going_is_not_given_an_ending(workspace, receiver):
    alive = {"driver": this_driver(), "started_unix": time.time() - 70}
    story_with_a_stall(start=alive).write(workspace.runs, until=70)

    done = export(workspace, **receiver.variables())

    assert receiver.spans("tune.trial.stall")
    assert (receiver.spans("tune.experiment"), receiver.points()) == ([], [])
    assert "still going" in done.stderr


def test_a_long_run_arrives_whole_and_in_batches(workspace, receiver):
    story = Story(nodes=({"CPU": 16.0},), beat=100.0)
    for _ in range(15):
        story.trial().begin().steps(1400, 0.25).end()
    story.write(workspace.runs, live=False)

    export(workspace, "--signal", "traces", **receiver.variables())

    assert len(receiver.spans("tune.trial.step")) == 15 * 1400
    batches = [r.resource_spans[0].scope_spans[0].spans for r in receiver.requests["traces"]]
    assert max(map(len, batches)) <= MAX_BATCH_ITEMS


def test_options_override_the_variables_and_headers_still_apply(workspace, journal, receiver):
    export(
        workspace,
        *("--endpoint", receiver.grpc_url, "--protocol", "grpc", "--signal", "traces"),
        OTEL_TRACES_EXPORTER="none",
        OTEL_CONFIG_FILE="otel.yaml",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=receiver.http_url,
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
        OTEL_EXPORTER_OTLP_HEADERS="x-tenant=vision",
    )

    assert receiver.spans()
    assert (receiver.points(), receiver.logs()) == ([], [])
    assert [headers["x-tenant"] for headers in receiver.headers] == ["vision"]


def test_it_says_what_a_sampler_left_out(workspace, journal, receiver):
    done = export(workspace, OTEL_TRACES_SAMPLER="always_off", **receiver.variables())

    assert f"Sent {len(receiver.spans())} spans" in done.stderr
    assert "OTEL_TRACES_SAMPLER left out" in done.stderr


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer(401, b"who?"), "answered 401 Unauthorized: who?"),
        (Answer(302, headers=[("Location", "/login")]), "answered 302, a redirect to"),
        (Answer(200, b"<html>Jaeger UI</html>"), "is not an OTLP endpoint"),
        (Answer(503, headers=[("Retry-After", "3000")]), "asks for a wait of 50 min"),
    ],
)
def test_an_answer_short_of_acceptance_is_a_failure(workspace, journal, receiver, answer, reason):
    receiver.answer = lambda *_: answer

    done = export(workspace, "--endpoint", receiver.http_url, "--signal", "traces", status=1)

    [line] = done.stderr.splitlines()
    assert reason in line
    assert line.endswith(": nothing.")


def test_it_goes_on_after_a_partial_rejection_and_counts_it(workspace, journal, receiver):
    rejection = Answer(grpc.StatusCode.OK, REJECTION.SerializeToString())
    receiver.answer = lambda signal, _: rejection if signal == "traces" else None

    done = export(workspace, status=1, **receiver.variables("grpc"))

    assert "rejected 3 (too old); 3 spans did not arrive" in done.stderr
    assert f"{len(receiver.points())} data points" in done.stderr


def test_it_waits_for_an_endpoint_that_is_busy(workspace, journal, receiver):
    answers = [Answer(429, headers=[("Retry-After", "1")])]
    receiver.answer = lambda *_: answers.pop() if answers else None

    done = export(workspace, **receiver.variables())

    assert done.stderr.startswith(f"Sent {len(receiver.spans())} spans, ")
    assert_whole_trees(receiver.spans())


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_an_endpoint_that_is_down_is_a_failure(workspace, journal, protocol):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        options = ("--endpoint", url, "--protocol", protocol)

        done = export(workspace, *options, status=1, OTEL_EXPORTER_OTLP_TIMEOUT="1")

    assert done.stderr.startswith("Error: can't export traces")


def test_a_damaged_recording_sends_nothing(workspace, receiver):
    story = Story()
    story.trial().begin().steps(MAX_BATCH_ITEMS, 0.125).end()
    journal = story.write(workspace.runs, live=False)
    journal.write_bytes(journal.read_bytes() + b"nonsense\n")

    done = export(workspace, status=2, **receiver.variables())

    assert "is damaged" in done.stderr
    assert receiver.headers == []


def test_it_writes_otlp_json_with_ids_in_hex(workspace, journal, receiver):
    file = workspace.folder / "traces.jsonl"

    export(workspace, "--output", file, **receiver.variables())

    assert receiver.headers == []
    export(workspace)
    written = [
        (span["traceId"], span["spanId"], span.get("parentSpanId", ""), span["kind"])
        for line in file.read_text().splitlines()
        for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    ]
    assert written == [(s.trace_id, s.span_id, s.parent_id, 1) for s in receiver.spans()]


@pytest.mark.parametrize(
    ("path", "reason"), [("/dev/full", "No space left"), ("/dev/null/x", "Not a directory")]
)
def test_a_file_that_cannot_be_written_is_a_failure(workspace, journal, path, reason):
    assert reason in export(workspace, "--output", path, status=1).stderr


def test_it_does_not_write_over_the_recording(workspace, journal):
    before = journal.read_bytes()

    export(workspace, "--output", journal, status=2)

    assert journal.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "variables", "advice"),
    [
        (["nobody"], {}, "no recording called"),
        (["--endpoint", "127.0.0.1"], {}, "give a URL"),
        (["--endpoint", "http://127.0.0.1:port"], {}, "give a URL"),
        (["--endpoint", "{url}/v1/traces"], {}, "give the base URL"),
        (["--endpoint", "{url}", "--output", "-"], {}, "sends nothing"),
        (["--output", "-", "--signal", "traces", "--signal", "logs"], {}, "holds one signal"),
        ([], {"OTEL_TRACES_EXPORTER": "none"}, "turns traces off"),
        ([], {"OTEL_SDK_DISABLED": "true"}, "turns all export off"),
        ([], {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "is neither"),
        ([], {"OTEL_CONFIG_FILE": "otel.yaml"}, "OTEL_CONFIG_FILE is set"),
        ([], {"OTEL_EXPORTER_OTLP_HEADERS": "team: vision"}, "entry 1 of"),
    ],
)
def test_bad_input_is_refused_with_advice(
    workspace, journal, receiver, arguments, variables, advice
):
    arguments = [argument.format(url=receiver.http_url) for argument in arguments]

    done = export(workspace, *arguments, status=2, **receiver.variables() | variables)

    assert advice in done.stderr
    assert receiver.headers == []
