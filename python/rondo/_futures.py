"""The threads that run futures' callbacks, and `await`. Rondo's own threads never take the GIL."""

import contextlib
import os
import sys
import threading
from typing import TypeVar

from rondo import _core

T = TypeVar("T")


class _CallbackThreads:
    """One thread is always idle, so that a callback may wait for what another callback does."""

    MOST_IDLE = 4

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle = 0

    def keep_one_idle(self, taken: int = 0) -> None:
        with self._lock:
            self._idle -= taken
            if self._idle == 0:
                threading.Thread(target=self._serve, name="rondo callbacks", daemon=True).start()
                self._idle = 1

    def _serve(self) -> None:
        while True:
            self._run_one()
            with self._lock:
                if self._idle == self.MOST_IDLE:
                    return
                self._idle += 1

    def _run_one(self) -> None:
        callback, future = _core._next_callback()
        # An interpreter that is ending starts no more threads.
        with contextlib.suppress(RuntimeError):
            self.keep_one_idle(taken=1)
        try:
            callback(future)
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)


_threads = _CallbackThreads()


def _forget_threads() -> None:
    global _threads
    _threads = _CallbackThreads()


os.register_at_fork(after_in_child=_forget_threads)


def expect_callback() -> None:
    """Called by the extension for each callback that it will queue."""
    _threads.keep_one_idle()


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
