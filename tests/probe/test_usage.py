import os
import subprocess
import sys

from otel_tune.probe.gpu import GpuMeter
from otel_tune.probe.nested.usage import measure

# The kernel takes a while to free this much, and only then is the process a zombie.
HOLDS_MEMORY = """
import mmap, sys
held = mmap.mmap(-1, 200_000_000, flags=mmap.MAP_PRIVATE)
held.write(bytes(len(held)))
print(flush=True)
sys.stdin.read()
"""


def test_a_dying_child_keeps_its_role_and_memory_for_as_long_as_it_is_listed():
    command = [sys.executable, "-c", HOLDS_MEMORY, "multiprocessing.spawn"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        gpu, seen = GpuMeter(), set()
        while process.poll() is None:
            _, children = measure(gpu, os.getpid(), 1.0)
            seen |= {(c.role, c.usage.memory > 0) for c in children if c.pid == process.pid}
            process.kill()
    assert seen == {("spawned", True)}
