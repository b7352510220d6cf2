"""Running the command in a scratch folder."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / "config"
BUILD = Path(os.environ.get("RONDO_BUILD", ROOT / "build"))
RONDO = BUILD / "bin" / "rondo"
TWO_PROCESSES = os.environ.get("RONDO_MPIRUN") and [
    os.environ["RONDO_MPIRUN"],
    *("-n", "2", "--allow-run-as-root", "--oversubscribe"),
    *("--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"),
]


def dtype_name(dtype):
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def array_of(component):
    name = component["dtype"]
    dtype = bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}"
    return np.array(component["data"], dtype).reshape(component["shape"])


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, content):
        """A dictionary is written as JSON, which is YAML too."""
        path = self.folder / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def rondo(self, *words, status=0, launcher=()):
        command = [*launcher, RONDO, *map(str, words)]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=600)
        if status is not None:
            self.assertEqual(done.returncode, status, done.stderr)
        return done

    def result(self, *words, launcher=()):
        return json.loads(self.rondo("run", "--json", *words, launcher=launcher).stdout)

    def outputs(self, *words, launcher=()):
        """The first component of each."""
        outputs = self.result(*words, launcher=launcher)["outputs"]
        return {name: array_of(components[0]) for name, components in outputs.items()}

    def assert_refused(self, words, code, cause):
        error = json.loads(self.rondo("run", "--json", *words, status=2).stdout)["error"]
        self.assertEqual(error["code"], code, error["message"])
        self.assertIn(cause, error["message"])

    def layouts(self):
        """Options and a launcher: one thread, two, and two processes without MPI and with it."""
        yield ["--threads", "1"], ()
        yield ["--threads", "2"], ()
        yield ["--processes", "2"], ()
        if TWO_PROCESSES:
            yield [], TWO_PROCESSES
