"""Programs of layers with an optimiser's entry, on one rank, on several, and split over a mesh."""

import itertools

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

    def test_each_way_to_write_a_loss_steps_by_the_mean_over_the_batch(self):
        names = ["z.weight", "z.bias"]
        each = "cross_entropy(z, label)"
        losses = [each, f"sum({each})", f"mean({each})", f"sum({each}) / batch_size(dtype=f32)"]
        for loss, ranks in itertools.product(losses, [1, 3]):
            nodes = [{"z": "dense(x, 3)"}, {"minimize": loss, "optimizer": "sgd", "rate": 0.5}]
            w, b = self.trained(nodes, names, epochs=0).values()
            for start in range(0, ROWS, 10):
                x, label = self.x[start : start + 10], self.label[start : start + 10]
                back = (np.exp(log_softmax(x @ w + b)) - np.eye(3)[label]) / len(x)
                w, b = w - 0.5 * x.T @ back, b - 0.5 * back.sum(axis=0)
            got = self.trained(nodes, names, ranks=ranks, batch=10)
            assert_allclose(got["z.weight"], w, atol=1e-5, err_msg=loss)
            assert_allclose(got["z.bias"], b, atol=1e-5, err_msg=loss)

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
            ([{"z": "x * 2"}, step], None, "depends on no variable"),
            ([{"z": "dense(x, 3)"}, step | {"momentum": 0.9}], None, "only for optimizer: sgd"),
        ]:
            self.assert_refused([self.program(nodes, [], test=test)], "invalid_argument", cause)
