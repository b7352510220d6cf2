"""Times PyTorch's all-reduce of f32 over Rondo and over Gloo, between ranks that are pinned.

Usage: collectives_torch.py SECONDS BYTES...
It starts two ranks itself. With RANK and the rest of torchrun's variables set, it is one rank.
"""

import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing

import rondo.torch  # noqa: F401

BATCHES = 5


def microseconds_a_call(group: dist.ProcessGroup, size: int, seconds: float) -> float:
    """The median of some batches, each timed on its slowest rank."""
    data = torch.zeros(size // 4)

    def time_batch(calls: int) -> float:
        dist.barrier(group)
        start = time.perf_counter()
        for _ in range(calls):
            dist.all_reduce(data, group=group)
        slowest = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(slowest, dist.ReduceOp.MAX, group)
        return float(slowest)

    calls = 2
    while time_batch(calls) < seconds / BATCHES:
        calls *= 2
    cost = statistics.median(time_batch(calls) for _ in range(BATCHES)) / calls
    ranks = dist.get_world_size()
    dist.all_reduce(data.fill_(dist.get_rank() + 1), group=group)
    if not data.eq(ranks * (ranks + 1) // 2).all():
        raise RuntimeError("a result is wrong")
    return 1e6 * cost


def play(rank: int, ranks: int, meeting_place: str) -> None:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[rank % len(cores)]])
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("rondo", meeting_place, rank=rank, world_size=ranks)
    groups = {"Rondo": dist.group.WORLD, "Gloo": dist.new_group(backend="gloo")}
    for size in map(int, sys.argv[2:]):
        for name, group in groups.items():
            cost = microseconds_a_call(group, size, float(sys.argv[1]))
            if rank == 0:
                print(f"torch {size}\t{name}\t{cost}", flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if "RANK" in os.environ:
        play(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), "env://")
    else:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.start_processes(
                play, (2, f"file://{folder}/store"), nprocs=2, start_method="fork"
            )
