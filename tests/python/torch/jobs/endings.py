"""The ways in which a rank may end, and what its peers are told."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading

import torch
import torch.distributed as dist
from harness import TIMEOUT, fails, fork_ranks, passes
from torch import ones
from torch.utils.data import DataLoader

# Which of these a peer gets depends on whether its call came before the exit.
LEFT = "unavailable|cancelled"


def works(group=None):
    tensor = ones(2)
    dist.all_reduce(tensor, group=group)
    assert tensor.tolist() == [dist.get_world_size(group)] * 2


def leaves_calls_in_flight(rank):
    if rank == 0:
        dist.irecv(ones(1), 1, tag=9)
        dist.isend(ones(300_000), 1)
        dist.all_reduce(ones(3, 2).t(), async_op=True).get_future().then(lambda _: None)
        return
    tensor = torch.zeros(300_000)
    dist.recv(tensor, 0)
    dist.all_reduce(ones(2, 3))
    assert tensor.all()


def exits_early(rank):
    rest = dist.new_group([0, 1])
    if rank < 2:
        with fails(LEFT, "rank 2 (has exited|is exiting)"):
            dist.barrier()
        works(rest)


def is_killed(rank):
    works()
    if rank == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    with fails("unavailable", "rank 2"):
        while True:
            works()


def raises(rank):
    if rank == 1:
        dist.isend(ones(1), 0)
        raise KeyError("a bug")
    with fails(LEFT, "rank 1 (has exited|is exiting)"):
        dist.barrier()


def is_interrupted(rank):
    """Rank 1 stays out of the collective, and out of any wait, until rank 0 has left it."""
    store = dist.distributed_c10d._get_default_store()
    if rank == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            works()
        except KeyboardInterrupt:
            store.set("interrupted", "yes")
    else:
        store.get("interrupted")
        with fails("cancelled", "rank 0"):
            works()
    works()


def forks(rank):
    pending = dist.all_reduce(ones(3, 2).t(), async_op=True)
    for batch in DataLoader(range(4), 2, num_workers=1, multiprocessing_context="fork"):
        dist.all_reduce(batch)
    if (child := os.fork()) == 0:
        with fails("failed_precondition", "fork"):
            works()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    pending.wait()
    works()


def has_a_daemon_that_waits(rank):
    is_posted = threading.Event()

    def wait_for_ever():
        work = dist.irecv(ones(1), 1 - rank)
        is_posted.set()
        try:
            work.wait()
        except RuntimeError:
            return

    threading.Thread(target=wait_for_ever, daemon=True).start()
    is_posted.wait()
    works()


def starts_again(rank):
    store = dist.distributed_c10d._get_default_store()
    for _ in range(3):
        dist.destroy_process_group()
        dist.init_process_group("rondo", timeout=TIMEOUT, world_size=2, rank=rank, store=store)
        works(dist.new_group())


def as_child_of_multiprocessing(rank, folder):
    dist.init_process_group("rondo", f"file://{folder}/store", TIMEOUT, 3, rank)
    exits_early(rank)


for body in (leaves_calls_in_flight, is_interrupted, forks, has_a_daemon_that_waits, starts_again):
    passes(2, body)
passes(3, exits_early)

statuses, logs = fork_ranks(3, is_killed)
assert statuses == [0, 0, -signal.SIGKILL], logs
statuses, logs = fork_ranks(2, raises)
assert statuses == [0, 1] and logs[1].rstrip().endswith("KeyError: 'a bug'"), logs

with tempfile.TemporaryDirectory() as meeting:
    children = [
        multiprocessing.get_context("fork").Process(
            target=as_child_of_multiprocessing, args=(rank, meeting)
        )
        for rank in range(3)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]
print("all checks passed")
