"""A journal from a later release opens, with a note of what was skipped."""

import json
import zlib

import pytest

from otel_tune.journal.format import HEADER, encode_block
from otel_tune.model import events as e
from otel_tune.report.omissions import omissions
from otel_tune.report.recording import Recording
from tests.support.story import Story


@pytest.mark.parametrize(
    "records",
    [
        [["a_later_tag", 1.0, {"any": "thing"}]],
        [["search_end", 1.0, "a later field"]],
        [["alert", 1.0, "k", "a_later_kind", "warning", [], "", ""], ["cleared", 2.0, "k"]],
    ],
    ids=["tag", "field", "kind"],
)
def test_what_a_later_release_has_added_is_skipped_and_the_rest_is_read(records, tmp_path):
    later = "".join(json.dumps(record) + "\n" for record in records).encode()
    (journal := tmp_path / "journal.jsonl").write_bytes(
        HEADER
        + encode_block([Story().start])
        + later
        + b'["#",%d]\n' % zlib.crc32(later)
        + encode_block([e.RunEnded(3.0, e.RunStatus.FINISHED)])
    )
    timeline = Recording(journal).catch_up()
    assert (timeline.status, timeline.newer_records) == (e.RunStatus.FINISHED, 1)
    assert "1 line could not be read whole" in " ".join(omissions(timeline))
