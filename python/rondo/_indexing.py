"""`value[index]`, in terms of ops."""

from __future__ import annotations

import numbers
import operator
from typing import TYPE_CHECKING, Any

from rondo import _calls
from rondo._errors import OutOfRangeError, UnimplementedError

if TYPE_CHECKING:
    from rondo._values import Value

# Slice clamps its bounds.
_PAST_THE_END = 2**62


def _is_basic(entry: object) -> bool:
    is_integer = isinstance(entry, numbers.Integral) and not isinstance(entry, bool)
    return is_integer or isinstance(entry, slice) or entry is None or entry is ...


def _spelt_out(entries: tuple[Any, ...], axes: int) -> list[Any]:
    """With a slice for each axis that `...` stands for."""
    spare = axes - sum(each is not None and each is not ... for each in entries)
    if spare < 0 or entries.count(...) > 1:
        raise OutOfRangeError(f"the index {entries} does not fit a value with {axes} axes")
    at = entries.index(...) if ... in entries else len(entries)
    return [*entries[:at], *[slice(None)] * spare, *entries[at + 1 :]]


def _cut(value: Value, axis: int, part: slice, extent: int | None) -> Value:
    step = 1 if part.step is None else part.step
    first, last = (0, _PAST_THE_END) if step > 0 else (_PAST_THE_END, -_PAST_THE_END)
    start = first if part.start is None else part.start
    end = last if part.stop is None else part.stop
    # Going backward from before the start, Slice would still take the first element.
    if extent is not None and not range(extent)[part]:
        start, end, step = 0, 0, 1
    return _calls.call_op("Slice", value, starts=start, ends=end, axes=axis, steps=step)[0]


def take(value: Value, index: object) -> Value:
    """As NumPy does for integers, slices, None and `...`, or for one array of integers."""
    if not isinstance(index, tuple) and not _is_basic(index):
        return _calls.call_op("Gather", value, index)[0]
    entries = index if isinstance(index, tuple) else (index,)
    if not all(map(_is_basic, entries)):
        raise UnimplementedError("an array must be the whole index; use gather or gather_nd")
    extents = iter(value.shape)
    axis = 0
    for entry in _spelt_out(entries, value.ndim):
        if entry is None:
            value = _calls.call_op("Unsqueeze", value, axes=axis)[0]
        elif isinstance(entry, slice):
            extent = next(extents)
            value = value if entry == slice(None) else _cut(value, axis, entry, extent)
        else:
            place, extent = operator.index(entry), next(extents)
            if extent is not None and not -extent <= place < extent:
                raise OutOfRangeError(f"the index {place} is outside an axis of {extent}")
            value = _calls.call_op("Gather", value, place, axis=axis)[0]
            continue
        axis += 1
    return value
