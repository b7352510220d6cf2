"""Every call of the backend, against results that each rank works out for itself."""

import functools
import gc
import random
import sys
import threading
import warnings
import weakref
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from harness import assert_same, checks_in, passes
from torch.distributed import ReduceOp
from torch.utils._pytree import tree_map_only

SIZE = int(sys.argv[1])
RANKS = range(SIZE)
NEXT = {rank: (rank + 1) % SIZE for rank in RANKS}
PREVIOUS = {rank: (rank - 1) % SIZE for rank in RANKS}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.float8_e4m3fn]
WHOLE = [torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8, torch.uint16, torch.uint64]
DTYPES = [*FLOATS, *WHOLE, torch.bool, torch.complex64]
SHAPES = [(), (0,), (1,), (5,), (2, 3), (3, 0, 2), (2, 1, 4), (1,) * 17 + (2,), (300, 70)]
COMBINE = {
    ReduceOp.SUM: torch.add,
    ReduceOp.AVG: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}

warnings.simplefilter("ignore", FutureWarning)


class Case:
    """A seeded call. All ranks draw the same values, and each lays its own out as it likes."""

    def __init__(self, seed, rank):
        self.rank = rank
        self.shared, self.own = random.Random(seed), random.Random(seed * 7 + rank)
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype, self.shape = self.shared.choice(DTYPES), self.shared.choice(SHAPES)
        self.root = self.shared.randrange(SIZE)
        ops = list(COMBINE)
        if self.dtype.is_complex:
            ops = ops[:2]
        elif self.dtype.is_floating_point:
            ops = ops[:5]
        elif self.dtype is torch.bool:
            ops.remove(ReduceOp.AVG)
        self.op = self.shared.choice(ops)

    def draw(self, shape=None):
        """Small whole numbers, whose sums are exact in any order."""
        shape = self.shape if shape is None else shape
        values = torch.randint(0, 6, shape, generator=self.generator)
        if self.dtype.is_complex:
            return torch.complex(values.float(), values.float() * 2 + 1)
        return (values > 2 if self.dtype is torch.bool else values).to(self.dtype)

    def each(self, shape=None):
        return [self.draw(shape) for _ in RANKS]

    def laid_out(self, value):
        layout = self.own.choice(["plain", "plain", "gaps", "reversed"])
        if layout == "gaps":
            return torch.zeros(*value.shape, 2, dtype=value.dtype)[..., 1].copy_(value)
        if layout == "reversed":
            axes = list(reversed(range(value.ndim)))
            return torch.zeros(value.shape[::-1], dtype=value.dtype).permute(axes).copy_(value)
        return value.clone()

    def room(self, like):
        return self.laid_out(torch.full(like.shape, 7).to(like.dtype))

    def reduced(self, values):
        wide = self.dtype
        if self.dtype is not torch.bool and not self.dtype.is_complex:
            wide = torch.float64 if self.dtype.is_floating_point else torch.int64
        total = functools.reduce(COMBINE[self.op], [value.to(wide) for value in values])
        if self.op == ReduceOp.AVG and wide.is_complex:
            total = torch.view_as_complex(torch.view_as_real(total) / SIZE)
        elif self.op == ReduceOp.AVG:
            total = total // SIZE if wide is torch.int64 else total / SIZE
        return total.to(self.dtype)

    def call(self, function, *arguments, **keywords):
        is_async = self.own.random() < 0.5
        work = function(*arguments, **keywords, async_op=is_async)
        if is_async:
            by_future = self.own.random() < 0.3 and isinstance(work, dist.Work)
            (work.get_future() if by_future else work).wait()


def all_reduce(case):
    values = case.each()
    tensor = case.laid_out(values[case.rank])
    case.call(dist.all_reduce, tensor, case.op)
    return [tensor], [case.reduced(values)]


def all_reduce_coalesced(case):
    values = [case.each(), case.each((3,)), case.each((0,))]
    tensors = [case.laid_out(each[case.rank]) for each in values]
    case.call(dist.all_reduce_coalesced, tensors, case.op)
    return tensors, [case.reduced(each) for each in values]


def reduce(case):
    values = case.each()
    tensor = case.laid_out(values[case.rank])
    case.call(dist.reduce, tensor, case.root, case.op)
    return [tensor], [case.reduced(values) if case.rank == case.root else values[case.rank]]


def reduce_scatter(case):
    is_even = case.shared.random() < 0.5
    parts = [case.each(None if is_even else (rank, 2)) for rank in RANKS]
    output = case.room(parts[case.rank][0])
    inputs = [case.laid_out(part[case.rank]) for part in parts]
    case.call(dist.reduce_scatter, output, inputs, case.op)
    return [output], [case.reduced(parts[case.rank])]


def reduce_scatter_tensor(case):
    values = case.each((SIZE, *case.shape))
    tensor = case.laid_out(values[case.rank])
    output = tensor[case.rank] if case.own.random() < 0.3 else case.room(tensor[0])
    case.call(dist.reduce_scatter_tensor, output, tensor, case.op)
    return [output], [case.reduced(values)[case.rank]]


def broadcast(case):
    values = case.each()
    tensor = case.laid_out(values[case.rank])
    case.call(dist.broadcast, tensor, case.root)
    return [tensor], [values[case.root]]


def all_gather(case):
    is_even = case.shared.random() < 0.5
    values = [case.draw(None if is_even else (rank, 3)) for rank in RANKS]
    outputs = [case.room(value) for value in values]
    case.call(dist.all_gather, outputs, case.laid_out(values[case.rank]))
    return outputs, values


def all_gather_coalesced(case):
    values = [[case.draw(), case.draw((2,))] for _ in RANKS]
    outputs = [[case.room(value) for value in pair] for pair in values]
    case.call(dist.all_gather_coalesced, outputs, list(map(case.laid_out, values[case.rank])))
    return sum(outputs, []), sum(values, [])


def all_gather_into_tensor(case):
    whole = case.draw((SIZE, *case.shape))
    output = case.room(whole)
    tensor = case.laid_out(whole[case.rank])
    if case.own.random() < 0.5:
        tensor = output[case.own.randrange(SIZE)].copy_(tensor)
    case.call(dist.all_gather_into_tensor, output, tensor)
    return [output], [whole]


def gather(case):
    values = case.each()
    outputs = [case.room(value) for value in values] if case.rank == case.root else None
    case.call(dist.gather, case.laid_out(values[case.rank]), outputs, case.root)
    return outputs or [], values if outputs else []


def gather_single(case):
    if not hasattr(dist, "gather_single"):
        return gather(case)
    whole = case.draw((SIZE, *case.shape))
    output = case.room(whole) if case.rank == case.root else None
    case.call(dist.gather_single, case.laid_out(whole[case.rank]), output, case.root)
    return ([], []) if output is None else ([output], [whole])


def scatter(case):
    values = case.each()
    inputs = list(map(case.laid_out, values)) if case.rank == case.root else None
    output = case.room(values[0])
    case.call(dist.scatter, output, inputs, case.root)
    return [output], [values[case.rank]]


def all_to_all(case):
    sent = [[case.draw((case.shared.randrange(3), 2)) for _ in RANKS] for _ in RANKS]
    expected = [row[case.rank] for row in sent]
    outputs = list(map(case.room, expected))
    case.call(dist.all_to_all, outputs, list(map(case.laid_out, sent[case.rank])))
    return outputs, expected


def all_to_all_single(case):
    is_even = case.shared.random() < 0.5
    rows = [[2 if is_even else case.shared.randrange(3) for _ in RANKS] for _ in RANKS]
    sent = [case.draw((sum(row), *case.shape)) for row in rows]
    pieces = [whole.split(row)[case.rank] for whole, row in zip(sent, rows, strict=True)]
    expected = torch.cat([piece.to(torch.complex128) for piece in pieces])
    expected = (expected if case.dtype.is_complex else expected.real).to(case.dtype)
    tensor = case.laid_out(sent[case.rank])
    output = tensor if is_even and case.own.random() < 0.3 else case.room(expected)
    splits = [list(map(len, pieces)), rows[case.rank]]
    if is_even and case.own.random() < 0.5:
        splits = []
    case.call(dist.all_to_all_single, output, tensor, *splits)
    return [output], [expected]


def batch_isend_irecv(case):
    values = case.each()
    output = case.room(values[0])
    ops = [
        dist.P2POp(dist.isend, case.laid_out(values[case.rank]), NEXT[case.rank]),
        dist.P2POp(dist.irecv, output, PREVIOUS[case.rank]),
    ]
    case.own.shuffle(ops)
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    return [output], [values[PREVIOUS[case.rank]]]


CALLS = [
    all_reduce, all_reduce_coalesced, reduce, reduce_scatter, reduce_scatter_tensor, broadcast,
    all_gather, all_gather_coalesced, all_gather_into_tensor, gather, scatter, all_to_all,
    all_to_all_single, batch_isend_irecv, gather_single,
]  # fmt: skip


def check_random_calls(rank):
    for seed in range(60 * len(CALLS)):
        call, case = CALLS[seed % len(CALLS)], Case(seed, rank)
        context = f"seed {seed}: {call.__name__} of {case.dtype}{case.shape} with {case.op}"
        try:
            results = call(case)
        except Exception as error:
            error.add_note(context)
            raise
        for actual, expected in zip(*results, strict=True):
            assert_same(actual, expected, context)


def total(value_of=lambda rank: rank + 1.0):
    return sum(map(value_of, RANKS))


def check_bits_are_those_of_a_sum_in_rank_order(rank):
    for count in (3, 70_000, 1_200_000):
        values = [torch.randn(count, generator=torch.manual_seed(each)) for each in RANKS]
        tensor = values[rank].clone()
        dist.all_reduce(tensor)
        assert_same(tensor, functools.reduce(torch.add, values))


def check_scaled_sums_and_wide_averages(rank):
    for factor in (0.5, torch.tensor([0.5])):
        tensor = torch.full((3,), rank + 1.0)
        dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
        assert tensor.tolist() == [total() / 2] * 3
    tensor = torch.tensor([120, -120 + rank], dtype=torch.int8)
    dist.all_reduce(tensor, ReduceOp.AVG)
    assert tensor.tolist() == [120, int(total(lambda each: each - 120) / SIZE)]


def check_tensors_that_autograd_or_a_view_marks(rank):
    for weight in (torch.nn.Parameter(torch.ones(2, 3)), torch.ones(3, 2).t().requires_grad_()):
        version = weight._version
        dist.all_reduce(weight)
        assert weight.eq(SIZE).all() and weight._version == version
    with torch.inference_mode():
        frozen = torch.ones(3, 2).t()
        dist.all_reduce(frozen, async_op=True).get_future().wait()
    assert frozen.eq(SIZE).all()
    negated = torch.tensor(1 + 2j).conj().imag
    dist.all_reduce(negated, ReduceOp.MAX)
    gathered = torch.empty(SIZE)
    dist.all_gather_into_tensor(gathered, negated)
    assert gathered.tolist() == [-2] * SIZE


def check_a_scalar_meets_a_tensor_of_one_element(rank):
    tensor = torch.ones([1] * (rank % 2))
    dist.all_reduce(tensor)
    dist.all_reduce(tensor, async_op=True).wait()
    dist.broadcast(tensor, 0)
    sent = dist.isend(tensor.clone(), NEXT[rank])
    dist.irecv(tensor.zero_(), PREVIOUS[rank]).wait()
    assert sent.wait() and tensor.item() == SIZE**2


def check_sparse_tensors(rank):
    def entries(each):
        return torch.zeros(6, 2).index_fill(0, torch.tensor([0, 5, each][: 3 - each]), each + 1.0)

    for is_async in (False, True):
        tensor = entries(rank).to_sparse(1)
        work = dist.all_reduce(tensor, async_op=is_async)
        if is_async:
            dist.all_reduce(torch.ones(1))
            work.wait()
        assert_same(tensor.to_dense(), total(entries))
    nothing = torch.zeros(3).to_sparse()
    dist.all_reduce(nothing)
    assert nothing._nnz() == 0


def check_calls_on_one_tensor_take_turns(rank):
    for tensor in (torch.ones(40_000), torch.ones(3, 2).t()):
        dist.all_reduce(tensor, async_op=True)
        dist.all_reduce(tensor, async_op=True)
        dist.all_reduce(tensor)
        assert tensor.eq(SIZE**3).all()


def check_dropped_work_goes_on_and_lets_go(rank):
    tensors = [torch.ones(5), torch.ones(5, 2)[:, 0]]
    for tensor in tensors:
        dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    assert all(tensor.eq(SIZE).all() for tensor in tensors)
    gc.disable()
    tensor = torch.ones(3)
    alive = weakref.ref(tensor)
    dist.broadcast(tensor, 0, async_op=True).wait()
    del tensor
    assert alive() is None
    gc.enable()


def check_futures_chain_and_may_wait_in_callbacks(rank):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    work = dist.all_reduce(torch.ones(2), async_op=True)
    assert work.get_future().then(again).wait().tolist() == [SIZE**2] * 2
    assert work.is_completed() and work.result()[0].tolist() == [SIZE**2] * 2
    work = dist.barrier(async_op=True)
    while not work.is_completed():
        pass


def check_groups_may_be_used_in_any_order_and_from_threads(rank):
    groups = [dist.new_group(), dist.new_group()]
    outputs = [torch.empty(SIZE), torch.empty(SIZE)]
    works = [
        dist.all_to_all_single(
            outputs[i], torch.full((SIZE,), rank + i + 0.0), group=groups[i], async_op=True
        )
        for i in (rank % 2, 1 - rank % 2)
    ]
    for work in works:
        work.wait()
    assert [output.tolist() for output in outputs] == [[each + i for each in RANKS] for i in (0, 1)]

    def count(group, tensor):
        for _ in range(50):
            dist.all_reduce(tensor.add_(1), ReduceOp.MAX, group)

    tensors = [torch.zeros(1), torch.zeros(1)]
    thread = threading.Thread(target=count, args=(groups[0], tensors[0]))
    thread.start()
    count(groups[1], tensors[1])
    thread.join()
    assert [tensor.item() for tensor in tensors] == [50, 50]


def check_subgroups_are_destroyed_and_made_again(rank):
    members = list(RANKS)[-2:]
    for is_local in (False, True, True):
        group = dist.new_group(members, use_local_synchronization=is_local)
        if rank in members:
            tensor = torch.tensor([rank])
            dist.broadcast(tensor, members[-1], group)
            dist.monitored_barrier(group)
            assert tensor.item() == members[-1] and dist.get_backend(group) == "rondo"
            dist.destroy_process_group(group)


def check_tags_and_any_source(rank):
    if rank != 0:
        works = [dist.isend(torch.tensor([rank * 10 + tag]), 0, tag=tag) for tag in (1, 2, 3)]
        for work in works:
            work.wait()
        return
    tensor = torch.tensor([0])
    for source in RANKS[1:]:
        assert dist.recv(tensor, source, tag=3) == source and tensor.item() == source * 10 + 3
    for tag in (2, 1):
        received = {dist.recv(tensor, tag=tag): tensor.item() for _ in RANKS[1:]}
        assert received == {source: source * 10 + tag for source in RANKS[1:]}


def check_columns_of_one_tensor_are_exchanged_together(rank):
    grid = torch.full((3, 4), float(rank))
    works = [
        dist.irecv(grid[:, 0], PREVIOUS[rank], tag=1),
        dist.irecv(grid[:, 3], NEXT[rank], tag=2),
    ]
    works += [
        dist.isend(grid[:, 2], NEXT[rank], tag=1),
        dist.isend(grid[:, 1], PREVIOUS[rank], tag=2),
    ]
    for work in works:
        work.wait()
    assert grid[2].tolist() == [PREVIOUS[rank], rank, rank, NEXT[rank]]


def check_functional_and_coalesced_forms(rank):
    world, own = dist.group.WORLD, torch.full((SIZE,), rank + 1.0)
    ones = [each + 1.0 for each in RANKS]
    assert functional.all_reduce(own, "avg", world).tolist() == [total() / SIZE] * SIZE
    assert functional.all_gather_tensor(own[:1], 0, world).tolist() == ones
    assert functional.reduce_scatter_tensor(own, "sum", 0, world).tolist() == [total()]
    assert functional.all_to_all_single(own, None, None, world).tolist() == ones
    assert functional.broadcast(own, 0, world).tolist() == [1] * SIZE
    mixed = functional.all_reduce_coalesced([own, own.long()], "max", world)
    assert [each.tolist() for each in mixed] == [[SIZE] * SIZE] * 2
    pending = functional.all_reduce(own, "sum", world)
    dist.all_reduce(pending)
    assert pending.tolist() == [total() * SIZE] * SIZE

    wholes, parts = [torch.empty(SIZE), torch.empty(SIZE)], [torch.empty(1), torch.empty(1)]
    with dist._coalescing_manager():
        for whole in wholes:
            dist.all_gather_into_tensor(whole, own[:1])
    with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as manager:
        for part, whole in zip(parts, wholes, strict=True):
            dist.reduce_scatter_tensor(part, whole)
    manager.wait()
    assert [part.item() for part in parts] == [(rank + 1) * SIZE] * 2


def check_short_forms_of_the_groups_methods(rank):
    world, tensor = dist.group.WORLD, torch.tensor([rank + 1.0])
    outputs = [torch.empty(1) for _ in RANKS]
    world.allgather(outputs, tensor).wait()
    world.allreduce(tensor, ReduceOp.MAX).wait()
    world.allreduce([tensor]).wait()
    world.reduce(tensor, 0, ReduceOp.SUM).wait()
    world.broadcast(tensor, root=0).wait()
    world.barrier().wait()
    assert tensor.item() == SIZE**3 and sum(outputs).item() == total()


class OnCard(torch.Tensor):
    """Stands in for a GPU's tensor: its elements are out of reach, and each copy is logged."""

    log = []

    def __new__(cls, elements):
        return cls._make_wrapper_subclass(cls, elements.shape, dtype=elements.dtype, device="meta")

    def __init__(self, elements):
        self.elements = elements

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        result = function(*tree_map_only(cls, lambda each: each.elements, arguments))
        if function is not torch.ops.aten.copy_.default:
            return cls(result)
        cls.log.append("to card" if isinstance(arguments[0], cls) else "to host")
        return arguments[0]


def check_a_cards_tensor_is_staged_in_the_order_of_its_stream(rank):
    def current_stream(device):
        assert threading.current_thread() is threading.main_thread()
        stream = mock.MagicMock()
        stream.__enter__.side_effect = lambda: OnCard.log.append("on the call's stream")
        return stream

    tensor = OnCard(torch.full((3,), rank + 1.0))
    with mock.patch("torch.accelerator.current_stream", current_stream):
        work = dist.all_reduce(tensor, async_op=True)
    assert OnCard.log[0] == "to host"
    work.wait()
    assert OnCard.log == ["to host", "on the call's stream", "to card"]
    assert tensor.elements.tolist() == [total()] * 3


def under_gloo(rank):
    for members in (list(RANKS)[-2:], list(RANKS), list(RANKS)[:2]):
        group = dist.new_group(members, backend="rondo")
        if rank in members:
            tensor = torch.tensor([rank + 1.0])
            dist.all_reduce(tensor, ReduceOp.AVG, group)
            assert tensor.item() == sum(members) / len(members) + 1
            dist.destroy_process_group(group)
    dist.monitored_barrier()
    dist.destroy_process_group()


def beside_another_backend(rank):
    try:
        group = dist.new_group(backend="cpu:rondo,cuda:gloo")
    except NotImplementedError as error:
        assert "beside another" in str(error) and torch.__version__ < "2.16"
        return
    tensor, whole = torch.tensor([rank + 1.0]), torch.empty(SIZE)
    dist.all_gather_into_tensor(whole, tensor, group)
    dist.all_reduce(tensor, ReduceOp.AVG, group)
    assert (tensor.item(), whole.sum().item()) == (total() / SIZE, total())
    dist.monitored_barrier(group)
    if rank > 0:
        dist.send(tensor, 0, group)
    else:
        assert {dist.recv(tensor, group=group) for _ in RANKS[1:]} == set(RANKS[1:])
    dist.destroy_process_group()


passes(SIZE, beside_another_backend)
passes(SIZE, checks_in(globals()))
passes(SIZE, under_gloo, "gloo")
print("all checks passed")
