"""The threads that run futures' callbacks, and `await`. Rondo's own threads never take the GIL."""

import atexit
import contextlib
import os
import sys
import threading
from typing import TypeVar

from rondo import _core

T = TypeVar("T")

# How long an exit waits for the callbacks that are still to run.
EXIT_SECONDS = 5


class _Callbacks:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._unfinished = 0
        self._is_served = False

    def expect(self) -> None:
        with self._changed:
            if not self._is_served:
                self._start_thread()
            self._is_served = True
            self._unfinished += 1

    def wait_for_all(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._unfinished == 0, EXIT_SECONDS)

    def _start_thread(self) -> None:
        threading.Thread(target=self._serve, name="rondo callback", daemon=True).start()

    def _serve(self) -> None:
        """Runs one callback, after starting a thread for the next.

        So a callback may wait for what another does. And no idle thread that has made a collective
        call lives on, which would keep Rondo from telling that a member is blocked.
        """
        has_successor = False
        while not has_successor:
            callback, future = _core._next_callback()
            # An interpreter that is ending starts no more threads.
            with contextlib.suppress(RuntimeError):
                self._start_thread()
                has_successor = True
            try:
                callback(future)
            except Exception as error:
                sys.excepthook(type(error), error, error.__traceback__)
            finally:
                del callback, future
                with self._changed:
                    self._unfinished -= 1
                    self._changed.notify_all()


_callbacks = _Callbacks()


def _forget_callbacks() -> None:
    global _callbacks
    _callbacks = _Callbacks()


os.register_at_fork(after_in_child=_forget_callbacks)
# A daemon thread that is inside another library's C++ as the interpreter ends may abort the
# process. This is registered first, so it runs after the runtimes have been closed.
atexit.register(lambda: _callbacks.wait_for_all())


def expect_callback() -> None:
    """Called by the extension for each callback that it will queue."""
    _callbacks.expect()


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
