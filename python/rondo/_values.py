"""Values and variables, with Python's operators."""

from __future__ import annotations

import abc
import contextlib
import numbers
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from rondo import _arrays, _calls, _core, _indexing
from rondo._core import Device, DType, Group
from rondo._errors import Error, FailedPreconditionError, InvalidArgumentError, OutOfRangeError

if TYPE_CHECKING:
    from rondo._arrays import Array, DTypeLike
    from rondo._runtime import Runtime

Placement: TypeAlias = Device | Group | str
# An extent that depends on data is None until the value is read.
Shape: TypeAlias = tuple[int | None, ...]
Axes: TypeAlias = int | Sequence[int] | None

_FLOATS = (DType.f16, DType.bf16, DType.f32, DType.f64)
_DLPACK_CPU = (1, 0)


def _call(name: str, /, *inputs: object, **attributes: Any) -> Value:
    return _calls.call_op(name, *inputs, **attributes)[0]


def _as_float(operand: Operand) -> Operand:
    return operand if operand.dtype in _FLOATS else operand.astype(DType.f32)


def _as_float_beside(other: object, operand: Operand) -> object:
    if isinstance(other, Operand):
        return _as_float(other)
    if isinstance(other, numbers.Real):
        return other
    return _as_float(operand.runtime.value(other, on=operand.placement))


def _floor_divide(a: object, b: object) -> Value:
    quotient = _call("Div", _call("Sub", a, _call("Mod", a, b)), b)
    return _call("Round", quotient) if quotient.dtype in _FLOATS else quotient


class Operand(abc.ABC):
    """What a Value and a Variable have in common. An op that is given a variable reads it."""

    __slots__ = ("__weakref__", "runtime")
    # NumPy's operators then leave the call to this class's reflected ones.
    __array_ufunc__ = None

    runtime: Runtime

    @abc.abstractmethod
    def _read(self) -> _core.Value: ...

    @abc.abstractmethod
    def _described(self) -> _core.Value | _core.Variable: ...

    @property
    def placement(self) -> Device | Group:
        return self._described().placement()

    @property
    def dtype(self) -> DType:
        return self._described().type(0)[0]

    @property
    def shapes(self) -> list[Shape | None]:
        """Each component's shape, or None if not even its number of axes is known yet."""
        ranks = len(self.placement) if isinstance(self.placement, Group) else 1
        return [self._described().type(rank)[1] for rank in range(ranks)]

    @property
    def shape(self) -> Shape:
        """The shape that all the components have."""
        first, *others = self.shapes
        if first is None or any(other != first for other in others):
            raise FailedPreconditionError(f"there is no one known shape, but {self.shapes}")
        return first

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _tensor(self, rank: int | None) -> _core.Tensor:
        if rank is None and len(self.shapes) > 1:
            raise InvalidArgumentError(
                f"the value is on {self.placement!r}, whose members may differ; "
                "use numpy(rank) or components()"
            )
        tensors = self._read().components().result()
        if not 0 <= (rank or 0) < len(tensors):
            raise OutOfRangeError(f"there is no rank {rank} among {len(tensors)}")
        if (tensor := tensors[rank or 0]) is None:
            raise FailedPreconditionError(
                f"the component of rank {rank or 0} is in another process; "
                "read your own, or use all_gather"
            )
        return tensor

    def numpy(self, rank: int | None = None) -> Array:
        """Waits, and gives a copy of the only component, or of that rank's."""
        return _arrays.to_numpy(self._tensor(rank))

    def components(self) -> list[Array | None]:
        """Waits, and gives a copy of each component, or None for one in another process."""
        return _arrays.to_components(self._read().components().result())

    def __await__(self) -> Generator[Any, None, Value]:
        """Gives the value once it has been computed, so that reading it does not block."""
        value = Value(self.runtime, self._read())
        yield from value._value.components().__await__()
        return value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("a value is immutable, so an array of it is always a copy")
        array = self.numpy()
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack__(self, *, copy: bool | None = None, **options: object) -> object:
        if copy is False:
            raise BufferError("a value is immutable, so an array of it is always a copy")
        return self._tensor(None).export(is_for_numpy=False).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def item(self) -> Any:
        """The only element, as a number of Python's."""
        return (self.astype(DType.f32) if self.dtype == DType.bf16 else self).numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"a value of shape {self.shape} has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: object) -> Value:
        return _indexing.take(Value(self.runtime, self._read()), index)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} belongs to its runtime; pickle its numpy()")

    def __repr__(self) -> str:
        """Never waits for long, and never fails, so it shows only the elements that are there."""
        text = f"{self.dtype}{list(self.shapes[0] or ())} on {self.placement}"
        with contextlib.suppress(Error):
            if isinstance(self, Value):
                arrays = _arrays.to_components(self._read().components().result(timeout=1))
                text += ": " + ", ".join(map(str, arrays))
        return f"{type(self).__name__}({text})"

    def astype(self, dtype: DTypeLike) -> Value:
        return _call("Cast", self, to=dtype)

    def reshape(self, *shape: int | Sequence[int]) -> Value:
        extents = shape[0] if len(shape) == 1 else shape
        return _call("Reshape", self, shape=extents, allowzero=True)

    @property
    def T(self) -> Value:
        return _call("Transpose", self)

    def _reduce(self, name: str, axis: Axes, keepdims: bool) -> Value:
        # To the op, no axes stand for all of them.
        if isinstance(axis, Sequence) and not axis:
            return _call("Identity", self)
        return _call(name, self, axes=axis, keepdims=keepdims)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Value:
        counted = self.astype(DType.i64) if self.dtype == DType.bool else self
        return counted._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Value:
        return _as_float(self)._reduce("ReduceMean", axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Value:
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Value:
        return self._reduce("ReduceMin", axis, keepdims)

    def __neg__(self) -> Value:
        return _call("Neg", self)

    def __abs__(self) -> Value:
        return _call("Abs", self)

    def __invert__(self) -> Value:
        return _call("Not", self)

    def __add__(self, other: object) -> Value:
        return _call("Add", self, other)

    def __radd__(self, other: object) -> Value:
        return _call("Add", other, self)

    def __sub__(self, other: object) -> Value:
        return _call("Sub", self, other)

    def __rsub__(self, other: object) -> Value:
        return _call("Sub", other, self)

    def __mul__(self, other: object) -> Value:
        return _call("Mul", self, other)

    def __rmul__(self, other: object) -> Value:
        return _call("Mul", other, self)

    def __truediv__(self, other: object) -> Value:
        return _call("Div", _as_float(self), _as_float_beside(other, self))

    def __rtruediv__(self, other: object) -> Value:
        return _call("Div", _as_float_beside(other, self), _as_float(self))

    def __floordiv__(self, other: object) -> Value:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: object) -> Value:
        return _floor_divide(other, self)

    def __mod__(self, other: object) -> Value:
        return _call("Mod", self, other)

    def __rmod__(self, other: object) -> Value:
        return _call("Mod", other, self)

    def __pow__(self, other: object) -> Value:
        return _call("Pow", self, other)

    def __rpow__(self, other: object) -> Value:
        return _call("Pow", other, self)

    def __matmul__(self, other: object) -> Value:
        return _call("MatMul", self, other)

    def __rmatmul__(self, other: object) -> Value:
        return _call("MatMul", other, self)

    def __and__(self, other: object) -> Value:
        return _call("And", self, other)

    def __rand__(self, other: object) -> Value:
        return _call("And", other, self)

    def __or__(self, other: object) -> Value:
        return _call("Or", self, other)

    def __ror__(self, other: object) -> Value:
        return _call("Or", other, self)

    def __lt__(self, other: object) -> Value:
        return _call("Less", self, other)

    def __gt__(self, other: object) -> Value:
        return _call("Greater", self, other)

    def __le__(self, other: object) -> Value:
        return (self < other) | (self == other)

    def __ge__(self, other: object) -> Value:
        return (self > other) | (self == other)

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return NotImplemented if other is None else _call("Equal", self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return NotImplemented if other is None else ~(self == other)

    __hash__ = object.__hash__


class Value(Operand):
    """A tensor on a device, or one on each member of a group, which may still be being computed.

    It is immutable. `Runtime.value` and the ops make one.
    """

    __slots__ = ("_value",)

    def __init__(self, runtime: Runtime, value: _core.Value) -> None:
        self.runtime = runtime
        self._value = value

    def _read(self) -> _core.Value:
        return self._value

    def _described(self) -> _core.Value:
        return self._value

    def unpack(self) -> list[Value]:
        """Each member's component, as a value on that member's device."""
        return [Value(self.runtime, each) for each in _core.unpack(self._value)]


class Variable(Operand):
    """State that ops update in the order called. `Runtime.variable` makes one."""

    __slots__ = ("_variable",)

    def __init__(self, runtime: Runtime, variable: _core.Variable) -> None:
        self.runtime = runtime
        self._variable = variable

    def _read(self) -> _core.Value:
        return self.read()._value

    def _described(self) -> _core.Variable:
        return self._variable

    @property
    def name(self) -> str:
        return self._variable.name()

    def read(self) -> Value:
        return _call("Read", variable=self)

    def _update(self, name: str, data: object) -> Value:
        if not isinstance(data, Operand):
            data = self.runtime.value(data, on=self.placement, dtype=self.dtype)
        return _call(name, data, variable=self)

    def assign(self, data: object) -> Value:
        """Gives the value that the variable then has, as `assign_add` and `assign_sub` do."""
        return self._update("Assign", data)

    def assign_add(self, data: object) -> Value:
        return self._update("AssignAdd", data)

    def assign_sub(self, data: object) -> Value:
        return self._update("AssignSub", data)

    # Without these, `w -= step` would bind the name to a new Value and leave the variable alone.
    def __iadd__(self, other: object) -> Variable:  # type: ignore[override]
        self.assign(self + other)
        return self

    def __isub__(self, other: object) -> Variable:  # type: ignore[override]
        self.assign(self - other)
        return self

    def __imul__(self, other: object) -> Variable:  # type: ignore[override]
        self.assign(self * other)
        return self

    def __itruediv__(self, other: object) -> Variable:  # type: ignore[override]
        self.assign(self / other)
        return self
