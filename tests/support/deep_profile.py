"""Profiles with stacks as deep and as many as a PyTorch model's."""

from otel_tune.model import events as e
from otel_tune.model.profile import Purpose
from tests.support.profile_story import packed
from tests.support.story import Story

CALL = (
    "torch/nn/modules/module.py:Module._wrapped_call_impl:1736 "
    "torch/nn/modules/module.py:Module._call_impl:1747"
)
SEQUENTIAL = f"{CALL} torch/nn/modules/container.py:Sequential.forward:250 {CALL}"
FIT = "train:30 " + " ".join(
    f"lightning/pytorch/{frame}"
    for frame in (
        "trainer/trainer.py:Trainer.fit:538",
        "trainer/call.py:_call_and_handle_interrupt:47",
        "trainer/trainer.py:Trainer._fit_impl:574",
        "trainer/trainer.py:Trainer._run:981",
        "trainer/trainer.py:Trainer._run_stage:1025",
        "loops/fit_loop.py:_FitLoop.run:205",
        "loops/fit_loop.py:_FitLoop.advance:363",
        "loops/training_epoch_loop.py:_TrainingEpochLoop.run:140",
        "loops/training_epoch_loop.py:_TrainingEpochLoop.advance:250",
    )
)
CLOSURE = (
    f"{FIT} lightning/pytorch/loops/automatic.py:_AutomaticOptimization.run:190 "
    "lightning/pytorch/core/optimizer.py:LightningOptimizer.step:153 "
    "torch/optim/optimizer.py:wrapper:487 torch/optim/optimizer.py:_use_grad:91 "
    "torch/optim/adam.py:Adam.step:202 lightning/pytorch/loops/automatic.py:Closure.__call__:144 "
    "lightning/pytorch/loops/automatic.py:Closure.closure:129"
)
LAYERS = ("Conv2d", "BatchNorm2d", "ReLU", "Linear", "Dropout")


def deep_epoch(blocks=4):
    """Five places for each block, each 40 frames deep, and five others."""
    model = f"{CLOSURE} Classifier.training_step:61 {CALL} Net.forward:48 {SEQUENTIAL}"
    forward = [
        (
            f"{model} Stage.forward:40 {SEQUENTIAL} Block{block}.forward:{20 + i} {SEQUENTIAL} "
            f"torch/nn/modules/layers.py:{layer}.forward:{100 + i} torch.{layer.lower()}",
            Purpose.COMPUTE,
            12 / blocks / (i + 1),
        )
        for block in range(blocks)
        for i, layer in enumerate(LAYERS)
    ]
    fetch = (
        f"{FIT} torch/utils/data/dataloader.py:_BaseDataLoaderIter.__next__:701 "
        "torch/utils/data/_utils/fetch.py:_MapDatasetFetcher.fetch:52 Images.__getitem__:12"
    )
    return [
        *forward,
        (f"{CLOSURE} torch/_tensor.py:Tensor.backward:581", Purpose.COMPUTE, 30.0),
        (f"{fetch} PIL/Image.py:Image.convert:995 PIL/ImageFile.py:load:300", Purpose.LOADER, 24.0),
        (f"{FIT} wandb/run.py:Run.log:1800 (other)", Purpose.LOGGING, 4.0),
        ("train:34 torch/serialization.py:save:850", Purpose.MODEL_SAVING, 8.0),
        ("train:36 validate:26 time.sleep", Purpose.WAITING, 6.0),
    ]


def deep_search(trials, blocks=4, *, ends=True):
    story, profile = Story([{"CPU": float(trials)}], beat=50.0), packed(deep_epoch(blocks))
    for _ in range(trials):
        trial = story.trial().begin().steps(1, 100.0)
        story.tell(e.Profiled(trial.at, trial.number, profile))
        if ends:
            trial.end()
    return story
