"""A call in flight, as PyTorch's `Work`, and the order among calls that share memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

import rondo
from rondo import _core
from rondo.torch._messages import reworded
from rondo.torch._patience import OPEN_FUTURES

# A step may start a call of Rondo's. The next step is taken when that has succeeded.
Step = Callable[[], "_core.Future[Any] | None"]

# How long a backward pass waits for a gradient's reduction, before it leaves that to a thread.
BRIEF_WAIT_SECONDS = 0.002
# A cancel needs an answer from the peers, and one of them may be frozen.
CANCEL_SECONDS = 0.2


class Use(NamedTuple):
    """The memory that a call reads or writes."""

    storage: int
    begin: int
    end: int
    is_written: bool

    @classmethod
    def of(cls, tensor: torch.Tensor, is_written: bool) -> "Use":
        if tensor.layout is not torch.strided or type(tensor) not in PLAIN_TENSORS:
            return cls(id(tensor), 0, 1, is_written)
        size = tensor.nbytes
        if size > 0 and not tensor.is_contiguous():
            last = sum(
                (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
            )
            # Views with gaps, such as two columns, may interleave and yet share nothing.
            if last + 1 != tensor.numel():
                size = tensor.element_size()
        begin = tensor.data_ptr()
        return cls(tensor.untyped_storage().data_ptr(), begin, begin + size, is_written)

    def clashes_with(self, other: "Use") -> bool:
        return (
            self.storage == other.storage
            and (self.is_written or other.is_written)
            and max(self.begin, other.begin) < min(self.end, other.end)
        )


# Other subclasses of Tensor may wrap their elements, and have none of their own.
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


class Work(dist.Work):  # type: ignore[misc]
    """Takes a call's steps in turn: on a thread that waits, or else in a callback."""

    def __init__(
        self, steps: deque[Step], outputs: list[torch.Tensor], job_ranks: Mapping[int, int]
    ) -> None:
        super().__init__()
        self._job_ranks = job_ranks
        self._steps = steps
        self._outputs = outputs
        self._lock = threading.RLock()
        self._error: Exception | None = None
        self._sender: int | None = None
        self._promise: Any = None
        self._torch_future: Any = None
        self._is_followed = False
        # The present step's. It is None once the call is over.
        self._future = steps.popleft()() if steps else None
        # A send or a receive is timed from the start of a wait, as Gloo's are.
        self.wait_limit: float | None = None
        self.is_receive = False
        self.owner: object = None
        self.uses: list[Use] = []

    def detach(self, owner: object) -> "Work":
        """Lets the call go on with nobody waiting for it, as one of a process group's."""
        self.owner = owner
        IN_FLIGHT.add(self)
        if self._steps:
            self._follow()
        return self

    def settle(self, seconds: float | None = None) -> bool:
        """Waits for the call's end, and raises no error of the call's."""
        while (future := self._future) is not None:
            if not future.wait(seconds):
                return False
            self._advance(future)
        return True

    def cancel(self) -> None:
        with self._lock:
            if self._future is not None:
                self._future.cancel()

    def needs_nothing_more(self) -> bool:
        """Whether the call is over. A failure stays unread, so Rondo logs it if nobody waits."""
        future = self._future
        return future is None or (not self._steps and future.done())

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout and timeout > timedelta() else None
        if not self.settle(seconds or self.wait_limit):
            if seconds is None:
                self.cancel()
            raise rondo.DeadlineExceededError(
                f"{_core.caller_site()}: the wait has timed out after "
                f"{seconds or self.wait_limit:g} s"
            )
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        return self.settle(0)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.settle(0) else None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        """The results are in place when `wait` returns, so no stream has to wait."""

    def block_current_stream(self) -> None:
        self.wait()

    def _source_rank(self) -> int:
        self.wait()
        if self._sender is None:
            raise rondo.FailedPreconditionError("only a receive from any source has a source rank")
        return self._sender

    source_rank = _source_rank

    def get_future(self) -> Any:
        # Rondo cannot see a wait on a future of PyTorch's, such as DDP makes at the end of a
        # backward pass. A wait of its own, just before that, obeys Ctrl-C and finds deadlocks. It
        # also raises the error itself, of which DDP would pass on only the text.
        is_in_backward = torch._C._current_graph_task_id() != -1
        if is_in_backward and (not self.settle(BRIEF_WAIT_SECONDS) or self._error is not None):
            torch.autograd.Variable._execution_engine.queue_callback(self.wait)
        with self._lock:
            if self._torch_future is not None:
                return self._torch_future
            promise = torch.futures.Future()
            if self._future is None and self._error is None:
                promise.set_result(self._outputs)
                return promise
            # Only a callback's exception fails a future in a way that PyTorch's C++ can see.
            self._torch_future = promise.then(lambda _: self.result())
            self._promise = promise
            if not is_in_backward:
                OPEN_FUTURES.add(self)
        self._follow()
        return self._torch_future

    def _follow(self) -> None:
        """Has callbacks take the remaining steps, and complete PyTorch's future."""
        with self._lock:
            if self._is_followed and self._future is not None:
                return
            self._is_followed = True
        self._go_on(None)

    def _go_on(self, _settled: object) -> None:
        self.settle(0)
        with self._lock:
            future, promise = self._future, None
            if future is None:
                promise, self._promise = self._promise, None
        if future is not None:
            future.add_done_callback(self._go_on)
        elif promise is not None:
            try:
                promise.set_result(None)
            finally:
                OPEN_FUTURES.discard(self)

    def _advance(self, settled: "_core.Future[Any]") -> None:
        with self._lock:
            if self._future is not settled:
                return
            following = None
            try:
                if isinstance(value := settled.result(), int):
                    self._sender = value
                while following is None and self._steps:
                    following = self._steps.popleft()()
            except Exception as error:
                self._error = (
                    reworded(error, self._job_ranks) if isinstance(error, rondo.Error) else error
                )
                self._steps.clear()
            self._future = following
        if following is None and self.owner is not None:
            IN_FLIGHT.remove(self)


class InFlight:
    """The calls that nobody has waited for yet, oldest first."""

    def __init__(self) -> None:
        self.works: dict[Work, None] = {}
        self.forget_all()
        os.register_at_fork(after_in_child=self.forget_all)

    def forget_all(self) -> None:
        self.works.clear()
        self._lock = threading.RLock()
        self._by_storage: dict[int, dict[Work, None]] = {}
        self._next_sweep = 0

    def add(self, work: Work) -> None:
        with self._lock:
            # Sweeping each time that their number has doubled costs a constant for each call.
            if len(self.works) >= self._next_sweep:
                for ended in [each for each in self.works if each.needs_nothing_more()]:
                    self.remove(ended)
                self._next_sweep = 2 * len(self.works)
            self.works[work] = None
            for use in work.uses:
                self._by_storage.setdefault(use.storage, {})[work] = None

    def remove(self, work: Work) -> None:
        with self._lock:
            self.works.pop(work, None)
            for storage in {use.storage for use in work.uses} & self._by_storage.keys():
                self._by_storage[storage].pop(work, None)
                if not self._by_storage[storage]:
                    del self._by_storage[storage]

    def wait_for_rivals(self, use: Use) -> None:
        """Waits for the calls that write what `use` touches, or read what it writes."""
        with self._lock:
            while self.works and (oldest := next(iter(self.works))).needs_nothing_more():
                self.remove(oldest)
            rivals = list(self._by_storage.get(use.storage, ()))
        for rival in rivals:
            if not rival.needs_nothing_more() and any(map(use.clashes_with, rival.uses)):
                rival.settle()

    def of(self, owner: object) -> list[Work]:
        """The calls of one process group, or with None, of all."""
        with self._lock:
            return [work for work in self.works if owner is None or work.owner is owner]

    def drain(self, owner: object = None, cancels: bool = False) -> None:
        """Ends calls. Nobody will read what a pending receive gets, so those are cancelled."""
        works = self.of(owner)
        for work in sorted(works, key=lambda work: work.is_receive):
            if cancels or work.is_receive:
                work.cancel()
                # This reads its failure, which would otherwise be logged.
                work.settle(CANCEL_SECONDS)
            elif not work.needs_nothing_more():
                work.settle(work.wait_limit)
            self.remove(work)


IN_FLIGHT = InFlight()
