"""A replica's calls on arrays, and their futures. One thread makes both members' calls."""

import asyncio
import gc
import inspect
import queue
import signal
import time
import weakref

import numpy as np
import pytest

import rondo
from rondo import _core


@pytest.fixture
def pair():
    runtime = _core.Runtime(cpus=2, threads=2, log_level=_core.LogLevel.error)
    yield [_core.Replica(runtime, runtime.devices, rank) for rank in range(2)]
    runtime.close()


def results(*futures):
    return [future.result() for future in futures]


def random_view(random, values):
    """The values, with their axes in any order, and with gaps or backwards along each."""
    order = random.permutation(values.ndim)
    steps = random.choice([1, 1, 2, -1, -3], values.ndim)
    room = np.zeros([values.shape[axis] * abs(steps[axis]) for axis in order], values.dtype)
    view = room.transpose(np.argsort(order))[(..., *(slice(None, None, step) for step in steps))]
    view[...] = values
    return view


def test_arrays_of_any_layout_are_read_and_written(pair):
    random = np.random.default_rng(1)
    for _ in range(200):
        shape = random.integers(0, 4, random.integers(0, 4))
        dtype = random.choice(["f2", "f4", "f8", "i1", "i8", "u2"])
        values = [random.integers(0, 50, shape).astype(dtype) for _ in pair]
        views = [random_view(random, each) for each in values]
        results(*(self.all_reduce("sum", view) for self, view in zip(pair, views, strict=True)))
        for view in views:
            np.testing.assert_array_equal(view, values[0] + values[1])


def test_every_call(pair):
    def outputs_of(name, size, *options, **keywords):
        outputs = [np.zeros(size, int) for _ in pair]
        futures = [
            getattr(self, name)(name, np.arange(2) + 10 * self.rank, output, *options, **keywords)
            for self, output in zip(pair, outputs, strict=True)
        ]
        return results(*futures), [output.tolist() for output in outputs]

    assert outputs_of("all_gather", 4)[1] == [[0, 1, 10, 11]] * 2
    assert outputs_of("reduce_scatter", 1, "max")[1] == [[10], [11]]
    assert outputs_of("all_to_all", 2)[1] == [[0, 10], [1, 11]]
    assert outputs_of("all_to_all", 4, [0, 2]) == ([[0, 0], [2, 2]], [[0] * 4, [0, 1, 10, 11]])
    assert outputs_of("shift", 2, wrap=False)[1] == [[0, 0], [0, 1]]
    parts = [[np.ones(2), np.ones(4)[::2]] for _ in pair]
    results(*(self.all_reduce("parts", parts[self.rank]) for self in pair))
    assert np.concatenate(parts[0]).tolist() == [2] * 4
    results(*(self.barrier("barrier") for self in pair))
    got = np.zeros(4)[::2]
    assert results(pair[1].send("x", np.ones(2), 0), pair[0].receive_any("x", got)) == [None, 1]
    assert got.tolist() == [1, 1]


def test_what_is_only_read_may_be_read_only(pair):
    source, copy = np.frombuffer(b"abc", "u1"), bytearray(3)
    results(pair[0].broadcast("b", source), pair[1].broadcast("b", copy))
    assert copy == b"abc"


def test_bf16_of_numpy_and_of_dlpack_meet(pair):
    bfloat16, torch = pytest.importorskip("ml_dtypes").bfloat16, pytest.importorskip("torch")
    arrays = [np.full(3, 1.5, bfloat16), torch.full((3,), 2, dtype=torch.bfloat16)]
    results(*(self.all_reduce("sum", arrays[self.rank]) for self in pair))
    assert [array.tolist() for array in arrays] == [[3.5] * 3] * 2


@pytest.mark.parametrize(
    ("bad", "reduce", "words"),
    [
        (np.frombuffer(bytes(8)), "sum", "read-only"),
        (None, "sum", "needs a NumPy or DLPack array"),
        (np.ones(1, "c8"), "sum", "no dtype complex64"),
        (np.ones(1, ">f8"), "sum", "cannot be shared"),
        (np.ones(1), "total", "must be one of sum, prod"),
    ],
)
def test_a_bad_argument_fails_every_member_and_spoils_no_later_call(pair, bad, reduce, words):
    for first in ((np.ones(1), "sum"), (bad, reduce)):
        for future in (pair[0].all_reduce("k", *first), pair[1].all_reduce("k", bad, reduce)):
            with pytest.raises(rondo.InvalidArgumentError, match=words):
                future.result()
    results(*(self.all_reduce("k", np.ones(1)) for self in pair))


def test_a_mismatch_names_both_lines(pair):
    line = inspect.currentframe().f_lineno
    one = pair[0].all_reduce("k", np.ones(1))
    other = pair[1].all_reduce("k", np.ones(2))
    for future in (one, other):
        for offset in (1, 2):
            assert f"test_replica_arrays.py:{line + offset}" in str(future.exception())


def test_a_dropped_future_goes_on_and_keeps_its_memory_until_then(pair):
    array, other = np.ones(3), np.ones(3)
    alive = weakref.ref(array)
    pair[0].all_reduce("k", array)
    del array
    gc.collect()
    assert alive() is not None
    pair[1].all_reduce("k", other).result()
    assert other.tolist() == [2] * 3
    while alive() is not None:
        # Python lets go of it when its main thread next takes the GIL.
        time.sleep(0)


def test_a_wait_may_time_out_or_be_interrupted_while_the_call_goes_on(pair):
    future = pair[0].barrier("k")
    assert not future.wait(0.001) and not future.done()
    with pytest.raises(TimeoutError):
        future.result(timeout=0)
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        future.result()
    signal.signal(signal.SIGALRM, earlier)
    results(pair[1].barrier("k"), future)


def test_a_callback_may_wait_for_another(pair):
    inner, outer = queue.SimpleQueue(), queue.SimpleQueue()

    def wait_for_inner(_):
        pair[0].barrier("second").add_done_callback(inner.put)
        pair[1].barrier("second")
        outer.put(inner.get(timeout=60))

    pair[0].barrier("first").add_done_callback(wait_for_inner)
    pair[1].barrier("first")
    assert outer.get(timeout=60).done()


def test_an_exit_waits_for_the_callbacks_that_it_sets_off(run_script):
    source = """
        runtime = rondo.Runtime(cpus=2)
        lonely = rondo.Replica(runtime, runtime.devices, 0).barrier("k")
        lonely.add_done_callback(lambda future: print(sum(range(10**6)), future.exception().code))
    """
    assert run_script(source) == "499999500000 cancelled\n"


def test_futures_are_awaited_and_cancelled_with_their_task(pair):
    async def main():
        first = asyncio.ensure_future(pair[0].barrier("k"))
        await asyncio.sleep(0)
        await asyncio.gather(first, pair[1].barrier("k"))
        lonely = pair[0].barrier("k")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(lonely, 0.001)
        return lonely

    assert asyncio.run(main()).exception().code == "cancelled"


def test_leaving_by_an_exception_tells_the_peers(pair):
    waiting = pair[0].barrier("k")
    with pytest.raises(KeyError), pair[1]:
        raise KeyError("lost")
    assert "KeyError: 'lost'" in str(waiting.exception())
