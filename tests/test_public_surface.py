"""A program written against a release keeps working: no public name is ever lost or changed."""

from pathlib import Path

import pytest

from otel_tune.diagnosis.diagnose import diagnose
from tests.support.edge_runs import FAMILIES
from tests.support.surface import public_names

RELEASES = sorted((Path(__file__).parent / "fixtures" / "surface").glob("*.txt"))


def evidence_keys():
    stories = [story for family in FAMILIES for story in family()]
    return {
        f"evidence {finding.kind} {key}"
        for story in stories
        for until in (None, 0.95 * max(event.at for event in story.told))
        for finding in diagnose(story.play(until, live=True))
        for key in finding.evidence.as_json()
    }


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_name_of_a_release_is_still_there(release):
    released = set(release.read_text().splitlines())
    assert len(released) > 200
    assert sorted(released - public_names() - evidence_keys()) == []
