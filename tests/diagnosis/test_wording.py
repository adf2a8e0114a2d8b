"""No sentence undercuts itself. To read them all: `python -m tests.diagnosis.test_wording`."""

import re
from functools import cache

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from otel_tune.model import events as e
from otel_tune.report.overview import verdict
from otel_tune.report.terminal import closing_summary
from tests.support.edge_runs import FAMILIES

pytestmark = pytest.mark.slow

NUMBER = r"(?<![\d.,=])"
FAULTS = {
    "a share of nothing": rf"{NUMBER}0%",
    "more than the whole": rf"{NUMBER}(?!100%)\d{{3,}}%",
    "no time at all": rf"{NUMBER}0(\.0)? (ms|s)\b",
    "none of a thing": rf"{NUMBER}0 (calls|times|nodes|B a minute)\b|\b(about|holds|needs) 0 ",
    "one, in the plural": rf"{NUMBER}1 (times|trials|calls|nodes|steps|bundles|notes|CPUs|"
    r"experiments|processes|threads|checkpoint \w+s)\b",
    "each of one": rf"{NUMBER}1 checkpoint .* each|each, once",
    "as many as fit": r"\b(\d+) ran where \1 fit|\b(\d+) could have run at once, not \2\b",
    "a fraction of several devices": rf"ask for {NUMBER}[1-9]\d*\.\d+ (?![kMGT]B)",
    "a limit of nothing": r"(max_concurrent_trials|num_cpus|checkpoint_frequency)=0|_s\": 0\b",
    "a value that is none": r"\b(nan|inf)\b|(?<!^)(?<!is not )\bNone\b|"
    r"\de[+-]\d|(?<![\w=])-\d+(\.\d+)? m?s\b",
    "a gap in the sentence": r"\S  \S|\s[,.;:](\s|$)|(?<!\.)\.\.(?!\.)|\(\)\s*\(|: \.",
}


def endings(story):
    """The run near its end, then ended there in each way, and played to its own end."""
    last = max(event.at for event in story.told)
    for until in (last / 2, last * 0.95):
        yield story.play(until, live=True)
    for status in (e.RunStatus.INTERRUPTED, e.RunStatus.FAILED):
        timeline = story.play(last * 0.95, live=True)
        timeline.apply(e.RunEnded(timeline.now, status))
        yield timeline
    yield story.play(live=True)


@cache
def said(family):
    """The kinds that were found, and all that was said."""
    kinds, texts = set(), set()
    for timeline in (timeline for story in family() for timeline in endings(story)):
        findings = diagnose(timeline)
        kinds |= {finding.kind for finding in findings}
        texts |= {text for finding in findings for text in (finding.summary, finding.advice)}
        texts.add(verdict(timeline, findings))
        # Its findings are above, and its table is no prose.
        lines = closing_summary(timeline, [], None).splitlines()
        texts |= {line.strip() for line in lines if line and not line.startswith("    ")}
    return kinds, texts


def faults_in(text):
    return [fault for fault, pattern in FAULTS.items() if re.search(pattern, text)]


def shape_of(text):
    return re.sub(r"\d+(\.\d+)?", lambda n: n[0] if n[0] in ("0", "1") else "N", text)


def test_every_kind_is_reached():
    assert {kind for family in FAMILIES for kind in said(family)[0]} == set(e.Kind)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_every_sentence_reads_right(family):
    wrong = {shape_of(text): faults for text in said(family)[1] if (faults := faults_in(text))}
    assert wrong == {}


@pytest.mark.parametrize(
    "text",
    ["waited 0% of", "4 ran where 4 fit", "it lasts 0 ms.", "each, 1 times", "ask for 1.333 GPU"],
)
def test_a_fault_would_be_noticed(text):
    assert faults_in(text)


if __name__ == "__main__":
    every = {shape_of(text): text for family in FAMILIES for text in sorted(said(family)[1])}
    print("\n".join(sorted(every.values())))
