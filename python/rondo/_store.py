"""How processes that no MPI launcher has started find each other."""

import abc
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
        """Waits until the key has been set, or gives None after `timeout` seconds."""


Store.register(_core.FolderStore)


def folder_store(folder: str | os.PathLike[str]) -> Store:
    """A store of files in a folder that every process sees. The folder is made if it is missing."""
    return cast(Store, _core.folder_store(folder))
