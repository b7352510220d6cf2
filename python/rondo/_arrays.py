"""Arrays on their way in and out. NumPy is imported only once it is needed."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

from rondo import _core
from rondo._core import DType
from rondo._errors import InvalidArgumentError, UnavailableError

if TYPE_CHECKING:
    import numpy.typing

    Array: TypeAlias = numpy.typing.NDArray[Any]

# A number, nested lists of numbers, or an array of NumPy's or with DLPack.
ArrayLike: TypeAlias = object
# A DType, a name such as "f32" or "float32", or a dtype of NumPy's or PyTorch's.
DTypeLike: TypeAlias = object


def _numpy_bf16() -> object:
    try:
        import ml_dtypes
    except ImportError:
        raise UnavailableError(
            "NumPy has no bf16 without the package ml_dtypes; install that, use DLPack, "
            'or convert with astype("f32")'
        ) from None
    return ml_dtypes.bfloat16


def _numpy_dtype(dtype: DType) -> Any:
    if dtype == DType.bf16:
        return _numpy_bf16()
    name = dtype.name
    return name if dtype == DType.bool else f"{name[0]}{int(name[1:]) // 8}"


def _is_numpy(data: object) -> bool:
    module = sys.modules.get("numpy")
    return module is not None and isinstance(data, module.ndarray | module.generic)


def is_array(data: object) -> bool:
    return hasattr(data, "__dlpack__") or _is_numpy(data)


def _convert(data: ArrayLike, dtype: DType | None, copy: bool | None) -> Array:
    import numpy as np

    if hasattr(data, "__dlpack__") and not _is_numpy(data):
        data = to_numpy(_core.Tensor(data, None))
    given = np.asarray(data)
    if given.dtype.kind not in "biuf" and given.dtype.name != "bfloat16":
        raise InvalidArgumentError(f"Rondo has no dtype for {data!r:.80}, which is {given.dtype}")
    wanted = given.dtype.newbyteorder("=") if given.dtype.byteorder == ">" else given.dtype
    if dtype is not None:
        wanted = np.dtype(_numpy_dtype(dtype))
    elif given.dtype.kind == "f" and not _is_numpy(data):
        wanted = np.dtype(np.float32)
    if wanted == given.dtype and given.flags.aligned:
        return given
    if copy is False:
        raise InvalidArgumentError(f"{given.dtype} cannot be taken as {wanted} with copy=False")
    return np.array(data, wanted)


def to_tensor(data: ArrayLike, dtype: DTypeLike = None, copy: bool | None = None) -> _core.Tensor:
    """`copy` is as for `numpy.asarray`. Python's floats become f32, and its integers i64."""
    wanted = None if dtype is None else _core.dtype_from(dtype)
    if hasattr(data, "__dlpack__") and not _is_numpy(data):
        tensor = _core.Tensor(data, copy)
        if wanted in (None, tensor.dtype()):
            return tensor
    return _core.Tensor(_convert(data, wanted, copy), copy)


def to_numpy(tensor: _core.Tensor) -> Array:
    import numpy as np

    array = np.asarray(tensor.export(is_for_numpy=True))
    return array.view(_numpy_dtype(DType.bf16)) if tensor.dtype() == DType.bf16 else array


def to_components(tensors: list[_core.Tensor | None]) -> list[Array | None]:
    return [None if tensor is None else to_numpy(tensor) for tensor in tensors]
