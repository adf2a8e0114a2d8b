"""Every generated file, by its path in the repository."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import backlog, experiment, fleet, jaeger, processes, stalls, steps, trials

ROOT = Path(__file__).resolve().parents[1]


def files() -> dict[str, str]:
    built: dict[str, object] = {
        "dashboards/grafana/fleet.json": fleet.build(),
        "dashboards/grafana/experiment.json": experiment.build(),
        "dashboards/grafana/stalls.json": stalls.build(),
        "dashboards/grafana/backlog.json": backlog.build(),
        "dashboards/grafana/trials.json": trials.build(),
        "dashboards/grafana/steps.json": steps.build(),
        "dashboards/grafana/processes.json": processes.build(),
        "collector/jaeger-ui.json": jaeger.build(),
    }
    return {
        name: json.dumps(content, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, content in built.items()
    }
