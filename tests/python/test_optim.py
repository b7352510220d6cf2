import math

import numpy as np
import pytest

import rondo
from rondo import optim


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize(
    ("kind", "ours", "theirs"),
    [
        ("SGD", {}, {}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, None),
        ("SGD", {"momentum": 0.5, "clip_value": 0.2}, {"momentum": 0.5}),
        ("Adam", {"clip_norm": 0.5, "weight_decay": 0.1}, {"weight_decay": 0.1}),
        ("Adam", {"beta1": 0.3, "beta2": 0.9, "epsilon": 0.01}, {"betas": (0.3, 0.9), "eps": 0.01}),
        ("Adam", {"schedule": "step", "decay_every": 3, "decay": 0.5, "algorithm": "ring"}, {}),
        ("AdamW", {"schedule": "cosine", "total_steps": 8, "final_factor": 0.1}, {}),
        ("AdamW", {"warmup_steps": 4, "weight_decay": 0.2}, {"weight_decay": 0.2}),
    ],
)
def test_three_ranks_take_the_steps_of_pytorch(runtime, kind, ours, theirs, is_traced):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(5)
    start = {"w": random.normal(size=(4, 2)), "b": random.normal(size=2)}
    model = {
        name: runtime.variable(array, on=runtime.devices, copies="replicated")
        for name, array in start.items()
    }
    optimizer = getattr(optim, kind)(model, 0.05, **ours)

    twin = {name: torch.tensor(array, requires_grad=True) for name, array in start.items()}
    reference = getattr(torch.optim, kind)(
        twin.values(), 0.05, **ours if theirs is None else theirs
    )
    schedules = torch.optim.lr_scheduler
    if ours.get("schedule") == "step":
        schedule = schedules.StepLR(reference, 3, 0.5)
    elif ours.get("schedule") == "cosine":
        schedule = schedules.CosineAnnealingLR(reference, 8, 0.005)
    else:
        warmup = ours.get("warmup_steps", 1)
        schedule = schedules.LambdaLR(reference, lambda step: min(1, (step + 1) / warmup))

    def loss_of(weights, x, y):
        return ((x @ weights["w"] + weights["b"] - y) ** 2).sum() / 7

    def step(x, y):
        return optimizer.minimize(loss_of, model, x, y)

    step = runtime.function(step) if is_traced else step
    for _ in range(8):
        x, y = random.normal(size=(7, 4)), random.normal(size=(7, 2))
        losses = step(runtime.pack(np.array_split(x, 3)), runtime.pack(np.array_split(y, 3)))

        reference.zero_grad()
        loss = loss_of(twin, torch.tensor(x), torch.tensor(y))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(twin.values(), ours.get("clip_norm", math.inf))
        torch.nn.utils.clip_grad_value_(twin.values(), ours.get("clip_value", math.inf))
        reference.step()
        schedule.step()
        assert sum(losses.components()) == pytest.approx(loss.item(), abs=1e-12)
    for name, variable in model.items():
        for copy in variable.components():
            np.testing.assert_allclose(copy, twin[name].detach().numpy(), rtol=0, atol=1e-12)


def test_gradients_are_matched_by_key_and_the_rate_may_change(runtime):
    a, b = runtime.variable(1.0), runtime.variable(2.0)
    optimizer = optim.SGD({"a": a, "more": [b]}, 0.5)
    gradients = {"more": (runtime.value(4.0),), "a": runtime.value(8.0)}
    optimizer.step(gradients)
    assert (a.item(), b.item()) == (-3, 0)
    optimizer.step(gradients, rate=1)
    assert (a.item(), b.item()) == (-11, -4)

    rate = runtime.variable(0.25)
    step = runtime.function(lambda: optimizer.step(gradients, rate=rate))
    step()
    rate *= 2
    step()
    assert (a.item(), b.item()) == (-17, -7)


def test_training_goes_on_from_a_copy_of_the_state(runtime):
    def trained(weight, optimizer, steps):
        for _ in range(steps):
            optimizer.minimize(lambda: (weight**4).sum())
        return weight.numpy()

    first, second = (runtime.variable([1.0, -2.0], name="w") for _ in range(2))
    old, new = optim.Adam(first, 0.1, name="fit"), optim.Adam(second, 0.1, name="fit")
    second.assign(trained(first, old, 3))
    assert list(old.state) == ["fit.w.mean", "fit.w.square", "fit.steps"]
    assert old.state["fit.steps"].item() == 3
    for name, variable in new.state.items():
        variable.assign(old.state[name].numpy())
    np.testing.assert_array_equal(trained(second, new, 2), trained(first, old, 2))


def test_a_function_follows_an_optimiser_that_is_replaced(runtime):
    weight = runtime.variable(0.0)
    optimizer = optim.SGD(weight, 1)
    step = runtime.function(lambda: optimizer.minimize(lambda: -weight))
    step()
    optimizer = optim.SGD(weight, 10)
    step()
    assert weight.item() == 11


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda w: optim.Adam(w, lr=0.1), TypeError, "no option 'lr'"),
        (lambda w: optim.Adam(w, "fast"), TypeError, "rate cannot be 'fast'"),
        (lambda w: optim.Adam(w, warmup_steps=0.5), TypeError, "warmup_steps cannot be 0.5"),
        (lambda w: optim.Adam(w.read()), TypeError, "not a Value"),
        (lambda w: optim.Adam([]), ValueError, "no variable"),
        (lambda w: optim.Adam([w, w]), ValueError, "given twice"),
        (lambda w: optim.Adam(w, -1), ValueError, "rate is -1"),
        (lambda w: optim.Adam(w, momentum=0.9), ValueError, "only for sgd"),
        (lambda w: optim.Adam(w, schedule="linear"), ValueError, "constant, cosine, step"),
        (lambda w: optim.Adam(w, schedule="cosine").step(w), ValueError, "needs total_steps"),
        (lambda w: optim.SGD(w).step(np.ones(2)), TypeError, "not a ndarray"),
        (lambda w: optim.SGD([w]).step([w, w]), ValueError, "a list of 1"),
        (lambda w: optim.SGD({"w": w}).step({"v": w}), ValueError, r"a dict of \['w'\]"),
        (lambda w: optim.SGD(w).step(w.sum()), ValueError, r"test_optim.py:\d+: .* is f32\[\]"),
        (lambda w: optim.SGD(w).step(w, rate=w), ValueError, "a float scalar"),
        (lambda w: optim.SGD(w).step(w, rate=math.nan), ValueError, "rate is nan"),
        (lambda w: optim.SGD([w, rondo.Runtime().variable(1.0)]), ValueError, "one runtime"),
    ],
)
def test_mistakes_are_refused_and_change_nothing(runtime, mistake, error, words):
    weight = runtime.variable([1.0, 2.0])
    with pytest.raises(error, match=words):
        mistake(weight)
    assert weight.numpy().tolist() == [1, 2]


def test_two_processes_take_the_steps_of_one(start_script, run_script, tmp_path):
    source = """
    import sys

    job = {}
    if len(sys.argv) > 1:
        job = dict(store=rondo.folder_store(sys.argv[1]), process=int(sys.argv[2]), processes=2)
    runtime = rondo.Runtime(2, **job)
    shared = runtime.variable([1.0, 2.0], on=runtime.devices, copies="replicated")
    alone = runtime.variable(3.0, on="cpu:1")
    optimizer = rondo.optim.AdamW([alone, shared], 0.1, clip_norm=1, warmup_steps=3)
    x = runtime.pack([[1.0, -2.0], [0.5, 4.0]])

    def step():
        optimizer.minimize(lambda: (shared * x - alone) ** 2)

    for each in [step, runtime.function(step)] * 2:
        each()
    print((shared + alone).numpy(runtime.process).tolist())
    """
    processes = [start_script(source, tmp_path / "store", number) for number in (0, 1)]
    printed = [process.communicate(timeout=120) for process in processes]
    assert printed == [(run_script(source), "")] * 2
