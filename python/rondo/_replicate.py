"""One Python body for each member of a group. Rondo's fibers would share a thread's interpreter
state, so each body gets a thread."""

import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

from rondo import _core
from rondo._core import Group, Replica
from rondo._errors import Error

T = TypeVar("T")

# Every member has a thread that is running its body, so none is yet to come.
_DEADLOCK_AFTER = 0.25


def replicate(runtime: _core.Runtime, body: Callable[[Replica], T], group: Group) -> list[T | None]:
    results: list[T | None] = [None] * len(group)
    failures: list[BaseException] = []
    ended = threading.Semaphore(0)

    def run(replica: Replica) -> None:
        try:
            results[replica.rank] = body(replica)
            # A peer that still waits for this member is then in a deadlock, which Rondo names.
            replica.barrier("the end of replicate").result()
        except BaseException as error:
            failures.append(error)
            # A Ctrl-C may have come as this thread started, so that nobody waits for it.
            with contextlib.suppress(Error):
                replica.abort(error)
        finally:
            ended.release()

    with contextlib.ExitStack() as stack:
        replicas = [
            Replica(runtime, group, rank, deadlock_after=_DEADLOCK_AFTER)
            for rank, device in enumerate(group)
            if runtime.process_of(device) == runtime.process
        ]
        for replica in replicas:
            stack.callback(replica.close)
        threads = []
        try:
            for replica in replicas:
                thread = threading.Thread(target=run, args=(replica,), name=str(replica.device))
                threads.append(thread)
                thread.start()
            # An interrupted `join` may take a thread for ended.
            for _ in threads:
                ended.acquire()
        except BaseException as error:
            for replica in replicas:
                with contextlib.suppress(Error):
                    replica.abort(error)
            raise
        finally:
            for thread in threads:
                if thread.is_alive():
                    thread.join()
    if failures:
        raise failures[0]
    return results
