"""The runtimes behind process groups: each has one device and one replica in every process."""

import atexit
import multiprocessing.util
import os
import sys
import time
import weakref
from collections.abc import Sequence
from typing import Any, Self

import torch.distributed as dist

import rondo
from rondo import _core
from rondo.torch._messages import reworded
from rondo.torch._work import IN_FLIGHT

# A rank often waits this long for another that evaluates, or writes a checkpoint.
STALL_SECONDS = 60.0
# A short timeout is meant for collectives, and must not make a loaded host look frozen.
LEAST_PEER_SECONDS = 10.0
STORE_POLL_SECONDS = 0.002


class TorchStore(rondo.Store):
    """A store of torch.distributed's, as one through which a runtime finds its processes."""

    def __init__(self, store: Any) -> None:
        self._store = store

    def set(self, key: str, value: bytes) -> None:
        # This writes over a value that is empty too, so each gets a first byte.
        self._store.compare_set(key, b"", b"=" + value)

    def get(self, key: str, timeout: float) -> bytes | None:
        # PyTorch's own wait logs each timeout, and does not obey Ctrl-C.
        limit = time.monotonic() + timeout
        while not self._store.check([key]):
            if time.monotonic() >= limit:
                return None
            time.sleep(STORE_POLL_SECONDS)
        return bytes(self._store.get(key))[1:]


class Job:
    """A runtime that spans the processes which have `ranks` in PyTorch's default group."""

    def __init__(self, runtime: _core.Runtime, store: TorchStore, ranks: Sequence[int]) -> None:
        self._runtime = runtime
        self._store = store
        self._devices = dict(zip(ranks, runtime.devices, strict=True))
        # A device's index is its process's rank until a shrink, which changes only the rank.
        self.ranks = {device.index: rank for rank, device in self._devices.items()}
        self.replica = _core.Replica(runtime, runtime.devices, runtime.process)

    @classmethod
    def start(cls, store: TorchStore, ranks: Sequence[int], place: int, timeout: float) -> Self:
        """This process is at `place` among `ranks`."""
        runtime = _core.Runtime(
            devices=rondo.Group("all", [rondo.cpu(rank) for rank in ranks]),
            threads=1,
            stall_after=STALL_SECONDS,
            peer_timeout=max(timeout, LEAST_PEER_SECONDS),
            store=store,
            process=place,
            processes=len(ranks),
        )
        return cls(runtime, store, ranks)

    def has(self, ranks: Sequence[int]) -> bool:
        return set(ranks) <= self._devices.keys()

    def group_of(self, name: str, ranks: Sequence[int]) -> rondo.Group:
        return rondo.Group(name, [self._devices[rank] for rank in ranks])

    def shrink(self) -> tuple["Job", list[int]]:
        """A job of the processes that are left, with ranks from 0, and the rank that each had."""
        try:
            runtime = _core.Runtime(self._runtime, self._store)
        except rondo.Error as error:
            raise reworded(error, self.ranks) from None
        old_ranks = [self.ranks[device.index] for device in runtime.devices]
        return Job(runtime, self._store, range(len(old_ranks))), old_ranks

    def close(self) -> None:
        self.replica.close()
        self._runtime.close()


class Jobs:
    """The jobs of this process, which last as long as PyTorch's default group.

    A subgroup shares the first job that has all its ranks, so that waits across groups can be
    followed. Every member finds the same one, since none is closed earlier than the others.
    """

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._process = os.getpid()
        # The default group, if another backend serves it.
        self._foreign_world: weakref.ref[Any] | None = None
        # What a shrink has made ready for the next default group.
        self.next_world: Job | None = None

    def for_world(self, store: Any, size: int, rank: int, timeout: float) -> Job:
        self.close()
        ready, self.next_world = self.next_world, None
        return self._add(ready or Job.start(TorchStore(store), range(size), rank, timeout))

    def shrink_world(self) -> tuple[Job, list[int]]:
        return self._jobs[0].shrink()

    def for_subgroup(self, store: Any, ranks: Sequence[int], place: int, timeout: float) -> Job:
        if self._foreign_world is not None and self._foreign_world() is not dist.group.WORLD:
            self.close()
        self._disown_if_forked()
        if not self._jobs:
            self._foreign_world = weakref.ref(dist.group.WORLD)
        shared = next((job for job in self._jobs if job.has(ranks)), None)
        return shared or self._add(Job.start(TorchStore(store), ranks, place, timeout))

    def close(self) -> None:
        """Ends every job, once its calls in flight are over. After an exception, at once."""
        self._disown_if_forked()
        jobs, self._jobs, self._foreign_world = self._jobs, [], None
        try:
            IN_FLIGHT.drain(cancels=is_unwinding())
        finally:
            for job in reversed(jobs):
                job.close()

    def _disown_if_forked(self) -> None:
        if self._process != os.getpid():
            self._jobs, self._process = [], os.getpid()

    def _add(self, job: Job) -> Job:
        self._jobs.append(job)
        # A child of `multiprocessing` that was forked ends without running `atexit`'s functions.
        multiprocessing.util.Finalize(None, self.close, exitpriority=0)
        return job


def is_unwinding() -> bool:
    """Whether an exception is being handled, or has ended the program. `sys.exit(0)` is none."""
    error = sys.exception()
    is_clean = error is None or (isinstance(error, SystemExit) and error.code in (None, 0))
    return not is_clean or hasattr(sys, "last_value")


JOBS = Jobs()
atexit.register(JOBS.close)
