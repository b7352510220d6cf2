"""Timelines, profiles, pictures and metrics."""

import csv
import json
import re
import subprocess
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
from support import CONFIG, CommandTest

AWKWARD = ['a "quoted" \\N name', "two\nlines", "=1+1", "<b>&amp;</b>, é"]

# cpu:1 has a long product to make before each meeting.
LOPSIDED = """
devices: {cpu: 2}
nodes:
  - {name: x, op: Constant, device: all, dtype: f32, value: 1}
  - {name: big, op: Constant, device: cpu:1, dtype: f32, shape: [400, 400], value: 1}
  - {name: slow, op: MatMul, inputs: [big, big]}
  - {name: moved, op: Neg, device: cpu:0, inputs: [x@cpu:1]}
  - {name: total, op: ReduceSum, inputs: [slow], keepdims: false}
  - {name: parts, op: Pack, device: all, inputs: [x@cpu:0, total]}
  - {name: sum, op: AllReduce, inputs: [parts]}
outputs: [moved, sum]
run: [{graph: main, repeat: 5}]
"""


class Inside(CommandTest):
    def read_timeline(self):
        """Holds it to the Trace Event format. Gives its slices, and its arrows as pairs of them."""
        text = (self.folder / "trace.json").read_text()
        events = json.loads(text, parse_float=Decimal)["traceEvents"]
        names, tracks, ends = {}, defaultdict(list), defaultdict(list)
        for event in events:
            place = event["pid"], event["tid"]
            self.assertEqual([type(each) for each in (*place, event["name"])], [int, int, str])
            if event["ph"] == "M":
                names[event["name"], *place] = event["args"]["name"]
            elif event["ph"] == "X":
                self.assertTrue(event["ts"] >= 0 and event["dur"] > 0)
                self.assertIn(("thread_name", *place), names)
                tracks[place].append({**event, "device": names["process_name", place[0], 0]})
            else:
                ends[event["cat"], event["name"], event["id"]].append(event)
        for track in tracks.values():
            for earlier, later in pairwise(track):
                self.assertLess(earlier["ts"] + earlier["dur"], later["ts"])

        def enclosing(end):
            track = tracks[end["pid"], end["tid"]]
            (found,) = (each for each in track if 0 < end["ts"] - each["ts"] < each["dur"])
            return found

        for start, finish in ends.values():
            self.assertEqual((start["ph"], finish["ph"], finish["bp"]), ("s", "f", "e"))
            self.assertLess(start["ts"], finish["ts"])
        slices = [each for track in tracks.values() for each in track]
        return slices, [tuple(map(enclosing, pair)) for pair in ends.values()]

    def test_a_timeline_has_each_device_s_kernels_waits_transfers_and_arrows(self):
        path = self.write("lopsided.yaml", LOPSIDED)
        for options, launcher in self.layouts():
            self.rondo("run", path, "--trace", "trace.json", *options, launcher=launcher)
            slices, arrows = self.read_timeline()
            counts = Counter((each["device"], each["cat"], each["name"]) for each in slices)
            for expected in [
                ("cpu:1", "kernel", "slow"),
                ("cpu:0", "kernel", "moved"),
                ("cpu:0", "transfer", "x"),
                ("cpu:0", "wait", "wait: sum"),
                ("cpu:1", "transfer", "sum"),
            ]:
                self.assertEqual(counts[expected], 5, expected)
            sums = [(start, finish) for start, finish in arrows if finish["name"] == "sum"]
            self.assertEqual(len(sums), 5)
            self.assertTrue(all(start["device"] != finish["device"] for start, finish in sums))

    def test_kernels_that_overlap_get_rows_of_their_own(self):
        self.rondo("run", CONFIG / "fashion_mnist.yaml", "--set=steps=5", "--trace=trace.json")
        # A step's six all-reduces go in three buckets.
        self.assertEqual(len(self.read_timeline()[1]), 5 * 3)

    def test_a_run_that_fails_leaves_its_timeline(self):
        mistake = CONFIG / "mistakes/uninitialised_variable.yaml"
        self.rondo("run", mistake, "--trace=trace.json", status=1)
        (only,) = self.read_timeline()[0]
        self.assertEqual(only["args"], {"op": "Read", "failed": True})

    def test_a_profile_counts_calls_and_memory_in_every_process(self):
        path = self.write("lopsided.yaml", LOPSIDED)
        for options, launcher in self.layouts():
            text = self.rondo("run", path, "--profile", *options, launcher=launcher).stderr
            self.assertRegex(text, r"(?m)^MatMul +cpu:1 +5 ")
            self.assertRegex(text, r"(?m)^AllReduce +cpu:0 +5 ")
            peak = float(re.search(r"(?m)^cpu:1 +([0-9.]+)", text)[1])
            self.assertAlmostEqual(peak, 2 * 400 * 400 * 4 / 2**20, delta=0.1)

    def test_names_stay_text_in_a_timeline_and_a_picture(self):
        constant = {"op": "Constant", "dtype": "f32", "value": 1}
        graph = {"nodes": [{"name": name, **constant} for name in AWKWARD]}
        path = self.write("names.json", {"devices": {"cpu": 1}, "graphs": {'"}\\': graph}})
        self.rondo("run", path, "--trace=trace.json", "--no-optimize")
        self.assertCountEqual([each["name"] for each in self.read_timeline()[0]], AWKWARD)
        drawn = self.draw(path)
        for line in "\n".join([*AWKWARD, '"}\\']).split("\n"):
            self.assertIn(line, drawn)

    def draw(self, program):
        """The lines of text in its picture."""
        source = self.rondo("graph", program).stdout.encode()
        done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, timeout=300)
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        return [each.text for each in ElementTree.fromstring(done.stdout).iterfind(".//{*}text")]

    def test_a_picture_shows_places_types_and_keys(self):
        drawn = self.draw(CONFIG / "two_jobs.yaml")
        self.assertEqual(drawn.count('key "squares" from cpu:0 to cpu:1'), 1)
        self.assertEqual(drawn.count("cpu:1"), 2)
        drawn = self.draw(CONFIG / "tensor_parallel.yaml")
        self.assertIn("ShardBlocks f32[16,17] to f32[16,16]", drawn)
        self.assertIn("AllReduce f32[4,16]", drawn)

    def test_metrics_get_a_row_an_epoch_and_go_on_after_a_resume(self):
        np.save(self.folder / "x.npy", np.arange(5, dtype=np.float32))
        name = '=a,"b"\nc'
        nodes = [{"name": "x", "op": "Batch", "field": "x"}]
        program = {
            "params": {"epochs": 2},
            "devices": {"cpu": 1},
            "datasets": {"d": {"batch": 2, "fields": {"x": {"file": "x.npy", "dtype": "f32"}}}},
            "graphs": {name: {"dataset": "d", "metrics": {"mean": "x"}, "nodes": nodes}},
            "run": [{"graph": name, "epochs": "$epochs"}],
        }
        words = ["run", self.write("job.json", program), "--metrics=out.csv", "--checkpoint=saved"]
        self.write("out.csv", "what an earlier job left\n")
        self.rondo(*words)
        self.rondo(*words, status=2)
        self.rondo(*words, "--resume", "--set=epochs=3")
        with (self.folder / "out.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        self.assertEqual(
            [
                (row["graph"], row["epoch"], row["step"], float(row[f"'{name}_mean"]))
                for row in rows
            ],
            [(f"'{name}", str(epoch), str(3 * epoch), 2) for epoch in (1, 2, 3)],
        )
