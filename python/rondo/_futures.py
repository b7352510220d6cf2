"""The threads that run futures' callbacks, and `await`. Rondo's own threads never take the GIL."""

import contextlib
import os
import threading
from typing import TypeVar

from rondo import _core

T = TypeVar("T")

# Held from the start of the first thread, in this process.
_is_served = threading.Lock()


def _start_thread() -> None:
    threading.Thread(target=_serve, name="rondo callback", daemon=True).start()


def _serve() -> None:
    """Runs one callback, after starting a thread for the next.

    So a callback may wait for what another does. And no idle thread that has made a collective
    call lives on, which would keep Rondo from telling that a member is blocked.
    """
    callback, future = _core._next_callback()
    # An interpreter that is ending starts no more threads.
    with contextlib.suppress(RuntimeError):
        _start_thread()
    callback(future)


def _forget_threads() -> None:
    global _is_served
    _is_served = threading.Lock()


os.register_at_fork(after_in_child=_forget_threads)


def expect_callback() -> None:
    """Called by the extension for each callback that it will queue."""
    if _is_served.acquire(blocking=False):
        _start_thread()


async def awaited(future: "_core.Future[T]") -> T:
    """The future's result. Cancelling the task that awaits it cancels the work."""
    # Only a program that runs an event loop should pay for this import.
    import asyncio

    loop, settled = asyncio.get_running_loop(), asyncio.Event()

    def wake(_: object) -> None:
        # The loop may have been closed meanwhile.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(settled.set)

    future.add_done_callback(wake)
    try:
        await settled.wait()
    except asyncio.CancelledError:
        future.cancel()
        raise
    return future.result()
