"""The standard variables, as people type them."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from otel_tune.telemetry.export.destinations import (
    CONFIG_FILE_VARIABLES,
    Destination,
    Providers,
    choose_destinations,
)
from otel_tune.telemetry.export.endpoint import GRPC, HTTP, BadSetting, is_local, read_endpoint


def read(protocol=HTTP, complain=pytest.fail, **settings):
    environ = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()}
    return read_endpoint("logs", protocol, environ, complain)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("", "http://localhost:4318/v1/logs"),
        (' "https://otlp.invalid/" ', "https://otlp.invalid/v1/logs"),
        ("'localhost:4318'", "http://localhost:4318/v1/logs"),
        ("[::1]:4318/", "http://[::1]:4318/v1/logs"),
        ("HTTP://otlp.invalid/api/v1/traces/", "http://otlp.invalid/api/v1/logs"),
        ("https://otlp.invalid/otlp?tenant=a", "https://otlp.invalid/otlp/v1/logs?tenant=a"),
    ],
)
def test_the_base_endpoint_gets_the_signals_path(typed, url):
    assert read(ENDPOINT=typed).url == url


def test_a_signals_own_variables_win_and_its_path_is_left_alone():
    endpoint = read(
        ENDPOINT="http://a.invalid",
        LOGS_ENDPOINT="http://b.invalid/ingest/",
        HEADERS="a=1",
        LOGS_HEADERS="b=2",
    )
    assert (endpoint.url, endpoint.headers) == ("http://b.invalid/ingest/", {"b": "2"})


@pytest.mark.parametrize(
    ("typed", "insecure", "is_secure"),
    [
        ("otlp.invalid:4317", "", True),
        ("otlp.invalid:4317", "True", False),
        ("localhost:4317", "", False),
        ("localhost:4317", "false", True),
        ("http://otlp.invalid:4317", "", False),
        ("https://otlp.invalid:4317", "true", True),
        ("unix:///run/otel.sock", "true", False),
        ("dns:///otlp.invalid:4317", "", True),
    ],
)
def test_grpc_leaves_the_machine_in_the_clear_only_when_told_to(typed, insecure, is_secure):
    assert read(GRPC, ENDPOINT=typed, INSECURE=insecure).is_secure is is_secure


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"ENDPOINT": "me:hunter2@otlp.invalid:4318"}, "ENDPOINT must begin with http://"),
        ({"ENDPOINT": "http://me:hunter2/x@otlp.invalid"}, "ENDPOINT is not a URL"),
        ({"ENDPOINT": "http://$HOST:4318"}, "ENDPOINT is not a URL"),
        ({"LOGS_ENDPOINT": "ftp://me:hunter2@otlp.invalid"}, "LOGS_ENDPOINT is not a URL"),
        ({"ENDPOINT": "https://a.invalid", "CLIENT_KEY": "hunter2"}, "CLIENT_KEY is not the path"),
    ],
)
def test_what_cannot_be_meant_is_refused_by_name_and_not_quoted(settings, cause):
    with pytest.raises(BadSetting, match=cause) as refusal:
        read(**settings)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "typed",
    [
        "Authorization=Basic%20YQ==,team=a",
        '"authorization=Basic YQ==, team = a,"',
        "authorization=\"Basic YQ==\",team='a'",
        '"authorization=Basic YQ==","team=a"',
    ],
)
def test_headers_are_read_however_they_are_quoted(typed):
    assert read(HEADERS=typed).headers == {"authorization": "Basic YQ==", "team": "a"}


@pytest.mark.parametrize("entry", ["hunter2", "x-team: hunter2==", "x-team=hunter2%0Ahost:b"])
def test_a_malformed_header_is_named_by_its_place_alone(entry):
    complaints = []
    assert read(HEADERS=f"a=1,{entry}", complain=complaints.append).headers == {"a": "1"}
    (complaint,) = complaints
    assert complaint.startswith("entry 2 of OTEL_EXPORTER_OTLP_HEADERS")
    assert "hunter2" not in complaint


@pytest.mark.parametrize(
    ("typed", "seconds"),
    {
        "": 10,
        "30": 30,
        "2.5": 2.5,
        "10000": 10,
        "500": 0.5,
        "250ms": 0.25,
        "5 s": 5,
        "0": 600,
    }.items(),
)
def test_a_timeout_may_be_in_seconds_or_milliseconds(typed, seconds):
    assert read(TIMEOUT=typed).timeout == seconds


def test_a_bad_timeout_or_compression_is_named_and_replaced():
    complaints = []
    endpoint = read(TIMEOUT="-1", COMPRESSION="zstd", complain=complaints.append)
    assert (endpoint.timeout, endpoint.compression) == (10, None)
    names = [complaint.partition("=")[0] for complaint in complaints]
    assert names == ["OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_EXPORTER_OTLP_COMPRESSION"]


def test_only_this_machines_names_are_local():
    local = ["localhost", "LOCALHOST.", "otel.localhost", "127.8.0.1", "[::1]", "0.0.0.0"]
    remote = ["localhost.invalid", "127.0.0.1.invalid", "192.0.2.1", "localhost@a.invalid"]
    assert [host for host in local + remote if is_local(f"http://{host}:4318")] == local


@pytest.mark.parametrize("name", CONFIG_FILE_VARIABLES)
def test_a_configuration_file_that_nothing_applied_stops_export_by_name(name):
    complaints = []
    environ = {name: "otel.yaml", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://stale.invalid"}
    assert choose_destinations(Providers(), environ, complaints.append) == {}
    assert [complaint.split()[0] for complaint in complaints] == [name]


def test_a_configuration_file_that_was_applied_is_followed(monkeypatch):
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    chosen = choose_destinations(Providers(), {"OTEL_CONFIG_FILE": "otel.yaml"}, pytest.fail)
    assert chosen == {"traces": Destination(provider)}
