"""Calls of any op by name, with Python's objects as inputs and attributes."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rondo import _arrays, _core, _values
from rondo._core import AttributeKind

if TYPE_CHECKING:
    from rondo._runtime import Runtime
    from rondo._values import Placement, Value

find_op = functools.cache(_core.find_op)


@functools.cache
def _attribute_kinds(op: _core.Op) -> dict[str, AttributeKind]:
    return {name: kind for name, kind, _ in op.attributes()}


def _runtime_of(op: _core.Op, arguments: Iterable[object]) -> Runtime:
    for argument in arguments:
        if isinstance(argument, _values.Operand):
            return argument.runtime
    raise TypeError(f"{op.name} needs a Value or a Variable among its inputs, or else the runtime")


def _convert_inputs(op: _core.Op, runtime: Runtime, inputs: Sequence[object]) -> list[_core.Value]:
    given = [each._read() if isinstance(each, _values.Operand) else each for each in inputs]
    values = [each for each in given if isinstance(each, _core.Value)]
    if len(values) == len(given):
        return values
    # The condition of a Where says nothing of its branches' dtype.
    first = 1 if op.name == "Where" else 0
    peer = next((each for each in given[first:] if isinstance(each, _core.Value)), None)
    on = values[0].placement() if values else None

    def convert(place: int, each: object) -> _core.Value:
        if isinstance(each, _core.Value):
            return each
        if op.is_elementwise and place >= first and peer and isinstance(each, numbers.Real):
            number = int(each) if isinstance(each, numbers.Integral) else float(each)
            return _core.Value.beside(number, peer, op.name)
        return _core.Value(runtime, _arrays.to_tensor(each, copy=True), on)

    return [convert(place, each) for place, each in enumerate(given)]


def _convert_attributes(op: _core.Op, given: Mapping[str, Any]) -> dict[str, object]:
    kinds = _attribute_kinds(op)
    converted: dict[str, object] = {}
    dtype = given.get("dtype")
    for spelling, value in given.items():
        # A keyword of Python's is spelt as in `from_`.
        name = spelling.removesuffix("_")
        kind = kinds.get(name)
        if value is None:
            continue
        if kind == AttributeKind.integers and isinstance(value, numbers.Integral):
            value = [value]
        elif kind == AttributeKind.tensor:
            value = _arrays.to_tensor(value, dtype, copy=True)
            if dtype is None and "dtype" in kinds:
                dtype = converted["dtype"] = value.dtype()
        elif kind == AttributeKind.tensors:
            value = [_arrays.to_tensor(each, dtype, copy=True) for each in value]
        elif isinstance(value, _values.Variable):
            value = value._variable
        converted[name] = value
    return converted


def call_op(
    name: str,
    /,
    *inputs: object,
    on: Placement | None = None,
    runtime: Runtime | None = None,
    **attributes: object,
) -> list[Value]:
    """Calls any op by its name, and gives all its results at once.

    `on` places it elsewhere than its inputs. An op that takes no Value needs `runtime`.
    """
    op = find_op(name)
    runtime = runtime or _runtime_of(op, (*inputs, *attributes.values()))
    converted = _convert_attributes(op, attributes) if attributes else attributes
    results = op.call(runtime, _convert_inputs(op, runtime, inputs), converted, on)
    return [_values.Value(runtime, result) for result in results]
