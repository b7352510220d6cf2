"""Life in a Python process: imports, Ctrl-C, fork and exit."""

import signal
import subprocess
import sys

import pytest

NEVER = 'rondo.ops.receive(runtime, "cpu:1", "never", [], dtype="f32")'
# Each blocks for good, and calls `ready` once it is on its way there.
WAITS = {
    "value": f"late = {NEVER}; ready(); late.numpy()",
    "replicate": """runtime.replicate(
        lambda self: ready() or self.barrier("never", group=runtime.devices).result(),
        rondo.Group("one", ["cpu:0"]))""",
    "generate": """rondo.LanguageModel(sys.argv[1], runtime).generate_batch(
        ["a"], lambda *_: ready(), max_tokens=900_000)""",
    "program": """rondo.Program.parse('''
        devices: {cpu: 2}
        graphs: {spin: {nodes: [{name: step, op: Step}]}}
        run: [{graph: spin, repeat: 2000000000}]''').run(runtime, progress=lambda _: ready())""",
    "join": """ready(); rondo.Runtime(
        2, store=rondo.folder_store(sys.argv[2]), process=0, processes=2, peer_timeout=1000)""",
}


def test_importing_loads_neither_pytorch_nor_threads(run_script):
    source = """
    import sys, threading
    sys.modules["torch"] = None
    print(int(rondo.Runtime(1).value(2) * 2), threading.active_count())
    """
    assert run_script(source) == "4 1\n"


def test_pytorch_and_onnx_can_be_imported_afterwards():
    subprocess.run([sys.executable, "-c", "import rondo, torch, onnx"], check=True, timeout=120)


@pytest.mark.parametrize("name", WAITS)
def test_ctrl_c_ends_a_wait_and_the_runtime_goes_on(start_script, tiny_llama, tmp_path, name):
    source = f"""
    import functools, signal, sys
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runtime = rondo.Runtime(2)
    ready = functools.cache(lambda: print("ready", flush=True))
    try:
        {WAITS[name]}
    except KeyboardInterrupt:
        print(int(runtime.value(2) * 2))
    """
    process = start_script(source, tiny_llama, tmp_path)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=120) == ("4\n", "")


@pytest.mark.parametrize("name", WAITS)
def test_a_daemon_thread_that_waits_does_not_spoil_the_exit(run_script, tiny_llama, tmp_path, name):
    source = f"""
    import sys, threading
    runtime = rondo.Runtime(2)
    started = threading.Event()
    ready = started.set

    def wait():
        try:
            {WAITS[name]}
        except rondo.Error:
            pass

    threading.Thread(target=wait, daemon=True).start()
    started.wait()
    print("done")
    """
    assert run_script(source, tiny_llama, tmp_path) == "done\n"


def test_busy_threads_and_pending_work_do_not_spoil_the_exit(run_script, tiny_llama):
    source = f"""
    import contextlib, sys, threading
    runtime = rondo.Runtime(2)
    runtime.cycle = runtime
    step = runtime.function(lambda x: x @ x)
    started = threading.Barrier(3)

    def compute():
        started.wait()
        while True:
            with contextlib.suppress(rondo.Error):
                step(runtime.value(np.ones((64, 64)), copy=False)).numpy()

    for _ in range(2):
        threading.Thread(target=compute, daemon=True).start()
    started.wait()
    pending = [{NEVER}, runtime.attach(0).all_reduce("never", np.ones(9))]
    stream = rondo.LanguageModel(sys.argv[1], runtime).stream("a", max_tokens=900_000)
    rondo.Tape().__enter__()
    print(len(next(stream)))
    """
    assert run_script(source, tiny_llama) == "1\n"


def test_a_daemon_thread_may_be_making_an_error_at_the_exit(run_script):
    source = """
    import sys, threading, time
    runtime = rondo.Runtime(1)
    runtime.close()
    error_of, is_inside = rondo._errors.error_of, threading.Event()

    def slow_error_of(*arguments):
        is_inside.set()
        while threading.current_thread().daemon:
            time.sleep(0.001)
        return error_of(*arguments)

    class SlowToEnd:
        def __del__(self, sleep=time.sleep):
            sleep(0.2)

    rondo._errors.error_of = slow_error_of
    threading.Thread(target=lambda: runtime.devices, daemon=True).start()
    is_inside.wait()
    sys.modules["slow_to_end"] = SlowToEnd()
    """
    assert run_script(source) == ""


def test_a_forked_child_has_errors_from_its_parent_s_objects_and_a_runtime_of_its_own(
    run_script, tiny_llama
):
    source = f"""
    import os, sys, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    runtime = rondo.Runtime(2)
    model = rondo.LanguageModel(sys.argv[1], runtime)
    text = model.generate("a", max_tokens=3)
    done, late, counter = runtime.value(2) * 2, {NEVER}, runtime.variable(0)
    replica = runtime.attach(0, rondo.Group("pair", runtime.devices.devices))
    future = replica.all_reduce("never", np.ones(9))
    int(done)
    if os.fork() == 0:
        for use in [
            late.numpy,
            future.result,
            lambda: replica.barrier("alone", group=rondo.Group("one", ["cpu:0"])).result(),
            counter.numpy,
            lambda: (done + 1).numpy(),
            lambda: model.generate("a"),
            lambda: runtime.replicate(lambda self: None),
        ]:
            try:
                use()
            except rondo.FailedPreconditionError as error:
                print("forked child" in str(error), end=" ")
        print(int(done), rondo.LanguageModel(sys.argv[1]).generate("a", max_tokens=3) == text)
        sys.exit()
    print(os.wait()[1], int(counter + 1))
    """
    assert run_script(source, tiny_llama) == "True " * 7 + "4 True\n0 1\n"


def test_a_pool_of_forked_workers_computes(run_script):
    source = """
    import multiprocessing, warnings
    warnings.simplefilter("ignore", DeprecationWarning)

    def total(size):
        ones = rondo.Runtime(2).value(np.ones((size, size)))
        return int((ones @ ones).sum())

    runtime = rondo.Runtime(2)
    ones = runtime.value(np.ones((300, 300)))
    (ones @ ones).numpy()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(total, [1, 100, 200]))
    """
    assert run_script(source) == "[1, 1000000, 8000000]\n"
