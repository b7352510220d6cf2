"""Users' own tensors, as inputs, initial values, data sets and outputs."""

import gzip
import itertools
import json
import os
import re
import subprocess
import time
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from support import RONDO, ROOT, TWO_PROCESSES, CommandTest, dtype_name

EVERY_DTYPE = ROOT / "tests/fixtures/tensors/every_dtype.safetensors"
ECHO = """
devices: {cpu: 2}
nodes:
  - {name: x, op: Input, device: all, dtype: f32, shape: [-1, 3], per_member: true}
  - {name: sum, op: AllReduce, inputs: [x]}
outputs: [x, sum]
"""


def safetensors_header(path):
    content = path.read_bytes()
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])


class Data(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("echo.yaml", ECHO)
        self.x = np.arange(6, dtype=np.float32).reshape(2, 3)
        np.save(self.folder / "x.npy", self.x)
        np.save(self.folder / "y.npy", 10 * self.x)

    def test_whatever_numpy_writes_is_read_and_written_back(self):
        random = np.random.default_rng(1)
        arrays, nodes, words = {}, [], []
        kinds = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
        versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
        for kind, end, order, shape in itertools.product(
            kinds, "<>", "CF", [(), (5,), (0, 3), (2, 3, 4)]
        ):
            name = f"a{len(arrays)}"
            arrays[name] = np.array(random.integers(100, size=shape), end + kind, order=order)
            with (self.folder / f"{name}.npy").open("wb") as file:
                np.lib.format.write_array(file, arrays[name], next(versions))
            dtype = dtype_name(arrays[name].dtype)
            nodes.append({"name": name, "op": "Input", "dtype": dtype, "shape": shape})
            words += [f"--input={name}={name}.npy", f"--output={name}=new_{name}.npy"]
        program = {"devices": {"cpu": 1}, "nodes": nodes, "outputs": list(arrays)}
        outputs = self.outputs(self.write("all.json", program), *words)
        for name, array in arrays.items():
            native = array.astype(array.dtype.newbyteorder("="))
            assert_array_equal(outputs[name], native, strict=True)
            assert_array_equal(np.load(self.folder / f"new_{name}.npy"), native, strict=True)

    def test_members_may_have_inputs_of_their_own_and_are_then_saved_apart(self):
        words = ["echo.yaml", "--input=x=x.npy", "--input=main/x@CPU:1=y.npy"]
        for options, launcher in self.layouts():
            outputs = ["--output=all.safetensors", "--output=sum=out.npy"]
            self.result(*words, *outputs, *options, launcher=launcher)
            assert_array_equal(np.load(self.folder / "out.npy"), 11 * self.x)
            names = safetensors_header(self.folder / "all.safetensors")
            self.assertEqual(set(names), {"sum", "x@cpu:0", "x@cpu:1"})
        again = self.outputs("echo.yaml", "--input=x=all.safetensors:sum")
        assert_array_equal(again["sum"], 22 * self.x)

    def test_an_output_that_cannot_be_saved_as_asked_loses_nothing(self):
        words = [
            "--input=x=x.npy",
            "--input=x@cpu:1=y.npy",
            "--output=x=a.npy",
            "--output=sum=b.npy",
        ]
        self.assertIn("differ", self.rondo("run", "echo.yaml", *words, status=1).stderr)
        self.assertEqual(len(safetensors_header(self.folder / "a.npy.safetensors")), 2)
        assert_array_equal(np.load(self.folder / "b.npy"), 11 * self.x)

    def test_a_saved_output_is_found_by_its_node_s_name_and_by_no_other(self):
        node = {"name": "a=b", "op": "Input", "dtype": "f32", "shape": [2, 3]}
        graphs = {"g": {"nodes": [node], "outputs": ["a=b"]}}
        saver = self.write("save.json", {"devices": {"cpu": 1}, "graphs": graphs})
        self.result(saver, "--input=a=b=x.npy", "--output=saved.safetensors")
        node = {
            "name": "$name",
            "op": "Constant",
            "dtype": "f32",
            "value": {"file": "saved.safetensors"},
        }
        program = {
            "params": {"name": "a=b"},
            "devices": {"cpu": 1},
            "nodes": [node],
            "outputs": ["$name"],
        }
        loader = self.write("load.json", program)
        assert_array_equal(self.outputs(loader)["a=b"], self.x)
        self.assert_refused([loader, "--set=name=c"], "not_found", 'none is called "c"')

    def test_an_input_is_found_with_or_without_its_graph_but_not_in_another_graph(self):
        self.result("echo.yaml", "--input=x=x.npy", "--output=plain.safetensors")
        found = self.outputs("echo.yaml", "--input=main/x=plain.safetensors")
        assert_array_equal(found["x"], self.x)
        nodes = [{"name": name, "op": "Input", "dtype": "f32", "shape": [2, 3]} for name in "xy"]
        graphs = {"g": {"nodes": nodes, "outputs": ["x", "y"]}}
        saver = self.write("save.json", {"devices": {"cpu": 1}, "graphs": graphs})
        self.result(saver, "--input=x=y.npy", "--input=y=x.npy", "--output=g.safetensors")
        assert_array_equal(self.outputs("echo.yaml", "--input=x=g.safetensors")["x"], 10 * self.x)
        self.assert_refused(["echo.yaml", "--input=main/x=g.safetensors"], "not_found", "main/x")

    def test_a_literal_may_be_in_a_file_beside_the_program(self):
        (self.folder / "job").mkdir()
        np.save(self.folder / "job/x.npy", -self.x)
        program = f"""
            params: {{start: x.npy}}
            devices: {{cpu: 1}}
            variables: [{{name: float32, dtype: f32, value: {{file: {EVERY_DTYPE}}}}}]
            nodes:
              - {{name: x, op: Constant, dtype: f32, value: {{file: $start}}}}
              - {{name: sum, op: AssignAdd, variable: float32, inputs: [x]}}
            outputs: [sum]"""
        path = self.write("job/job.yaml", program)
        assert_array_equal(self.outputs(path)["sum"], 0 * self.x)
        assert_array_equal(self.outputs(path, "--set=start=x.npy")["sum"], 2 * self.x)
        np.save(self.folder / "wide.npy", self.x.astype(float))
        self.assert_refused([path, "--set=start=wide.npy"], "invalid_argument", "holds f64[2,3]")
        self.assert_refused([path, "--set=start=gone.npy"], "not_found", "job.yaml:6")

    def test_a_data_set_may_mix_formats(self):
        program = f"""
            devices: {{cpu: 2}}
            datasets:
              rows:
                batch: 1
                fields:
                  a: {{file: y.npy, dtype: f32, shape: [3]}}
                  b: {{file: {EVERY_DTYPE}, tensor: int8, dtype: i8, shape: [3]}}
            dataset: rows
            nodes: [{{for: {{f: [a, b]}}, each: {{name: <f>, op: Batch, field: <f>}}}}]
            metrics: {{a: a, b: b}}
            run: [{{graph: main, epochs: 1}}]"""
        path = self.write("rows.yaml", program)
        for options, launcher in self.layouts():
            result = self.result(path, *options, launcher=launcher)
            self.assertEqual(result["metrics"], {"main_a": 75, "main_b": 7.5})

    def test_the_program_of_each_release_gives_what_it_did(self):
        files = list(ROOT.glob("tests/fixtures/program_v*/program.yaml"))
        self.assertTrue(files)
        for file in files:
            shown = file.read_text().split("\n#   ", 1)[1]
            self.assertEqual(self.rondo("run", file).stdout, shown)

    def test_a_mistake_is_refused_before_anything_runs(self):
        np.save(self.folder / "flat.npy", self.x.ravel())
        (self.folder / "x.npz").write_bytes(b"PK\3\4")
        fed = "--input=x=x.npy"
        for words, code, cause in [
            ([], "invalid_argument", "--input x=FILE.npy"),
            (["--input=z=x.npy"], "not_found", 'no Input "z"; the only one is "x"'),
            (["--input=x.npy"], "invalid_argument", "NAME=FILE"),
            (["--input=x=gone.npy"], "not_found", "gone.npy"),
            (["--input=x=x.npz"], "invalid_argument", ".npz archive"),
            (["--input=x=flat.npy"], "invalid_argument", "f32[6]"),
            ([fed, "--output=summ=out.npy"], "not_found", "it has x, sum"),
            ([fed, "--output=out.npy"], "invalid_argument", "only one"),
            ([fed, "--output=sum=out.txt"], "invalid_argument", "ends in .npy"),
            ([fed, "--output=sum=gone/out.npy"], "unavailable", "gone/out.npy"),
            ([fed, "--trace=echo.yaml"], "invalid_argument", "written over"),
            ([fed, "--trace=y.npy"], "invalid_argument", "holds tensors"),
            ([fed, "--output=sum=x.npy"], "invalid_argument", "written over"),
            ([fed, "--output=sum=x.npy/a.npy"], "unavailable", "Not a directory"),
            ([fed, "--trace", "--profile"], "invalid_argument", "another option"),
        ]:
            with self.subTest(words):
                self.assert_refused(["echo.yaml", *words], code, cause)

    def test_no_output_replaces_a_file_that_the_job_reads_or_another_output(self):
        self.write(
            "job.yaml",
            """
            devices: {cpu: 1}
            datasets: {rows: {batch: 1, fields: {x: {file: x.npy, dtype: f32, shape: [3]}}}}
            dataset: rows
            nodes: [{name: y, op: Constant, dtype: f32, value: {file: y.npy}}]
            outputs: [y]
            """,
        )
        (self.folder / "soft.npy").symlink_to("x.npy")
        (self.folder / "hard.json").hardlink_to(self.folder / "job.yaml")
        (self.folder / "ahead.npy").symlink_to("new.npy")
        for words in [
            ["--output=x.npy"],
            ["--output=y.npy"],
            ["--output=soft.npy"],
            ["--trace=hard.json"],
            ["--checkpoint=x.npy", "--resume"],
            ["--output=new.npy", "--output=ahead.npy"],
            ["--output=new.npy", "--checkpoint=new.npy.safetensors"],
        ]:
            with self.subTest(words):
                self.assert_refused(["job.yaml", *words], "invalid_argument", "written over")

    def test_processes_that_were_given_other_inputs_say_so(self):
        if not TWO_PROCESSES:
            self.skipTest("it needs MPI")
        (self.folder / "x0.npy").symlink_to("x.npy")
        (self.folder / "x1.npy").symlink_to("y.npy")
        own = ["bash", "-c", '"$0" "$@" --input "x=x$OMPI_COMM_WORLD_RANK.npy"']
        done = self.rondo("run", "echo.yaml", status=2, launcher=[*TWO_PROCESSES, *own])
        self.assertIn("other inputs", done.stderr)


class MappedWeights(CommandTest):
    PROGRAM = """
        params: {file: w.npy, repeat: 1}
        devices: {cpu: 2}
        variables: [{name: w, device: all, dtype: i32, value: {file: $file}}]
        nodes:
          - {name: read, op: Read, variable: w}
          - {name: constant, op: Constant, device: all, dtype: i32, value: {file: $file}}
          - {name: a, op: ReduceMax, inputs: [read], axes: [1]}
          - {name: b, op: ReduceMax, inputs: [constant], axes: [1]}
        outputs: [a, b]
        run: [{graph: main, repeat: $repeat}]"""

    def setUp(self):
        super().setUp()
        self.write("job.yaml", self.PROGRAM)

    def start_endless_job(self, mebibytes):
        """Gives the job and its memory in MiB, once it has looked at all its weights."""
        np.save(self.folder / "w.npy", np.arange(mebibytes << 18, dtype="i4").reshape(16, -1))
        words = [RONDO, "run", "job.yaml", "--set=repeat=1000000000", "--timeout=120"]
        job = subprocess.Popen(words, cwd=self.folder, stderr=subprocess.PIPE, text=True)
        self.enterContext(job)
        self.addCleanup(job.kill)
        while job.poll() is None:
            maps = Path(f"/proc/{job.pid}/smaps").read_text()
            resident = re.findall(r"(?s)/w\.npy\n.*?\nRss: +(\d+)", maps)
            if sum(map(int, resident)) >= mebibytes << 10:
                status = Path(f"/proc/{job.pid}/status").read_text()
                return job, {k: int(n) >> 10 for k, n in re.findall(r"(\w+):\s+(\d+) kB", status)}
            time.sleep(0.01)
        raise AssertionError(job.stderr.read())

    def test_they_never_take_anonymous_memory(self):
        job, memory = self.start_endless_job(1)
        job.kill()
        job.wait()
        # The limit on private writable memory bounds the peak, and leaves no room for one copy.
        limited = ["sh", "-c", f'ulimit -d {(memory["VmData"] + 64) << 10} && exec "$0" "$@"']
        weights = np.arange(128 << 18, dtype="i4").reshape(16, -1)
        np.save(self.folder / "w.npy", weights)
        for result in self.outputs("job.yaml", launcher=limited).values():
            assert_array_equal(result, weights[:, -1:])
        np.save(self.folder / "w.npy", weights.astype(">i4"))
        self.assertIn("no memory", self.rondo("run", "job.yaml", status=2, launcher=limited).stderr)

    def test_a_file_that_is_cut_short_during_a_run_is_named(self):
        job, _ = self.start_endless_job(32)
        os.truncate(self.folder / "w.npy", 0)
        self.assertRegex(job.stderr.read(), r'failed_precondition: ".*w\.npy" was')
        self.assertEqual(job.wait(), 1)

    def test_every_layout_of_a_large_file_gives_the_same(self):
        weights = np.random.default_rng(3).integers(1 << 30, size=(16, 1 << 15), dtype="i4")
        np.save(self.folder / "w.npy", weights)
        np.save(self.folder / "swapped.npy", weights.astype(">i4"))
        np.save(self.folder / "columns.npy", np.asfortranarray(weights))
        plain = (self.folder / "w.npy").read_bytes()
        (self.folder / "w.npy.gz").write_bytes(gzip.compress(plain, 0))
        for file in ("w.npy", "swapped.npy", "columns.npy", "w.npy.gz"):
            for options, launcher in self.layouts():
                words = ["job.yaml", f"--set=file={file}", *options]
                outputs = self.outputs(*words, launcher=launcher)
                for name in "ab":
                    assert_array_equal(outputs[name], weights.max(axis=1, keepdims=True))
        for content, cause in ((plain[:-1], "cut off"), (plain + b"x", "longer")):
            (self.folder / "w.npy").write_bytes(content)
            self.assert_refused(["job.yaml"], "invalid_argument", cause)

    @unittest.skipUnless(TWO_PROCESSES, "it needs MPI")
    def test_processes_that_map_other_weights_are_refused(self):
        for process in range(2):
            (self.folder / str(process)).mkdir()
            self.write(f"{process}/job.yaml", self.PROGRAM)
            np.save(self.folder / f"{process}/w.npy", np.full((16, 1 << 14), process, "i4"))
        own_job = ["sh", "-c", 'exec "$0" run "$OMPI_COMM_WORLD_RANK/job.yaml"']
        refusal = self.rondo(status=2, launcher=[*TWO_PROCESSES, *own_job])
        self.assertIn("other tensors in the files", refusal.stderr)
