"""SGD, Adam and AdamW, with clipping and schedules of the rate. They take PyTorch's steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, ParamSpec, TypedDict, Unpack

from rondo import _core, _trees
from rondo._errors import InvalidArgumentError, choose
from rondo._gradients import Tape
from rondo._values import Operand, Value, Variable

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "Options"]

_P = ParamSpec("_P")


class Options(TypedDict, total=False):
    """The keywords that every optimiser takes."""

    weight_decay: float
    clip_norm: float
    clip_value: float
    schedule: Literal["constant", "cosine", "step"]
    warmup_steps: int
    total_steps: int
    final_factor: float
    decay_every: int
    decay: float
    algorithm: Literal["auto", "ring", "direct"]
    name: str


def _in_order_of(variables: Any, gradients: Any) -> Iterator[_core.Value]:
    """The gradients in the order of the variables. Those in a dict are found by their keys."""
    if isinstance(variables, dict):
        if not isinstance(gradients, dict) or gradients.keys() != variables.keys():
            raise InvalidArgumentError(f"the gradients must be a dict of {list(variables)}")
        for key, each in variables.items():
            yield from _in_order_of(each, gradients[key])
    elif isinstance(variables, tuple | list):
        if not isinstance(gradients, tuple | list) or len(gradients) != len(variables):
            raise InvalidArgumentError(f"the gradients must be a list of {len(variables)}")
        for each, gradient in zip(variables, gradients, strict=True):
            yield from _in_order_of(each, gradient)
    elif isinstance(gradients, Operand):
        yield gradients._read()
    else:
        raise TypeError(f"a gradient must be a Value, not a {type(gradients).__name__}")


class Optimizer:
    """What SGD, Adam and AdamW have in common. Make it outside any traced function.

    `variables` is a variable, or a tuple, list or dict of them. `state` has the optimiser's own
    variables by name.
    """

    def __init__(
        self, variables: Any, kind: _core.OptimizerKind, options: Mapping[str, Any]
    ) -> None:
        self.variables = _trees.map_leaves(lambda each: each, variables)
        leaves = list(_trees.leaves_of(variables))
        for leaf in leaves:
            if not isinstance(leaf, Variable):
                raise TypeError(f"an optimiser trains Variables, not a {type(leaf).__name__}")
            if leaf.runtime is not leaves[0].runtime:
                raise InvalidArgumentError("an optimiser's variables must be of one runtime")
        choices = {
            "schedule": choose(_core.ScheduleKind, options.get("schedule", "constant"), "schedule"),
            "algorithm": choose(
                _core.AlgorithmChoice, options.get("algorithm", "auto"), "algorithm"
            ),
        }
        self._optimizer = _core.Optimizer(
            [each._variable for each in leaves], kind, {**options, **choices}
        )
        self._runtime = leaves[0].runtime
        self.state = {
            each.name(): Variable(self._runtime, each) for each in self._optimizer.state()
        }

    def step(self, gradients: Any, *, rate: Operand | float | None = None) -> None:
        """Updates the variables from gradients in the same form, which it sums over their groups.

        `rate` replaces the optimiser's own for this step, and the schedule still multiplies it.
        """
        values = list(_in_order_of(self.variables, gradients))
        if rate is not None and not isinstance(rate, Operand):
            if not 0 <= rate < math.inf:
                raise InvalidArgumentError(f"rate is {rate}; it must be finite and at least 0")
            rate = self._runtime.value(rate, dtype="f64")
        self._optimizer.step(values, None if rate is None else rate._read())

    def minimize(
        self, function: Callable[_P, Value], /, *arguments: _P.args, **keywords: _P.kwargs
    ) -> Value:
        """Calls `function` for a loss, takes a step by its gradients, and gives that loss."""
        with Tape() as tape:
            loss = function(*arguments, **keywords)
            gradients = tape.gradients(loss, self.variables)
        self.step(gradients)
        return loss


class SGD(Optimizer):
    """Gradient descent, with or without momentum."""

    def __init__(
        self,
        variables: Any,
        rate: float = 0.001,
        *,
        momentum: float = 0,
        nesterov: bool = False,
        **options: Unpack[Options],
    ) -> None:
        own = {"rate": rate, "momentum": momentum, "nesterov": nesterov}
        super().__init__(variables, _core.OptimizerKind.sgd, {**own, **options})


class Adam(Optimizer):
    """Adam. A `weight_decay` adds to the gradients."""

    _kind = _core.OptimizerKind.adam

    def __init__(
        self,
        variables: Any,
        rate: float = 0.001,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **options: Unpack[Options],
    ) -> None:
        own = {"rate": rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(variables, self._kind, {**own, **options})


class AdamW(Adam):
    """Adam whose `weight_decay`, by default 0.01, shrinks the weights themselves."""

    _kind = _core.OptimizerKind.adamw
