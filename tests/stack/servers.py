"""Real servers on free loopback ports, running the files in collector/ as they are shipped."""

from __future__ import annotations

import os
import pwd
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, TypeVar

import requests
import yaml

T = TypeVar("T")

HERE = Path(__file__).resolve().parent
CONFIG = HERE.parents[1] / "collector"

# Generous, because the machine may be busy: a wait that succeeds ends early anyway.
PATIENCE = 90.0
POLL_INTERVAL = 0.1
# Above Ray's worker ports, and below those that the kernel gives to outgoing connections, which
# could take a server's port while it restarts.
PORTS = range(20000, 32000)

_taken: set[int] = set()


def install() -> Path:
    """Install the servers unless they are cached, and return the folder that holds them."""
    # Tests that run Ray use a scratch HOME, where nothing would stay cached.
    home = pwd.getpwuid(os.getuid()).pw_dir
    done = subprocess.run(
        [HERE / "install-servers"],
        env={**os.environ, "HOME": home},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"install-servers failed:\n{done.stderr[-4000:]}")
    return Path(done.stdout.splitlines()[-1])


def free_address() -> str:
    """A loopback ``host:port`` that nothing listens on, and that is never returned again."""
    while True:
        port = secrets.choice(PORTS)  # tests seed `random`
        if port in _taken:
            continue
        _taken.add(port)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return f"127.0.0.1:{port}"


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Poll until ``condition`` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(POLL_INTERVAL)
    return result


def http_get(url: str, params: Mapping[str, Any] | None = None) -> requests.Response:
    """GET, ignoring any proxy that the environment names."""
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, params=params, timeout=30)


def _accepts(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


class Server:
    """A process that keeps its addresses and its data folder across restarts.

    It inherits no environment, so no ``OTEL_*`` or proxy variable can send it elsewhere.
    """

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._command = command
        self._env = env
        self._log = folder / "server.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None, "the server is not running"
        return self._process.pid

    def log(self) -> str:
        """Everything that the server has printed, over all its starts."""
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def start(self) -> None:
        """Start the server, unless it is running, and wait until it serves."""
        if self._process is not None:
            return
        with self._log.open("ab") as log:
            self._process = process = subprocess.Popen(
                self._command,
                env=self._env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        name = type(self).__name__

        def serving() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{name} exited with {process.returncode}:\n{self.log()}")
            try:
                return self._ready()
            except requests.ConnectionError:
                return False

        try:
            wait_for(serving, f"{name} to start; its log is {self._log}")
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Shut down in good order, as ``docker compose stop`` would."""
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(PATIENCE)
            finally:
                self.kill()

    def kill(self) -> None:
        """End the server with no chance to clean up, as a crash would."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def _ready(self) -> bool:
        raise NotImplementedError


@dataclass(frozen=True)
class Span:
    """A span as Jaeger returns it. Ids are in hex, and ``raw`` is the whole OTLP JSON object."""

    trace_id: str
    span_id: str
    name: str
    attributes: Mapping[str, Any]
    raw: Mapping[str, Any]


def _span(raw: Mapping[str, Any]) -> Span:
    attributes = {}
    for attribute in raw.get("attributes", []):
        for kind, value in attribute["value"].items():
            # OTLP JSON writes 64-bit integers as strings.
            attributes[attribute["key"]] = int(value) if kind == "intValue" else value
    return Span(raw["traceId"], raw["spanId"], raw["name"], attributes, raw)


class Jaeger(Server):
    def __init__(self, bin_dir: Path, folder: Path) -> None:
        self.otlp_address = free_address()
        self.query_address = free_address()
        self.query_grpc_address = free_address()
        self.url = f"http://{self.query_address}"
        env = {
            "JAEGER_OTLP_ENDPOINT": self.otlp_address,
            "JAEGER_UI_ENDPOINT": self.query_address,
            "JAEGER_QUERY_GRPC_ENDPOINT": self.query_grpc_address,
            "JAEGER_UI_CONFIG": str(CONFIG / "jaeger-ui.json"),
            # Should it ever trace itself, that must not reach whatever owns the default port.
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self.otlp_address}",
        }
        super().__init__([bin_dir / "jaeger", f"--config={CONFIG / 'jaeger.yaml'}"], env, folder)

    def _ready(self) -> bool:
        return _accepts(self.otlp_address) and http_get(f"{self.url}/api/v3/services").ok

    def trace(self, trace_id: str) -> list[Span]:
        """The spans of one trace that have arrived so far."""
        return self._spans(f"traces/{trace_id}", {"raw_traces": "true"})

    def spans(self, service: str, operation: str | None = None) -> list[Span]:
        """Every span of the last day's traces in which ``service`` ran ``operation``."""
        now = datetime.now(timezone.utc)
        query = {
            "query.service_name": service,
            "query.operation_name": operation,
            "query.start_time_min": (now - timedelta(days=1)).isoformat(),
            "query.start_time_max": (now + timedelta(hours=1)).isoformat(),
            "query.num_traces": 10_000,
            "query.raw_traces": "true",  # otherwise Jaeger hides spans that arrived twice
        }
        return self._spans("traces", query)

    def search(self, **parameters: Any) -> dict[str, list[dict[str, Any]]]:
        """Search as the UI does. Each trace's id, with the tags and `name` of each of its spans."""
        response = http_get(f"{self.url}/api/traces", {"service": "ray-tune"} | parameters)
        assert response.ok, response.text
        return {
            trace["traceID"].zfill(32): [
                {"name": span["operationName"]} | {tag["key"]: tag["value"] for tag in span["tags"]}
                for span in trace["spans"]
            ]
            for trace in response.json()["data"]
        }

    def _spans(self, path: str, params: Mapping[str, Any]) -> list[Span]:
        response = http_get(f"{self.url}/api/v3/{path}", params)
        if response.status_code == 404:  # Jaeger's answer when nothing matches
            return []
        assert response.ok, response.text
        return [
            _span(span)
            for resource in response.json()["result"]["resourceSpans"]
            for scope in resource["scopeSpans"]
            for span in scope["spans"]
        ]


class Collector(Server):
    """With no ``tempo_address``, it runs as in the Jaeger-only profile."""

    def __init__(
        self, bin_dir: Path, folder: Path, jaeger_address: str, tempo_address: str | None = None
    ) -> None:
        self.grpc_address = free_address()
        self.http_address = free_address()
        self.metrics_address = free_address()
        self.health_address = free_address()
        self.grpc_url = f"http://{self.grpc_address}"
        self.http_url = f"http://{self.http_address}"
        env = {
            "COLLECTOR_GRPC_ENDPOINT": self.grpc_address,
            "COLLECTOR_HTTP_ENDPOINT": self.http_address,
            "COLLECTOR_METRICS_ENDPOINT": self.metrics_address,
            "COLLECTOR_HEALTH_ENDPOINT": self.health_address,
            "JAEGER_OTLP_ENDPOINT": jaeger_address,
            # Always set, so that a broken config can't reach whatever owns the default port.
            "TEMPO_OTLP_ENDPOINT": tempo_address or free_address(),
        }
        files = ["collector.yaml"] + ([] if tempo_address else ["collector-jaeger-only.yaml"])
        flags = [f"--config={CONFIG / name}" for name in files]
        super().__init__([bin_dir / "otelcol", *flags], env, folder)

    def _ready(self) -> bool:
        return http_get(f"http://{self.health_address}/").ok


@dataclass(frozen=True)
class StatsSample:
    labels: Mapping[str, str]
    value: float


class Prometheus(Server):
    def __init__(self, bin_dir: Path, folder: Path, collector_address: str) -> None:
        self.address = free_address()
        self.url = f"http://{self.address}"
        compose = yaml.safe_load((CONFIG / "compose.yaml").read_text())
        shipped_flags = [
            flag
            for flag in compose["services"]["prometheus"]["command"]
            if not flag.startswith(("--config.file=", "--storage.tsdb.path="))
        ]
        command = [
            bin_dir / "prometheus",
            "--config.file=prometheus.yaml",
            f"--web.listen-address={self.address}",
            *shipped_flags,
        ]
        super().__init__(command, {}, folder)
        # Prometheus looks for the targets beside the link, not beside the file it points to.
        for name in ("prometheus.yaml", "alerts.yaml"):
            (folder / name).symlink_to(CONFIG / name)
        targets = [{"targets": [collector_address]}]
        (folder / "prometheus-targets.yaml").write_text(yaml.safe_dump(targets))

    def _ready(self) -> bool:
        # The first scrape comes seconds after Prometheus calls itself ready.
        return http_get(f"{self.url}/-/ready").ok and bool(self.query("up"))

    def api(self, path: str, **params: Any) -> Any:
        """The ``data`` of ``/api/v1/<path>``. An invalid query fails with Prometheus's reason."""
        response = http_get(f"{self.url}/api/v1/{path}", params)
        assert response.ok, response.text
        return response.json()["data"]

    def query(self, promql: str, at: float | None = None) -> list[StatsSample]:
        """Evaluate an expression that gives an instant vector, now or at a Unix time."""
        result = self.api("query", query=promql, time=at)["result"]
        return [StatsSample(series["metric"], float(series["value"][1])) for series in result]

    def history(self, promql: str, start: float, end: float, step: float) -> list[StatsSample]:
        """Every point of a range query."""
        result = self.api("query_range", query=promql, start=start, end=end, step=step)["result"]
        return [StatsSample(s["metric"], float(value)) for s in result for _, value in s["values"]]

    def exemplars(self, promql: str) -> list[StatsSample]:
        """Every stored exemplar of the series that the expression selects."""
        return [
            StatsSample(exemplar["labels"], float(exemplar["value"]))
            for series in self.api("query_exemplars", query=promql)
            for exemplar in series["exemplars"]
        ]


class Stack:
    """The servers of one compose profile, wired together and not yet started.

    Tempo itself is never run: a second Jaeger is the OTLP receiver at Tempo's address.
    """

    def __init__(self, bin_dir: Path, folder: Path, *, jaeger_only: bool = False) -> None:
        self.jaeger = Jaeger(bin_dir, folder / "jaeger")
        self.tempo_receiver = Jaeger(bin_dir, folder / "tempo-receiver")
        self.collector = Collector(
            bin_dir,
            folder / "collector",
            self.jaeger.otlp_address,
            None if jaeger_only else self.tempo_receiver.otlp_address,
        )
        self.prometheus = Prometheus(bin_dir, folder / "prometheus", self.collector.metrics_address)
        self.servers: list[Server] = (
            [self.jaeger, self.collector]
            if jaeger_only
            else [self.jaeger, self.tempo_receiver, self.collector, self.prometheus]
        )

    def start(self) -> None:
        for server in self.servers:
            server.start()

    def kill(self) -> None:
        for server in (self.prometheus, self.collector, self.tempo_receiver, self.jaeger):
            server.kill()
