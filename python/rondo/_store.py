"""How processes that no MPI launcher has started find each other."""

import abc
import importlib.util
import os
from typing import cast

from rondo import _core


class Store(abc.ABC):
    """Small values by key, which all the processes of a job can reach.

    A runtime uses its store only while it starts, on the thread that makes the runtime.
    """

    @abc.abstractmethod
    def set(self, key: str, value: bytes) -> None:
        """Sets a key. Each is set once, by one process."""

    @abc.abstractmethod
    def get(self, key: str, timeout: float) -> bytes | None:
        """Waits until the key has been set, or gives None after `timeout` seconds.

        It is called often, with short timeouts, and for keys that may never be set.
        """


Store.register(_core.FolderStore)


def folder_store(folder: str | os.PathLike[str]) -> Store:
    """A store of files in a folder that every process sees. The folder is made if it is missing."""
    return cast(Store, _core.folder_store(folder))


def join_torchrun_hosts() -> tuple[Store, int, int] | None:
    """PyTorch's store, this process and their number, if `torchrun` spans several hosts.

    On one host the extension needs no store, and without PyTorch it says what to do.
    """
    world, here = os.environ.get("WORLD_SIZE"), os.environ.get("LOCAL_WORLD_SIZE")
    has_own_way = "RONDO_STORE" in os.environ or "MASTER_ADDR" not in os.environ
    if world in (None, "1", here) or has_own_way or importlib.util.find_spec("torch") is None:
        return None
    import torch.distributed

    from rondo.torch._job import TorchStore

    store, rank, ranks = next(torch.distributed.rendezvous("env://"))
    return TorchStore(torch.distributed.PrefixStore("rondo.Runtime", store)), rank, ranks
