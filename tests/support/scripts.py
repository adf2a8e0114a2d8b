"""Run scripts as a user would: in a process of their own, with Ray kept on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap

import psutil

from otel_tune.demo.loopback import loopback
from tests.support.waiting import wait_until

NO_EXPORT = {f"OTEL_{name}_EXPORTER": "none" for name in ("TRACES", "METRICS", "LOGS")}
ENDLESS = """
    import atexit, time
    import ray
    from ray import tune

    class Tell(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            print("result", result["training_iteration"])

    def train(config):
        while True:
            time.sleep(0.1)
            tune.report({"loss": 0})

    atexit.register(print, "exit handlers ran")
    ray.init(num_cpus=1, include_dashboard=False)
    tune.run(train, callbacks=[Tell()], verbose=0)
"""


class Script:
    def __init__(self, command, environ, folder, log):
        self._log = log
        with log.open("w") as sink:
            self.process = subprocess.Popen(
                command,
                env=environ,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def our_lines(self):
        return [line for line in self.output.splitlines() if line.startswith("otel-tune:")]

    def wait(self, expected=0, timeout=300):
        assert self.process.wait(timeout) == expected, self.output
        return self

    def wait_for_output(self, text):
        wait_until(lambda: text in self.output or self.process.poll() is not None, repr(text))
        assert text in self.output, self.output

    def pids(self):
        """The script and its Ray, which share the process session that it leads."""
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.process.pid:
                    found.append(pid)
        return found

    def signal(self, number, pids):
        for pid in pids:
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.process.pid:
                    os.kill(pid, number)

    def kill(self):
        self.signal(signal.SIGKILL, self.pids())
        self.process.wait()


class Workspace(contextlib.ExitStack):
    """A folder for scripts and their recordings. Leaving it ends whatever they started."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.runs = folder / "runs"
        self.environ = self.enter_context(loopback(os.environ)) | {"OTEL_TUNE_DIR": str(self.runs)}
        self._started = 0

    def start(self, source, *, launcher=(sys.executable,), **variables):
        """Traced and strict unless `variables` say otherwise. None unsets a variable."""
        (self.folder / "train.py").write_text(textwrap.dedent(source))
        return self.start_command([*launcher, "train.py"], **{"OTEL_TUNE": "1"} | variables)

    def start_command(self, command, **variables):
        exports = any(name.endswith("_ENDPOINT") for name in variables)
        environ = self.environ | {"OTEL_TUNE_STRICT": "1", "PYTHONUNBUFFERED": "1"}
        environ |= ({} if exports else NO_EXPORT) | variables
        self._started += 1
        script = Script(
            command,
            {name: value for name, value in environ.items() if value is not None},
            self.folder,
            self.folder / f"output-{self._started}.txt",
        )
        self.callback(script.kill)
        return script

    def run(self, source, **options):
        script = self.start(source, **options).wait()
        assert "Exception in thread otel-tune" not in script.output, script.output
        return script

    def cli(self, *arguments):
        command = [sys.executable, "-m", "otel_tune", *arguments]
        return subprocess.run(command, env=self.environ, capture_output=True, text=True)

    def report(self, *run):
        done = self.cli("report", "--json", *run)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
