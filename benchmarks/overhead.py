"""What tracing costs, on real Ray, with export on to a receiver.

python -m benchmarks.overhead [throughput] [profile] [fixed] [overdue] [thousand] [nested] [workers]
"""

import sys

from benchmarks.running import running
from benchmarks.throughput import throughput
from tests.support.receiver import assert_whole_trees


def profile() -> None:
    for scheduler, unsampled in (("FIFO", ""), ("ASHA", ""), ("FIFO", ", every call timed")):
        print(f"Bytecode instructions a result on Tune's thread, with {scheduler}{unsampled}")
        settings = {"OTEL_TUNE": "1", "SCHEDULER": scheduler, "UNSAMPLED": unsampled}
        with running("instructions.py", **settings) as run:
            for owner, instructions in run.figures():
                print(f"{instructions:8,.0f} {owner}")


def fixed() -> None:
    with running("fixed_costs.py") as run:
        for name, seconds in run.figures():
            print(f"{name}: {seconds * 1000:.3f} ms")


def overdue() -> None:
    with running("all_overdue.py") as run:
        ((share, idle),) = run.figures()
        sizes = [len(finding["trials"]) for finding in run.workspace.report()["findings"]]
        print(f"Watching: {share - idle:.1%} of a core, beside {idle:.1%} for an idle Ray driver")
        print(f"Trials in each finding: {sizes}")


def thousand() -> None:
    with running("thousand_trials.py", OTEL_TUNE="1") as (script, workspace, receiver):
        script.wait(timeout=900)
        report, spans = workspace.report(), receiver.spans()
        assert_whole_trees(spans)
        (journal,) = workspace.runs.glob("*/journal.jsonl")
        own = receiver.points("ray.tune.self.cpu.time")[-1][2].as_double
        busy = sum(culprit["seconds"] for culprit in report["driver"]["culprits"])
        print(
            f"{len(report['trials']):,} trials in {report['experiment']['seconds']:.0f} s: "
            f"{len(spans):,} spans, {journal.stat().st_size / 1e6:.1f} MB of journal, "
            f"{own:.1f} s of CPU on our threads beside {busy:.0f} s of Tune's work"
        )
        for finding in report["findings"]:
            print(f"{finding['severity']} {finding['kind']}: {finding['summary']}")


def nested() -> None:
    with running("nested_costs.py", OTEL_TUNE="1") as run:
        for name, seconds in run.figures():
            print(f"{name}: {seconds * 1000:.4f} ms")


def workers() -> None:
    """It needs some 18 GB of memory."""
    with running("many_workers.py", OTEL_TUNE="1", WORKERS="256") as run:
        (share,), (trial,) = run.figures(), run.workspace.report()["trials"]
        print(f"Our threads: {share:.1%} of a core, for {len(trial['processes'])} processes")


if __name__ == "__main__":
    every = (throughput, profile, fixed, overdue, thousand, nested, workers)
    parts = {part.__name__: part for part in every}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
