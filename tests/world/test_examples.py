"""The examples that ship with Ray Tune and need neither a GPU nor a download."""

import pytest

from tests.support.scripts import Workspace
from tests.world.cases import false_alarms, report_matching_tune, run_selected

EXAMPLES = [
    "async_hyperband_example",
    "bayesopt_example",
    "bohb_example",
    "custom_checkpointing_with_callback",
    "custom_func_checkpointing",
    "hyperband_example",
    "hyperband_function_example",
    "hyperopt_conditional_search_space_example",
    "lightgbm_example",
    "logging_example",
    "nevergrad_example",
    "optuna_define_by_run_example",
    "optuna_example",
    "optuna_multiobjective_example",
    "pb2_example",
    "pbt_example",
    "pbt_function",
    "tune_basic_example",
    "xgboost_dynamic_resources_example",
    "xgboost_example",
]
ALSO_TRUE = {
    # After each pause it starts a new process, for a few steps that take no time.
    "bohb_example": "paused_pileup",
    # Each step writes 9 MB of trees as JSON, which takes a third of it without otel-tune too.
    "xgboost_dynamic_resources_example": "slow_checkpoint",
}


@pytest.fixture(scope="module")
def workspace(request, tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("examples")) as space:
        run_selected(request, space, "run_examples.py")
        yield space


@pytest.mark.parametrize("case", EXAMPLES)
def test_trials_and_iterations_match_tunes_own_with_no_false_alarm(workspace, case):
    assert false_alarms(report_matching_tune(workspace, case), ALSO_TRUE.get(case)) == []
