"""`doctor` imports Ray Tune in a new interpreter, so these take seconds. No cluster is started."""

import os
import site
import socket
import subprocess
import venv
from pathlib import Path

import pytest

import otel_tune
from tests.support.chat import KEY, Chat
from tests.support.receiver import Answer
from tests.support.scripts import NO_EXPORT

pytestmark = pytest.mark.ray


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_sound_install_passes_and_sends_no_data(cli, receiver, protocol):
    variables = receiver.variables(protocol) | {"OTEL_EXPORTER_OTLP_HEADERS": "team=vision"}
    output = cli("doctor", env=variables)
    assert {line.split()[0] for line in output.splitlines()} == {"ok"}
    assert "OTEL_TUNE=1 switches tracing on" in output
    assert [headers["team"] for headers in receiver.headers] == ["vision"] * 3
    assert (receiver.spans(), receiver.points(), receiver.logs()) == ([], [], [])


def test_each_problem_comes_with_its_fix(cli, receiver, tmp_path):
    receiver.status = 401
    (tmp_path / "file").touch()
    variables = {"OTEL_TUNE_DIR": str(tmp_path / "file" / "runs"), "OTEL_TUNE_JAEGER_URL": "jaeger"}
    lines = cli("doctor", env=receiver.variables() | variables, status=1).splitlines()
    problems = {line: lines[i + 1] for i, line in enumerate(lines) if line.startswith("problem")}
    for expected in ("OTEL_TUNE_JAEGER_URL", "can't be written", "does not take traces", "401"):
        assert any(expected in problem for problem in problems), lines
    assert all(fix.split()[0] == "Fix:" for fix in problems.values())


def test_a_port_where_nothing_listens_is_named_as_refusing(cli, request):
    request.addfinalizer((bound := socket.socket()).close)
    bound.bind(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{bound.getsockname()[1]}"
    variables = NO_EXPORT | {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_ENDPOINT": address}
    output = cli("doctor", env=variables, status=1)
    assert f"{address}/v1/traces does not take traces over http/protobuf" in output
    assert "(Connection refused)" in output


def test_a_login_page_and_a_bad_header_are_problems(cli, receiver):
    receiver.answer = lambda *_: Answer(302, headers=[("Location", "/login")])
    variables = receiver.variables() | {"OTEL_EXPORTER_OTLP_HEADERS": "x-team: hunter2"}
    output = cli("doctor", env=variables, status=1)
    assert output.count(f"a redirect to {receiver.http_url}/login") == 3
    assert output.count("entry 1 of OTEL_EXPORTER_OTLP_HEADERS") == 1
    assert "hunter2" not in output


def test_a_pythonpath_install_is_told_that_the_variable_does_nothing(runs, tmp_path):
    venv.create(tmp_path / "bare")
    paths = [str(Path(otel_tune.__file__).parents[1]), *site.getsitepackages()]
    done = subprocess.run(
        [tmp_path / "bare" / "bin" / "python", "-m", "otel_tune", "doctor"],
        env=os.environ | NO_EXPORT | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "OTEL_TUNE=1 does nothing" in done.stdout
    assert "otel_tune.instrument()" in done.stdout


def test_a_hook_that_does_not_attach_is_named_with_what_is_lost(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, otel_tune.util.import_hook as hook\n"
        "name = 'ray.tune.execution.tune_controller'\n"
        "hook.after_import(\n"
        "    name, lambda: delattr(sys.modules[name].TuneController, '_on_restoring_result')\n"
        ")\n"
    )
    output = cli("doctor", env=NO_EXPORT | {"PYTHONPATH": str(tmp_path)}, status=1)
    assert "no TuneController._on_restoring_result; lost from recordings: restores" in output


def test_a_test_notice_goes_only_when_asked_for_and_no_address_is_shown(cli, chat):
    with Chat(403) as refusing:
        variables = NO_EXPORT | {"OTEL_TUNE_NOTIFY": f"{chat.address} {refusing.address}"}
        assert "Add --notify" in cli("doctor", env=variables)
        assert chat.notices == []
        output = cli("doctor", "--notify", env=variables, status=1)
    assert chat.events() == ["test"]
    assert "Address 1 in OTEL_TUNE_NOTIFY took a test notice" in output
    assert "Address 2 in OTEL_TUNE_NOTIFY answered 403" in output
    assert KEY not in output
