"""Early stopping, keeping the best epoch, predictions and saved weights."""

import csv
import json
import math
import os
import random
import signal

import numpy as np
from support import ROOT
from test_data import safetensors_header
from test_healing import RUN, Healing, without_speed

PROGRAM = (ROOT / "tests/fixtures/scripted_epochs.yaml").read_text()
STOPPING = "early_stopping: $stopping,"
X = np.array([[1, 20], [30, 2], [3, 40], [5, 60], [70, 4], [80, 6], [7, 90]], np.float32)
NAN = math.nan


def read_weights(path):
    data = path.read_bytes()[8 + int.from_bytes(path.read_bytes()[:8], "little") :]
    return {
        name: np.frombuffer(
            data[slice(*entry["data_offsets"])], {"F32": "f4", "I64": "i8"}[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in safetensors_header(path).items()
    }


def settings(**params):
    return [
        f"--set={name}={json.dumps(value)}".replace("NaN", ".nan") for name, value in params.items()
    ]


def scripted(losses, **params):
    """Options that give each epoch in turn its loss."""
    return settings(
        losses=[0] + [each for each in losses for _ in range(3)],
        **{"epochs": len(losses), **params},
    )


def expected_epochs(losses, patience, min_delta, sign):
    """The best and the last."""
    best = 0
    for epoch, loss in enumerate(losses, 1):
        if sign * (losses[best - 1] - loss) > min_delta if best else not math.isnan(loss):
            best = epoch
        if epoch - best >= patience:
            break
    return best, epoch


class Epochs(Healing):
    def setUp(self):
        super().setUp()
        self.write("job.yaml", PROGRAM)
        np.save(self.folder / "x.npy", X)

    def change(self, old, new):
        self.assertIn(old, PROGRAM)
        return self.write("changed.yaml", PROGRAM.replace(old, new))

    def check_has_epoch(self, printed, epoch):
        """All that the job reports is of that epoch."""
        result = json.loads(printed)
        data = {name: parts[0]["data"] for name, parts in result["outputs"].items()}
        w = epoch * X.sum(0)
        self.assertEqual(data["train/w"], w.tolist())
        for graph in ["valid", "later"]:
            self.assertEqual(data[f"{graph}/count"], [3 * epoch])
            self.assertEqual(data[f"{graph}/y"], (X + w).ravel().tolist())
        self.assertAlmostEqual(result["metrics"]["train_count"], 3 * epoch - 9 / 7)
        return result["metrics"]


class EarlyStopping(Epochs):
    def test_it_stops_and_goes_back_to_the_best_epoch_in_every_layout(self):
        for options, launcher in self.layouts():
            done = self.rondo(*RUN, *options, "--metrics=m.csv", launcher=launcher)
            metrics = self.check_has_epoch(done.stdout, 2)
            self.assertEqual((metrics["best_epoch"], metrics["valid_loss"]), (2, 3))
            lines = done.stderr.splitlines()
            self.assertEqual(
                ["best so far" in each for each in lines[:4]], [True, True, False, False]
            )
            self.assertEqual(lines[4], "stopping early: valid_loss has not improved since epoch 2")
            self.assertRegex(lines[5], "^keeping epoch 2, the best: .* valid_loss 3.000")
            self.assertRegex(lines[6], "^epoch 1/1 of later ")
            rows = list(csv.DictReader((self.folder / "m.csv").read_text().splitlines()))
            self.assertEqual([row["valid_loss"] for row in rows], ["5", "3", "4", "3", ""])

    def test_any_losses_give_the_epochs_that_the_rule_does(self):
        for seed in range(25):
            draw = random.Random(seed)
            losses = draw.choices([NAN, 1, 2, 3, 4, 5, 6], k=draw.randint(1, 8))
            patience, min_delta = draw.randint(1, 4), draw.choice([0, 1])
            rule, sign = draw.choice(
                [
                    ({"metric": "valid_loss"}, 1),
                    ({"metric": "valid_accuracy"}, -1),
                    ({"metric": "valid_loss", "mode": "max"}, -1),
                    ({"metric": "valid_score", "mode": "min"}, 1),
                ]
            )
            rule |= {"patience": patience, "min_delta": min_delta}
            with self.subTest(losses=losses, rule=rule):
                best, last = expected_epochs(losses, patience, min_delta, sign)
                done = self.rondo(*RUN, *scripted(losses, stopping=rule, ranks=1 + seed % 3))
                metrics = self.check_has_epoch(done.stdout, best or last)
                self.assertEqual(metrics.get("best_epoch", 0), best)
                self.assertEqual(done.stderr.count("samples/s"), last + 1)
                self.assertEqual("stopping early" in done.stderr, last < len(losses))
                self.assertEqual("NaN in every epoch" in done.stderr, best == 0)

    def test_it_may_keep_the_last_epoch(self):
        done = self.rondo(*RUN, *settings(keep_best=False))
        self.assertNotIn("best_epoch", self.check_has_epoch(done.stdout, 4))
        self.assertIn("keeping epoch 4, the last; the best was epoch 2", done.stderr)

    def test_the_best_may_be_kept_without_stopping(self):
        path = self.change(STOPPING, "")
        for rule, epoch in [
            ("valid_loss", 5),
            ({"metric": "valid_score", "mode": "max"}, 6),
            ({"metric": "valid_loss", "min_delta": 1}, 2),
        ]:
            done = self.rondo("run", path, "--json", *settings(keep_best=rule))
            self.assertEqual(self.check_has_epoch(done.stdout, epoch)["best_epoch"], epoch)
            self.assertIn("epoch 6/6", done.stderr)

    def test_mistakes_are_refused(self):
        loss = {"metric": "valid_loss", "patience": 1}
        for params, code, cause in [
            ({"stopping": loss | {"metric": "loss"}}, "not_found", "have train_count, valid_loss"),
            (
                {"stopping": loss | {"metric": "valid_score"}},
                "invalid_argument",
                "lower or a higher",
            ),
            ({"stopping": loss | {"mode": "up"}}, "invalid_argument", "not min or max"),
            ({"stopping": loss | {"patience": 0}}, "invalid_argument", "patience"),
            ({"stopping": loss | {"min_delta": -1}}, "invalid_argument", "0 or more"),
            ({"stopping": loss | {"patiense": 1}}, "invalid_argument", "patiense"),
            ({"stopping": {"metric": "valid_loss"}}, "invalid_argument", "patience"),
            ({"stopping": 5}, "invalid_argument", "takes a mapping"),
            ({"keep_best": "valid_loss"}, "invalid_argument", "true or false"),
        ]:
            self.assert_refused(["job.yaml", *settings(**params)], code, cause)
        for old, new, cause in [
            (STOPPING, "", "keep_best needs a metric"),
            ("in_turn: [train, valid]", "together: [train]", "compares epochs"),
            ("- later", "- {graph: train, repeat: 2, keep_best: train_count}", "compares epochs"),
        ]:
            self.assert_refused([self.change(old, new)], "invalid_argument", cause)


class Predictions(Epochs):
    def test_rows_are_in_the_files_order_for_any_ranks_and_processes(self):
        files = ["--output=all.safetensors", "--output=later/whole=whole.npy"]
        for options in [["--set=ranks=1"], ["--set=ranks=5"], ["--set=ranks=4", "--processes=3"]]:
            self.rondo(*RUN, *options, *files)
            np.testing.assert_array_equal(np.load(self.folder / "whole.npy"), X)
            saved = read_weights(self.folder / "all.safetensors")
            np.testing.assert_array_equal(saved["later/y"], X + 2 * X.sum(0))
            np.testing.assert_array_equal(saved["later/larger"], X.argmax(1))

    def test_a_csv_has_a_header_and_the_numbers_bit_for_bit(self):
        x = np.random.default_rng(1).standard_normal((7, 2), np.float32)
        np.save(self.folder / "x.npy", x)
        self.rondo(*RUN, "--output=later/larger=two.csv", "--output=later/whole=two.csv")
        header, *rows = csv.reader((self.folder / "two.csv").read_text().splitlines())
        self.assertEqual(header, ["larger", "whole_0", "whole_1"])
        np.testing.assert_array_equal(np.float32(rows), np.column_stack([x.argmax(1), x]))

    def test_a_csv_takes_all_predictions_of_the_only_graph_that_has_any(self):
        text = PROGRAM.replace("predictions: [y]", "").replace("larger", '"=larger"')
        self.rondo("run", self.write("one.yaml", text), "--output=all.csv")
        lines = (self.folder / "all.csv").read_text().splitlines()
        self.assertEqual(lines[:2], ["y_0,y_1,whole_0,whole_1,'=larger", "393,464,1,20,1"])
        self.assertEqual(len(lines), 8)

    def test_mistakes_are_refused_before_the_first_step(self):
        listed = "predictions: [y]"
        for old, new, cause in [
            (listed, "predictions: [w]", "must count the batch's rows"),
            (listed, "predictions: [y, y]", '"y"'),
            (listed, "predictions: [y@cpu:0]", "for a batch of 2 rows it is f32[1,2]"),
            ("whole, larger]", "{value: larger, as: x}]", "not of a table"),
            ("- later", "- {graph: later, repeat: 3}", 'give this entry "epochs"'),
            ("- later", "- {graph: later, epochs: 1, steps: 2}", "without their predictions"),
        ]:
            self.assert_refused([self.change(old, new)], "invalid_argument", cause)
        for output in ["all.csv", "train/w=w.csv"]:
            self.assert_refused(
                ["job.yaml", "--output", output], "invalid_argument", "of one graph"
            )

    def test_a_validation_sets_classes_are_written_by_name_and_stay_text(self):
        names = ["=1+1", "oak", 'red, "tall"']
        with (self.folder / "t.csv").open("w") as file:
            csv.writer(file).writerows([("id", "kind"), *((at, names[at % 3]) for at in range(30))])
        program = """
devices: {cpu: 2}
datasets:
  train:
    {file: t.csv, batch: 4, shuffle_seed: 1, validation: 0.5, drop_last: true,
     fields: {id: {columns: [id]}, kind: {column: kind}}}
dataset: valid
nodes: [guess: kind + 0]
predictions: [id, {value: guess, as: kind}]
"""
        self.rondo("run", self.write("p.yaml", program), "--processes=2", "--output=out.csv")
        header, *rows = csv.reader((self.folder / "out.csv").read_text().splitlines())
        ids = [int(row[0]) for row in rows]
        self.assertEqual((header, len(ids), ids), (["id", "guess"], 15, sorted(set(ids))))
        self.assertEqual([row[1] for row in rows], [["'=1+1", *names[1:]][at % 3] for at in ids])
        beyond = self.write("p.yaml", program.replace("+ 0", "+ 1"))
        self.assertIn("are 0 to 2", self.rondo("run", beyond, "--output=out.csv", status=1).stderr)
        dropping = self.write("p.yaml", program.replace("dataset: valid", "dataset: train"))
        self.assert_refused([dropping], "invalid_argument", "drop_last")

    def test_whole_batches_that_differ_by_rank_are_an_error(self):
        whole = "{name: whole, op: AllGather, inputs: [x]}"
        differing = """[{name: all, op: AllGather, inputs: [x]},
         {name: noise, op: RandomUniform, device: all, shape: [2]},
         {name: whole, op: Add, inputs: [all, noise]}]"""
        done = self.rondo("run", self.change(whole, differing), status=1)
        self.assertIn("their values differ", done.stderr)


class Weights(Epochs):
    def test_the_file_has_the_best_epochs_model_and_nothing_else(self):
        for options, launcher in self.layouts():
            self.rondo(*RUN, *options, "--save-weights=w.safetensors", launcher=launcher)
            weights = read_weights(self.folder / "w.safetensors")
            self.assertEqual(
                {name: each.tolist() for name, each in weights.items()},
                {"w": (2 * X.sum(0)).tolist(), "count": 6, "fixed": 7},
            )
        text = PROGRAM.replace(
            "value: 0, copies", "value: {file: w.safetensors, tensor: w}, copies"
        )
        again = self.outputs(self.write("again.yaml", text))
        np.testing.assert_array_equal(again["train/w"], 4 * X.sum(0))
        words = ["again.yaml", "--save-weights=w.safetensors"]
        self.assert_refused(words, "invalid_argument", "the job reads it")

    def test_large_variables_of_other_processes_and_unequal_copies_are_gathered(self):
        large = np.arange(700_000, dtype=np.float32)
        np.save(self.folder / "large.npy", large)
        program = """
devices: {cpu: 3}
variables:
  - {name: 100%, device: cpu:2, dtype: f32, value: {file: large.npy}}
  - {name: own, device: all, dtype: i64, values: [4, 5, 6]}
  - {name: unset, device: cpu:1, dtype: f32, shape: [2]}
nodes: [{name: own, op: Read, variable: own}]
"""
        self.rondo(
            "run", self.write("p.yaml", program), "--processes=3", "--save-weights=w.safetensors"
        )
        weights = read_weights(self.folder / "w.safetensors")
        np.testing.assert_array_equal(weights.pop("100%"), large)
        self.assertEqual(weights, {"own@0": 4, "own@1": 5, "own@2": 6})

    def test_a_split_model_with_an_optimiser_keeps_its_best_and_is_saved_whole(self):
        program = """
params: {epochs: 4}
devices: {cpu: 4}
mesh: {data: 2, model: 2}
datasets: {rows: {batch: 4, shuffle_seed: 1, fields: {x: {file: x.npy, dtype: f32, shape: [2]}}}}
graphs:
  train:
    dataset: rows
    metrics: {loss: loss}
    nodes:
      - &model {y: "dense(x, 6, split=outputs, over=model)"}
      - loss: mse(y, y * 0)
      - {minimize: loss, optimizer: adam, rate: 0.01}
  predict: {dataset: rows, nodes: [*model], predictions: [y]}
run:
  - {graph: train, epochs: $epochs, keep_best: {metric: train_loss, mode: max}}
  - predict
"""
        words = [self.write("p.yaml", program), "--processes=3", "--save-weights=w.safetensors"]
        first = self.outputs(*words, "--set=epochs=1")["predict/y"]
        np.testing.assert_array_equal(self.outputs(*words)["predict/y"], first)
        weights = read_weights(self.folder / "w.safetensors")
        self.assertEqual(set(weights), {"y.weight", "y.bias"})
        np.testing.assert_allclose(X @ weights["y.weight"] + weights["y.bias"], first, atol=1e-4)

    def test_bad_destinations_are_refused_before_the_first_step(self):
        file = "w.safetensors"
        for words, code, cause in [
            (["w.pt"], "invalid_argument", "ends in .safetensors"),
            ([f"no/{file}"], "unavailable", "cannot write"),
            ([file, "--checkpoint", file], "invalid_argument", "two things"),
            ([file, "--output", file], "invalid_argument", "two things"),
        ]:
            self.assert_refused(["job.yaml", "--save-weights", *words], code, cause)
        self.assertEqual(list(self.folder.glob("w.*")), [])


class Losses(Epochs):
    def test_a_job_that_heals_ends_at_the_same_epoch_with_the_same_bits(self):
        losses = [1000 - min(epoch, 22) for epoch in range(1, 200)]
        options = scripted(losses, ranks=3, stopping={"metric": "valid_loss", "patience": 100})
        alone = self.rondo(*RUN, *options, "--save-weights=alone.safetensors")
        self.check_has_epoch(alone.stdout, 22)
        for victim in range(3):
            launcher, children = self.start_training(*RUN, *options, "--save-weights=w.safetensors")
            os.kill(children[victim], signal.SIGKILL)
            out, errors = self.finish(launcher)
            self.assertEqual(without_speed(out), without_speed(alone.stdout))
            self.assertRegex(errors.decode(), r"(?s)with 2 processes.*epoch 122/.*\nstopping early")
            self.assertEqual(
                *((self.folder / f"{name}.safetensors").read_bytes() for name in ["w", "alone"])
            )
            (self.folder / "w.safetensors").unlink()
