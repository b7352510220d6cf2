"""Lays one call of PyTorch's out as steps on contiguous memory of the host's."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack

import rondo
from rondo import _core
from rondo.torch._patience import deadlock_after
from rondo.torch._work import IN_FLIGHT, PLAIN_TENSORS, Step, Use, Work

# All the collectives of a group share it, so the n-th meets the n-th whatever they are.
KEY = "collective"
MOST_AXES = 16

NATIVE_DTYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.bool: "bool",
}


def dtype_name(dtype: torch.dtype) -> str:
    return NATIVE_DTYPES.get(dtype) or str(dtype).removeprefix("torch.")


def type_name(tensor: torch.Tensor) -> str:
    """As `f32[2,3]`. A scalar counts as `[1]`: PyTorch's own code gives one for the other."""
    return f"{dtype_name(tensor.dtype)}[{','.join(map(str, tensor.shape or [1]))}]"


def type_names(tensors: Iterable[torch.Tensor]) -> str:
    runs = ((name, len(list(alike))) for name, alike in groupby(map(type_name, tensors)))
    return ", ".join(name if length == 1 else f"{length} x {name}" for name, length in runs)


def is_native(tensor: torch.Tensor) -> bool:
    """Whether Rondo has the tensor's type, and so compares that by itself."""
    return tensor.dtype in NATIVE_DTYPES and tensor.ndim <= MOST_AXES


def is_in_reach(tensor: torch.Tensor) -> bool:
    """Whether Rondo can work on the tensor's own memory."""
    return (
        type(tensor) in PLAIN_TENSORS
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not tensor.is_neg()
        and not tensor.is_conj()
    )


def flat(contiguous: torch.Tensor) -> torch.Tensor:
    return contiguous.detach().as_strided((contiguous.numel(),), (1,))


def as_bytes(contiguous: torch.Tensor) -> torch.Tensor:
    return flat(contiguous).view(torch.uint8)


def on_host(like: torch.Tensor | Sequence[int], dtype: torch.dtype | None = None) -> torch.Tensor:
    """A new tensor, whatever PyTorch's default device is."""
    if isinstance(like, torch.Tensor):
        like, dtype = like.shape, dtype or like.dtype
    return torch.empty(like, dtype=dtype, device="cpu")


@dataclass(eq=False)
class Members:
    """A process group, as this process takes part in it."""

    replica: _core.Replica
    job_ranks: Mapping[int, int]
    group: rondo.Group
    # In the default group, by rank in this one.
    global_ranks: list[int]
    rank: int
    timeout: float
    numbers: "count[int]" = field(default_factory=count)


class Call:
    """Nothing is sent until `start`, so a bad argument that is found before can be told to all."""

    def __init__(self, members: Members, key: str, timeout: float | None) -> None:
        self.members = members
        self.rank = members.rank
        self.size = len(members.global_ranks)
        self.site = _core.caller_site()
        # What the ranks must agree on, beyond what Rondo compares.
        self.description = ""
        self.outputs: list[torch.Tensor] = []
        self._key = key
        self._timeout = timeout
        self._has_own_key = False
        self._steps: deque[Step] = deque()
        self._endings: list[Step] = []
        self._uses: list[Use] = []

    def claim(self, tensor: torch.Tensor, is_written: bool) -> Use:
        """Waits for earlier calls on the same memory, and makes later ones wait for this."""
        use = Use.of(tensor, is_written)
        if IN_FLIGHT.works:
            IN_FLIGHT.wait_for_rivals(use)
        self._uses.append(use)
        if is_written:
            self.outputs.append(tensor)
        return use

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor, or a copy on the host, which follows the work on the current stream."""
        _require_dense(tensor)
        self.claim(tensor, is_written=False)
        return tensor.detach() if is_in_reach(tensor) else on_host(tensor).copy_(tensor.detach())

    def write(self, tensor: torch.Tensor, may_be_input: bool = False) -> torch.Tensor:
        """The tensor, or room on the host from which it is filled at the call's end."""
        _require_dense(tensor)
        use = self.claim(tensor, is_written=True)
        is_apart = may_be_input or not any(
            not other.is_written and use.clashes_with(other) for other in self._uses
        )
        if is_apart and is_in_reach(tensor):
            return tensor.detach()
        room = on_host(tensor)
        self.fill_at_end(tensor, lambda: room)
        return room

    def write_pieces(self, tensors: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        """Room on the host for the tensors, one after the other."""
        room = on_host([sum(tensor.numel() for tensor in tensors)], dtype)
        pieces = room.split([tensor.numel() for tensor in tensors]) if tensors else ()
        for tensor, piece in zip(tensors, pieces, strict=True):
            _require_dense(tensor)
            self.claim(tensor, is_written=True)
            self.fill_at_end(tensor, piece.view(tensor.shape).detach)
        return room

    def read_pieces(self, tensors: Sequence[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        """A copy of the tensors on the host, one after the other."""
        pieces = [as_bytes(self.read(tensor)) for tensor in tensors]
        return torch.cat(pieces).view(dtype) if pieces else on_host([0], dtype)

    def fill_at_end(self, tensor: torch.Tensor, source: Callable[[], torch.Tensor]) -> None:
        """Has `source()` copied into the tensor after the last step. The latest comes first."""
        # Work that was queued before the call may still use the tensor. The copy blocks until it
        # is done, so no stream has to wait for it afterwards.
        stream = (
            contextlib.nullcontext()
            if tensor.is_cpu
            else torch.accelerator.current_stream(tensor.device)
        )

        def fill() -> None:
            value = source()
            if tensor.is_sparse:
                with stream, torch.inference_mode(tensor.is_inference()), torch.no_grad():
                    tensor.copy_(value.to(tensor.device))
                return
            # As with other backends, autograd does not see the change.
            with stream, torch.inference_mode(tensor.is_inference()):
                tensor.data.copy_(value)

        self._endings.append(fill)

    def step(self, method: Callable[..., "_core.Future[Any]"], *arguments: object) -> None:
        """Adds a call of a method of `Replica`, given what follows its key."""
        if self._steps and not self._has_own_key:
            self.agree_on_key()
        self._steps.append(lambda: self.launch(method, *arguments))

    def agree_on_key(self) -> None:
        """Puts first an exchange that gives the call's steps a key of their own."""
        greatest = on_host([1], torch.int64).fill_(next(self.members.numbers))
        steps, self._steps = self._steps, deque()
        self.step(_core.Replica.all_reduce, greatest, "max")
        self.take_key(lambda: int(greatest))
        self._steps.extend(steps)

    def take_key(self, greatest: Callable[[], int]) -> None:
        """Ranks take later steps at times of their own, so those need a key of their own.

        It has the greatest of the ranks' next `numbers`. One's own would not do: a call that
        has ended in a deadlock was counted only by the ranks that made it.
        """

        def take() -> None:
            self._key = f"{KEY} {greatest()}"

        self._has_own_key = True
        self.then(take)

    def then(self, step: Step) -> None:
        """Adds a step that depends on what the earlier ones have brought."""
        self._steps.append(step)

    def launch(
        self, method: Callable[..., "_core.Future[Any]"], *arguments: object
    ) -> "_core.Future[Any]":
        """Calls a method of `Replica` at once. A step of `then`'s needs `agree_on_key` for it."""
        return method(
            self.members.replica,
            self._key,
            *map(_shared, arguments),
            group=self.members.group,
            timeout=self._timeout,
            site=self.site,
            description=self.description,
            deadlock_after=deadlock_after(),
        )

    def refuse(self, name: str, problem: Exception) -> None:
        """Replaces the steps by a call that the other ranks' calls differ from."""
        self._steps.clear()
        self._endings.clear()
        self.description = f"{name} with a bad argument: {problem}"
        self.step(_core.Replica.barrier)

        def fail_anyway() -> None:
            rank = self.members.global_ranks[self.rank]
            raise rondo.InvalidArgumentError(
                f'rank {rank} ({self.site}) calls "{self.description}"'
            )

        self.then(fail_anyway)

    def start(self) -> Work:
        # The steps refer to this call, so it lets go of them: a cycle would keep tensors alive.
        steps, self._steps = self._steps, deque()
        steps.extend(reversed(self._endings))
        self._endings = []
        work = Work(steps, self.outputs, self.members.job_ranks)
        work.uses = self._uses
        return work


def _shared(argument: object) -> object:
    if isinstance(argument, tuple):
        return tuple(map(_shared, argument))
    return to_dlpack(argument) if isinstance(argument, torch.Tensor) else argument


def _require_dense(tensor: torch.Tensor) -> None:
    if tensor.layout is not torch.strided:
        raise ValueError(f"it takes no tensor of layout {tensor.layout}")
