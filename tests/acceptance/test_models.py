"""Programs of layers with an optimiser's entry, on one rank, on several, and split over a mesh."""

import itertools
import json

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support import CommandTest

ROWS = 23


def log_softmax(x):
    return x - np.log(np.exp(x).sum(axis=-1, keepdims=True))


class Models(CommandTest):
    def setUp(self):
        super().setUp()
        random = np.random.default_rng(1)
        self.x = random.normal(size=(ROWS, 6)).astype(np.float32)
        self.label = random.integers(3, size=ROWS)
        np.save(self.folder / "x.npy", self.x)
        np.save(self.folder / "label.npy", self.label)

    def program(self, nodes, outputs, *, ranks=2, batch=ROWS, epochs=1, test=None, **keys):
        fields = {
            "x": {"file": "x.npy", "dtype": "f32", "shape": [6]},
            "label": {"file": "label.npy", "dtype": "i64"},
        }
        last = {"nodes": [], "outputs": outputs}
        return self.write(
            "model.json",
            {
                "devices": {"cpu": ranks},
                "datasets": {"rows": {"batch": batch, "fields": fields}},
                "graphs": {
                    "train": {"dataset": "rows", "nodes": nodes},
                    "last": last | ({"dataset": "rows", "nodes": test} if test else {}),
                },
                "run": [{"graph": "train", "epochs": epochs}, "last"],
                **keys,
            },
        )

    def trained(self, *arguments, options=(), **keys):
        outputs = self.outputs(self.program(*arguments, **keys), *options)
        return {name.removeprefix("last/"): value for name, value in outputs.items()}

    def test_a_loss_is_minimised_as_on_one_device(self):
        each = "cross_entropy(z, label)"
        losses = {
            each: lambda z, ce, w: ce.mean(),
            f"mean({each})": lambda z, ce, w: ce.mean(),
            f"sum({each}) / 50": lambda z, ce, w: ce.sum() / 50,
            f"{each} + sum(z.weight ** 2)": lambda z, ce, w: ce.mean() + (w**2).sum(),
            f"sum({each}) / batch_size() + sum(z.weight ** 2)": (
                lambda z, ce, w: ce.mean() + (w**2).sum()
            ),
            f"mean({each}) + 0.01 * sum(z * z)": lambda z, ce, w: ce.mean() + 0.01 * (z * z).sum(),
            f"sum({each} * exp(sum(z, axis=1))) / sum(exp(sum(z, axis=1)))": (
                lambda z, ce, w: np.average(ce, weights=np.exp(z.sum(axis=1)))
            ),
            f"sqrt(mean({each}))": lambda z, ce, w: np.sqrt(ce.mean()),
            "max(z)": lambda z, ce, w: z.max(),
            "(z - mean(z, axis=0)) ** 2": lambda z, ce, w: z.var(axis=0).mean(),
            "reshape(z * z, [-1])": lambda z, ce, w: (z * z).mean(),
            "cross_entropy(reshape(z, [-1, 1, 3]), reshape(label, [-1, 1]))": (
                lambda z, ce, w: ce.mean()
            ),
        }

        def slope(loss, w, rows):
            def value(w):
                z = self.x[rows] @ w
                return loss(z, -log_softmax(z)[np.arange(len(z)), self.label[rows]], w)

            steps = 1e-6 * np.eye(w.size).reshape(-1, *w.shape)
            return np.reshape([(value(w + h) - value(w - h)) / 2e-6 for h in steps], w.shape)

        for (text, loss), ranks in itertools.product(losses.items(), [1, 4]):
            nodes = [{"z": "dense(x, 3, bias=false)"}]
            nodes += [{"minimize": text, "optimizer": "sgd", "rate": 0.1}]
            w = self.trained(nodes, ["z.weight"], epochs=0)["z.weight"].astype(float)
            # The last batch leaves a rank no row.
            for start in range(0, ROWS, 10):
                w = w - 0.1 * slope(loss, w, slice(start, start + 10))
            got = self.trained(nodes, ["z.weight"], ranks=ranks, batch=10)
            assert_allclose(got["z.weight"], w, atol=1e-5, err_msg=f"{text} on {ranks}")

    def test_metrics_are_those_of_one_device(self):
        x = self.x.astype(float)

        def of_batches(figure):
            return np.average([figure(x[:20]), figure(x[20:])], weights=[20, 3])

        metrics = {
            "x*x": (x * x).mean(),
            "sqrt(mean(x * x))": np.sqrt((x * x).mean()),
            "exp(mean(x))": np.exp(x.mean()),
            "transpose(x * x)": (x * x).mean(),
            "mean(x * x, axis=0)": (x * x).mean(),
            "mean(cast(x * 0 + 1000, f16))": 1000,
            "sum(x) / sum(x * x)": of_batches(lambda part: part.sum() / (part * part).sum()),
            "sqrt(sum(x * x))": of_batches(np.linalg.norm),
        }
        program = json.loads(self.program([], [], ranks=4, batch=20).read_text())
        program["graphs"]["train"]["metrics"] = {text: text for text in metrics}
        got = self.result(self.write("model.json", program))["metrics"]
        for text, expected in metrics.items():
            assert_allclose(got[f"train_{text}"], expected, rtol=1e-5, err_msg=text)

    def test_a_long_node_takes_the_gradient_by_a_layer_s_variable(self):
        nodes = [
            {"z": "dense(x, 1)"},
            {"w": "z.weight"},
            {"name": "slope", "op": "Gradient", "of": "z", "by": ["z.weight", "w"]},
        ]
        got = self.trained([], ["slope:0", "slope:1"], ranks=1, test=nodes)
        for slope in got.values():
            assert_allclose(slope[:, 0], self.x.sum(axis=0), atol=1e-5)

    def test_saved_weights_must_cover_the_layers_that_nothing_trains(self):
        step = {"minimize": "cross_entropy(z, label)"}
        model = [{"h": "dense(x, 5)"}, {"z": "dense(h, 3)"}]
        self.trained([*model, step], [], options=["--save-weights", "w.safetensors"])
        renamed = [{"g": "dense(x, 5)"}, {"z": "dense(g, 3)"}]
        keys = {"weights": "w.safetensors"}
        for entry, more in [({"frozen": ["g"]}, {}), ({}, {"test": renamed, "run": ["last"]})]:
            path = self.program([*renamed, step | entry], [], **keys, **more)
            self.assert_refused([path], "not_found", 'has no tensor "g.weight"')
        alone = self.program([*model, step], [], test=model, run=["last"])
        self.assert_refused([alone], "invalid_argument", "keep its random first values")
        other = self.program([{"y": "dense(x, 3)"}, {"minimize": "y * y"}], [], **keys)
        self.assert_refused([other], "invalid_argument", "no tensor of")
        tuned = self.rondo("run", self.program([*renamed, step], [], **keys))
        self.assertIn("start afresh: g.weight, g.bias", tuned.stderr)

    def test_layers_compute_their_definitions(self):
        nodes = [
            {"n": "layer_norm(x)"},
            {"e": "embedding(label, 3, 4)"},
            {"l": "linear(x, 2, bias=false)"},
            {"c": "conv(reshape(x, [-1, 1, 6]), 2, 3)"},
            {"p": "max_pool(c, 2)"},
            {"squares": "mse(dense(x, 1, weight=one), label)"},
        ]
        names = ["n", "e", "l", "c", "p", "squares", "e.weight", "l.weight", "c.weight", "one"]
        got = self.trained(nodes, names, ranks=1, test=nodes)
        x = self.x
        normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        assert_allclose(got["n"], normal, atol=1e-5)
        assert_array_equal(got["e"], got["e.weight"][self.label])
        assert_allclose(got["l"], x @ got["l.weight"].T, atol=1e-5)
        maps = [[np.correlate(row, w[0], "same") for w in got["c.weight"]] for row in x]
        assert_allclose(got["c"], maps, atol=1e-5)
        assert_array_equal(got["p"], got["c"].reshape(ROWS, 2, 3, 2).max(-1))
        assert_allclose(got["squares"], ((x @ got["one"])[:, 0] - self.label) ** 2, atol=1e-4)

    def test_batch_norm_keeps_the_whole_batch_s_statistics_on_any_ranks(self):
        model = [{"n": "batch_norm(x)"}]
        nodes = [*model, {"minimize": "mse(n, x)", "rate": 0}]
        for ranks in [1, 4]:
            got = self.trained(nodes, ["n", "n.running_var"], ranks=ranks, test=model)
            variance = 0.9 + 0.1 * self.x.var(0, ddof=1)
            assert_allclose(got["n.running_var"], variance, rtol=1e-5)
            expected = (self.x - 0.1 * self.x.mean(0)) / np.sqrt(variance + 1e-5)
            assert_allclose(got["n"], expected[: len(got["n"])], atol=1e-5)

    def test_dropout_takes_a_short_batch_and_is_off_without_an_optimiser(self):
        model = [{"d": "dropout(x, 0.5)"}, {"z": "dense(d, 3)"}]
        nodes = [*model, {"minimize": "cross_entropy(z, label)"}]
        got = self.trained(nodes, ["d", "z.weight"], ranks=4, batch=11, test=model)
        assert_array_equal(got["d"], self.x[: len(got["d"])])
        plain = self.trained([{"d": "x"}, *nodes[1:]], ["z.weight"], ranks=4, batch=11)
        self.assertFalse(np.allclose(got["z.weight"], plain["z.weight"]))

    def test_a_frozen_layer_stays_and_the_others_move(self):
        model = [{"h": "tanh(dense(x, 5))"}, {"z": "dense(h, 3)"}]
        names = ["h.weight", "h.bias", "z.weight"]
        for choice in [{"frozen": ["h"]}, {"variables": ["z"]}]:
            nodes = [*model, {"minimize": "cross_entropy(z, label)", **choice}]
            first, last = (self.trained(nodes, names, epochs=epochs) for epochs in (0, 1))
            same = [np.array_equal(first[name], last[name]) for name in names]
            self.assertEqual(same, [True, True, False])

    def test_a_split_model_trains_as_a_whole_one_does(self):
        def nodes(first="", second=""):
            return [
                {"h": f"relu(dense(x, 7{first}))"},
                {"z": f"dense(h, 3{second})"},
                {"minimize": "cross_entropy(z, label)", "rate": 0.01, "clip_norm": 0.1},
            ]

        names, keys = ["h.weight", "h.bias", "z.weight", "z.bias"], {"batch": 10, "epochs": 2}
        whole = self.trained(nodes(), names, ranks=1, **keys)
        split = nodes(", split=outputs, over=model", ", split=inputs, over=model")
        for mesh, options in [
            ({"model": 4}, []),
            ({"data": 2, "model": 2}, []),
            ({"data": 2, "model": 2}, ["--processes", "2"]),
        ]:
            got = self.trained(split, names, ranks=4, mesh=mesh, options=options, **keys)
            for name in names:
                assert_allclose(got[name], whole[name], atol=1e-5, err_msg=f"{name} on {mesh}")

    def test_a_mesh_gets_the_right_rows_of_a_mapped_archive(self):
        rows = np.arange(2**18, dtype=np.float64).reshape(-1, 4)
        np.savez(self.folder / "rows.npz", x=rows)
        program = {
            "devices": {"cpu": 4},
            "datasets": {"rows": {"file": "rows.npz", "batch": 9999, "fields": {"x": {}}}},
            "dataset": "rows",
            "nodes": [{"y": "sum(x, axis=1)"}],
            "metrics": {"mean": "y"},
            "predictions": ["y"],
        }
        for mesh in [{"model": 4}, {"data": 2, "model": 2}]:
            result = self.result(self.write("mesh.json", program | {"mesh": mesh}))
            assert_array_equal(result["outputs"]["y"][0]["data"], rows.sum(axis=1))
            assert_allclose(result["metrics"]["main_mean"], rows.sum(axis=1).mean())

    def test_mistakes_that_would_train_in_silence_are_refused(self):
        step = {"minimize": "cross_entropy(z, label)"}
        for nodes, test, cause in [
            ([{"z": "dense(x, 3)"}, step], [{"y": "dense(x, 3)"}], "keep its random first values"),
            ([{"z": "dense(x, 3)"}, step], [{"z": "dense(x, 4)"}], "layers of one name share"),
            ([{"z": "(dense(x, 1) - label) ** 2"}], None, "pair each row with every other"),
            ([{"z": "dense(x, 3)"}, {"minimize": "reduce_sum(z)"}], None, "each rank's own rows"),
            ([{"z": "all_reduce(sum(x) / 2)"}], None, "once for each rank"),
            ([{"z": "dense(x, 3)"}, step | {"lr": 1}], None, 'write "rate"'),
            ([{"z": "x * 2"}, step], None, "depends on no variable"),
            ([{"z": "dense(x, 3)"}, step | {"momentum": 0.9}], None, "only for optimizer: sgd"),
        ]:
            self.assert_refused([self.program(nodes, [], test=test)], "invalid_argument", cause)
