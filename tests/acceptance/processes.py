"""Starting the command without waiting for it, and finding its processes."""

import os
import re
import subprocess
import time
from pathlib import Path

from support import RONDO, CommandTest


def until(condition):
    for _ in range(30000):
        if found := condition():
            return found
        time.sleep(0.005)
    raise AssertionError("it never held")


def is_gone(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def children_of(launcher):
    """The ids of those that are running, by their numbers in the job."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if stat.read_text().rpartition(") ")[2].split()[1] != str(launcher.pid):
                continue
            if found := re.search(rb"RONDO_PROCESS=(\d+)", stat.with_name("environ").read_bytes()):
                children[int(found[1])] = int(stat.parent.name)
        except (FileNotFoundError, ProcessLookupError):
            continue
    return children


class ProcessTest(CommandTest):
    def start(self, *words, variables=None, **how):
        process = subprocess.Popen(
            [RONDO, *map(str, words)],
            cwd=self.folder,
            env=os.environ | {name: str(value) for name, value in (variables or {}).items()},
            **{
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
                "text": True,
                **how,
            },
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        out, errors = process.communicate(timeout=600)
        self.assertEqual(process.returncode, status, errors)
        return out, errors
