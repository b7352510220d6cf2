"""How processes that no MPI launcher has started find each other."""

import abc
import functools
import importlib.util
import os
from typing import cast

from rondo import _core


class Store(abc.ABC):
    """Small values by key, which all the processes of a job can reach.

    A runtime keeps its store until it is closed. It uses it only while it starts and in `shrink`,
    on the caller's thread. To be of use in `shrink`, a store must outlive any one process.
    """

    @abc.abstractmethod
    def set(self, key: str, value: bytes) -> None:
        """Sets a key that has no value yet, in one atomic step, or else does nothing.

        Several processes may set one key, and all must then read the first value, even if that is
        empty. This is how survivors agree on who is left.
        """

    @abc.abstractmethod
    def get(self, key: str, timeout: float) -> bytes | None:
        """Waits until the key has been set, or gives None after `timeout` seconds.

        It is called often, with short timeouts, and for keys that may never be set.
        """


Store.register(_core.FolderStore)


def folder_store(folder: str | os.PathLike[str]) -> Store:
    """A store of files in a folder that every process sees. The folder is made if it is missing."""
    return cast(Store, _core.folder_store(folder))


def _spans_hosts() -> bool:
    """Whether torchrun's variables describe a job that the extension cannot join by itself."""
    count, address = os.environ.get("WORLD_SIZE", "1"), os.environ.get("MASTER_ADDR")
    if count == "1" or address is None or {"RONDO_STORE", "RONDO_PROCESS"} & os.environ.keys():
        return False
    if "LOCAL_WORLD_SIZE" in os.environ:
        return os.environ["LOCAL_WORLD_SIZE"] != count
    return address not in ("localhost", "::1") and not address.startswith("127.")


# Process 0 may be serving the store, so it is kept for as long as others could need it.
@functools.cache
def _connect_to_torchrun() -> tuple[Store, int, int]:
    import torch.distributed

    from rondo.torch._job import TorchStore

    store, rank, ranks = next(torch.distributed.rendezvous("env://"))
    return TorchStore(torch.distributed.PrefixStore("rondo.Runtime", store)), rank, ranks


def join_torchrun_hosts() -> tuple[Store, int, int] | None:
    """PyTorch's store, this process and their number, if `torchrun` spans several hosts.

    On one host the extension needs no store, and without PyTorch it says what to do.
    """
    return _connect_to_torchrun() if _spans_hosts() and importlib.util.find_spec("torch") else None
