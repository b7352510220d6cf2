"""The process group: PyTorch's methods, in each of the forms that its versions call."""

import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.dlpack import to_dlpack

import rondo
from rondo import _core
from rondo.torch import _moves, _reductions
from rondo.torch._call import (
    KEY,
    MOST_AXES,
    NATIVE_DTYPES,
    Call,
    Members,
    is_in_reach,
)
from rondo.torch._job import JOBS, is_unwinding
from rondo.torch._messages import reworded
from rondo.torch._patience import deadlock_after
from rondo.torch._work import IN_FLIGHT, Use, Work

Tensors = Sequence[torch.Tensor]

# A call's site is the user's line, beyond PyTorch's own code and the decorators that it uses.
for _folder in (Path(torch.__file__).parent, Path(__file__).parent):
    _core.hide_from_sites(f"{_folder}{os.sep}")
for _name in ("contextlib", "typing_extensions", "warnings", "_py_warnings"):
    if _file := getattr(sys.modules.get(_name), "__file__", None):
        _core.hide_from_sites(_file)

# What a blocking call gives, since its caller only waits for that.
_ENDED = Work(deque(), [], {})


@functools.cache
def _plain_reduction(kind: int, dtype: torch.dtype) -> tuple[str, str] | None:
    """Rondo's name for it and the call's description, if Rondo needs no help with it."""
    name = _reductions.OP_NAMES.get(kind, "")
    plain = ("SUM", "PRODUCT", "MIN", "MAX")
    further = ("AVG",) if dtype.is_floating_point else ("BAND", "BOR", "BXOR")
    if dtype not in NATIVE_DTYPES or name not in plain + further:
        return None
    return _reductions.RONDO_REDUCTIONS[name], _reductions.all_reduce_description(name)


def _one(items: Any) -> Any:
    """PyTorch gives lists of one, a relic of processes with several cards."""
    if isinstance(items, torch.Tensor):
        return items
    if len(items) != 1:
        raise ValueError(f"it takes one tensor for each rank, not {len(items)}")
    return items[0]


def _inner(lists: Any) -> Any:
    """A list of tensors, which PyTorch may have put in a list of one."""
    return lists if len(lists) == 0 or isinstance(lists[0], torch.Tensor) else _one(lists)


def _op(opts: Any, op: Any) -> Any:
    """From PyTorch's options, or what the short form of a method has in their place."""
    if op is not None:
        return op
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _root(opts: Any, root: int | None) -> int:
    return root if root is not None else int(getattr(opts, "rootRank", opts or 0))


class Calls:
    """The methods that a process group and a backend of PyTorch's have in common."""

    def __init__(self, members: Members, is_world: bool) -> None:
        self._members = members
        self._is_world = is_world

    def _run(
        self, name: str, opts: Any, timeout: timedelta | None, plan: Callable[[Call], None]
    ) -> Work:
        timeout = timeout or getattr(opts, "timeout", opts if isinstance(opts, timedelta) else None)
        seconds = timeout.total_seconds() if timeout else 0
        call = Call(self._members, KEY, seconds if seconds > 0 else self._members.timeout)
        blocks = not getattr(opts, "asyncOp", True)
        try:
            plan(call)
        except Exception as problem:
            call.refuse(name, problem)
            blocks = True
        work = call.start()
        if not blocks:
            return work.detach(self._members)
        try:
            work.wait()
        except KeyboardInterrupt:
            work.cancel()
            raise
        return work

    def _transfer(self, name: str, tag: int, plan: Callable[[Call], None]) -> Work:
        call = Call(self._members, f"tag {tag} of group {self._members.group.name}", None)
        try:
            plan(call)
        except ValueError as problem:
            message = f"{call.site}: {name} has a bad argument: {problem}"
            raise rondo.InvalidArgumentError(message) from None
        work = call.start()
        work.wait_limit, work.is_receive = self._members.timeout, name == "recv"
        return work.detach(self._members)

    def allreduce(
        self, tensors: Any, opts: Any = None, timeout: Any = None, op: Any = None
    ) -> Work:
        # The blocking all-reduce of a plain tensor is the call whose microseconds count.
        if type(opts) is dist.AllreduceOptions and not opts.asyncOp and len(tensors) == 1:
            tensor = tensors[0]
            plain = _plain_reduction(opts.reduceOp.op.value, tensor.dtype)
            if plain is not None and is_in_reach(tensor) and (axes := tensor.ndim) <= MOST_AXES:
                if IN_FLIGHT.works:
                    IN_FLIGHT.wait_for_rivals(Use.of(tensor, is_written=True))
                members = self._members
                future = members.replica.all_reduce(
                    KEY,
                    to_dlpack(tensor if axes else tensor.view(1)),
                    plain[0],
                    group=members.group,
                    timeout=members.timeout,
                    description=plain[1],
                    deadlock_after=deadlock_after(),
                )
                try:
                    future.result()
                except rondo.Error as error:
                    raise reworded(error, members.job_ranks) from None
                except KeyboardInterrupt:
                    future.cancel()
                    raise
                return _ENDED
        return self._run(
            "all_reduce",
            opts,
            timeout,
            lambda call: _reductions.all_reduce(call, _one(tensors), _op(opts, op)),
        )

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        return self._run(
            "all_reduce_coalesced",
            opts,
            None,
            lambda call: _reductions.all_reduce_coalesced(call, tensors, _op(opts, None)),
        )

    def reduce(
        self,
        tensors: Any,
        opts: Any = None,
        op: Any = None,
        timeout: Any = None,
        root: int | None = None,
    ) -> Work:
        chosen = _op(opts if hasattr(opts, "reduceOp") else None, op)
        return self._run(
            "reduce",
            opts,
            timeout,
            lambda call: _reductions.reduce(call, _one(tensors), _root(opts, root), chosen),
        )

    def reduce_scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, timeout: Any = None, op: Any = None
    ) -> Work:
        return self._run(
            "reduce_scatter",
            opts,
            timeout,
            lambda call: _reductions.reduce_scatter(
                call, _one(outputs), _inner(inputs), _op(opts, op)
            ),
        )

    def reduce_scatter_single(
        self, output: torch.Tensor, tensor: torch.Tensor, opts: Any = None
    ) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            "reduce_scatter_tensor",
            opts,
            None,
            lambda call: _reductions.reduce_scatter_single(call, outputs, inputs, _op(opts, None)),
        )

    def broadcast(
        self, tensors: Any, opts: Any = None, timeout: Any = None, root: int | None = None
    ) -> Work:
        return self._run(
            "broadcast",
            opts,
            timeout,
            lambda call: _moves.broadcast(call, _one(tensors), _root(opts, root)),
        )

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None, timeout: Any = None) -> Work:
        return self._run(
            "all_gather",
            opts,
            timeout,
            lambda call: _moves.all_gather(call, [_inner(outputs)], [_one(inputs)]),
        )

    def allgather_coalesced(
        self, outputs_by_rank: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            "all_gather_coalesced",
            opts,
            None,
            lambda call: _moves.all_gather(call, list(zip(*outputs_by_rank, strict=True)), inputs),
        )

    def all_gather_single(
        self, output: torch.Tensor, tensor: torch.Tensor, opts: Any = None
    ) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        return self._run(
            "all_gather_into_tensor",
            opts,
            None,
            lambda call: _moves.all_gather_single(call, outputs, inputs),
        )

    def gather(
        self,
        outputs: Any,
        inputs: Any,
        opts: Any = None,
        timeout: Any = None,
        root: int | None = None,
    ) -> Work:
        return self._run(
            "gather",
            opts,
            timeout,
            lambda call: _moves.gather(call, _inner(outputs), _one(inputs), _root(opts, root)),
        )

    def gather_single(self, output: torch.Tensor, tensor: torch.Tensor, opts: Any = None) -> Work:
        return self._run(
            "gather_single",
            opts,
            None,
            lambda call: _moves.gather_single(call, output, tensor, _root(opts, None)),
        )

    def scatter(
        self,
        outputs: Any,
        inputs: Any,
        opts: Any = None,
        timeout: Any = None,
        root: int | None = None,
    ) -> Work:
        return self._run(
            "scatter",
            opts,
            timeout,
            lambda call: _moves.scatter(call, _one(outputs), _inner(inputs), _root(opts, root)),
        )

    def alltoall(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None, timeout: Any = None
    ) -> Work:
        return self._run(
            "all_to_all", opts, timeout, lambda call: _moves.all_to_all(call, outputs, inputs)
        )

    def all_to_all_single(
        self,
        output: torch.Tensor,
        tensor: torch.Tensor,
        output_splits: Sequence[int],
        input_splits: Sequence[int],
        opts: Any = None,
        timeout: Any = None,
    ) -> Work:
        return self._run(
            "all_to_all_single",
            opts,
            timeout,
            lambda call: _moves.all_to_all_single(
                call, output, tensor, output_splits, input_splits
            ),
        )

    # The names in earlier versions.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None, timeout: timedelta | None = None) -> Work:
        # As with Gloo, the group's earlier collectives are over when a barrier is.
        earlier = [work for work in IN_FLIGHT.of(self._members) if work.wait_limit is None]
        return self._run("barrier", opts, timeout, lambda call: _moves.barrier(call, earlier))

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """`timeout` may be PyTorch's options. Any barrier's error names all the missing ranks."""
        self.barrier(timeout).wait()

    def send(self, tensors: Tensors, peer: int, tag: int) -> Work:
        return self._transfer("send", tag, lambda call: _moves.send(call, _one(tensors), peer))

    def recv(self, tensors: Tensors, peer: int | None, tag: int) -> Work:
        return self._transfer("recv", tag, lambda call: _moves.receive(call, _one(tensors), peer))

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def shutdown(self) -> None:
        if self._is_world:
            JOBS.close()
        else:
            IN_FLIGHT.drain(self._members, cancels=is_unwinding())

    def abort(self) -> None:
        IN_FLIGHT.drain(self._members, cancels=True)

    def set_timeout(self, timeout: timedelta) -> None:
        self._members.timeout = timeout.total_seconds()

    def getBackendName(self) -> str:
        return "rondo"


class ProcessGroup(Calls, dist.ProcessGroup):  # type: ignore[misc]
    """A whole group. Its calls skip PyTorch's dispatcher, which would double their cost."""

    # PyTorch asks these of what `_get_backend` gives.
    supports_coalescing = supports_splitting = supports_time_estimate = False

    def __init__(self, store: Any, members: Members, is_world: bool) -> None:
        dist.ProcessGroup.__init__(self, members.rank, len(members.global_ranks))
        Calls.__init__(self, members, is_world)
        self._store = store
        self._name = self._description = ""
        self._before_coalescing: set[Work] = set()

    def get_group_store(self) -> Any:
        return self._store

    # PyTorch's own group keeps the rest in a backend of C++, which this one lacks.

    def _get_backend(self, _device: torch.device) -> "ProcessGroup":
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        # If a new group has devices, PyTorch hooks its flight recorder into their backend of C++.
        is_new = self not in dist.distributed_c10d._world.pg_map
        return [] if is_new else [torch.device("cpu"), torch.device("cuda")]

    def _start_coalescing(self, _device: torch.device) -> None:
        """Calls start as they are made, and the end waits for them."""
        self._before_coalescing = set(IN_FLIGHT.of(self._members))

    def _end_coalescing(self, _device: torch.device) -> Work:
        earlier, self._before_coalescing = self._before_coalescing, set()
        for work in set(IN_FLIGHT.of(self._members)) - earlier:
            work.wait()
        return _ENDED

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def _backend_class() -> Any:
    """Rondo as one backend of PyTorch's own group, which newer versions allow in Python."""
    base = torch._C._distributed_c10d.Backend

    def __init__(self: Any, members: Members, is_world: bool) -> None:
        base.__init__(self, members.rank, len(members.global_ranks))
        Calls.__init__(self, members, is_world)

    try:
        base(0, 1)
    except TypeError:
        raise rondo.UnimplementedError(
            f"PyTorch {torch.__version__} cannot put a backend that is written in Python beside "
            'another in one group; use "rondo" alone, and new_group(backend=...) for the other'
        ) from None
    return type("Backend", (Calls, base), {"__init__": __init__})


def create_group(options: Any, is_mixed: bool) -> Calls:
    """`is_mixed` says that another backend serves some of the group's devices."""
    backend_class = _backend_class() if is_mixed else None
    timeout, rank = options.timeout.total_seconds(), options.group_rank
    is_world = not options.global_ranks_in_group
    ranks = list(options.global_ranks_in_group or range(options.group_size))
    try:
        if is_world:
            job = JOBS.for_world(options.store, len(ranks), rank, timeout)
        else:
            job = JOBS.for_subgroup(options.store, ranks, rank, timeout)
    except rondo.Error as error:
        raise reworded(error, {each: each for each in ranks}) from None
    group = job.group_of("world" if is_world else options.group_id, ranks)
    members = Members(job.replica, job.ranks, group, ranks, rank, timeout)
    if backend_class is None:
        return ProcessGroup(options.store, members, is_world)
    backend: Calls = backend_class(members, is_world)
    return backend
