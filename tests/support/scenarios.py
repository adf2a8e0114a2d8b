"""The scenarios' expected verdicts, and their recordings."""

import gzip
import json
import os
import re
import socket
import sys
from pathlib import Path

from msgspec.structs import replace

from otel_tune.journal.format import HEADER, decode_lines, encode_block
from otel_tune.journal.reader import JournalReader
from otel_tune.model import events as e

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FOLDER = Path(__file__).parents[1] / "scenarios"
EXPECTED = tomllib.loads((FOLDER / "expected.toml").read_text())


def start_up_share(report):
    longest = max(t["seconds"]["starting"] + t["seconds"]["setup"] for t in report["trials"])
    return longest / report["experiment"]["seconds"]


def faults_in(report, output, expected):
    kind = expected.get("kind")
    printed = set(re.findall(r"^otel-tune: (?:critical|warning) (\w+)", output, re.MULTILINE))
    raised = [f for f in report["findings"] if f["severity"] != "note"]
    allowed = {kind, *expected.get("tolerates", ())}
    if not expected.get("quick_start") or start_up_share(report) >= 0.2:
        allowed.add("slow_startup")
    if not expected.get("computes"):
        allowed.add("over_reserved")
    faults = [f"false alarm: {k}" for k in (printed | {f["kind"] for f in raised}) - allowed]
    if kind is None:
        return faults
    as_note = expected.get("note_is_enough")
    found = [f for f in (report["findings"] if as_note else raised) if f["kind"] == kind]
    if not found or not (as_note or kind in printed):
        return [*faults, f"missed: {kind}"]
    for finding in found:
        if not expected.get("evidence", {}).items() <= finding["evidence"].items():
            faults.append(f"wrong evidence: {finding['evidence']}")
    faults += [f"not named: {n}" for n in expected.get("names", ()) if n not in json.dumps(found)]
    for key, values in expected.get("blames", {}).items():
        planted = {trial["id"] for trial in report["trials"] if trial["config"][key] in values}
        if planted != {trial for finding in found for trial in finding["trials"]}:
            faults.append("blames the wrong trials")
    return faults


def recording_of(name):
    return FOLDER / "recordings" / f"{name}.jsonl.gz"


def keep_recording(name, journal, script_folder):
    """Only its facts, since a replay raises its own alerts, and without this machine's names."""
    start, *events = JournalReader(journal).read()
    start = replace(start, driver=e.Driver("head", 4242, 0.0, "another machine"))
    facts = (event for event in events if not isinstance(event, e.Alerted | e.AlertCleared))
    text = encode_block([start, *facts]).decode().rpartition('["#"')[0]
    stand_ins = {
        re.escape(str(script_folder)): "/app",
        r'/[^\s"]*/site-packages': "/lib/site-packages",
        r'/[^\s"]*/src/otel_tune': "/lib/site-packages/otel_tune",
        re.escape(os.path.dirname(os.__file__)): "/lib",
        r"/tmp/\w+": "/home/user",
        rf"\b{re.escape(socket.gethostname())}\b": "head",
    }
    for pattern, stand_in in stand_ins.items():
        text = re.sub(pattern, stand_in, text)
    data = HEADER + encode_block(decode_lines(text.encode()))
    recording_of(name).write_bytes(gzip.compress(data, mtime=0))
