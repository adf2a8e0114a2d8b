"""Two real Tune runs of one name, played once through a stack of their own.

A troubled run hangs in a trial's actor, and loses the Collector for a while. The demo starts beside
it. Then the troubled run is killed, the demo finishes, and the killed run's recording is exported.
Tests ask Prometheus about the moments noted here, so they may run in any order.
"""

from __future__ import annotations

import json
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from otel_tune.journal.store import stored_runs
from tests.support.scripts import Script, Workspace
from tests.support.waiting import wait_until

from .servers import HERE, Jaeger, Span, Stack

# Each wait ends early. This allows for two Rays and four servers on two cores.
PATIENCE = 240


@dataclass
class Scene:
    stack: Stack
    workspace: Workspace
    troubled: str = ""
    demo: str = ""
    began: float = 0.0
    collector_down: float = 0.0
    both_going: float = 0.0
    demo_finished: float = 0.0
    killed_and_stale: float = 0.0
    exported: float = 0.0
    stalls_while_hanging: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """What Jaeger's search for stalled trials found then."""
    built_by_end_of_outage: set[str] = field(default_factory=set)
    """The ids of the spans that the troubled run had made when the Collector was back."""
    spans_before_export: list[Span] = field(default_factory=list)

    def play(self) -> None:
        self.began = time.time()
        script = self._start_troubled()
        self._interrupt_the_collector(script)
        self._wait_for_troubles()
        demo = self.workspace.start_command(
            [sys.executable, "-m", "otel_tune", "demo"], **self._export_to_collector()
        )
        self.demo = self._new_run(demo)
        self.both_going = self._when(self._series("experiment_running", self.demo) + " == 1")
        self.stalls_while_hanging = self.stack.jaeger.search(
            operation="tune.trial.stall", tags=json.dumps({"ray.tune.run.id": self.troubled})
        )
        assert script.process.poll() is None, script.output
        script.kill()

        demo.wait()
        self.demo_finished = self._when(self._series("experiment_running", self.demo) + " == 0")
        self.killed_and_stale = self._when(
            f"absent({self._series('experiment_running', self.troubled)})"
        )
        self.spans_before_export = self.spans(self.troubled)
        done = self.workspace.cli(
            "export", self.troubled, "--endpoint", self.stack.collector.http_url
        )
        assert done.returncode == 0, done.stderr
        self.exported = self._when(self._series("experiment_running", self.troubled) + " == 0")

    def spans(self, run_id: str, backend: Jaeger | None = None) -> list[Span]:
        spans = (backend or self.stack.jaeger).spans("ray-tune")
        return [span for span in spans if span.attributes["ray.tune.run.id"] == run_id]

    def recorded_spans(self, run_id: str) -> list[dict[str, Any]]:
        """What the recording holds by now, as OTLP JSON."""
        done = self.workspace.cli("export", run_id, "--output", "-")
        assert done.returncode == 0, done.stderr
        return [
            span
            for line in done.stdout.splitlines()
            for resource in json.loads(line)["resourceSpans"]
            for scope in resource["scopeSpans"]
            for span in scope["spans"]
        ]

    def _start_troubled(self) -> Script:
        source = (HERE / "troubled.py").read_text()
        script = self.workspace.start(
            source, OTEL_TUNE_STALL_AFTER="5", **self._export_to_collector()
        )
        self.troubled = self._new_run(script)
        # Its only checkpoints must not fall into the outage, where no rate would show them.
        restores = 'ray_tune_checkpoint_operation="restore"'
        self._when(self._series("checkpoint_io_bytes_total", self.troubled, restores) + " > 0")
        return script

    def _interrupt_the_collector(self, script: Script) -> None:
        self.stack.collector.stop()
        self.collector_down = self._when("up == 0")
        script.wait_for_output("otel-tune: can't export")
        self.stack.collector.start()
        self.built_by_end_of_outage = {s["spanId"] for s in self.recorded_spans(self.troubled)}

    def _wait_for_troubles(self) -> None:
        backlog = 'ray_tune_finding_kind="driver_backlog", ray_tune_finding_severity!="note"'
        troubles = [
            self._series("trial_stalled", self.troubled),
            self._series("findings", self.troubled, backlog),
            self._series("trials", self.troubled, 'ray_tune_trial_status="ERROR"'),
            self._series("paused_size_bytes", self.troubled),
            self._series("process_count", self.troubled, 'ray_tune_process_role="actor"'),
        ]
        for trouble in troubles:
            self._when(f"{trouble} > 0")
        tags = {"ray.tune.run.id": self.troubled, "ray.tune.evidence.held_up_by": "actor Loader"}
        wait_until(
            lambda: self.stack.jaeger.search(operation="tune.trial.stall", tags=json.dumps(tags)),
            "the stall to be traced to the actor",
            PATIENCE,
        )

    def _export_to_collector(self) -> dict[str, str]:
        url = self.stack.collector.http_url
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "no_proxy": "127.0.0.1"}

    def _new_run(self, script: Script) -> str:
        def new() -> set[str]:
            assert script.process.poll() is None, script.output
            return {run.start.run_id for run in stored_runs(self.workspace.runs)} - {self.troubled}

        [run_id] = wait_until(new, "the run to begin", PATIENCE)
        return str(run_id)

    def _series(self, name: str, run_id: str, matchers: str = "") -> str:
        return f'ray_tune_{name}{{ray_tune_run_id="{run_id}", {matchers}}}'

    def _when(self, promql: str) -> float:
        """Wait until an expression gives something, and return a moment at which it did."""

        def moment() -> float | None:
            now = time.time()
            return now if self.stack.prometheus.query(promql, now) else None

        return float(wait_until(moment, promql, PATIENCE))
