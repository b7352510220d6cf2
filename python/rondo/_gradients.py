"""Gradients of eager code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

from rondo import _calls, _core, _trees
from rondo._errors import FailedPreconditionError
from rondo._values import Operand, Value


def _check_operand(leaf: object, role: str) -> Operand:
    if not isinstance(leaf, Operand):
        raise TypeError(f"{role} must be a Value or a Variable, not a {type(leaf).__name__}")
    return leaf


class Tape:
    """Records the ops that this thread calls inside its `with` block."""

    def __init__(self) -> None:
        self._scopes: list[_core.Scope] = []

    def __enter__(self) -> Self:
        self._scopes.append(_core.Scope())
        return self

    def __exit__(self, *_: object) -> None:
        self._scopes.pop().close()

    def gradients(self, loss: Value, by: Any) -> Any:
        """The gradient of the sum of `loss` by a value or a variable, or by a tuple, list or dict
        of them. The result has the form of `by`."""
        if not self._scopes:
            raise FailedPreconditionError("ask a tape for gradients inside its `with` block")
        of = _check_operand(loss, "a loss")._read()
        values = [_check_operand(each, "each of `by`")._read() for each in _trees.leaves_of(by)]
        found = iter(self._scopes[-1].gradients(of, values))
        return _trees.map_leaves(lambda _: Value(loss.runtime, next(found)), by)


def value_and_grad(
    function: Callable[..., Value], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Value, Any]]:
    """A function that gives `function`'s result, and its gradient by those arguments."""
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    def own_copy(leaf: object) -> Value:
        # The gradient then leaves out other uses of the same value, such as another argument.
        return _calls.call_op("Identity", _check_operand(leaf, "what a gradient is by"))[0]

    @functools.wraps(function)
    def with_gradient(*arguments: object, **keywords: object) -> tuple[Value, Any]:
        given = list(arguments)
        with Tape() as tape:
            for place in places:
                given[place] = _trees.map_leaves(own_copy, given[place])
            loss = function(*given, **keywords)
            gradients = tape.gradients(loss, tuple(given[place] for place in places))
        return loss, gradients[0] if isinstance(argnums, int) else gradients

    return with_gradient


def grad(function: Callable[..., Value], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that gives the gradient of `function`'s result by those arguments."""
    both = value_and_grad(function, argnums)
    return functools.wraps(function)(lambda *arguments, **keywords: both(*arguments, **keywords)[1])
