"""Values from and to NumPy and DLPack."""

import asyncio
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import rondo

DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", ml_dtypes.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_and_layout_comes_back(runtime, dtype):
    whole = np.arange(24).reshape(2, 3, 4).astype(dtype)
    stretched = np.broadcast_to(whole[0, 1], (2, 4))
    for array in (whole, whole.T, whole[::-1, 1:, ::2], whole[:0], whole[1, 1, 1], stretched):
        value = runtime.value(array)
        assert value.shape == array.shape
        assert_array_equal(value.numpy(), array, strict=True)
        assert_array_equal(np.asarray(value), array, strict=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.int16])
def test_dlpack_goes_both_ways(runtime, dtype):
    tensor = torch.arange(6).reshape(2, 3).to(dtype).T
    back = torch.from_dlpack(runtime.value(tensor))
    assert back.dtype == dtype and torch.equal(back, tensor)
    assert runtime.value([1], dtype=dtype).dtype == runtime.value(tensor).dtype


def test_dlpack_is_versioned_for_those_who_ask(runtime):
    value = runtime.value([1.0])
    assert '"dltensor_versioned"' in repr(value.__dlpack__(max_version=(1, 0)))
    assert '"dltensor"' in repr(value.__dlpack__())
    assert np.from_dlpack(value).tolist() == [1]
    with pytest.raises(BufferError):
        value.__dlpack__(copy=False)


def test_odd_storage_is_converted(runtime):
    unaligned = np.frombuffer(b"\0" + np.float32([1, 2]).tobytes(), np.float32, offset=1)
    for array in (unaligned, np.array([1, 2], ">f4")):
        assert_array_equal(runtime.value(array).numpy(), np.float32([1, 2]), strict=True)
        with pytest.raises(rondo.InvalidArgumentError, match="copy=False"):
            runtime.value(array, copy=False)


def test_plain_numbers_get_default_dtypes(runtime):
    dtypes = [str(runtime.value(data).dtype) for data in (1, 1.5, True, [[1.0]], np.float64(1))]
    assert dtypes == ["i64", "f32", "bool", "f32", "f64"]
    assert runtime.value(0.1, dtype="f64").item() == 0.1
    assert runtime.value(torch.ones(1), dtype=np.int8).dtype == rondo.DType.i8


@pytest.mark.parametrize("data", ["text", None, [1j], np.array([object()]), 2**70])
def test_what_is_no_array_of_numbers_is_refused(runtime, data):
    with pytest.raises(rondo.InvalidArgumentError, match="no dtype"):
        runtime.value(data)


def test_a_value_is_apart_from_its_source_and_its_arrays(runtime):
    array = np.ones(4)
    value = runtime.value(array)
    array[0] = 5
    value.numpy()[1] = 5
    assert value.numpy().tolist() == [1, 1, 1, 1]


def test_a_shared_array_is_kept_alive_and_never_written(runtime):
    array = np.ones(4)
    value = runtime.value(array, copy=False)
    array[0] = 5
    value.numpy()[1] = 5
    watch = weakref.ref(array)
    del array
    assert watch() is not None and value.numpy().tolist() == [5, 1, 1, 1]
    del value
    gc.collect()
    assert watch() is None
    with pytest.raises(rondo.InvalidArgumentError, match="strided"):
        runtime.value(np.ones(4)[::2], copy=False)


def test_a_group_s_value_is_read_by_rank(runtime):
    value = runtime.pack([[1], [2, 3], [4]])
    assert value.shapes == [(1,), (2,), (1,)]
    assert [part.tolist() for part in value.components()] == [[1], [2, 3], [4]]
    assert [part.placement for part in value.unpack()] == runtime.devices.devices
    assert value.numpy(1).tolist() == [2, 3]
    with pytest.raises(rondo.InvalidArgumentError, match="members may differ"):
        value.numpy()
    with pytest.raises(IndexError):
        value.numpy(3)


def test_a_value_is_awaitable(runtime):
    async def compute():
        late = rondo.ops.receive(runtime, "cpu:1", "late", [], dtype="f32")
        asyncio.get_running_loop().call_soon(
            rondo.ops.send, runtime.value(3.0, on="cpu:1"), "cpu:0", "late"
        )
        return float(await (late * 2))

    assert asyncio.run(compute()) == 6


def test_a_value_shows_itself_and_is_not_pickled(runtime):
    value = runtime.value([1, 2])
    assert repr(value) == "Value(i64[2] on cpu:0: [1 2])"
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(value)
