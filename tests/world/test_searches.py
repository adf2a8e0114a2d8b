"""Searches with real frameworks: no false alarm, and a profile that py-spy agrees with.

py-spy attaches to the trials, so this needs root, or `kernel.yama.ptrace_scope=0`.
"""

import re
from collections import Counter
from pathlib import PurePath

import pytest

from tests.support.scripts import Workspace
from tests.world.cases import false_alarms, report_matching_tune, run_selected

CASES = ["lightning", "transformers", "xgboost_example"]
# Three standard errors of the difference between our 1,200 samples and py-spy's 2,400.
TOLERANCE = 0.055
FRAME = re.compile(r"(?:.*\.)?(\S+) \((.*?):\d+\)")


@pytest.fixture(scope="module")
def searches(request, tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("searches")) as space:
        run_selected(request, space, "run_searches.py")
        yield space


def shares_in(folded, case):
    """By function and file, from the trainable inwards. Reporting is left out, since py-spy's
    includes the wait for the driver.
    """
    weights, total = Counter(), 0
    for line in folded.splitlines():
        stack, _, weight = line.rpartition(" ")
        matches = filter(None, map(FRAME.fullmatch, stack.split(";")))
        frames = [(found[1], PurePath(found[2]).name) for found in matches]
        names = [name for name, _ in frames]
        if case in names and "report" not in names:
            total += int(weight)
            weights.update(dict.fromkeys(frames[names.index(case) :], int(weight)))
    return {frame: weight / total for frame, weight in weights.items()}


@pytest.mark.parametrize("case", CASES)
def test_there_is_no_false_alarm_and_shares_agree_with_py_spy(searches, case):
    assert false_alarms(report_matching_tune(searches, case)) == []
    folded = searches.folder / f"{case}.folded"
    options = ["--stage", "early", "--stage", "late", "--format", "folded", "-o", folded]
    searches.cli("profile", case, *options)
    ours = shares_in(folded.read_text(), case)
    spied = "".join(path.read_text() for path in searches.folder.glob(f"{case}.*.spy"))
    theirs = shares_in(spied, case)
    gaps = {frame: abs(ours.get(frame, 0) - theirs.get(frame, 0)) for frame in ours | theirs}
    worst = max(gaps, key=gaps.get)
    print(f"{case}: {len(gaps)} functions, the widest gap {gaps[worst]:.1%} in {worst}")
    assert sum(share > 0.05 for share in theirs.values()) >= 4
    assert gaps[worst] < TOLERANCE
