"""Operators, indexing, ops by name, and variables."""

import operator
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rondo
from rondo import ops

NAMES = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("name", NAMES)
def test_operators_agree_with_numpy(runtime, name, dtype):
    apply, random = getattr(operator, name), np.random.default_rng(2)
    a, b = random.choice([-7, -3, -1, 2, 3, 5], (2, 40)).astype(dtype)
    x, y = runtime.value(a), runtime.value(b)
    for ours, theirs in [
        ((x, y), (a, b)),
        ((x, 3), (a, 3)),
        ((-3, y), (-3, b)),
        ((a, y), (a, b)),
        ((x, np.int8(2)), (a, 2)),
    ]:
        assert_allclose(apply(*ours).numpy(), apply(*theirs), rtol=1e-6)


def test_the_other_operators_and_methods(runtime):
    a = np.float32([[1, -2, 3], [4, 5, np.nan]])
    x = runtime.value(a)
    for compute in [
        lambda x: -(abs(x) ** 2),
        lambda x: x @ x.T,
        lambda x: (x >= 3) | ~(x < 0) & (x != 1),
        lambda x: x.reshape(3, -1).sum(0, keepdims=True),
        lambda x: x.reshape((6,))[:5].mean(),
        lambda x: x.max(axis=(1,)) - x.min(axis=1),
        lambda x: (x > 0).sum(),
        lambda x: x.sum(axis=()),
    ]:
        assert_allclose(compute(x).numpy(), compute(a), rtol=1e-6)


def test_a_number_must_fit_the_dtype_beside_it(runtime):
    assert (runtime.value([0], dtype="u64") + (2**64 - 1)).item() == 2**64 - 1
    with pytest.raises(rondo.InvalidArgumentError, match="i64 cannot hold the number 0.5"):
        runtime.value([1]) * 0.5


def test_indexing_agrees_with_numpy(runtime):
    random, array = np.random.default_rng(3), np.arange(60).reshape(3, 4, 5)
    value = runtime.value(array)

    def bound():
        return random.choice([None, *range(-7, 8)])

    def entry():
        step = random.choice([None, -2, -1, 1, 3])
        return [int(random.integers(-3, 3)), slice(bound(), bound(), step), None][
            random.integers(3)
        ]

    for _ in range(300):
        index = [entry() for _ in range(random.integers(4))]
        if random.integers(2):
            index.insert(random.integers(len(index) + 1), ...)
        assert_array_equal(
            value[tuple(index)].numpy(), array[tuple(index)], str(index), strict=True
        )
    assert_array_equal(value[[2, 0]].numpy(), array[[2, 0]])
    assert [row.shape for row in value] == [(4, 5)] * 3
    for index in (3, (0, 0, 0, 0), (..., ...)):
        with pytest.raises(IndexError):
            value[index]
    with pytest.raises(NotImplementedError, match="gather"):
        value[0, [1]]


def test_each_function_of_cpp_has_the_same_name_here():
    headers = Path(__file__).parents[2] / "include/rondo"
    text = (headers / "op_functions.hpp").read_text() + (headers / "ops.hpp").read_text()
    names = set(re.findall(r"(?m)^(?:inline|RONDO_API) Values? (\w+)\(", text))
    assert len(names) > 100 and names <= set(dir(ops))
    assert all(getattr(ops, name).__doc__ for name in dir(ops))


def test_arguments_are_given_by_place_or_name(runtime):
    x = runtime.value([[1.0, 4.0], [3.0, 2.0]])
    assert ops.reduce_sum(x, 0, keepdims=False).numpy().tolist() == [4, 6]
    assert ops.reshape(x, [4]).shape == ops.reshape(x, runtime.value([4])).numpy().shape == (4,)
    assert ops.concat([x, x]).shape == (4, 2) and ops.concat([x, x], 1).shape == (2, 4)
    assert ops.gemm(x, x, None, 2.0, transB=True).numpy()[0, 0] == 34
    assert ops.where(x > 2, x, 0).numpy().tolist() == [[0, 4], [3, 0]]
    assert ops.where(x > 2, 1.0, 0.0).numpy().tolist() == [[0, 1], [1, 0]]
    assert [part.numpy().tolist() for part in ops.top_k(x, 1)] == [[[4], [3]], [[1], [0]]]
    assert len(ops.split(x, [2])) == 1
    assert ops.range(runtime, 0, 6, 2, dtype="i32").numpy().tolist() == [0, 2, 4]
    assert ops.range(runtime, 0.0, 1, 0.5).numpy().tolist() == [0, 0.5]
    assert ops.random_normal(runtime, [2, 3], dtype="f16").dtype == rondo.DType.f16
    assert ops.relu(x, on="cpu:2").placement == rondo.cpu(2)
    assert len(rondo.call_op("SoftmaxCrossEntropy", x, [0, 1])) == 2


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: x @ x[:1], ValueError, r"test_ops.py:\d+: MatMul"),
        (lambda x: ops.softmax(x, axis="last"), ValueError, "axis is of the kind integer"),
        (lambda x: ops.softmax(x, axs=1), rondo.Error, "axs"),
        (lambda x: ops.softmax(x, 0, 0), TypeError, "too many"),
        (lambda x: ops.relu(x, on="tpu:0"), ValueError, "no device"),
        (lambda x: ops.relu(np.ones(2)), TypeError, "needs a Value"),
        (lambda x: ops.random_normal([2], [2]), TypeError, "runtime"),
        (lambda x: rondo.call_op("Rleu", x), LookupError, "Relu"),
        (lambda x: ops.rleu, AttributeError, "rleu"),
        (lambda x: x.astype("complex64"), ValueError, "no dtype"),
        (lambda x: ops.gather(x, [7]).numpy(), IndexError, r"test_ops.py:\d+: Gather"),
    ],
)
def test_mistakes_are_named(runtime, call, kind, message):
    with pytest.raises(kind, match=message):
        call(runtime.value([[1.0, 2.0], [3.0, 4.0]]))


def test_collectives_run_on_a_group(runtime):
    total = ops.all_reduce(runtime.pack([[1.0], [2.0], [6.0]]), "mean")
    assert [part.tolist() for part in total.components()] == [[3]] * 3
    with runtime.parallel():
        ranks = ops.all_gather(ops.replica_id(runtime)[None] * 10)
    assert ranks.numpy(2).tolist() == [0, 10, 20]


def test_a_variable_is_updated_in_order(runtime):
    start = np.float32([1, 2])
    weights = same = runtime.variable(start, name="weights")
    start[0] = 9
    before = weights.read()
    weights.assign_add([1, 1])
    weights *= 3
    weights -= before
    ops.assign_slice(weights, np.float32([0]), [1])
    assert weights is same and weights.name == "weights"
    assert (before.numpy().tolist(), weights.numpy().tolist()) == ([1, 2], [5, 0])
