"""Ranks that are killed or leave, and the rest that go on in a smaller default group."""

import copy
import gc
import os
import signal
import socket
import tempfile

import torch
import torch._dynamo  # DDP would import it in each rank, which takes seconds.
import torch.distributed as dist
from harness import TIMEOUT, assert_same, fails, fork_ranks, passes
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import rondo.torch
from rondo.torch._job import TorchStore

KILLED = -signal.SIGKILL


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def error_of(action):
    try:
        action()
    except rondo.UnavailableError as error:
        return error
    raise AssertionError("there was no loss")


def meet_in_store(name, ranks=None):
    """A kill or a shrink may fail a call that others have finished, so ranks meet without one."""
    store = dist.group.WORLD.get_group_store()
    store.set(f"{name} {dist.get_rank()}", "y")
    store.wait([f"{name} {rank}" for rank in ranks or range(dist.get_world_size())])


def lose(victim):
    meet_in_store("ready")
    if dist.get_rank() == victim:
        die()
    return error_of(dist.barrier)


def backward(model, rank):
    model.zero_grad()
    model(torch.arange(6.0).view(2, 3) * (rank + 1)).sum().backward()


def check_gradients(wrapper, rank, ranks):
    """They are whole numbers and halves, so no sum is rounded."""
    alone, gradients = copy.deepcopy(wrapper.module), []
    for each in ranks:
        backward(alone, each)
        gradients.append(alone.weight.grad)
    backward(wrapper, rank)
    assert_same(wrapper.module.weight.grad, sum(gradients) / len(ranks))


def trains_on_after_two_kills(rank):
    model = nn.Linear(3, 2)
    wrappers = [DistributedDataParallel(model)]
    backward(wrappers[0], rank)
    backward(wrappers[0], rank)
    dist.new_group([0, 1])
    # Rank 0 is killed while the others are in their backward passes, or before.
    meet_in_store("ready")
    if rank == 0:
        die()
    error = error_of(lambda: backward(wrappers[0], rank))
    assert error.lost_ranks == (0,), error
    assert rondo.torch.shrink() == [1, 2, 3]
    assert (dist.get_rank(), dist.get_world_size(), dist.get_backend()) == (rank - 1, 3, "rondo")

    # Messages and new groups have the new ranks.
    with fails("invalid_argument", r"rank 0 \(SITE\) gives f32\[1\], rank 2 \(SITE\) gives"):
        dist.all_reduce(torch.ones(1 + rank // 3))
    pair, digit = dist.new_group([0, 2]), torch.tensor([10**rank])
    if rank != 2:
        dist.all_reduce(digit, group=pair)
        assert digit.item() == 1010

    # This time the loss is known before the backward pass starts.
    wrappers.append(DistributedDataParallel(model))
    backward(wrappers[1], rank)
    backward(wrappers[1], rank)
    assert "rank 1 has exited or been killed" in str(lose(1))
    assert error_of(lambda: backward(wrappers[1], rank)).lost_ranks == (1,)
    assert rondo.torch.shrink() == [0, 2]
    wrapper = DistributedDataParallel(model)
    for _ in range(3):
        check_gradients(wrapper, rank, [1, 3])
    dist.destroy_process_group()


def goes_on_after_an_exit(rank):
    model = nn.BatchNorm1d(3)
    wrapper = DistributedDataParallel(model)
    meet_in_store("ready")
    if rank == 1:
        dist.destroy_process_group()
        return
    assert error_of(lambda: dist.recv(torch.ones(1), 1)).lost_ranks == (1,)
    # It is PyTorch's C++ that broadcasts the buffers.
    assert error_of(lambda: backward(wrapper, rank)).lost_ranks == (1,)
    meet_in_store("told", [0, 2])
    assert rondo.torch.shrink() == [0, 2]
    backward(DistributedDataParallel(model), rank)


def start_again_with_a_store_in_rank_0(rank):
    """Gives its port. PyTorch's own socket would listen on every address."""
    size, listener = dist.get_world_size(), socket.create_server(("127.0.0.1", 0))
    port = torch.tensor([listener.getsockname()[1]])
    dist.broadcast(port, 0)
    dist.destroy_process_group()
    serving = {"is_master": True, "master_listen_fd": listener.detach()} if rank == 0 else {}
    listener.close()
    store = dist.TCPStore("127.0.0.1", int(port), timeout=TIMEOUT, **serving)
    dist.init_process_group("rondo", timeout=TIMEOUT, world_size=size, rank=rank, store=store)
    return int(port)


def loses_the_store(rank):
    start_again_with_a_store_in_rank_0(rank)
    if rank == 0:
        dist.recv(torch.ones(1), 1)
        die()
    error_of(lambda: (dist.send(torch.ones(1), 0), dist.barrier()))
    with fails("unavailable", r"without its store \(rank 0 serves"):
        rondo.torch.shrink()


def frees_the_port(rank):
    port = start_again_with_a_store_in_rank_0(rank)
    lose(1)
    assert rondo.torch.shrink() == [0]
    dist.barrier()
    dist.destroy_process_group()
    # The error's traceback has the first group.
    gc.collect()
    socket.create_server(("127.0.0.1", port)).close()


def check_stores():
    with tempfile.TemporaryDirectory() as folder:
        for kind in (dist.HashStore(), dist.FileStore(f"{folder}/store")):
            store = TorchStore(dist.PrefixStore("prefix", kind))
            for key, first in (("empty", b""), ("bytes", b"\0\xff")):
                store.set(key, first)
                store.set(key, b"second")
                assert store.get(key, 0) == first
            assert store.get("other", 0) is None


with fails("failed_precondition", "default process group"):
    rondo.torch.shrink()
check_stores()
passes(3, goes_on_after_an_exit)
for body, expected in (
    (trains_on_after_two_kills, [KILLED, 0, KILLED, 0]),
    (loses_the_store, [KILLED, 0]),
    (frees_the_port, [0, KILLED]),
):
    statuses, logs = fork_ranks(len(expected), body)
    # PyTorch logs the loss of its store.
    assert statuses == expected and (body is loses_the_store or not any(logs)), "\n".join(logs)
print("all checks passed")
