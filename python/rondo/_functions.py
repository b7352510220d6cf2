"""Eager code that is traced once, and then replayed as one planned graph."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from rondo import _arrays, _core, _trees
from rondo._errors import InvalidArgumentError
from rondo._values import Operand, Value, Variable

if TYPE_CHECKING:
    from rondo._runtime import Runtime

P = ParamSpec("P")
R = TypeVar("R")

_MOST_SIGNATURES = 16
# Stands in a tree for a value that has been taken out of it.
_HOLE = object()


class _Same:
    """A variable in a tree, which must compare by identity and not by its elements."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.variable is self.variable

    def __hash__(self) -> int:
        return id(self.variable)


def _take_values(runtime: Runtime, tree: object) -> tuple[Any, list[_core.Value]]:
    values = []

    def take(leaf: object) -> object:
        if isinstance(leaf, Variable):
            return _Same(leaf)
        if not isinstance(leaf, Operand) and not _arrays.is_array(leaf):
            return leaf
        values.append((leaf if isinstance(leaf, Operand) else runtime.value(leaf))._read())
        return _HOLE

    return _trees.map_leaves(take, tree), values


def _put_values(runtime: Runtime, form: object, values: list[_core.Value]) -> Any:
    remaining = iter(values)

    def put(leaf: object) -> object:
        if leaf is _HOLE:
            return Value(runtime, next(remaining))
        return leaf.variable if isinstance(leaf, _Same) else leaf

    return _trees.map_leaves(put, form)


class _Traces:
    """Those for one form of the arguments, which differ in the values' types and placements."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.function = _core.Function(runtime, name)
        self.result_forms: list[object] = []


class Function(Generic[P, R]):
    """What `Runtime.function` gives. It is called as its body is."""

    def __init__(self, runtime: Runtime, body: Callable[P, R]) -> None:
        functools.update_wrapper(self, body, updated=())
        self._runtime = runtime
        self._body = body
        self._name: str = getattr(body, "__name__", "function")
        self._traces: dict[Hashable, _Traces] = {}

    def _traces_for(self, form: object) -> _Traces:
        key = _trees.key_of(form)
        try:
            traces = self._traces.pop(key, None) or _Traces(self._runtime, self._name)
        except TypeError as error:
            raise TypeError(f"{self._name}: an argument must be an array, or hashable") from error
        self._traces[key] = traces
        for oldest in list(self._traces)[:-_MOST_SIGNATURES]:
            self._traces.pop(oldest, None)
        return traces

    def _prepare(
        self, arguments: object
    ) -> tuple[_Traces, Callable[[list[_core.Value]], list[_core.Value]], list[_core.Value]]:
        form, values = _take_values(self._runtime, arguments)
        traces = self._traces_for(form)

        def trace(stand_ins: list[_core.Value]) -> list[_core.Value]:
            positional, keywords = _put_values(self._runtime, form, stand_ins)
            returned, results = _take_values(self._runtime, self._body(*positional, **keywords))
            traces.result_forms = traces.result_forms or [returned]
            if _trees.key_of(returned) != _trees.key_of(traces.result_forms[0]):
                raise InvalidArgumentError(
                    f"{self._name}: apart from its values, what it returns must be the same each "
                    "time that it is traced"
                )
            return results

        return traces, trace, values

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        traces, trace, values = self._prepare((arguments, keywords))
        results = traces.function.call(trace, values)
        returned: R = _put_values(self._runtime, traces.result_forms[0], results)
        return returned

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else types.MethodType(self, instance)

    def graph(self, *arguments: P.args, **keywords: P.kwargs) -> _core.Graph:
        """What a call with these arguments replays: to save, or as the body of an If or a Loop."""
        traces, trace, values = self._prepare((arguments, keywords))
        return traces.function.graph(trace, values)
