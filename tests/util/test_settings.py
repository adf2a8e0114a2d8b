from dataclasses import fields
from pathlib import Path

import pytest

from otel_tune.model.events import Kind
from otel_tune.runtime.launcher_ids import read_identity
from otel_tune.telemetry.export.destinations import Destination, Providers, choose_destinations
from otel_tune.util.settings import Settings, read_settings, variable


def read(**environ):
    complaints = []
    return read_settings(environ, complaints.append), complaints


def choose(**environ):
    complaints = []
    return choose_destinations(Providers(), environ, complaints.append), complaints


def test_unset_and_empty_settings_take_their_defaults():
    settings, complaints = read(OTEL_TUNE_STALL_AFTER=" ")
    assert (settings.stall_after, settings.dir.name, complaints) == (30, "otel_tune_runs", [])


@pytest.mark.parametrize("value", ["30x", "5ms", "-1", "0", "nan", "inf"])
def test_a_bad_number_is_named_with_the_value_used_instead(value):
    settings, complaints = read(OTEL_TUNE_STALL_AFTER=value)
    assert settings.stall_after == 30
    assert complaints == [
        f"OTEL_TUNE_STALL_AFTER='{value}' is not a number of at least 1; using 30"
    ]


def test_an_unknown_kind_leaves_the_known_ones_ignored():
    settings, (complaint,) = read(OTEL_TUNE_IGNORE="Straggler, slow_stratup")
    assert settings.ignore == (Kind.STRAGGLER,)
    assert complaint.endswith(
        "has no kind called slow_stratup (did you mean slow_startup?); using straggler"
    )


@pytest.mark.parametrize(
    ("setting", "typed", "meant"),
    [
        *(("stall_after", typed, 90) for typed in ("90s", "90 sec", "1.5m", "1,5 min", "'90'")),
        ("stall_after", "2H", 7200),
        ("stall_after", "${PATIENCE}", 45),
        *(("max_mb", typed, 1000) for typed in ("1GB", "1 g", "1000MB", "1e3", "0,001TB")),
        ("max_mb", "1MiB", 1.048576),
        *(("span_budget", typed, 5000) for typed in ("5,000", "5k", "5_000", ' "5000" ')),
        ("quiet", '"TRUE"', True),
        ("copy", "\u201c0\u201d", False),
        ("stall_after", '""', 30),
        ("ignore", '["slow-ramp", "straggler"]', (Kind.SLOW_RAMP, Kind.STRAGGLER)),
        ("jaeger_url", "'http://$VIEWER/caf%C3%A9/'", "http://viewer.test/caf%C3%A9"),
        ("grafana_datasource", '"traces"', "traces"),
        *(
            ("dir", typed, Path("/home/me/my runs"))
            for typed in (
                '"/home/me/my runs"',
                "$HOME/my runs",
                "'${HOME}/my runs'",
                "%HOME%/my runs",
                "~/my runs",
                "file:///home/me/my%20runs",
                "file://localhost/home/me/my runs",
                "file://$HOME/my runs",
            )
        ),
        ("dir", "/mnt/c$/o'brien/50%", Path("/mnt/c$/o'brien/50%")),
    ],
)
def test_a_value_is_read_as_it_was_meant(setting, typed, meant, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    others = {"HOME": "/home/me", "PATIENCE": "45", "VIEWER": "viewer.test"}
    settings, complaints = read(**others, **{variable(setting): typed})
    assert (getattr(settings, setting), complaints) == (meant, [])


@pytest.mark.parametrize(
    ("setting", "typed", "cause"),
    [
        ("dir", "s3://bucket/runs", "not a folder on this machine"),
        ("dir", "GS:/bucket", "not a folder on this machine"),
        ("dir", "file://server/runs", "not a folder on this machine"),
        ("dir", "$SCRATCH/runs", "refers to SCRATCH, which is not set"),
        ("dir", "%USERPROFILE%/runs", "refers to USERPROFILE, which is not set"),
        ("dir", "$(pwd)/runs", "shell syntax"),
        ("dir", "${SCRATCH:-/tmp}/runs", "shell syntax"),
        ("dir", '"/my"/runs', "stray quote"),
        ("dir", "C:\\runs", "backslash or a drive"),
        ("max_mb", "1,500", "thousands or decimals"),
        ("max_mb", "5min", "not a number"),
    ],
)
def test_a_value_that_is_unclear_is_refused_by_name(setting, typed, cause):
    settings, (complaint,) = read(**{variable(setting): typed})
    assert complaint.startswith(f"{variable(setting)}={typed!r} ")
    assert cause in complaint
    assert settings == read()[0]


@pytest.mark.parametrize("setting", ["capture_config", "signals", "shared", "copy"])
@pytest.mark.parametrize(("slip", "typed"), [("", "none"), ("", "$UNSET"), ("", "O"), ("S", "0")])
def test_a_switch_that_protects_is_off_when_in_doubt(setting, slip, typed):
    settings, complaints = read(**{variable(setting) + slip: typed})
    assert (getattr(settings, setting), len(complaints)) == (False, 1)


@pytest.mark.parametrize(
    ("typed", "setting"),
    [
        ("OTEL_TUNE_STALL_AFTR", "stall_after"),
        ("OTEL_TUNE_DIRECTORY", "dir"),
        ("OTELTUNE_DIR", "dir"),
        ("otel_tune_max_mb", "max_mb"),
        ("OTEL_TUNE_CONFIG", "capture_config"),
    ],
)
def test_a_mistyped_name_gets_a_hint(typed, setting):
    (complaint,) = read(**{typed: "0"})[1]
    assert complaint.startswith(f"{typed} is not a setting; did you mean {variable(setting)}?")


def test_other_variables_that_begin_like_ours_draw_no_complaint():
    names = ["", "_STRICT", "_VERSION", "_SERVICE_HOST", "_JAEGER_PORT", "_PORT_4317_TCP_ADDR"]
    assert read(**{f"OTEL_TUNE{name}": "1" for name in names}) == read()


@pytest.mark.parametrize("setting", [setting.name for setting in fields(Settings)])
@pytest.mark.parametrize(
    "typed",
    [
        "me:Zq9@host",
        '"s3://me:a/b@Zq9#? c@host"',
        "ftp://me:x$Zq9@host",
        "ftp://host/?api_key=Zq9",
        "Authorization: Bearer Zq9",
    ],
)
def test_no_complaint_holds_a_password(setting, typed):
    assert "zq9" not in str(read(**{variable(setting): typed})[1]).lower()


def test_with_no_endpoint_the_local_one_is_only_a_guess():
    assert choose()[0]["traces"] == Destination(protocol="http/protobuf", is_guess=True)


def test_a_signals_own_variables_win():
    chosen, _ = choose(
        OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="grpc",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="http://127.0.0.1:1",
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="console",
    )
    assert chosen == {"traces": Destination(protocol="grpc"), "logs": Destination(console=True)}


def test_a_disabled_sdk_exports_nothing():
    assert choose(OTEL_SDK_DISABLED="TRUE") == ({}, [])


def test_an_unknown_protocol_or_exporter_is_named():
    chosen, complaints = choose(
        OTEL_EXPORTER_OTLP_PROTOCOL="http/json", OTEL_TRACES_EXPORTER="zipkin"
    )
    assert set(chosen) == {"metrics", "logs"}
    assert set(complaints) == {
        "OTEL_TRACES_EXPORTER='zipkin' is not one of otlp, console, none; using none",
        "OTEL_EXPORTER_OTLP_PROTOCOL='http/json' is neither http/protobuf nor grpc; "
        "using http/protobuf",
    }


def test_launchers_ids_are_picked_up():
    environ = {
        "RAY_JOB_CONFIG_JSON_ENV_VAR": '{"metadata": {"job_submission_id": "raysubmit_1"}}',
        "KUBERNETES_SERVICE_HOST": "set",
        "HOSTNAME": "head-0",
        "POD_NAMESPACE": "ml",
    }
    assert read_identity(environ) == {
        "submission_id": "raysubmit_1",
        "pod": "head-0",
        "namespace": "ml",
    }
    assert read_identity({"RAY_JOB_CONFIG_JSON_ENV_VAR": "{", "HOSTNAME": "laptop"}) == {}


@pytest.mark.parametrize(
    "slip", [{"OTEL_TUNE_KILL_AFTER": "2 days"}, {"OTEL_TUNE_KILLAFTER": "7200"}]
)
def test_a_slip_in_how_long_to_wait_never_kills_sooner(slip):
    complaints = []
    settings = read_settings({"OTEL_TUNE_ON_STALL": " 'Kill' "} | slip, complaints.append)
    assert (settings.on_stall, settings.kill_after) == ("kill", float("inf"))
    assert ["never" in complaint for complaint in complaints] == [True]
