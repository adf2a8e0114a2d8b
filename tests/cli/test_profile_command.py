import gzip
import json
import os
import pty
import re
import subprocess
import sys

import pytest

from otel_tune.model.profile import Purpose, Scope, SectionRun, Stage
from otel_tune.timeline import profiles
from tests.support.profile_story import profile, profiled_search, profiled_steps
from tests.support.profiled_runs import IN_RAY, one_trial, with_scope
from tests.support.stories import healthy
from tests.support.story import Story


def in_turn():
    """Four trials, one after another, each in a function of its own."""
    story = Story()
    for n in range(4):
        trial = story.trial(at=11.0 * n).begin()
        profiled_steps(trial, 10, [(f"only_{n}:1", Purpose.COMPUTE, 1.0)]).end()
    return story


def test_it_prints_every_view_of_the_time(cli, runs):
    story = profiled_search(sections=[SectionRun("load", 0.0, 0.2)])
    profile(story.trials[0], [("save:60", Purpose.MODEL_SAVING, 4.0)], stage=Stage.SAVE)
    story.write(runs)
    output = re.sub(" +", " ", cli("profile"))
    for line in [
        "2 min in 5,600 samples; a share may be off by 1 point.",
        "94% running, 0% waiting for a core, 6% blocked.",
        "data loading 16 s 11% ###",
        "11% 16 s data loading Images.distort (train.py:8)",
        "11% 16 s - - > Images.__getitem__ (train.py:12)",
        "51% 72 s 51% 72 s backward (_tensor.py:520)",
        "first step 7.0 s 80% compute and 11% data loading 80% in run_epoch (train.py:23)",
        "save 4.0 s 100% checkpoint writing 100% in save (train.py:60)",
        "16 s load",
        "The driver (--scope driver): 35 s, 100% waiting.",
    ]:
        assert f" {line}" in output.splitlines()


def test_stages_narrow_it(cli, runs):
    profiled_search().write(runs)
    output = cli("profile", "--stage", "early", "--stage", "first_step")
    assert "in first step and early steps\n  42 s in 1,680 samples" in output
    assert "There is no sample of that." in cli("profile", "--stage", "restore")


def test_a_scope_is_shown_and_exported_alone(cli, runs):
    with_scope(one_trial(IN_RAY), Scope.RANKS, [("work:7", Purpose.COMPUTE, 80.0)]).write(runs)
    assert "see --scope ranks" in cli("profile")
    assert "80 s in 3,200 samples, summed over all" in cli("profile", "--scope", "ranks")
    folded = cli("profile", "--scope", "ranks", "--format", "folded")
    assert folded == "work (/app/train.py:7) 80000\n"


def test_an_early_trial_of_a_long_run_has_its_stacks(cli, runs, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_TRIALS_WITH_STACKS", 1)
    in_turn().write(runs)
    assert set(re.findall(r"only_\d", cli("profile", "--trial", "t00000"))) == {"only_0"}
    compared = cli("compare", "--trial", "t00000", "--trial", "t00001")
    assert set(re.findall(r"only_\d", compared)) == {"only_0", "only_1"}


def test_stacks_that_a_compacted_recording_has_lost_are_said_to_be(cli, runs, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_TRIALS_WITH_STACKS", 1)
    in_turn().write(runs, compacted_at=35)
    assert "has only totals left" in cli("profile", "--trial", "t00000")
    assert "Functions can't be compared" in cli("compare", "--trial", "t00000", "--trial", "t00002")


def test_too_few_samples_are_shown_with_a_warning(cli, runs, tmp_path):
    one_trial(steps=1).write(runs)
    warning = "too few samples (70) to rely on: a share may be off by 12 points."
    assert warning in cli("profile")
    assert warning in cli("profile", "--format", "speedscope", "-o", "out.json")
    frames = json.loads((tmp_path / "out.json").read_text())["shared"]["frames"]
    assert {"name": "Images.distort", "file": "/app/train.py", "line": 8} in frames


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--trial", "train_t00000"], "has no trial 'train_t00000'. The nearest: t00000."),
        (["--trial", "zzz"], "It has t00000 and t00001."),
        (["--trial", "t00001"], "trial t00001 has no profile"),
        (["--format", "folded", "-o", "absent/out.txt"], "can't write absent/out.txt"),
        (["--format", "folded", "--scope", "ranks"], "there is no sample of"),
        (["-o", "out.json"], "-o needs --format"),
        (["--scope", "ranks", "--stage", "late"], "Leave out --stage"),
        (["--scope", "driver", "--trial", "t00000"], "Leave out --trial"),
    ],
)
def test_bad_arguments_get_a_clear_error(cli, runs, arguments, complaint):
    story = one_trial()
    story.trial()
    story.write(runs)
    assert complaint in cli("profile", *arguments, status=2)


def test_a_run_with_no_profile_is_told_why_that_may_be(cli, runs):
    healthy().write(runs)
    assert "has no profile: it had OTEL_TUNE_PROFILE=0" in cli("profile", status=2)


@pytest.mark.slow
def test_binary_goes_into_a_pipe_and_not_to_a_terminal(runs):
    one_trial().write(runs)
    command = [sys.executable, "-m", "otel_tune", "profile", "--format", "pprof"]
    assert b"run_epoch" in gzip.decompress(subprocess.check_output(command))
    ends = pty.openpty()
    try:
        done = subprocess.run(command, stdout=ends[1], stderr=subprocess.PIPE, text=True)
    finally:
        for end in ends:
            os.close(end)
    assert done.returncode == 2
    assert "Add -o FILE" in done.stderr
