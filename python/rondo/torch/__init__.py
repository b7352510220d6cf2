"""The backend `rondo` of torch.distributed. Importing this module registers it."""

import sys
from typing import Any


def _create(options: Any, _backend_options: object) -> Any:
    from rondo.torch._group import create_group

    # The options do not tell "rondo" from "cpu:rondo,cuda:nccl". Only the caller knows.
    config = sys._getframe(1).f_locals.get("backend_config")
    names = set(config.get_device_backend_map().values()) if config is not None else set()
    return create_group(options, is_mixed=len(names) > 1)


def register() -> None:
    """Makes `init_process_group("rondo")` work. A second call does nothing."""
    # Importing PyTorch calls this function through an entry point, so it must exist by then.
    import torch.distributed as dist

    if not dist.is_available() or "RONDO" in dist.Backend._plugins:
        return
    dist.Backend.register_backend("rondo", _create, extended_api=True, devices=["cpu", "cuda"])

    from rondo.torch._monitored_barrier import allow_monitored_barrier

    allow_monitored_barrier()


def shrink() -> list[int]:
    """Replaces the default process group by one of the ranks that are left, numbered afresh.

    All of those call it. It gives the old rank of each new one. Every other group is destroyed, and
    a `DistributedDataParallel` must be made anew.
    """
    from rondo.torch._shrinking import shrink_world

    return shrink_world()


register()
