"""The programs that make up a round, and how their figures are read."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# By workload and contender, a cost: less is better.
Figures = dict[tuple[str, str], float]

SIZES = (8, 1 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20)
SUITES = (
    *("schedule", "collectives", "processes", "streaming", "fusion", "training", "growth"),
    *("healing", "saving", "convolution"),
)
MAIN_JOB = Path(__file__).parents[2] / "config" / "fashion_mnist.yaml"
CONVOLUTIONAL_JOB = MAIN_JOB.with_name("fashion_mnist_conv.yaml")
CONVOLUTIONAL_STEPS = 200
FRAMEWORKS = Path(__file__).parents[1] / "frameworks"
MOST_SECONDS = 600


class BenchmarkError(Exception):
    """A contender failed, or gave a wrong result."""


@dataclass(frozen=True)
class Setting:
    programs: Path
    seconds: float
    cores: int
    # Interpreters that may have PyTorch or TensorFlow.
    pythons: list[str]


def read_lines(output: str) -> Figures:
    rows = (line.split("\t") for line in output.splitlines() if line.count("\t") == 2)
    return {(workload, contender): float(cost) for workload, contender, cost in rows}


def read_schedule(output: str) -> Figures:
    return {(row["shape"], "Rondo"): row["ns_per_node"] for row in json.loads(output)["rows"]}


def read_collective(workload: str, contender: str = "Rondo") -> Callable[[str], Figures]:
    def read(output: str) -> Figures:
        rows = json.loads(output)["rows"]
        if any(row["wrong"] for row in rows):
            raise BenchmarkError(f"{workload} gave wrong elements")
        return {(f"{workload} {row['bytes']}", contender): row["in_place_us"] for row in rows}

    return read


def read_speed(workload: str, contender: str = "Rondo") -> Callable[[str], Figures]:
    return lambda output: {
        (workload, contender): 1e6 / json.loads(output)["metrics"]["samples_per_second"]
    }


@dataclass(frozen=True)
class Contender:
    command: list[str]
    read: Callable[[str], Figures] = read_lines

    def play(self) -> Figures:
        done = subprocess.run(
            self.command, capture_output=True, text=True, timeout=MOST_SECONDS, check=False
        )
        if done.returncode != 0:
            raise BenchmarkError(f"{' '.join(self.command)} failed:\n{done.stderr}")
        return self.read(done.stdout)


def mpirun(setting: Setting, processes: int) -> list[str]:
    """Over shared memory. Processes are pinned if each has a core, and otherwise yield."""
    command = ["mpirun", "-n", str(processes), "--oversubscribe"]
    command += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    if os.geteuid() == 0:
        command.append("--allow-run-as-root")
    if processes <= setting.cores:
        return [*command, "--bind-to", "core"]
    return [*command, "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]


def leave_out(name: str) -> None:
    print(f"{name} is not installed, and is left out.", file=sys.stderr)


def program(setting: Setting, name: str, processes: int = 0) -> Iterator[Contender]:
    path = setting.programs / f"rondo-benchmark-{name}"
    if not path.exists() or (processes > 0 and shutil.which("mpirun") is None):
        leave_out(name)
        return
    launcher = mpirun(setting, processes) if processes > 0 else []
    yield Contender([*launcher, str(path), str(setting.seconds), *map(str, SIZES)])


def framework(setting: Setting, module: str, script: str, *arguments: str) -> Iterator[Contender]:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{module}'))"
    for python in setting.pythons:
        if subprocess.run([python, "-c", probe], check=False).returncode == 0:
            yield Contender([python, str(FRAMEWORKS / script), *arguments])
            return
    leave_out(module)


def main_jobs_that_may_heal(setting: Setting) -> Iterator[Contender]:
    """A job that is at its floor cannot heal, and so keeps no snapshots."""
    for processes in (2, 3):
        job = [str(setting.programs / "rondo"), "run", str(MAIN_JOB), "--json", "--set=epochs=2"]
        job += [f"--set=ranks={processes}", f"--processes={processes}"]
        for contender, floor in (("Rondo", 1), ("floor", processes)):
            read = read_speed(f"healing {processes}", contender)
            yield Contender([*job, f"--min-processes={floor}"], read)


def convolutional_jobs(setting: Setting) -> Iterator[Contender]:
    job = [str(setting.programs / "rondo"), "run", str(CONVOLUTIONAL_JOB), "--json", "--threads=2"]
    job += ["--set=ranks=2", "--set=epochs=1", f"--set=steps={CONVOLUTIONAL_STEPS}"]
    yield Contender(job, read_speed("convolution"))
    yield from framework(setting, "torch", "train_conv_torch.py", str(CONVOLUTIONAL_STEPS))


def contenders(setting: Setting, suite: str) -> Iterator[Contender]:
    """Those that are compared come one after the other."""
    bench = [str(setting.programs / "rondo"), "bench", "--json", "--time", str(setting.seconds)]
    if suite == "schedule":
        schedule = [*bench, "schedule", "--threads", "2"]
        yield from program(setting, "tbb")
        yield Contender([*schedule, "--no-costs"], read_schedule)
        yield from program(setting, "taskflow")
    elif suite == "collectives":
        bench += ["--threads", str(setting.cores), "--bytes", ",".join(map(str, SIZES))]
        if setting.cores == 2:
            yield from program(setting, "limit")
        for ranks in (setting.cores, 2 * setting.cores):
            for name in ("all_reduce", "broadcast"):
                yield Contender(
                    [*bench, name, "--ranks", str(ranks)], read_collective(f"{name} {ranks}")
                )
            yield from program(setting, "open-mpi", ranks)
    elif suite == "processes":
        yield from program(setting, "mpi", setting.cores)
    elif suite == "convolution":
        yield from convolutional_jobs(setting)
    elif suite == "healing":
        yield from main_jobs_that_may_heal(setting)
    else:
        yield from program(setting, suite)
        if suite == "training":
            yield from framework(setting, "tensorflow", "train_tensorflow.py")
            yield from framework(setting, "torch", "train_torch.py")
