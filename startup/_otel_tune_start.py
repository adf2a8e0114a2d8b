"""Runs as Python starts, from otel_tune.pth or (PEP 829) otel_tune.start. Safe to run twice."""

import os
import sys

_seen: list[str] = []


def start() -> None:
    value = os.environ.get("OTEL_TUNE", "").strip()
    if _seen or value.lower() in ("", "0", "false", "no", "off"):
        return
    _seen.append(value)
    # Waiting for Ray keeps this free in every other process that inherits the variable.
    # It also lets an editable install's own .pth file extend sys.path first.
    sys.meta_path.insert(0, _RaySentinel())


class _RaySentinel:
    """An import finder that finds nothing, and loads otel_tune when Ray is first sought."""

    fired = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name != "ray" or self.fired:
            return
        self.fired = True
        try:
            from otel_tune.startup.autostart import arm

            arm(_seen[0])
        except Exception as error:
            print(f"otel-tune: could not start, so nothing is recorded: {error!r}", file=sys.stderr)
