"""Going on in a new default process group, with the ranks that are left."""

import gc
from datetime import timedelta

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import rondo
from rondo.torch._group import ProcessGroup
from rondo.torch._job import JOBS
from rondo.torch._work import IN_FLIGHT


def shrink_world() -> list[int]:
    world = dist.group.WORLD
    if not isinstance(world, ProcessGroup):
        raise rondo.FailedPreconditionError(
            'shrink needs a default process group that "rondo" alone serves'
        )
    backend, timeout = dist.get_backend(), timedelta(seconds=world._members.timeout)
    # The new groups get the names of the old ones, and must not find their keys.
    store = dist.PrefixStore("shrunk", world.get_group_store())
    job, old_ranks = JOBS.shrink_world()
    IN_FLIGHT.drain(cancels=True)
    dist.destroy_process_group()
    _abandon_backward_passes()
    # The runtime is connected already, so a rank that dies now fails the next call, and not this.
    JOBS.next_world = job
    dist.init_process_group(
        backend, timeout=timeout, world_size=len(old_ranks), rank=job.replica.rank, store=store
    )
    return old_ranks


def _abandon_backward_passes() -> None:
    """A wrapper whose step has failed would take the next wrapper's gradients for its own.

    Its hooks stay on the parameters for as long as it lives, and a traceback can keep it alive.
    """
    for each in gc.get_objects():
        if issubclass(type(each), DistributedDataParallel) and hasattr(each, "reducer"):
            each.reducer._reset_state()
