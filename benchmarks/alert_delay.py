"""How soon after becoming overdue is a stall announced, with the default settings?

python -m benchmarks.alert_delay
"""

import tempfile
from pathlib import Path

from otel_tune.journal.store import find_journal
from otel_tune.report.recording import Recording
from otel_tune.timeline.phases import Phase
from tests.support.scripts import Workspace
from tests.support.waiting import wait_until

SCRIPT = """
    import multiprocessing, os, re, signal, threading, time
    import ray
    from ray import tune

    def forked_child():
        child = multiprocessing.get_context("fork").Process(target=threading.Event().wait)
        child.start()
        child.join()

    HANGS = {
        "a lock": lambda: threading.Event().wait(),
        "a forked child": forked_child,
        "the interpreter lock": lambda: re.sub(r"(\\s+)+$", "", " " * 80 + "x"),
        "a stopped process": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    }

    def train(config):
        # They hang at different times, as they would by chance.
        for _ in range(4 + 10 * list(HANGS).index(config["hang"])):
            time.sleep(0.5)
            tune.report({"loss": 0})
        HANGS[config["hang"]]()

    ray.init(num_cpus=4, include_dashboard=False)
    tune.run(train, config={"hang": tune.grid_search(list(HANGS))}, verbose=0)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Workspace(Path(folder)) as workspace:
        workspace.start(SCRIPT).wait_for_output("trial_stalled")
        recording = Recording(find_journal(workspace.runs, None))
        wait_until(lambda: all(t.stalls for t in recording.catch_up().trials.values()), "alerts")
    timeline = recording.timeline
    print("| Hangs on | Announced after becoming overdue |\n| --- | --- |")
    for trial in timeline.trials.values():
        limit = trial.expectation(Phase.TRAINING, timeline.start.stall_after).overdue_after
        announced = timeline.alerts[trial.stalls[0].alert.key].first.at
        print(f"| {trial.config['hang']} | {announced - trial.since - limit:.1f} s |")


if __name__ == "__main__":
    main()
