"""A framework excuses a slow start only if the script has imported it, as its workers then will."""

import pytest

from otel_tune.journal.reader import read_start

SCRIPT = """
    import sys
    import ray
    from ray import tune
    {imports}

    ray.init(num_cpus=1, include_dashboard=False)
    tune.Tuner(lambda config: {{"loss": 0.5}}).fit()
    assert "torch" in sys.modules, "tensorboardX no longer loads PyTorch, so this shows nothing"
"""


@pytest.mark.parametrize("imports", ["", "import torch"])
def test_what_tunes_own_loggers_import_does_not_count(workspace, imports):
    workspace.run(SCRIPT.format(imports=imports))
    (journal,) = workspace.runs.glob("*/journal.jsonl")
    assert read_start(journal).plan.loads_framework == bool(imports)
