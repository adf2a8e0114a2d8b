"""Files with no name, which other processes of the user reach through /proc.

They leave nothing behind, however their process ends.
"""

import contextlib
import glob
import os
import tempfile


def open_unnamed(marker: str) -> int:
    descriptor, path = tempfile.mkstemp(prefix=marker)
    os.unlink(path)
    return descriptor


def find_unnamed(pid: int, marker: str) -> str | None:
    for path in glob.glob(f"/proc/{pid}/fd/*"):
        with contextlib.suppress(OSError):
            if marker in os.readlink(path):
                return path
    return None
