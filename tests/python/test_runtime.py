"""Options, errors, `replicate`, and runtimes that span processes."""

import json
import pickle
import socket

import numpy as np
import pytest
from torch.distributed import TCPStore

import rondo

SUM_OF_RANKS = """
    def body(replica):
        data = np.float32([replica.rank + 1])
        replica.all_reduce("sum", data).result()
        return data.item()

    with runtime:
        print([each for each in runtime.replicate(body) if each])
"""


def test_devices_and_groups():
    group = rondo.Group("pair", ["cpu:2", rondo.cpu(0)])
    assert list(group) == [rondo.Device("CPU:2"), rondo.cpu(0)] and group[-1].index == 0
    assert (group.rank_of("cpu:0"), group.rank_of("gpu:0")) == (1, None)
    assert len({group, rondo.Group("pair", group.devices), rondo.cpu(0), rondo.cpu(0)}) == 2
    with rondo.Runtime(devices=["cpu:3"]) as runtime:
        assert runtime.variable(1).placement == runtime.value(1).placement == rondo.cpu(3)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"cpus": -1}, TypeError, "cpus cannot be -1"),
        ({"cpus": 10**6}, rondo.ResourceExhaustedError, "devices"),
        ({"log_level": "loud"}, ValueError, "must be one of trace"),
        ({"devices": ["cpu:0", "cpu:0"]}, ValueError, "twice"),
        ({"process": 0}, ValueError, "together"),
        ({"secret": "word"}, TypeError, "secret"),
    ],
)
def test_bad_options_are_named(options, kind, message):
    with pytest.raises(kind, match=message):
        rondo.Runtime(**options)


def test_an_error_has_its_code_also_after_pickling(runtime):
    with pytest.raises(rondo.NotFoundError) as caught:
        runtime.process_of("cpu:9")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert copy.code == rondo.Code.not_found == "not_found" and "cpu:9" in str(copy)


def test_a_closed_runtime_refuses_work_and_keeps_results(runtime):
    value = runtime.value(2) * 2
    assert int(value) == 4
    runtime.close()
    assert runtime.is_closed and int(value) == 4
    with pytest.raises(rondo.FailedPreconditionError, match="closed"):
        value + value


def test_a_profile_shows_the_ops():
    with rondo.Runtime(1, profiling="timeline") as runtime:
        rondo.ops.exp(runtime.value([1.0])).numpy()
        profile = runtime.profile()
    assert "Exp" in profile.tables and json.loads(profile.timeline)


def gather_ranks(replica):
    ranks = np.zeros(replica.ranks, np.int64)
    replica.all_gather("ranks", np.array([replica.rank]), ranks).result()
    return ranks.tolist()


def test_replicate_gives_each_member_s_result(runtime):
    assert runtime.replicate(gather_ranks) == [[0, 1, 2]] * 3
    assert runtime.replicate(gather_ranks, rondo.Group("pair", ["cpu:2", "cpu:0"])) == [[0, 1]] * 2


def raise_in_one(replica):
    if replica.rank == 1:
        raise KeyError("missing")
    gather_ranks(replica)


def disagree(replica):
    replica.all_reduce("sum", np.zeros(replica.rank + 1)).result()


def leave_early(replica):
    if replica.rank != 2:
        gather_ranks(replica)


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (raise_in_one, KeyError, "missing"),
        (disagree, rondo.InvalidArgumentError, r"test_runtime.py:\d+"),
        (leave_early, rondo.DeadlockError, "cpu:2"),
    ],
)
def test_replicate_fails_as_a_whole_and_then_works_again(runtime, body, kind, message):
    for _ in range(2):
        with pytest.raises(kind, match=message):
            runtime.replicate(body)
        assert runtime.replicate(gather_ranks) == [[0, 1, 2]] * 3


def test_a_folder_store_holds_bytes(tmp_path):
    store = rondo.folder_store(tmp_path / "new")
    store.set("key", b"\0\xff")
    assert isinstance(store, rondo.Store)
    assert (store.get("key", 1), store.get("other", 0.01)) == (b"\0\xff", None)


def test_what_a_store_raises_reaches_the_caller():
    class Broken(rondo.Store):
        def set(self, key, value):
            raise ConnectionError("it is down")

        def get(self, key, timeout):
            raise ConnectionError("it is down")

    with pytest.raises(ConnectionError, match="it is down"):
        rondo.Runtime(2, store=Broken(), process=0, processes=2)


def check_two_processes(processes, expected):
    outcomes = [process.communicate(timeout=120) for process in processes]
    assert [printed for printed, _ in outcomes] == [expected] * 2, outcomes


def test_processes_meet_through_a_store_of_python_s(start_script, tmp_path, tiny_llama):
    source = """
    import sys

    class Wrapped(rondo.Store):
        inner = rondo.folder_store(sys.argv[1])
        set, get = inner.set, inner.get

    runtime = rondo.Runtime(2, store=Wrapped(), process=int(sys.argv[2]), processes=2)
    model = rondo.LanguageModel(sys.argv[3], runtime)
    print(model.generate("abc", max_tokens=4), "".join(model.stream("abc", max_tokens=4)))
    value = rondo.ops.all_reduce(rondo.ops.replica_id(runtime, on=runtime.devices) + 1)
    print(value.numpy(runtime.process), value.components()[1 - runtime.process])
    """
    text = rondo.generate(tiny_llama, "abc", max_tokens=4)
    processes = [start_script(source + SUM_OF_RANKS, tmp_path, n, tiny_llama) for n in (0, 1)]
    check_two_processes(processes, f"{text} {text}\n3 None\n[3.0]\n")


def test_torchrun_s_hosts_meet_through_pytorch_s_store(start_script):
    # This is the store of torchrun's agent, which would otherwise listen on every address.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    agent = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    job = {"MASTER_ADDR": agent.host, "MASTER_PORT": str(agent.port), "LOCAL_RANK": "0"}
    job |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    source = "\n    runtime = rondo.Runtime(2)" + SUM_OF_RANKS
    check_two_processes([start_script(source, RANK=rank, **job) for rank in "01"], "[3.0]\n")
