"""The main job on three processes, which a check can signal while it runs."""

import os
import re
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

PROGRAM = Path(__file__).parents[2] / "config" / "fashion_mnist.yaml"
PROCESSES = 3
MOST_SECONDS = 300


@dataclass(frozen=True)
class Setting:
    rondo: Path
    folder: Path
    epochs: int


def children_of(parent: int) -> dict[int, int]:
    """The ids of a launcher's children, by their numbers in the job."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if stat.read_text().rpartition(") ")[2].split()[1] != str(parent):
                continue
            if found := re.search(rb"RONDO_PROCESS=(\d+)", stat.with_name("environ").read_bytes()):
                children[int(found[1])] = int(stat.parent.name)
        except OSError:
            continue
    return children


class Job:
    """`--processes` starts it, unless it is given a store."""

    def __init__(
        self, setting: Setting, ranks: int, *options: str, store: Path | None = None
    ) -> None:
        self.weights = setting.folder / "weights.safetensors"
        self.weights.unlink(missing_ok=True)
        command = [str(setting.rondo), "run", str(PROGRAM), "--json", *options]
        command += [f"--set=epochs={setting.epochs}", f"--set=ranks={ranks}"]
        command += ["--set=show_weights=1", f"--output={self.weights}"]
        self.lines: list[tuple[float, str]] = []
        self.printed = setting.folder / "printed"
        readable, writable = os.pipe()
        places: list[dict[str, str]] = [{}]
        if store:
            job = {"RONDO_STORE": str(store), "RONDO_PROCESSES": str(PROCESSES)}
            places = [job | {"RONDO_PROCESS": str(own)} for own in range(PROCESSES)]
        command.append("--threads=1" if store else f"--processes={PROCESSES}")
        self.start = time.monotonic()
        with self.printed.open("w") as out:
            self.started = [
                subprocess.Popen(command, env=os.environ | place, stdout=out, stderr=writable)
                for place in places
            ]
        os.close(writable)
        self.reader = threading.Thread(target=self.read, args=(readable,))
        self.reader.start()
        ids = {own: process.pid for own, process in enumerate(self.started)}
        while len(ids) < PROCESSES and self.started[0].poll() is None:
            ids = children_of(self.started[0].pid)
        # A handle cannot reach another process that has come to have the id.
        self.handles = [os.pidfd_open(ids[own]) for own in range(PROCESSES)]

    def read(self, pipe: int) -> None:
        with os.fdopen(pipe) as lines:
            self.lines.extend((time.monotonic(), line) for line in lines)

    def signal_at(self, seconds: float, process: int, number: signal.Signals) -> bool:
        """Gives whether the process was still there, that long after the start."""
        time.sleep(max(0, self.start + seconds - time.monotonic()))
        try:
            signal.pidfd_send_signal(self.handles[process], number)
        except ProcessLookupError:
            return False
        return True

    def wait(self) -> list[int]:
        """Gives the exit statuses."""
        try:
            return [process.wait(MOST_SECONDS) for process in self.started]
        finally:
            for process in self.started:
                process.kill()
            self.reader.join()
            for handle in self.handles:
                os.close(handle)

    def times_of(self, text: str) -> list[float]:
        """When it has said that, in seconds from its start."""
        return [moment - self.start for moment, line in self.lines if text in line]
