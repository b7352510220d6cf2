"""Traced functions and gradients."""

import collections
import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rondo
from rondo import ops


def test_a_body_is_traced_once_for_each_kind_of_call(runtime):
    traced = []

    @runtime.function
    def scale(x, by=2):
        traced.append((x.shape, by))
        return x * by + np.float32([1])

    for start in range(3):
        assert scale(np.float32([start])).item() == 2 * start + 1
    assert scale(np.float32([1]), by=3).item() == 4
    assert scale(np.float32([1, 2])).shape == (2,)
    assert traced == [((1,), 2), ((1,), 3), ((2,), 2)] and scale.__name__ == "scale"


def test_arguments_and_results_may_be_nested(runtime):
    Pair = collections.namedtuple("Pair", "left right")
    inner = runtime.function(lambda pair: pair.left - pair.right)
    outer = runtime.function(lambda tree: {"gap": inner(tree["pair"]), "rest": [None, "text"]})
    for left in (5, 7):
        result = outer({"pair": Pair(runtime.value(left), runtime.value(1))})
        assert (int(result["gap"]), result["rest"]) == (left - 1, [None, "text"])


def test_variables_are_told_apart_as_arguments(runtime):
    @runtime.function
    def count(counter):
        counter += 1

    first, second = runtime.variable(0), runtime.variable(0)
    for counter in (first, second, first):
        count(counter)
    assert (int(first), int(second)) == (2, 1)


def test_a_captured_value_that_is_replaced_is_followed(runtime):
    offset = runtime.value(1)
    shifted = runtime.function(lambda x: x + offset)
    assert int(shifted(runtime.value(0))) == 1
    offset = runtime.value(2)
    assert int(shifted(runtime.value(0))) == 2


def test_what_a_body_raises_reaches_the_caller(runtime):
    with pytest.raises(ZeroDivisionError):
        runtime.function(runtime.function(lambda x: 1 // 0))(runtime.value(1))
    with pytest.raises(rondo.Error, match="traced"):
        runtime.function(lambda x: x if x > 0 else -x)(runtime.value(1))
    with pytest.raises(TypeError, match="hashable"):
        runtime.function(lambda x: x)({1})
    length = runtime.function(len)
    assert length(np.ones(1)) == 1
    with pytest.raises(rondo.InvalidArgumentError, match="the same each time"):
        length(np.ones(2))


def test_a_cycle_through_a_function_is_collected(runtime):
    class Model:
        def __init__(self):
            self.step = runtime.function(lambda x: x * len([self]))

    model = Model()
    model.step(runtime.value(1))
    watch = weakref.ref(model)
    del model
    gc.collect()
    assert watch() is None


def test_a_trace_is_a_program_and_a_body(runtime, tmp_path):
    x = runtime.value([1.0, 2.0])
    double, negate = (runtime.function(body).graph(x) for body in (lambda x: x * 2, ops.neg))
    (result,) = ops.if_(runtime.value(False), x, then_branch=double, else_branch=negate)
    assert result.numpy().tolist() == [-1, -2]
    runtime.function(lambda: x * 3).graph().save(tmp_path / "triple.yaml")
    ((output,),) = rondo.Program(tmp_path / "triple.yaml").run().outputs.values()
    assert output.tolist() == [3, 6]


def test_gradients_of_any_order(runtime):
    def cubic(x, y):
        return (x**3 * y).sum()

    x = runtime.value([1.0, 2.0])
    loss, (by_x, by_y) = rondo.value_and_grad(cubic, (0, 1))(x, x)
    assert (float(loss), by_x.numpy().tolist(), by_y.numpy().tolist()) == (17, [3, 24], [1, 8])
    assert rondo.grad(rondo.grad(cubic))(x, x).numpy().tolist() == [6, 24]
    assert rondo.grad(lambda x: x[::-1][0])(x).numpy().tolist() == [0, 1]


def test_a_traced_step_fits_a_line_on_all_the_devices(runtime):
    inputs = np.random.default_rng(4).normal(size=(3, 16)).astype(np.float32)
    x, y = runtime.pack(inputs), runtime.pack(3 * inputs - 1)
    params = {name: runtime.variable(0.0, on=runtime.devices) for name in ("slope", "bias")}

    @runtime.function
    def step(x, y):
        with rondo.Tape() as tape:
            loss = ((params["slope"] * x + params["bias"] - y) ** 2).mean()
            gradients = tape.gradients(loss, params)
        for name, gradient in gradients.items():
            params[name] -= 0.3 * ops.all_reduce(gradient, "mean")

    for _ in range(60):
        step(x, y)
    assert_allclose([each.components() for each in params.values()], [[3] * 3, [-1] * 3], 1e-4)


def test_a_tape_is_for_its_own_block_and_thread(runtime):
    x, refusals = runtime.value(1.0), []

    def ask():
        with pytest.raises(rondo.FailedPreconditionError) as refusal:
            tape.gradients(loss, x)
        refusals.append(str(refusal.value))

    with rondo.Tape() as tape:
        loss = x * x
        thread = threading.Thread(target=ask)
        thread.start()
        thread.join()
    ask()
    assert "thread" in refusals[0] and "`with`" in refusals[1]
