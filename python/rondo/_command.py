"""The `rondo` command that pip installs, which becomes the program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    program = str(Path(__file__).parent / "bin" / "rondo")
    os.execv(program, [program, *sys.argv[1:]])
