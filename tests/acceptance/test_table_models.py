"""Models on tables: what they keep of the table, and what they give back in its terms."""

import csv

import numpy as np
from numpy.testing import assert_allclose
from support import CommandTest

KINDS = ["ash", "fir", "oak"]
PROGRAM = """
devices: {cpu: 2}
datasets:
  train:
    file: t.csv
    batch: 16
    shuffle_seed: 1
    missing: mean
    fields:
      id: {text: id}
      x: {except: [id, kind, price], one_hot: [soil], standardize: true}
      kind: {column: kind}
      price: {columns: [price], standardize: true}
  new: {like: train, file: new.csv}
graphs:
  train:
    dataset: train
    nodes:
      - &model [logits: "dense(x, 3)", cost: "dense(x, 1)"]
      - {minimize: "cross_entropy(logits, kind) + mse(cost, price)", rate: 0.1, schedule: cosine}
  predict:
    dataset: new
    nodes: [*model, guess: arg_max(logits), p: softmax(logits)]
    predictions: [id, {value: guess, as: kind}, {value: p, as: kind}, {value: cost, as: price}]
run: [{graph: train, epochs: 100}, predict]
"""


class TableModels(CommandTest):
    def setUp(self):
        super().setUp()
        rows = [
            f"n{row},{row},{['clay', 'sand'][row % 2]},{KINDS[row // 20]},{50000 + 1000 * row}\n"
            for row in range(60)
        ]
        self.table = "id,size,soil,kind,price\n" + "".join(rows)
        self.write("t.csv", self.table)
        self.write("new.csv", 'soil,size,id\nclay,2,007\nsand,31,"b, c"\nclay,58,007\n')
        self.write("job.yaml", PROGRAM)

    def predict(self, program, *options):
        self.rondo("run", program, "--output", "out.csv", *options)
        return list(csv.reader((self.folder / "out.csv").read_text().splitlines()))

    def test_predictions_have_the_table_s_ids_classes_and_units(self):
        header, *rows = self.predict("job.yaml", "--processes", 2)
        self.assertEqual(header, ["id", "guess", "p_ash", "p_fir", "p_oak", "cost"])
        self.assertEqual(
            [row[:2] for row in rows], [["007", "ash"], ["b, c", "fir"], ["007", "oak"]]
        )
        assert_allclose(np.float64([row[5] for row in rows]), [52000, 81000, 108000], rtol=0.01)

    def test_saved_weights_keep_the_classes_and_statistics_of_their_training(self):
        first = self.predict("job.yaml", "--save-weights", "w.safetensors")
        later = self.write(
            "later.yaml", "include: job.yaml\nweights: w.safetensors\nrun: [predict]"
        )
        self.write("t.csv", "soil,id,size,kind,price\npeat,a,1000,yew,1\n")
        self.assertEqual(self.predict(later, "--save-weights", "again.safetensors"), first)
        self.write("later.yaml", later.read_text().replace("w.safe", "again.safe"))
        self.assertEqual(self.predict(later), first)
        renamed = PROGRAM.replace("  train:\n    file", "  old:\n    file").replace(
            ": train", ": old"
        )
        renamed = (
            renamed.replace("graph: old", "graph: train").replace("(x", "(v").replace(" x:", " v:")
        )
        self.write("job.yaml", renamed)
        self.assertEqual(self.predict(later), first)
        self.write("job.yaml", PROGRAM)
        self.write("t.csv", self.table.replace("size", "girth"))
        self.assert_refused([later], "invalid_argument", 'trained without the column "girth"')

    def test_a_checkpoint_as_weights_is_said_to_lack_the_table_s_terms(self):
        self.rondo("run", "job.yaml", "--checkpoint", "saved")
        later = self.write("later.yaml", "include: job.yaml\nweights: saved\nrun: [predict]")
        self.assertIn('no classes or statistics for field "x"', self.rondo("run", later).stderr)

    def test_an_unknown_category_is_refused_unless_it_is_to_be_zeros(self):
        self.write("new.csv", "id,size,soil\na,5,peat\nb,5,\n")
        self.assert_refused(["job.yaml"], "invalid_argument", '"unknown: zeros"')
        self.write("job.yaml", PROGRAM.replace("new.csv}", "new.csv, unknown: zeros}"))
        _, unknown, missing = self.predict("job.yaml")
        self.assertEqual(unknown[1:], missing[1:])

    def test_a_target_is_not_filled_in_unasked(self):
        self.write("t.csv", self.table.replace(",51000", ","))
        self.assert_refused(["job.yaml"], "invalid_argument", "if it is a target")
        self.rondo(
            "run", self.write("job.yaml", PROGRAM.replace("[price],", "[price], missing: drop,"))
        )

    def test_a_loss_that_does_not_fit_the_classes_is_refused(self):
        for old, new, cause in [
            ("dense(x, 3)", "dense(x, 2)", "has 3 classes, but this loss tells only 2 apart"),
            ("mse(cost, price)", "sigmoid_cross_entropy(cost, kind)", "has 3 classes"),
            ("mse(cost, price)", "mse(cost, kind)", "compute with the numbers of classes"),
            ("{value: p, as: kind}", "{value: p, as: price}", "a float for each column"),
            ("{value: cost, as: price}", "{value: cost, as: kind}", "each of its 3 classes"),
            ("dense(x, 1)", "embedding(id, 60, 1)", "is a text field"),
        ]:
            program = self.write("job.yaml", PROGRAM.replace(old, new))
            self.assert_refused([program], "invalid_argument", cause)
