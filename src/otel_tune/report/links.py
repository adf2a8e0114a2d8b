"""Addresses of traces in the viewers that the settings name."""

import json
from urllib.parse import quote

from otel_tune.util.settings import Settings

TRACE_ID = "TRACE_ID"
"""Stands for the trace's id in an address."""

# Spans are stamped by the driver's clock, which the backend's need not match.
_MARGIN = 3600


def trace_links(settings: Settings, from_unix: float, to_unix: float) -> dict[str, str]:
    links = {}
    if settings.jaeger_url:
        links["Jaeger"] = f"{settings.jaeger_url}/trace/{TRACE_ID}"
    if settings.grafana_url:
        source = settings.grafana_datasource
        query = {"refId": "A", "datasource": {"uid": source}, "queryType": "traceql"}
        pane = {
            "datasource": source,
            "queries": [query | {"query": TRACE_ID}],
            "range": {
                "from": f"{(from_unix - _MARGIN) * 1000:.0f}",
                "to": f"{(to_unix + _MARGIN) * 1000:.0f}",
            },
        }
        panes = quote(json.dumps({"trace": pane}, separators=(",", ":")), safe="")
        links["Grafana"] = f"{settings.grafana_url}/explore?schemaVersion=1&panes={panes}"
    return links
