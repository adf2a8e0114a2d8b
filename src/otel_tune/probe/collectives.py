"""Tell that a thread is in a call that waits for other ranks, and whether it is a new one."""

import itertools
from collections.abc import Sequence
from types import FrameType

from otel_tune.model.evidence import BACKWARD
from otel_tune.probe.stacks import Position, frames_from

_REPORT = "ray.train.report"
# In these files, every function is a collective or a part of one.
_FILES = (
    "/torch/distributed/distributed_c10d.py",
    "/ray/train/collective/collectives.py",
    "/ray/util/collective/collective.py",
    "/horovod/torch/mpi_ops.py",
)
# By folder and function. The rest of a report, such as a checkpoint's upload, is the rank's work.
_FUNCTIONS = {
    ("/ray/train/", "_sync_checkpoint_dir_name_across_ranks"): _REPORT,
    ("/ray/train/", "_wait_then_report"): _REPORT,
    ("/ray/train/", "_report_training_result"): _REPORT,
    ("/torch/autograd/", "backward"): BACKWARD,
}


def collective_in(call_path: Sequence[Position]) -> tuple[str, int]:
    """The outermost one's name, or an empty one, and how many frames it is from the innermost."""
    for depth in reversed(range(len(call_path))):
        code = call_path[depth].code
        file = code.co_filename.replace("\\", "/")
        if file.endswith(_FILES):
            return code.co_name, depth
        for (folder, function), name in _FUNCTIONS.items():
            if code.co_name == function and folder in file:
                return name, depth
    return "", 0


def mark_call(innermost: FrameType | None, call_path: Sequence[Position], depth: int) -> bool:
    """Returns whether the call at that depth had been marked before.

    A loop of quick all-reduces looks like one that hangs, unless calls can be told apart. Keeping
    the frame would keep its tensors alive, so we clear a flag on it that only debuggers read.
    """
    frame = next(itertools.islice(frames_from(innermost), depth, None), None)
    if frame is None or frame.f_code is not call_path[depth].code:
        return False
    was_marked, frame.f_trace_lines = not frame.f_trace_lines, False
    return was_marked
