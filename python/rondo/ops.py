"""Each op as a function with its name in snake case, as in `ops.reduce_sum(x, axes=[0])`.

The arguments come in this order: the runtime, for an op without inputs; the variable of a state op;
the inputs; the attributes that are needed; and the other attributes. Any attribute may also be
given by its name, and `on` places the call. An op with several results gives a list.
"""

import re as _re
from collections.abc import Callable as _Callable
from typing import Any as _Any

from rondo import _arrays, _calls, _core, _values

_OTHER_NAMES = {
    "And": "logical_and",
    "Assert": "assert_true",
    "FMod": "fmod",
    "MatMul": "matmul",
    "Max": "maximum",
    "Min": "minimum",
    "Not": "logical_not",
    "Or": "logical_or",
    "Recv": "receive",
    "RMSNormalization": "rms_normalization",
    "Shape": "shape_of",
    "Size": "element_count",
}
# These ops give a list, however many results there are. `call_op` gives the rest of any other's.
_WITH_LISTS = {"AllToAll", "Dropout", "If", "Loop", "Quantize", "Split", "SplitLike", "TopK"}


def _function_name(op: str) -> str:
    name = _OTHER_NAMES.get(op) or _re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", op).lower()
    return name + "_" if name == "if" else name


def _positional_attributes(op: _core.Op) -> list[str]:
    schemas = [each for each in op.attributes() if each[1] != _core.AttributeKind.variable]
    names = [name for name, _, _ in sorted(schemas, key=lambda schema: not schema[2])]
    if op.min_inputs == 0 and "dtype" in names:
        # As in `random_normal(runtime, [2, 3], dtype="f16")`.
        names.sort(key="dtype".__eq__)
    return names


def _is_input(op: _core.Op, place: int, argument: object) -> bool:
    # Past the op's own inputs, a value stands for a list such as Reshape's shape.
    if place < op.min_inputs or isinstance(argument, _values.Operand):
        return True
    return place < op.max_inputs and (argument is None or _arrays.is_array(argument))


def _make_function(op: _core.Op) -> _Callable[..., _Any]:
    name, positional = _function_name(op.name), _positional_attributes(op)
    has_variable = any(kind == _core.AttributeKind.variable for _, kind, _ in op.attributes())
    leading = ["variable"] if has_variable else ["runtime"] if op.min_inputs == 0 else []
    takes_list = op.name in ("Concat", "Pack")

    def function(*arguments: _Any, **keywords: _Any) -> _Any:
        named, rest = dict(zip(leading, arguments, strict=False)), arguments[len(leading) :]
        if takes_list and rest and isinstance(rest[0], list | tuple):
            inputs, rest = rest[0], rest[1:]
        else:
            count = 0
            while count < len(rest) and _is_input(op, count, rest[count]):
                count += 1
            inputs, rest = [each for each in rest[:count] if each is not None], rest[count:]
        if len(rest) > len(positional):
            raise TypeError(f"{name} is given {len(rest) - len(positional)} arguments too many")
        named.update(zip(positional, rest, strict=False))
        if op.name == "Concat" and "axis" not in keywords:
            named.setdefault("axis", 0)
        results = _calls.call_op(op.name, *inputs, **named, **keywords)
        return results if op.name in _WITH_LISTS else results[0]

    function.__name__ = function.__qualname__ = name
    parameters = [*leading, *(["*inputs"] if op.max_inputs else []), *positional, "on"]
    function.__doc__ = f"{name}({', '.join(parameters)})\n\n{op.summary}"
    return function


_OPS = {_function_name(op): op for op in _core.op_names()}


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name not in _OPS:
        raise AttributeError(f"module 'rondo.ops' has no attribute {name!r}", name=name)
    function = globals()[name] = _make_function(_calls.find_op(_OPS[name]))
    return function


def __dir__() -> list[str]:
    return list(_OPS)
