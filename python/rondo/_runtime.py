"""The runtime: devices, the threads that they share, and what is made on them."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, ParamSpec, Self, TypeVar

from rondo import _arrays, _calls, _core, _jobs, _replicate, _store
from rondo._core import Device, Group, Replica
from rondo._errors import InvalidArgumentError, choose
from rondo._functions import Function
from rondo._values import Operand, Placement, Value, Variable

if TYPE_CHECKING:
    from rondo._arrays import ArrayLike, DTypeLike

P = ParamSpec("P")
T = TypeVar("T")

_open: weakref.WeakSet[Runtime] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A daemon thread or a cycle may keep a runtime past the interpreter's end."""
    _jobs.stop_all(None)
    for runtime in list(_open):
        runtime.close()


@dataclasses.dataclass(frozen=True)
class Profile:
    """Where a runtime's time and memory went."""

    tables: str
    # JSON in the Trace Event format, with `profiling="timeline"`.
    timeline: str


class Runtime(_core.Runtime):
    """Devices and their threads. It ends with `close`, its `with` block or its last reference.

    The options are those of `RuntimeOptions` in C++, with times in seconds. Under `mpirun` or
    `torchrun` it spans all the processes, unless `is_alone` is set. Processes that you start
    yourself each give the same `store` and `processes`, and their own `process`.
    """

    def __init__(
        self,
        cpus: int | None = None,
        *,
        devices: Group | Sequence[Device | str] | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
        stall_after: float | None = None,
        log_level: Literal["trace", "debug", "info", "warning", "error", "off"] = "warning",
        cards: Mapping[Device | str, int] | None = None,
        gpu_memory_limit: int | None = None,
        allows_tf32: bool = False,
        allows_relu_epilogue: bool = False,
        is_alone: bool = False,
        communicator: int | None = None,
        store: _store.Store | None = None,
        process: int | None = None,
        processes: int | None = None,
        secret: str | None = None,
        devices_per_process: Sequence[int] | None = None,
        peer_timeout: float | None = None,
        profiling: Literal["off", "summary", "timeline"] = "off",
        optimizes: bool = True,
    ) -> None:
        if len({store is None, process is None, processes is None}) > 1:
            raise InvalidArgumentError("give a runtime store, process and processes together")
        if store is None and communicator is None and not is_alone:
            store, process, processes = _store.join_torchrun_hosts() or (None, None, None)
        super().__init__(
            cpus=cpus,
            devices=devices if isinstance(devices, Group | None) else Group("all", devices),
            threads=threads,
            memory_limit=memory_limit,
            stall_after=stall_after,
            log_level=choose(_core.LogLevel, log_level, "log_level"),
            cards=list((cards or {}).items()),
            gpu_memory_limit=gpu_memory_limit,
            allows_tf32=allows_tf32,
            allows_relu_epilogue=allows_relu_epilogue,
            is_alone=is_alone,
            communicator=communicator,
            store=store,
            process=process,
            processes=processes,
            secret=secret,
            devices_per_process=devices_per_process,
            peer_timeout=peer_timeout,
            profiling=choose(_core.Profiling, profiling, "profiling"),
            optimizes=optimizes,
        )
        self._finish_start(store)

    def _finish_start(self, store: _store.Store | None) -> None:
        self._store = store
        self._job_counts: dict[str, Iterator[int]] = {}
        _open.add(self)

    def close(self) -> None:
        """Cancels what is pending, and ends the threads. Computed values can still be read."""
        _jobs.stop_all(self)
        super().close()
        self._store = None

    def shrink(self) -> Runtime:
        """A new runtime of the processes that are left, after some have died, frozen or ended.

        Each keeps its devices and their names; ranks and processes are numbered afresh. One thread
        of each process calls it within `peer_timeout` of the others, and it blocks. No call on this
        runtime can then cross processes, but its local values and variables can still be read.

        It raises `UnavailableError` in a process that is cut off in the minority, comes too late or
        has lost the store, and `UnimplementedError` under MPI.
        """
        smaller, store = Runtime.__new__(Runtime), self._store
        _core.Runtime.__init__(smaller, self, store)
        smaller._finish_start(store)
        return smaller

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _job_name(self) -> str:
        """A name that the matching job has in each of the other processes too."""
        thread = threading.current_thread().name
        return f"job {next(self._job_counts.setdefault(thread, itertools.count()))} of {thread}"

    def profile(self) -> Profile:
        """What `profiling` has recorded so far. Every process calls it, and process 0 gets it."""
        return Profile(*self._profile())

    def attach(self, rank: int, group: Group | None = None) -> Replica:
        """Lets this thread make the collective calls of one member of `group`, by default of all
        the devices."""
        return Replica(self, group or self.devices, rank)

    def replicate(self, body: Callable[[Replica], T], group: Group | None = None) -> list[T | None]:
        """Calls `body` for each member of `group`, each on a thread, and waits for all.

        It gives their results by rank, with None for a member in another process. What one raises
        fails the others' calls, and is raised here.
        """
        return _replicate.replicate(self, body, group or self.devices)

    def value(
        self,
        data: ArrayLike,
        *,
        on: Placement | None = None,
        dtype: DTypeLike = None,
        copy: bool | None = True,
    ) -> Value:
        """An array, a number or lists of numbers as the input of ops, by default on the first
        device. With `copy=False` or None it shares the array, which must then stay as it is."""
        return Value(self, _core.Value(self, _arrays.to_tensor(data, dtype, copy), on))

    def pack(self, components: Sequence[ArrayLike], group: Group | None = None) -> Value:
        """One value on `group` from an array or a value for each member. Shapes may differ."""
        members = group or self.devices
        if len(components) != len(members):
            raise InvalidArgumentError(
                f"{len(members)} members cannot pack {len(components)} parts"
            )
        values = [
            each if isinstance(each, Operand) else self.value(each, on=device)
            for each, device in zip(components, members, strict=True)
        ]
        return _calls.call_op("Pack", *values, on=members)[0]

    def variable(
        self,
        data: ArrayLike,
        *,
        on: Placement | None = None,
        dtype: DTypeLike = None,
        name: str = "variable",
        copies: Literal["undeclared", "replicated", "per_rank"] = "undeclared",
    ) -> Variable:
        """A variable that starts as a copy of `data`. On a group, each member has its own copy."""
        kind = choose(_core.VariableCopies, copies, "copies")
        start = _arrays.to_tensor(data, dtype)
        return Variable(self, _core.Variable(start, on or self.devices[0], name, kind))

    def function(self, body: Callable[P, T]) -> Function[P, T]:
        """Traces `body` at its first call, and replays that as one graph. It is a decorator.

        Arguments and results may be nested in tuples, lists and dicts. An argument that is neither
        a value nor an array is fixed in the trace, so each new one traces the body again.
        """
        return Function(self, body)

    @contextlib.contextmanager
    def parallel(self, group: Group | None = None) -> Iterator[None]:
        """Inside the `with` block, this thread's ops run on every member of `group`."""
        with contextlib.closing(_core.Scope(group or self.devices)):
            yield
