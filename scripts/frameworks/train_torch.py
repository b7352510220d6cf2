"""The main job in PyTorch: in one process with two threads, and as DDP over two pinned ones.

Given the names of backends, it runs only DDP, over each of them.
"""

import importlib
import os
import sys
import tempfile
from itertools import pairwise

import torch
import torch.distributed
import torch.multiprocessing
from main_job import BATCH, RATE, STEPS, WIDTHS, load, microseconds_a_sample


def make_model() -> torch.nn.Module:
    torch.manual_seed(1)
    layers = []
    for inputs, outputs in pairwise(WIDTHS):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1])


def train(model: torch.nn.Module, rank: int, ranks: int) -> float:
    images, labels = map(torch.from_numpy, load())
    optimiser = torch.optim.SGD(model.parameters(), lr=RATE, fused=True)

    def epoch() -> float:
        for rows in torch.randperm(len(labels))[: STEPS * BATCH].view(STEPS, ranks, -1)[:, rank]:
            optimiser.zero_grad()
            logits = model(images.index_select(0, rows))
            loss = torch.nn.functional.cross_entropy(logits, labels[rows])
            loss.backward()
            optimiser.step()
        return float(loss.item())

    return microseconds_a_sample(epoch)


def train_rank(rank: int, folder: str, backend: str, label: str) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    if backend == "rondo":
        importlib.import_module("rondo.torch")
    torch.distributed.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(
        make_model(), gradient_as_bucket_view=True, static_graph=True
    )
    cost = train(model, rank, 2)
    if rank == 0:
        print(f"{label}\t{cost}", flush=True)
    # Gloo may abort as its threads are torn down, or if they outlive its peer.
    torch.distributed.barrier()
    if backend == "gloo":
        os._exit(0)


def train_ranks(backend: str, label: str) -> None:
    with tempfile.TemporaryDirectory() as meeting_place:
        torch.multiprocessing.spawn(train_rank, (meeting_place, backend, label), nprocs=2)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        train_ranks(name, f"torch DDP\t{name.capitalize()}")
    if len(sys.argv) == 1:
        train_ranks("gloo", "training\tPyTorch DDP")
        torch.set_num_threads(2)
        print(f"training\tPyTorch\t{train(make_model(), 0, 1)}")
