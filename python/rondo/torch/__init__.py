"""The backend `rondo` of torch.distributed. Importing this module registers it."""

from typing import Any


def _create(options: Any, _backend_options: object) -> Any:
    from rondo.torch._group import create_group

    return create_group(options)


def register() -> None:
    """Makes `init_process_group("rondo")` work. A second call does nothing."""
    # Importing PyTorch calls this function through an entry point, so it must exist by then.
    import torch.distributed as dist

    if not dist.is_available() or "RONDO" in dist.Backend._plugins:
        return
    dist.Backend.register_backend("rondo", _create, extended_api=True, devices=["cpu", "cuda"])

    from rondo.torch._monitored_barrier import allow_monitored_barrier

    allow_monitored_barrier()


register()
