"""The calls that only move tensors. They carry bytes, so they take every dtype."""

from collections.abc import Sequence
from itertools import pairwise

import numpy
import torch

import rondo
from rondo._core import Replica
from rondo.torch._call import Call, as_bytes, dtype_name, is_native, type_name, type_names
from rondo.torch._checks import require_count, require_fit, require_rank, root_name
from rondo.torch._work import Work

Tensors = Sequence[torch.Tensor]


def barrier(call: Call, earlier: Sequence[Work]) -> None:
    """It ends after the `earlier` calls, which every rank has made by the time that it comes."""
    call.description = "barrier"
    call.step(Replica.barrier)

    def settle_earlier() -> None:
        for work in earlier:
            if not work.needs_nothing_more():
                work.settle()

    if earlier:
        call.then(settle_earlier)


def broadcast(call: Call, tensor: torch.Tensor, root: int) -> None:
    call.description = f"broadcast of {type_name(tensor)} from {root_name(call, root)}"
    data = call.read(tensor) if call.rank == root else call.write(tensor)
    call.outputs = [tensor]
    call.step(Replica.broadcast, as_bytes(data), root)


def all_gather(call: Call, output_lists: Sequence[Tensors], inputs: Tensors) -> None:
    """Each input has a list with an output for every rank. Their sizes may differ."""
    require_count("list of outputs", output_lists, len(inputs))
    names = []
    for outputs, tensor in zip(output_lists, inputs, strict=True):
        require_count("tensor_list", outputs, call.size)
        for rank, output in enumerate(outputs):
            require_fit(f"output {rank}", output, tensor, compares_size=rank == call.rank)
        is_even = all(output.numel() == tensor.numel() for output in outputs)
        names.append(type_name(tensor) if is_even else f"({type_names(outputs)})")
        own = as_bytes(call.read(tensor))
        call.step(Replica.all_gather, own, as_bytes(call.write_pieces(outputs, tensor.dtype)))
    call.description = f"all_gather of {', '.join(names)}"
    if not inputs:
        call.step(Replica.barrier)


def all_gather_single(call: Call, outputs: Tensors, inputs: Tensors) -> None:
    """With several tensors, it is the coalesced form."""
    call.description = f"all_gather_into_tensor of {type_names(inputs)}"
    require_count("output list", outputs, len(inputs))
    for output, tensor in zip(outputs, inputs, strict=True):
        require_fit("output", output, tensor, times=call.size)
        own = call.read(tensor)
        is_at_its_place = own.data_ptr() == output.data_ptr() + call.rank * own.nbytes
        whole = call.write(output, may_be_input=is_at_its_place)
        call.step(Replica.all_gather, as_bytes(own), as_bytes(whole))
    if not inputs:
        call.step(Replica.barrier)


def gather(call: Call, outputs: Tensors, tensor: torch.Tensor, root: int) -> None:
    call.description = f"gather of {type_name(tensor)} to {root_name(call, root)}"
    require_count("gather_list", outputs, call.size if call.rank == root else 0)
    for rank, output in enumerate(outputs):
        require_fit(f"output {rank}", output, tensor)
    own = as_bytes(call.read(tensor))
    _gather(call, call.write_pieces(outputs, tensor.dtype), own, root)


def gather_single(call: Call, output: torch.Tensor, tensor: torch.Tensor, root: int) -> None:
    call.description = f"gather_single of {type_name(tensor)} to {root_name(call, root)}"
    own = as_bytes(call.read(tensor))
    if call.rank == root:
        require_fit("output", output, tensor, times=call.size)
    _gather(call, call.write(output) if call.rank == root else own[:0], own, root)


def _gather(call: Call, whole: torch.Tensor, own: torch.Tensor, root: int) -> None:
    lengths = [len(own) if rank == root else 0 for rank in range(call.size)]
    call.step(Replica.all_to_all, own, as_bytes(whole), lengths)


def scatter(call: Call, output: torch.Tensor, inputs: Tensors, root: int) -> None:
    call.description = f"scatter of {type_name(output)} from {root_name(call, root)}"
    require_count("scatter_list", inputs, call.size if call.rank == root else 0)
    for rank, tensor in enumerate(inputs):
        require_fit(f"input {rank}", tensor, output)
    whole = as_bytes(call.read_pieces(inputs, output.dtype))
    own = as_bytes(call.write(output, may_be_input=True))
    call.step(Replica.all_to_all, whole, own, [len(whole) // call.size] * call.size)


def all_to_all(call: Call, outputs: Tensors, inputs: Tensors) -> None:
    require_count("output_tensor_list", outputs, call.size)
    require_count("input_tensor_list", inputs, call.size)
    for tensor in (*outputs, *inputs):
        require_fit("tensor", tensor, inputs[0], compares_size=False)
    dtype = inputs[0].dtype
    call.description = f"all_to_all of {dtype_name(dtype)}"
    sends, expects = ([tensor.numel() for tensor in side] for side in (inputs, outputs))
    source, target = call.read_pieces(inputs, dtype), call.write_pieces(outputs, dtype)
    _exchange(call, source, sends, target, expects, parts=(inputs, outputs))


def all_to_all_single(
    call: Call,
    output: torch.Tensor,
    tensor: torch.Tensor,
    output_splits: Sequence[int],
    input_splits: Sequence[int],
) -> None:
    require_fit("output", output, tensor, compares_size=False)
    call.description = f"all_to_all_single of {dtype_name(tensor.dtype)}"
    sends = _counts(call, "input", tensor, input_splits)
    expects = _counts(call, "output", output, output_splits)
    whole_type = type_name(tensor) if tensor.numel() > 0 else ""
    _exchange(call, call.read(tensor), sends, call.write(output), expects, whole_type)


def _counts(call: Call, role: str, tensor: torch.Tensor, splits: Sequence[int]) -> list[int]:
    """The elements for or from each rank."""
    rows = tensor.shape[0] if tensor.ndim > 0 else 1
    if len(splits) == 0:
        if rows % call.size != 0:
            raise ValueError(f"its {role} is {type_name(tensor)}, which {call.size} cannot share")
        splits = [rows // call.size] * call.size
    require_count(f"{role}_split_sizes", splits, call.size)
    splits = list(map(int, splits))
    if min(splits) < 0 or sum(splits) != rows:
        raise ValueError(f"its {role} has {rows} rows, but its {role}_split_sizes are {splits}")
    return [split * (tensor.numel() // max(rows, 1)) for split in splits]


def _exchange(
    call: Call,
    source: torch.Tensor,
    sends: list[int],
    target: torch.Tensor,
    expects: list[int],
    whole_type: str = "",
    parts: tuple[Tensors, Tensors] | None = None,
) -> None:
    """An all-to-all, after all ranks have seen that each sends what the other expects."""
    counts = ("int64", (call.size,))
    fields = [("sends", *counts), ("expects", *counts), ("type", "S64"), ("site", "S64")]
    # The ends of the types of the parts that a rank sends, and of those that it expects.
    types_of_parts = ("parts", "S24" if parts else "S1", (2, call.size))
    table = numpy.zeros(call.size, numpy.dtype([*fields, types_of_parts, ("number", "int64")]))
    table[call.rank] = (
        sends,
        expects,
        whole_type.encode(),
        call.site.encode()[-64:],
        [[_type_of_part(part) for part in side] for side in parts] if parts else b"",
        next(call.members.numbers),
    )
    rows = table.view("uint8").reshape(call.size, -1)
    call.step(Replica.all_gather, rows[call.rank : call.rank + 1], rows)
    call.take_key(lambda: int(table["number"].max()))

    def who(rank: int) -> str:
        site = table["site"][rank].decode(errors="replace")
        return f"rank {call.members.global_ranks[rank]} ({site})"

    def compare() -> None:
        place = f'group "{call.members.group.name}": {call.description}'
        types = table["type"]
        # Ranks may give different numbers of rows, but the rows are alike.
        for one, other in pairwise(numpy.flatnonzero(types != b"").tolist()):
            if types[one].partition(b",")[2] != types[other].partition(b",")[2]:
                raise rondo.InvalidArgumentError(
                    f"{place}: {who(one)} gives {types[one].decode()}, "
                    f"{who(other)} gives {types[other].decode()}"
                )
        for one, other in numpy.argwhere(table["sends"] != table["expects"].T):
            raise rondo.InvalidArgumentError(
                f"{place}: {who(one)} sends {table['sends'][one, other]} elements, "
                f"{who(other)} expects {table['expects'][other, one]} from it"
            )
        sent, expected = table["parts"][:, 0], table["parts"][:, 1].T
        for one, other in numpy.argwhere(sent != expected):
            raise rondo.InvalidArgumentError(
                f"{place}: {who(one)} sends {sent[one, other].decode()}, "
                f"{who(other)} expects {expected[one, other].decode()} from it"
            )

    call.then(compare)
    lengths = [count * source.element_size() for count in sends]
    call.step(Replica.all_to_all, as_bytes(source), as_bytes(target), lengths)


def _type_of_part(tensor: torch.Tensor) -> bytes:
    """Empty parts are alike, whatever their shapes."""
    return type_name(tensor).encode()[-24:] if tensor.numel() > 0 else b""


def send(call: Call, tensor: torch.Tensor, peer: int) -> None:
    require_rank("destination", call, peer)
    call.step(Replica.send, _as_message(call, call.read(tensor)), peer)


def receive(call: Call, tensor: torch.Tensor, peer: int | None) -> None:
    if peer is None:
        call.step(Replica.receive_any, _as_message(call, call.write(tensor)))
        return
    require_rank("source", call, peer)
    call.step(Replica.receive, _as_message(call, call.write(tensor)), peer)


def _as_message(call: Call, host: torch.Tensor) -> torch.Tensor:
    if is_native(host):
        return host if host.ndim > 0 else host.view(1)
    call.description = f"send or recv of {type_name(host)}"
    return as_bytes(host)
