"""Processes that are killed or leave, and the rest that go on."""

import gc
import signal
import textwrap
import weakref

import pytest

import rondo

# One of three processes. Each has two devices, so that ranks and processes differ.
PROCESS = """
import os, pickle, signal, sys
place = int(sys.argv[2])

class Wrapped(rondo.Store):
    inner = rondo.folder_store(sys.argv[1])
    set, get = inner.set, inner.get

store = Wrapped()
runtime = rondo.Runtime(6, threads=1, store=store, process=place, processes=3, peer_timeout=1000)

def attach():
    return runtime.attach(runtime.process, rondo.Group("firsts", runtime.devices[::2]))

def show_sum(replica, group=None):
    digit = np.int32([[1, 20, 300][place]])
    replica.all_reduce("sum", digit, group=group).result()
    print("sum", digit.item(), end="; ", flush=True)

def show_loss(replica, process):
    error = replica.receive("never", np.zeros(1), process).exception()
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (rondo.UnavailableError, str(error)), repr(error)
    print("lost", *copy.lost_ranks, end="; ", flush=True)
    return error

def lose(victim):
    # A kill may fail a call that the victim has finished, so it first hears that none is open.
    with attach() as replica:
        if replica.rank == victim:
            for _ in range(replica.ranks - 1):
                replica.receive_any("ready", np.zeros(1)).result()
            os.kill(os.getpid(), signal.SIGKILL)
        replica.send("ready", np.zeros(1), victim).exception()
        return show_loss(replica, victim)
"""
KILLED = -signal.SIGKILL


@pytest.fixture
def run_job(start_script, tmp_path):
    """Each process's exit status, and what it prints."""

    def run(source):
        source = PROCESS + textwrap.dedent(source)
        processes = [start_script(source, tmp_path / "store", place) for place in range(3)]
        outcomes = [process.communicate(timeout=120) for process in processes]
        assert not any(errors for _, errors in outcomes), outcomes
        return [(each.returncode, out) for each, (out, _) in zip(processes, outcomes, strict=True)]

    return run


def test_survivors_go_on_after_the_first_process_and_then_another_is_killed(run_job):
    source = """
    kept = runtime.variable([1, 20, 300][place], on=runtime.devices[2 * place])
    assert int(kept + 0) == [1, 20, 300][place]
    error = lose(0)
    with runtime as old:
        runtime = old.shrink()
        own = kept.numpy()
    print(*runtime.devices, end="; ")
    parts = runtime.pack([own] * len(runtime.devices))
    total = runtime.function(lambda x: rondo.ops.all_reduce(x))(parts)
    print(total.numpy(2 * runtime.process), end="; ")
    runtime.replicate(show_sum, rondo.Group("firsts", runtime.devices[::2]))
    lose(1)
    runtime = runtime.shrink()
    show_sum(attach())
    with rondo.Runtime(2) as other, other.attach(0) as first, other.attach(1) as second:
        first.abort(error)
        print(second.barrier("late").exception().lost_ranks)
    """
    both = "lost 0 1; cpu:2 cpu:3 cpu:4 cpu:5; 640; sum 320; "
    last = both + "lost 2 3; sum 20; (0, 1)\n"
    assert run_job(source) == [(KILLED, ""), (0, last), (KILLED, both)]


def test_a_kill_while_the_survivors_meet_again_needs_no_timeout(run_job):
    source = """
    def set_or_die(key, value):
        if key.endswith("hello"):
            os.kill(os.getpid(), signal.SIGKILL)
        store.inner.set(key, value)

    lose(0)
    store.set = set_or_die
    runtime = runtime.shrink()
    show_sum(attach())
    """
    assert run_job(source) == [(KILLED, ""), (0, "lost 0 1; sum 20; "), (KILLED, "lost 0 1; ")]


def test_one_rank_leaves_and_exits_and_the_rest_go_on_and_can_shrink(run_job):
    source = """
    with attach() as replica:
        group = replica.stay_if("more", [[7], [], [8]][place]).result()
        if group is None:
            sys.exit()
        show_loss(replica, 1)
        show_sum(replica, group)
        # A shrink fails the calls that are open, so each first hears that the other has none.
        store.set(f"done {place}", b"")
        store.get(f"done {2 - place}", 120)
    runtime = runtime.shrink()
    show_sum(attach())
    """
    stayer = (0, "lost 2 3; sum 301; sum 301; ")
    assert run_job(source) == [stayer, (0, ""), stayer]


def test_a_shrink_obeys_ctrl_c_and_names_a_store_that_has_failed(run_job):
    source = """
    def fail(*_):
        raise (KeyboardInterrupt if place == 0 else ConnectionError)("it is down")

    lose(2)
    store.get = fail
    try:
        runtime.shrink()
    except KeyboardInterrupt:
        print("interrupted")
    except rondo.UnavailableError as error:
        print(error)
    """
    named = (
        "a process was lost; the job cannot go on without its store: ConnectionError: it is down"
    )
    assert run_job(source) == [
        (0, "lost 4 5; interrupted\n"),
        (0, f"lost 4 5; {named}\n"),
        (KILLED, ""),
    ]


def test_members_of_one_process_leave_as_they_run_out_of_data(runtime):
    def sizes(replica):
        group, batches, seen = replica.group, list(range(replica.rank + 1)), []
        while group := replica.stay_if("more", batches, group=group).result():
            seen.append(len(group))
            batches.pop()
        return seen

    assert runtime.replicate(sizes) == [[3], [3, 2], [3, 2, 1]]


def test_other_errors_have_no_lost_ranks(runtime):
    with pytest.raises(rondo.NotFoundError) as caught:
        runtime.process_of("cpu:9")
    assert caught.value.lost_ranks == ()


def test_a_store_is_kept_until_its_runtimes_are_closed_or_collected():
    class Unused(rondo.Store):
        set = get = None

    store = Unused()
    is_alive = weakref.ref(store)
    runtime = rondo.Runtime(1, store=store, process=0, processes=1)
    value, smaller = runtime.value(2) * 2, runtime.shrink()
    del store
    assert int(value) == 4
    runtime.close()
    assert is_alive()
    smaller.close()
    assert not is_alive()

    store = Unused()
    store.runtime = rondo.Runtime(1, store=store, process=0, processes=1)
    is_alive = weakref.ref(store.runtime)
    del store
    gc.collect()
    assert not is_alive()
