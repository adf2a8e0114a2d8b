"""Does the advice work? Apply it, and set the time saved beside `lost_seconds`.

python -m benchmarks.advice [SCENARIO...]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from tests.support.scripts import Workspace

SCENARIOS = Path(__file__).parents[1] / "tests" / "scenarios"


class Cure(NamedTuple):
    scenario: str
    kind: str
    advised: str
    """Words that the finding's advice must hold, so that this is the advice and no other fix."""
    old: str
    new: str
    second_edit: tuple[str, str] = ("", "")


CURES = (
    Cure(
        "slow_callback",
        "driver_backlog",
        "background thread",
        "time.sleep(0.3)",
        "import threading; threading.Thread(target=time.sleep, args=(0.3,)).start()",
    ),
    Cure(
        "slow_save",
        "slow_checkpoint",
        "checkpoint_frequency=",
        "checkpoint_frequency=1",
        "checkpoint_frequency=50",
    ),
    Cure(
        "tiny_trials_fresh_actors",
        "slow_startup",
        "reuse_actors=True",
        "reuse_actors=False",
        "reuse_actors=True",
    ),
    Cure(
        "one_scarce_resource",
        "concurrency_capped",
        "0.166 solver_licence",
        '"CPU": 1, "solver_licence": 1',
        '"CPU": 1, "solver_licence": 0.166',
    ),
    Cure("one_slow_trial", "straggler", "Narrow the search space", "6, 50]", "6, 7]"),
    Cure(
        "pause_and_resume_churn",
        "paused_pileup",
        "from 2 to 8",
        "perturbation_interval=2",
        "perturbation_interval=8",
    ),
    Cure(
        "one_pending_at_a_time",
        "slow_ramp",
        "TUNE_MAX_PENDING_TRIALS_PG=12",
        "ray.init(",
        "import os; os.environ['TUNE_MAX_PENDING_TRIALS_PG'] = '12'; ray.init(",
    ),
    Cure(
        "rereads_its_shards",
        "slow_input",
        "read them once",
        "    for epoch in range(20):\n        rows = read_shards()",
        "    rows = read_shards()\n    for epoch in range(20):",
    ),
    Cure(
        "holds_a_lock_while_it_trains",
        "lock_contention",
        "only while",
        "        time.sleep(0.5)",
        "    time.sleep(0.5)",
    ),
    Cure(
        "replays_its_whole_memory",
        "trial_slowing",
        "only the latest",
        "in self.memory:",
        "in self.memory[-5:]:",
    ),
    Cure("asks_for_every_cpu", "over_reserved", '{"cpu": 1}', '{"cpu": 2}', '{"cpu": 1}'),
    Cure(
        "compresses_every_checkpoint",
        "slow_checkpoint",
        "only every 16 steps",
        "SAVE_EVERY = 1",
        "SAVE_EVERY = 16",
    ),
    Cure(
        "unpickles_its_table_first",
        "slow_startup",
        "with_parameters",
        "    fit,\n",
        "    tune.with_parameters(fit, table=load_table()),\n",
    ),
    Cure(
        "closes_over_its_vocabulary",
        "slow_startup",
        "with_parameters",
        "    fit,\n",
        "    tune.with_parameters(fit, vocabulary=VOCABULARY),\n",
        ("(vocabulary or VOCABULARY)", "vocabulary"),
    ),
)


def report_of(source: str) -> Any:
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as workspace:
        workspace.run(source, OTEL_TUNE_STALL_AFTER="5")
        return workspace.report()


def main(names: list[str]) -> None:
    print("| Kind | Scenario | Before | After | Predicted | Saved | Error |\n" + "| --- " * 7 + "|")
    for cure in (cure for cure in CURES if cure.scenario in names or not names):
        source = (SCENARIOS / f"{cure.scenario}.py").read_text()
        assert source.count(cure.old) == 1, f"{cure.scenario} has changed"
        ill = report_of(source)
        (finding,) = (found for found in ill["findings"] if found["kind"] == cure.kind)
        assert cure.advised in finding["advice"], finding["advice"]
        before = ill["experiment"]["seconds"]
        after = report_of(source.replace(cure.old, cure.new).replace(*cure.second_edit))[
            "experiment"
        ]["seconds"]
        predicted, saved = finding["lost_seconds"], before - after
        times = " | ".join(f"{seconds:.1f} s" for seconds in (before, after, predicted, saved))
        print(
            f"| `{cure.kind}` | `{cure.scenario}` | {times} | {predicted / saved - 1:+.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
