"""Ranks that disagree, or wait for each other. Every check ends with the group working again."""

import sys
import threading
import time
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
from harness import checks_in, fails, passes
from torch import ones
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel

SIZE = 3

warnings.simplefilter("ignore", FutureWarning)


def mismatch(rank, usual, odd, says_usual, says_odd):
    """The last rank makes the odd call. Each side's line is that of its lambda."""
    lines = [call.__code__.co_firstlineno for call in (usual, odd)]
    with fails(
        "invalid_argument",
        rf"rank [01] \(mistakes.py:{lines[0]}\) {says_usual}",
        rf"rank 2 \(mistakes.py:{lines[1]}\) {says_odd}",
    ):
        (odd if rank == 2 else usual)()
    tensor = ones(1)
    dist.all_reduce(tensor)
    assert tensor.item() == SIZE


def check_each_kind_of_difference(rank):
    for odd, says_usual, says_odd in (
        (lambda: dist.barrier(), "calls .all_reduce", "calls .barrier"),
        (lambda: dist.broadcast(ones(4), 0), "calls .all_reduce", r"calls .broadcast of f32\[4\]"),
        (
            lambda: dist.all_to_all_single(ones(3), ones(3)),
            "calls .all_reduce",
            "calls .all_to_all",
        ),
        (lambda: dist.all_reduce(ones(5)), r"gives f32\[4\]", r"gives f32\[5\]"),
        (lambda: dist.all_reduce(ones(2, 2)), r"gives f32\[4\]", r"gives f32\[2,2\]"),
        (lambda: dist.all_reduce(ones(300_000)), r"gives f32\[4\]", r"gives f32\[300000\]"),
        (lambda: dist.all_reduce(ones(4).int()), r"gives f32\[4\]", r"gives i32\[4\]"),
        (lambda: dist.all_reduce(ones(4), ReduceOp.MAX), "calls .* SUM", "calls .* MAX"),
        (lambda: dist.all_reduce(ones(4).to(torch.float8_e5m2)), "calls", "calls .*float8_e5m2"),
        (lambda: dist.all_reduce(ones(4).to_sparse()), "calls .all_reduce", "calls .*sparse"),
        (lambda: dist.all_reduce(ones(4), ReduceOp.BOR), "calls", ".*there is no BOR of f32"),
        (lambda: dist.all_reduce(ones(5), async_op=True).wait(), "gives", r"gives f32\[5\]"),
    ):
        mismatch(rank, lambda: dist.all_reduce(ones(4)), odd, says_usual, says_odd)


def check_roots_and_types_of_what_is_only_moved(rank):
    mismatch(
        rank,
        lambda: dist.broadcast(ones(2), 0),
        lambda: dist.broadcast(ones(2), 1),
        "calls .broadcast .* from rank 0",
        "calls .broadcast .* from rank 1",
    )
    mismatch(
        rank,
        lambda: dist.reduce(ones(2), 0),
        lambda: dist.reduce(ones(2), 2),
        "calls .reduce .* to rank 0",
        "calls .reduce .* to rank 2",
    )
    mismatch(
        rank,
        lambda: dist.all_gather_into_tensor(ones(6), ones(2)),
        lambda: dist.all_gather_into_tensor(ones(6).int(), ones(2).int()),
        r"calls .* of f32\[2\]",
        r"calls .* of i32\[2\]",
    )
    mismatch(
        rank,
        lambda: dist.all_to_all_single(ones(3, 2, 1), ones(3, 2, 1)),
        lambda: dist.all_to_all_single(ones(3, 1, 2), ones(3, 1, 2)),
        r"gives f32\[3,2,1\]",
        r"gives f32\[3,1,2\]",
    )
    mismatch(
        rank,
        lambda: dist.all_to_all_single(ones(3), ones(3)),
        lambda: dist.all_to_all_single(ones(3), ones(3), [2, 0, 1], [1, 1, 1]),
        "sends 1 element",
        "expects 2",
    )
    mismatch(
        rank,
        lambda: dist.all_to_all_single(ones(3, 2, 3), ones(3, 2, 3), [1] * 3, [1] * 3),
        lambda: dist.all_to_all_single(ones(3, 3, 2), ones(3, 3, 2), [1] * 3, [1] * 3),
        r"gives f32\[3,2,3\]",
        r"gives f32\[3,3,2\]",
    )
    mismatch(
        rank,
        lambda: dist.all_to_all([*ones(3, 2, 3)], [*ones(3, 2, 3)]),
        lambda: dist.all_to_all([*ones(3, 3, 2)], [*ones(3, 3, 2)]),
        r"sends f32\[2,3\]",
        r"expects f32\[3,2\]",
    )


def check_one_ranks_bad_arguments_reach_all(rank):
    mismatch(
        rank,
        lambda: dist.all_gather_into_tensor(ones(6), ones(2)),
        lambda: dist.all_gather_into_tensor(ones(5), ones(2), async_op=True),
        "calls .all_gather_into_tensor of",
        r"calls .* its output is f32\[5\], but must hold 3 x f32\[2\]",
    )
    mismatch(
        rank,
        lambda: dist.gather(ones(2), dst=2),
        lambda: dist.gather(ones(2), [ones(2)], dst=2),
        "calls .gather of",
        "calls .* the length of its gather_list is 1, but must be 3",
    )
    with fails("invalid_argument", r"\(SITE\) calls .broadcast .* its root is 7"):
        dist.broadcast(ones(1), group_src=7)
    with fails("invalid_argument", "SITE: send .* its destination is 7"):
        dist.send(ones(1), group_dst=7)


def check_a_send_that_its_receive_does_not_fit(rank):
    if rank < 2:
        with fails(
            "invalid_argument", r"0 \(SITE\) gives f32\[2\]", r"1 \(SITE\) expects f32\[3\]"
        ):
            dist.send(ones(2), 1) if rank == 0 else dist.recv(ones(3), 0)


def check_a_future_carries_the_error(rank):
    future = dist.all_reduce(ones(rank + 1), async_op=True).get_future()
    with fails("", r"rank 0 \(SITE\) gives f32\[1\]"):
        future.wait()


def check_waits_in_different_groups(rank):
    groups = [dist.new_group([each, (each + 1) % SIZE]) for each in range(SIZE)]
    with fails("deadlock", *(rf"rank {each} [^;\n]*SITE" for each in range(SIZE))):
        dist.all_reduce(ones(1), group=groups[rank])


def check_timeouts_name_who_is_missing(rank):
    brief = timedelta(milliseconds=50)
    hasty, patient = dist.new_group(timeout=brief), dist.new_group()
    if rank == 0:
        with fails("deadline_exceeded", "rank 1", "rank 2", "missing"):
            dist.all_reduce(ones(1), group=hasty)
        with fails("deadline_exceeded", "rank 1", "rank 2", "missing"):
            dist.monitored_barrier(patient, brief)
        with fails("deadline_exceeded", "SITE"):
            dist.recv(ones(1), 1, hasty)
    tensor = ones(1)
    if rank == 0:
        work = dist.irecv(tensor, 1)
        with fails("deadline_exceeded", "SITE"):
            work.wait(brief)
        assert not work.is_completed()
    dist.barrier()
    if rank == 1:
        dist.send(ones(1) * 3, 0)
    if rank == 0:
        assert work.wait() and tensor.item() == 3


def two_ranks_wait_for_each_other(rank):
    """A third rank that waited for these in a barrier would be told of the deadlock too."""
    both = ("rank 0 [^;\n]*SITE", "rank 1 [^;\n]*SITE")
    with fails("deadlock", 'tag 5 of group "world"', *both):
        dist.recv(ones(1), 1 - rank, tag=5)
    model = DistributedDataParallel(torch.nn.Linear(2, 2), process_group=dist.new_group())
    with fails("deadlock", *both):
        model(ones(2)).sum().backward() if rank == 0 else dist.barrier()


def calls_of_several_steps_meet_after_a_deadlock(rank):
    """Only rank 0 has made the collective that fails."""
    with fails("deadlock"):
        dist.barrier() if rank == 0 else dist.recv(ones(1), 0)
    parts = [ones(2) for _ in range(3)]
    pairs = [[ones(1) * step, ones(1).int() * step] for step in range(3)]
    sparse = [(ones(1) * step).to_sparse() for step in range(3)]
    works = []
    for step in range(3):
        works += [
            dist.all_to_all_single(parts[step], ones(2) * step, async_op=True),
            dist.group.WORLD.allreduce_coalesced(pairs[step]),
            dist.all_reduce(sparse[step], async_op=True),
        ]
    for work in works:
        work.wait()
    for step in range(3):
        assert parts[step].tolist() == [step, step]
        assert [each.item() for each in (*pairs[step], sparse[step].to_dense())] == [2 * step] * 3


def a_late_first_call_is_no_deadlock(rank):
    """The sleeps are longer than it takes to name a deadlock."""

    def send_late(*_):
        time.sleep(1)
        dist.send(ones(1), 1 - rank)

    sender = threading.Thread(target=send_late, daemon=True)
    sender.start()
    dist.recv(ones(1), 1 - rank)
    sender.join()

    if rank == 0:
        future = dist.irecv(ones(1), 1, tag=1).get_future().then(send_late)
        dist.barrier()
        dist.barrier()
        future.wait()
    else:
        dist.barrier()
        dist.send(ones(1), 0, tag=1)
        dist.recv(ones(1), 0)
        dist.barrier()


def a_clean_exit_is_no_mistake(rank):
    try:
        time.sleep(0.3 * rank)
        dist.all_reduce(ones(1), async_op=rank == 0)
        sys.exit(0)
    finally:
        dist.destroy_process_group()


passes(SIZE, checks_in(globals()))
passes(2, two_ranks_wait_for_each_other)
passes(2, calls_of_several_steps_meet_after_a_deadlock)
passes(2, a_late_first_call_is_no_deadlock)
passes(2, a_clean_exit_is_no_mistake)
print("all checks passed")
