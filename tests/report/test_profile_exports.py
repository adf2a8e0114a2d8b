"""Each export is read by the tool that it is for."""

import re
import subprocess

import pytest

from otel_tune.util.text import printable
from tests.report import speedscope
from tests.support.profiled_runs import ODD_NAME, oddly_named

TRAIN = ("train", "/app/train.py", 32), ("validate", "/app/train.py", 26)


@pytest.fixture
def export(cli, runs, tmp_path):
    def write(form, name):
        oddly_named().write(runs)
        cli("profile", "--format", form, "-o", name)
        return tmp_path / name

    return write


@pytest.mark.browser
def test_speedscope_reads_its_format(export):
    unit, weights = speedscope.imported(export("speedscope", "out.json"))
    assert (unit, len(weights), weights.total()) == ("seconds", 6, pytest.approx(85))
    assert weights[(*TRAIN, ("time.sleep", None, None))] == pytest.approx(2)
    assert weights[((printable(ODD_NAME), printable(ODD_NAME), 3),)] == pytest.approx(50)


@pytest.mark.browser
def test_speedscope_reads_folded_stacks(export):
    _, weights = speedscope.imported(export("folded", "out.txt"))
    stacks = {tuple(name for name, *_ in stack): weight for stack, weight in weights.items()}
    assert (len(stacks), sum(stacks.values())) == (6, 85_000)
    assert stacks["train (/app/train.py:32)", "validate (/app/train.py:26)", "time.sleep"] == 2000
    ((odd,),) = (stack for stack, weight in stacks.items() if weight == 50_000)
    assert odd.startswith(r"a\x3bb 7\nc\u2028é</script>")


@pytest.mark.slow
def test_pprof_reads_its_format(export):
    file = export("pprof", "out.pb.gz")

    def pprof(*options):
        command = ["go", "tool", "pprof", "-unit=s", *options, file]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
        assert done.stderr == ""
        return done.stdout

    top = pprof("-top")
    assert "Type: wall" in top
    assert "of 85s total" in top
    assert "cifar (5eed00000001), 1 trial" in top
    assert re.search(r"^ +0 +0% +\S+ +32s +\S+ +run_epoch$", top, re.M)
    assert re.search(rf"^ +50s .* {re.escape(printable(ODD_NAME))}$", top, re.M)
    assert "validate /app/train.py:26" in pprof("-top", "-lines")
    assert "accounting for 54s" in pprof("-top", "-tagfocus=category=data_loading")
    for name, seconds in {"running": 63, "core_wait": 5, "blocked": 17}.items():
        assert f"of {seconds}s total" in pprof("-top", f"-sample_index={name}")
