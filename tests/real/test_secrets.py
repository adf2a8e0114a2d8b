"""The hooks tell the recorder of every secret that a real search has."""

import base64
import gzip
import re
from pathlib import Path

SCRIPT = """
    import os
    import ray
    from ray import tune
    from ray.tune.schedulers import FIFOScheduler

    def plant(name):
        return "Zq9" + "-planted-" + name[::-1]

    class Rotate(FIFOScheduler):
        # As PBT does, it gives a trial another config after the trial was added.
        def choose_trial_to_run(self, controller):
            trial = super().choose_trial_to_run(controller)
            if trial and trial.config["api_token"] != plant("new"):
                trial.set_config(trial.config | {"api_token": plant("new")})
            return trial

    def train(config):
        known = [config["api_token"], plant("old"), os.environ["HUB_TOKEN"], os.environ["DB_PASS"]]
        raise RuntimeError(f"refused {known}")

    os.environ["DB_PASS"] = plant("own")
    ray.init(
        num_cpus=1, include_dashboard=False, runtime_env={"env_vars": {"HUB_TOKEN": plant("job")}}
    )
    tune.run(
        train,
        name="max_token=128",
        config={"api_token": plant("old")},
        scheduler=Rotate(),
        raise_on_failed_trial=False,
        verbose=0,
    )
"""


def test_secrets_stay_hidden_with_no_config_recorded_and_the_path_stays_whole(workspace, receiver):
    script = workspace.run(SCRIPT, OTEL_TUNE_CAPTURE_CONFIG="0", **receiver.variables())
    report = workspace.report()
    (journal,) = workspace.runs.glob("*/journal.jsonl")
    page = journal.with_name("report.html").read_text()
    data = gzip.decompress(base64.b64decode(re.search(r"H4sI[\w+/=]+", page)[0]))
    ours = str([script.our_lines, report, journal.read_text(), data, receiver.requests])

    assert "planted" not in ours
    assert f"refused {['[redacted]'] * 4}" in journal.read_text()
    assert report["experiment"]["name"] == "max_token=128"
    (finding,) = (each for each in report["findings"] if each["kind"] == "trial_failures")
    assert Path(re.search(r"under (\S+)\.$", finding["advice"])[1]).is_dir()
