"""The suite for the backend of torch.distributed: who plays, and what is compared."""

import subprocess
import sys
from collections.abc import Iterator

from .contenders import FRAMEWORKS, SIZES, Contender, Setting, program
from .ratios import MIB, Comparison, Table, size_name

PYTORCH_SUITE = "pytorch"
TO_GLOO = {8: 1 / 15, 64 << 10: 1 / 5, 16 * MIB: 1 / 3}
PYTHONS_ALLOWANCE = 10


def pytorch_contenders(setting: Setting) -> Iterator[Contender]:
    python = setting.pythons[-1]
    yield from program(setting, "mpi", 2)
    timing = [python, str(FRAMEWORKS / "collectives_torch.py"), str(setting.seconds)]
    yield Contender([*timing, *map(str, SIZES)])
    two_hosts = str(FRAMEWORKS / "two_hosts.sh")
    if subprocess.run([two_hosts, "true"], check=False).returncode == 0:
        yield Contender([two_hosts, *timing, *map(str, SIZES)])
    else:
        print("Network namespaces cannot be made, and are left out.", file=sys.stderr)
    for backend in ("rondo", "gloo"):
        yield Contender([python, str(FRAMEWORKS / "train_torch.py"), backend])


def pytorch_tables() -> Iterator[Table]:
    rows = [
        Comparison(f"all-reduce, {size_name(size)}", f"torch {size}", ("Gloo",), TO_GLOO.get(size))
        for size in SIZES
    ]
    rows.append(Comparison("DDP on the main job, a sample", "torch DDP", ("Gloo",), 1 / 2))
    yield Table("PyTorch, 2 processes", "µs", rows, ("Rondo", "Gloo"))
    rows = [
        Comparison(f"all-reduce, {size_name(size)}", f"hosts torch {size}", ("Gloo",), 1)
        for size in SIZES
    ]
    yield Table("PyTorch, 2 network namespaces", "µs", rows, ("Rondo", "Gloo"))
    # In larger calls, the noise is more than the allowance.
    rows = [
        Comparison(
            size_name(size),
            f"torch {size}",
            ("Rondo",),
            1,
            peers_workload=f"shared_memory_attached 2 {size}",
            allowance=PYTHONS_ALLOWANCE,
        )
        for size in SIZES
        if size < MIB
    ]
    yield Table("All-reduce from Python", "µs", rows, ("PyTorch", f"C++, plus {PYTHONS_ALLOWANCE}"))
