"""Data sets of tensors: .npz files, validation splits, drop_last, and fields that are mapped."""

import json
import os
import resource
import subprocess
import zipfile
from unittest import mock

import numpy as np
from batches import BatchTest
from numpy.testing import assert_array_equal
from support import RONDO, ROOT

ECHO = """
devices: {cpu: 1}
nodes: [{name: x, op: Input, dtype: f64, shape: [-1]}]
outputs: [x]
"""
# Enough rows of i64 for the field to be mapped.
MAPPED_ROWS = 1 << 17


class Archives(BatchTest):
    def test_whatever_numpy_archives_is_read(self):
        random = np.random.default_rng(1)
        arrays = {
            "x": random.normal(size=(9000, 3)),
            "flags": random.random((9000, 2)) < 0.5,
            "columns": np.asfortranarray(random.integers(99, size=(9000, 2, 2)).astype(">i2")),
            "zeros": np.zeros((9000, 8), np.float32),
        }
        for save in np.savez, np.savez_compressed:
            # Past this limit, sizes and offsets are in zip64's records.
            for limit in 10, zipfile.ZIP64_LIMIT:
                with self.subTest(save, limit=limit):
                    with mock.patch("zipfile.ZIP64_LIMIT", limit):
                        save(self.folder / "all.npz", **arrays)
                    rows = {"file": "all.npz", "batch": 9000, "fields": dict.fromkeys(arrays, {})}
                    found = self.last_batches({"rows": rows}, {"rows": list(arrays)})
                    for name, array in arrays.items():
                        assert_array_equal(found[f"rows/{name}"], array)

    def test_an_archive_gives_inputs_and_constants_by_name(self):
        np.savez(self.folder / "two.npz", x=[1.0, 2], y=[3.0])
        np.savez(self.folder / "one.npz", [4.0])
        self.write("echo.yaml", ECHO)
        for file, expected in [("two.npz", [1, 2]), ("two.npz:y", [3]), ("one.npz", [4])]:
            assert_array_equal(self.outputs("echo.yaml", f"--input=x={file}")["x"], expected)
        self.assert_refused(["echo.yaml", "--input=x=two.npz:z"], "not_found", 'none is called "z"')
        node = {"name": "y", "op": "Constant", "dtype": "f64", "value": {"file": "two.npz"}}
        self.write("constant.yaml", {"devices": {"cpu": 1}, "nodes": [node], "outputs": ["y"]})
        assert_array_equal(self.outputs("constant.yaml")["y"], [3])

    def test_a_damaged_archive_is_refused_or_still_right(self):
        self.write("echo.yaml", ECHO)
        random = np.random.default_rng(2)
        words = [RONDO, "run", "echo.yaml", "--input=x=bad.npz:x"]
        for name in "stored.npz", "deflated_zip64.npz":
            whole = (ROOT / "tests/fixtures/tensors" / name).read_bytes()
            (self.folder / "bad.npz").write_bytes(whole[:-1])
            self.assert_refused(words[2:], "invalid_argument", "cut off")
            for place in [190, *random.integers(len(whole), size=20)]:
                damaged = bytearray(whole)
                damaged[place] ^= 0x55
                (self.folder / "bad.npz").write_bytes(damaged)
                done = subprocess.run(words, cwd=self.folder, capture_output=True, check=False)
                if done.returncode != 2:
                    self.assertIn(b"f64[3] = [0, 1, 2]", done.stdout, place)


class Splits(BatchTest):
    def rows(self, count=50, **keys):
        self.save("id.npy", np.arange(count))
        return {"rows": {"batch": 1000, "fields": {"id": {"file": "id.npy"}}, **keys}}

    def split(self, *words, name="valid", epochs=1, **keys):
        reads = {"rows": ["id"], name: ["id"]}
        found = self.last_batches(self.rows(**keys), reads, *words, epochs=epochs)
        return list(found["rows/id"]), list(found[f"{name}/id"])

    def test_the_split_depends_on_its_seed_and_the_number_of_rows_alone(self):
        train, valid = self.split(validation=0.2)
        self.assertEqual(sorted(train + valid), list(range(50)))
        self.assertEqual(valid, sorted(valid))
        self.assertEqual(len(valid), 10)
        self.assertGreater(valid[-1] - valid[0], 20)
        shuffled, same = self.split("--processes", "2", validation=0.2, shuffle_seed=3, epochs=2)
        self.assertEqual((sorted(shuffled), same), (train, valid))
        self.assertNotEqual(shuffled, train)
        other = {"share": 0.2, "seed": 1, "name": "held", "batch": 4}
        other_train, last_batch = self.split(validation=other, name="held")
        self.assertNotEqual(other_train, train)
        self.assertEqual(last_batch, sorted(set(range(50)) - set(other_train))[-2:])

    def test_drop_last_leaves_out_other_rows_in_each_epoch(self):
        train, valid = self.split(validation=0.2)
        last_batches = self.split(validation=0.2, batch=7, drop_last=True)
        self.assertEqual(last_batches, (train[28:35], valid[7:]))
        rows = self.rows(8, batch=7, drop_last=True, shuffle_seed=1)
        seen = [self.last_batches(rows, {"rows": ["id"]}, epochs=each) for each in range(1, 5)]
        self.assertEqual({len(set(each["rows/id"])) for each in seen}, {7})
        self.assertEqual({row for each in seen for row in each["rows/id"]}, set(range(8)))

    def test_a_data_set_without_rows_to_visit_is_refused(self):
        for keys, cause in [
            ({"validation": 0.001}, "none to validate on"),
            ({"validation": 0.999}, "none to train on"),
            ({"validation": 20}, "between 0 and 1"),
            ({"validation": {"share": 0.5, "name": "rows"}}, "cannot be called"),
            ({"drop_last": True}, "drop them all"),
            ({"missing": "drop"}, "is for a table"),
        ]:
            with self.subTest(keys):
                job = self.program(self.rows(**keys), {"rows": ["id"]})
                self.assert_refused([job], "invalid_argument", cause)

    def test_a_checkpoint_resumes_only_with_the_same_rows(self):
        keys = {"batch": 7, "shuffle_seed": 1, "validation": 0.2}
        self.split("--checkpoint=saved", **keys)
        for other, cause in [
            ({"validation": {"share": 0.2, "seed": 5}}, "other data"),
            ({"drop_last": True}, "40 rows in batches of 7"),
        ]:
            job = self.program(self.rows(**keys | other), {"rows": ["id"], "valid": ["id"]})
            words = [job, "--checkpoint=saved", "--resume"]
            self.assert_refused(words, "failed_precondition", cause)
        resumed = self.split("--checkpoint=saved", "--resume", epochs=3, **keys)
        self.assertEqual(resumed, self.split(epochs=3, **keys))

    def test_a_data_set_is_like_another_in_its_own_file_or_folder(self):
        np.savez(self.folder / "train.npz", x=[1.0, 2], y=[0, 1])
        np.savez(self.folder / "new.npz", x=[3.0])
        (self.folder / "other").mkdir()
        self.save("other/id.npy", [7, 8])
        datasets = self.rows() | {
            "train": {"file": "train.npz", "batch": 2, "fields": {"y": {}, "x": {}}},
            "new": {"like": "train", "file": "new.npz"},
            "other": {"like": "rows", "folder": "other"},
        }
        found = self.last_batches(datasets, {"new": ["x"], "other": ["id"]})
        self.assertEqual([list(each) for each in found.values()], [[3], [7, 8]])
        self.assert_refused([self.program(datasets, {"new": ["y"]})], "not_found", '"y"')
        datasets["other"] = {"like": "rows", "file": "other/id.npy"}
        job = self.program(datasets, {"new": ["x"]})
        self.assert_refused([job], "invalid_argument", "names its own file")


class Mapped(BatchTest):
    def test_mapped_fields_give_the_same_batches_at_any_alignment(self):
        ids = np.arange(MAPPED_ROWS)
        self.save("a.npy", ids)
        # The length of an array's name moves its elements.
        names = ["a" * length for length in range(1, 9)]
        np.savez(self.folder / "all.npz", **dict.fromkeys(names, ids))
        np.savez_compressed(self.folder / "read.npz", a=ids)
        fields = {name: {"classes": MAPPED_ROWS} for name in names}
        fields["npy"] = {"file": "a.npy"}
        fields["read"] = {"file": "read.npz", "tensor": "a"}
        rows = {"file": "all.npz", "batch": 13001, "shuffle_seed": 1, "validation": 0.1}
        for layout in [], ["--processes", "2"]:
            found = self.last_batches(
                {"r": rows | {"fields": fields}}, {"r": list(fields)}, *layout
            )
            self.assertEqual(len(set(found["r/read"])), 956)
            for batch in found.values():
                assert_array_equal(batch, found["r/read"])

    def sparse_npy(self, shape, descr="<f4"):
        with (self.folder / "x.npy").open("wb") as file:
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.truncate(file.tell() + 4 * int(np.prod(shape)))

    def test_a_data_set_may_be_larger_than_the_memory_that_the_job_gets(self):
        # RLIMIT_DATA counts anonymous memory, and no read-only map.
        limit = 256 << 20

        def run_limited(job):
            return subprocess.run(
                [RONDO, "run", "--json", "--threads=1", "--memory-limit=16M", job],
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
                capture_output=True,
                check=False,
            )

        def job_for(file):
            rows = {"file": file, "batch": 4, "shuffle_seed": 1, "fields": {"x": {}}}
            job = json.loads(self.program({"rows": rows}, {"rows": ["x"]}).read_text())
            job["run"][0]["steps"] = 20
            return self.write("job.yaml", job)

        self.sparse_npy((4, 1024))
        if run_limited(job_for("x.npy")).returncode != 0:
            self.skipTest("a sanitizer needs more memory than the limit")
        self.sparse_npy((limit // 4096, 1024))
        with zipfile.ZipFile(self.folder / "x.npz", "w") as archive:
            archive.write(self.folder / "x.npy", "x.npy")
        for file in "x.npy", "x.npz":
            done = run_limited(job_for(file))
            self.assertEqual(done.returncode, 0, done.stdout)
        self.sparse_npy((limit // 4096, 1024), ">f4")
        self.assertIn(b"resource_exhausted", run_limited(job_for("x.npy")).stdout)

    def test_a_file_that_cannot_be_mapped_or_fit_is_refused_unread(self):
        if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >= 1 << 36:
            self.skipTest("the largest tensor fits in memory")
        self.sparse_npy((1 << 24, 1024), ">f4")
        rows = {"file": "x.npy", "batch": 4, "fields": {"x": {}}}
        job = self.program({"rows": rows}, {"rows": ["x"]})
        self.assert_refused([job], "resource_exhausted", "save it uncompressed")
