"""The collectives that combine tensors, for every dtype and `ReduceOp`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed import ReduceOp

from rondo._core import Replica
from rondo.torch._call import (
    NATIVE_DTYPES,
    Call,
    as_bytes,
    dtype_name,
    flat,
    is_native,
    on_host,
    type_name,
    type_names,
)
from rondo.torch._checks import require_count, require_fit, root_name

RONDO_REDUCTIONS = {
    "SUM": "sum",
    "AVG": "mean",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "bit_and",
    "BOR": "bit_or",
    "BXOR": "bit_xor",
    "PREMUL_SUM": "sum",
}
OP_NAMES = {int(getattr(ReduceOp.RedOpType, name)): name for name in RONDO_REDUCTIONS}


def op_name(op: Any) -> str:
    """For a `ReduceOp`, or one of its constants."""
    kind = int(getattr(op, "op", op))
    if kind not in OP_NAMES:
        raise ValueError(f"there is no reduction {op}")
    return OP_NAMES[kind]


class Reduction:
    """How elements of one dtype are combined: as which dtype, and with what before and after."""

    def __init__(self, call: Call, op: Any, dtype: torch.dtype) -> None:
        self._call = call
        self.name = op_name(op)
        is_whole = not (dtype.is_floating_point or dtype.is_complex)
        if (
            (dtype.is_complex and self.name not in ("SUM", "AVG", "PREMUL_SUM"))
            or (not is_whole and self.name in ("BAND", "BOR", "BXOR"))
            or (dtype is torch.bool and self.name == "AVG")
            or (is_whole and (self.name == "PREMUL_SUM" or dtype not in NATIVE_DTYPES))
        ):
            raise ValueError(f"there is no {self.name} of {dtype_name(dtype)}")
        self._factor = op.__getstate__()[1] if self.name == "PREMUL_SUM" else None
        self._divides = is_whole and self.name == "AVG"
        self._dtype = self._carrier = dtype
        if self._divides:
            self._carrier = torch.int64
        elif dtype.is_floating_point and dtype not in NATIVE_DTYPES:
            self._carrier = torch.float32
        self.reduce = "sum" if self._divides else RONDO_REDUCTIONS[self.name]

    def terms(self, host: torch.Tensor) -> torch.Tensor:
        """What Rondo combines."""
        wide = host.to(self._carrier)
        if isinstance(self._factor, torch.Tensor):
            return _real(wide * self._factor.detach().reshape(()).to("cpu", wide.dtype))
        return _real(wide if self._factor is None else wide * self._factor)

    def results(self, host: torch.Tensor) -> torch.Tensor:
        """Where Rondo puts what `host` is to get."""
        if self._carrier is self._dtype and not self._divides:
            return _real(host)
        wide = on_host(host, self._carrier)
        self._call.fill_at_end(host, lambda: self._quotient(wide) if self._divides else wide)
        return _real(wide)

    def in_place(self, tensor: torch.Tensor) -> torch.Tensor:
        terms = self.terms(self._call.read(tensor))
        results = self.results(self._call.write(tensor, may_be_input=True))
        return results if results.data_ptr() == terms.data_ptr() else results.copy_(terms)

    def _quotient(self, total: torch.Tensor) -> torch.Tensor:
        ranks = self._call.size
        if self._dtype is not torch.uint64:
            return total.div(ranks, rounding_mode="trunc")
        # PyTorch cannot divide unsigned numbers of this width.
        return torch.from_numpy(flat(total).numpy().view("uint64") // ranks).view(total.shape)


def _real(host: torch.Tensor) -> torch.Tensor:
    if host.is_complex():
        return flat(torch.view_as_real(host))
    return host if is_native(host) and host.ndim > 0 else flat(host)


def all_reduce_description(name: str) -> str:
    """For a tensor whose type Rondo compares by itself."""
    return f"all_reduce with {name}"


def all_reduce(call: Call, tensor: torch.Tensor, op: Any) -> None:
    if tensor.is_sparse:
        _sparse_all_reduce(call, tensor, op)
        return
    reduction = Reduction(call, op, tensor.dtype)
    data = reduction.in_place(tensor)
    call.description = (
        all_reduce_description(reduction.name)
        if data.dtype is tensor.dtype and is_native(tensor)
        else f"all_reduce of {type_name(tensor)} with {reduction.name}"
    )
    call.step(Replica.all_reduce, data, reduction.reduce)


def all_reduce_coalesced(call: Call, tensors: Sequence[torch.Tensor], op: Any) -> None:
    call.description = f"all_reduce_coalesced of {type_names(tensors)} with {op_name(op)}"
    batches: dict[tuple[torch.dtype, str], list[torch.Tensor]] = {}
    for tensor in tensors:
        reduction = Reduction(call, op, tensor.dtype)
        data = reduction.in_place(tensor)
        batches.setdefault((data.dtype, reduction.reduce), []).append(data)
    for (_, reduce_name), parts in batches.items():
        call.step(Replica.all_reduce, tuple(parts), reduce_name)
    if not batches:
        call.step(Replica.barrier)


def reduce(call: Call, tensor: torch.Tensor, root: int, op: Any) -> None:
    reduction = Reduction(call, op, tensor.dtype)
    call.description = (
        f"reduce of {type_name(tensor)} to {root_name(call, root)} with {reduction.name}"
    )
    if call.rank == root:
        call.step(Replica.all_reduce, reduction.in_place(tensor), reduction.reduce)
        return
    terms = reduction.terms(call.read(tensor))
    call.outputs.append(tensor)
    call.step(Replica.all_reduce, terms, reduction.reduce, on_host(terms))


def reduce_scatter(
    call: Call, output: torch.Tensor, inputs: Sequence[torch.Tensor], op: Any
) -> None:
    reduction = Reduction(call, op, output.dtype)
    require_count("input_list", inputs, call.size)
    require_fit("output", output, inputs[call.rank])
    for tensor in inputs:
        require_fit("input", tensor, output, compares_size=False)
    call.description = f"reduce_scatter of {type_names(inputs)} with {reduction.name}"
    terms = flat(reduction.terms(call.read_pieces(inputs, output.dtype)))
    results = flat(reduction.results(call.write(output, may_be_input=True)))
    if all(tensor.numel() == output.numel() for tensor in inputs):
        call.step(Replica.reduce_scatter, terms, results, reduction.reduce)
        return
    # Rondo cuts only evenly.
    call.step(Replica.all_reduce, terms, reduction.reduce)
    start = sum(tensor.numel() for tensor in inputs[: call.rank]) * (1 + output.is_complex())
    call.fill_at_end(results, lambda: terms[start : start + results.numel()])


def reduce_scatter_single(
    call: Call, outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor], op: Any
) -> None:
    """With several tensors, it is the coalesced form."""
    call.description = f"reduce_scatter_tensor of {type_names(inputs)} with {op_name(op)}"
    require_count("output list", outputs, len(inputs))
    for output, tensor in zip(outputs, inputs, strict=True):
        require_fit("input", tensor, output, times=call.size)
        reduction = Reduction(call, op, tensor.dtype)
        terms = flat(reduction.terms(call.read(tensor)))
        results = flat(reduction.results(call.write(output)))
        call.step(Replica.reduce_scatter, terms, results, reduction.reduce)
    if not inputs:
        call.step(Replica.barrier)


def _sparse_all_reduce(call: Call, tensor: torch.Tensor, op: Any) -> None:
    """Every rank gathers all the entries, and adds them up in the same order."""
    name = op_name(op)
    if name != "SUM" and (name != "AVG" or not tensor.is_floating_point()):
        raise ValueError(f"there is no {name} of a sparse tensor of {dtype_name(tensor.dtype)}")
    axes = tensor.sparse_dim()
    call.description = f"all_reduce of {type_name(tensor)}, sparse_dim {axes}, with {name}"
    call.claim(tensor, is_written=True)
    own = tensor.detach().coalesce().cpu()
    own_parts = (own.indices().t().contiguous(), own.values().contiguous())
    counts = on_host([call.size], torch.int64)
    call.step(Replica.all_gather, on_host([1], torch.int64).fill_(len(own_parts[0])), counts)
    gathered: list[torch.Tensor] = []

    def gather_next() -> Any:
        part = own_parts[len(gathered)]
        gathered.append(on_host([int(counts.sum()), *part.shape[1:]], part.dtype))
        return call.launch(Replica.all_gather, as_bytes(part), as_bytes(gathered[-1]))

    def total() -> torch.Tensor:
        indices, values = gathered
        # Some versions of the public constructor warn, whatever they are told about checks.
        entries = torch.ops.aten._sparse_coo_tensor_unsafe(
            indices.t(),
            values,
            tensor.shape,
            dtype=values.dtype,
            layout=torch.sparse_coo,
            device=values.device,
        )
        whole = entries.coalesce()
        return whole / call.size if name == "AVG" else whole

    call.agree_on_key()
    for _ in own_parts:
        call.then(gather_next)
    call.fill_at_end(tensor, total)
