"""PyTorch's `monitored_barrier` refuses every backend but Gloo by its name, so it is wrapped."""

import functools
from datetime import timedelta
from typing import Any

import torch.distributed as dist


def allow_monitored_barrier() -> None:
    original = dist.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: Any = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> Any:
        chosen = dist.group.WORLD if group is None else group
        if not isinstance(chosen, dist.ProcessGroup) or chosen.name() != "rondo":
            return original(group, timeout, wait_all_ranks)
        if isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        return chosen.monitored_barrier(timeout, wait_all_ranks=wait_all_ranks)

    dist.monitored_barrier = dist.distributed_c10d.monitored_barrier = monitored_barrier
