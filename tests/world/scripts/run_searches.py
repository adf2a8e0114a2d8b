"""Healthy searches with Lightning, Transformers and an example of Ray's, watched by py-spy."""

import subprocess
import sys
import time
from pathlib import Path

import ray
from ray import tune
from witness import witnessed

SECONDS = 25


def lightning(config):
    import lightning.pytorch as pl
    import torch
    from ray.tune.integration.pytorch_lightning import TuneReportCheckpointCallback
    from torch import nn

    class Classifier(pl.LightningModule):
        def __init__(self):
            super().__init__()
            layers = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()]
            self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 24 * 24, 10))

        def training_step(self, batch, index):
            return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

        def validation_step(self, batch, index):
            self.log("loss", self.training_step(batch, index))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), config["lr"])

    images = torch.utils.data.TensorDataset(torch.rand(1024, 1, 28, 28), torch.arange(1024) % 10)
    loader = torch.utils.data.DataLoader(images, batch_size=64)
    pl.Trainer(
        max_time={"seconds": SECONDS},
        enable_progress_bar=False,
        enable_checkpointing=False,
        callbacks=[TuneReportCheckpointCallback(["loss"])],
    ).fit(Classifier(), loader, loader)


def transformers(config):
    import torch
    import transformers as hf

    ends = time.monotonic() + SECONDS

    class Report(hf.TrainerCallback):
        def on_log(self, args, state, control, logs, **others):
            tune.report({"loss": logs.get("loss", 0.0)})
            control.should_training_stop = time.monotonic() > ends

    sizes = {"hidden_size": 128, "intermediate_size": 256, "vocab_size": 1000}
    model = hf.BertForSequenceClassification(
        hf.BertConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)
    )
    rows = [{"input_ids": torch.randint(1000, (64,)), "labels": row % 2} for row in range(512)]
    arguments = hf.TrainingArguments(
        "out",
        learning_rate=config["lr"],
        max_steps=100_000,
        logging_steps=20,
        save_steps=100,
        save_total_limit=1,
        disable_tqdm=True,
        report_to=[],
    )
    hf.Trainer(model, arguments, train_dataset=rows, callbacks=[Report()]).train()


def xgboost_example(config):
    from ray.tune.examples.xgboost_example import train_breast_cancer

    ends = time.monotonic() + SECONDS
    while time.monotonic() < ends:
        train_breast_cancer(
            {"objective": "binary:logistic", "eta": config["lr"], "num_parallel_tree": 200}
        )


class PySpy(tune.Callback):
    """Samples each trial from its first result until its process ends."""

    def __init__(self, case):
        self.case, self.spies = case, {}

    def __getstate__(self):
        return {}

    def on_trial_result(self, iteration, trials, trial, result, **info):
        if trial.trial_id not in self.spies:
            program, output = Path(sys.executable).with_name("py-spy"), f"{self.case}.{trial}.spy"
            options = ["--idle", "--rate", "50", "--format", "raw", "--full-filenames"]
            command = [program, "record", *options, "--pid", str(result["pid"]), "-o", output]
            self.spies[trial.trial_id] = subprocess.Popen(command)


ray.init(num_cpus=1, include_dashboard=False)
for case in sys.argv[1:]:
    with witnessed(case) as witness:
        py_spy = PySpy(case)
        running = tune.RunConfig(name=case, callbacks=[witness, py_spy], verbose=0)
        space = {"lr": tune.grid_search([1e-3, 1e-4])}
        tune.Tuner(globals()[case], param_space=space, run_config=running).fit()
        for spy in py_spy.spies.values():
            spy.wait(60)
