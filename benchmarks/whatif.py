"""How good are the simulator's answers? Ask, then make the change and run again for real.

python -m benchmarks.whatif [CASE...]
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from otel_tune.simulator.change import Asha, Change
from otel_tune.simulator.replay import Simulator
from tests.support.scripts import Workspace
from tests.support.search_stories import falling, search

SCRIPT = Path(__file__).with_name("scripts") / "search.py"


class Case(NamedTuple):
    name: str
    options: str
    before: dict[str, Any]
    after: dict[str, Any]


CASES = (
    Case("larger", "--cluster CPU=4", {}, {"cpus": 4}),
    Case("smaller", "--cluster CPU=1", {}, {"cpus": 1}),
    Case("request", "--request CPU=0.25", {}, {"request": 0.25}),
    Case("limit", "--max-concurrent 1", {}, {"limit": 1}),
    Case("no_limit", "--max-concurrent 0", {"cpus": 6, "limit": 2}, {"cpus": 6}),
    Case("reuse", "--reuse-actors", {}, {"reuse": True}),
    Case("asha", "--asha --grace-period 2", {}, {"grace": 2}),
    Case("diverged", "--without trial_diverged", {"nans": True}, {"nans": True, "stop": True}),
    Case("computing", "--request CPU=0.5", {"computes": True}, {"computes": True, "request": 0.5}),
)


def against_real_runs(cases: list[Case]) -> None:
    print("| Change | Recorded | Replay | Predicted | Real | Error |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as workspace:
        runs: dict[str, Any] = {}

        def run(settings: dict[str, Any]) -> Any:
            if (key := json.dumps(settings)) not in runs:
                workspace.run(SCRIPT.read_text(), SETTINGS=key)
                runs[key] = workspace.report()["experiment"]
            return runs[key]

        for case in cases:
            asked = workspace.cli(
                "whatif", run(case.before)["run_id"], "--json", *case.options.split()
            )
            answer, real = json.loads(asked.stdout or asked.stderr), run(case.after)["seconds"]
            before = f"{answer['recorded_seconds']:.1f} s | {answer['replay_error']:+.1%}"
            after = (
                f"{answer['seconds']:.1f} s | {real:.1f} s | {answer['seconds'] / real - 1:+.0%}"
            )
            print(f"| `{case.options}` | {before} | {after} |", flush=True)


def speed(trials: int = 10_000) -> None:
    draw = random.Random(0)
    lives = [falling(draw.random(), draw.randint(8, 24)) for _ in range(trials)]
    timeline = search(lives, lanes=100, beat=60).play()
    for name, change in (("cluster", Change(cluster={"CPU": 300})), ("ASHA", Change(asha=Asha(2)))):
        began = time.process_time()
        Simulator(timeline).estimate(change)
        took = time.process_time() - began
        print(f"{trials:,} trials, {name}, with the unchanged replay: {took:.2f} s")


if __name__ == "__main__":
    names = sys.argv[1:]
    if "speed" in names or not names:
        speed()
    if cases := [case for case in CASES if case.name in names or not names]:
        against_real_runs(cases)
