"""Short nodes and includes: what they compute, and what their mistakes are told."""

import json
import random

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from support import CommandTest

A = np.array([[1.5, -2, 0.25], [4, 3, -0.5]])
B = np.array([2, -1, 0.5])
FUNCTIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
}


def constant(name, array, dtype):
    return {"name": name, "op": "Constant", "dtype": dtype, "value": np.asarray(array).tolist()}


def random_expression(draw, depth):
    """Text that means the same in Python, with few brackets, so that precedence matters."""
    if depth == 0:
        return draw.choice(["a", "b", "a", "b", "2", "0.5", "1e-1", "3"])
    left, right = (random_expression(draw, draw.randrange(depth)) for _ in range(2))
    return draw.choice(
        [
            f"{left} {draw.choice('+-*')} {right}",
            f"{left}{draw.choice('+-*')}{right}",
            f"({left} + {right})",
            f"{left} / (abs(a * {right}) + 1)",
            f"-{left}",
            f"-(a + {left}) ** 2",
            f"{draw.choice(['relu', 'tanh', 'abs'])}(b + {left})",
            f"{draw.choice(['max', 'min'])}(a - {left}, {right})",
        ]
    )


class Expressions(CommandTest):
    def values(self, nodes, **keys):
        names = [name for node in nodes if len(node) == 1 for name in node]
        program = {"devices": {"cpu": 1}, "nodes": nodes, "outputs": [*dict.fromkeys(names)]}
        return self.outputs(self.write("program.json", program | keys))

    def message(self, text):
        path = self.write("program.yaml", text)
        return json.loads(self.rondo("check", "--json", path.name, status=2).stdout)["error"][
            "message"
        ]

    def test_random_expressions_give_what_python_gives(self):
        draw = random.Random(1)
        texts = {f"e{n}": f"a * 0 + ({random_expression(draw, 5)})" for n in range(300)}
        nodes = [constant("a", A, "f64"), constant("b", B, "f64")]
        got = self.values(nodes + [{name: text} for name, text in texts.items()])
        for name, text in texts.items():
            expected = eval(text, {"a": A, "b": B, **FUNCTIONS})
            assert_allclose(got[name], expected, rtol=1e-9, atol=1e-12, err_msg=text)

    def test_random_text_is_run_or_refused(self):
        draw = random.Random(2)
        parts = [*"a()[],+-*/@<=`'$. 1", "**", "relu(", "dense(", "axis=", "not ", "1e", "é"]
        for _ in range(150):
            text = "".join(draw.choices(parts, k=draw.randrange(1, 9)))
            program = {"devices": {"cpu": 1}, "nodes": [constant("a", A, "f32"), {"b": text}]}
            done = self.rondo("check", self.write("program.json", program).name, status=None)
            self.assertIn(done.returncode, (0, 2), text)
            self.assertTrue(done.returncode == 0 or "program.json:1:" in done.stderr, text)

    def test_small_integers_neither_wrap_nor_round(self):
        pixels = np.array([200, 100, 255])
        texts = ["p + p", "p / 2", "p * 0.5", "-p", "sum(p)", "mean(p > 150)", "p - 255", "p < 300"]
        expected = [pixels * 2, pixels / 2, pixels / 2, -pixels, 555, 2 / 3, pixels - 255, [1] * 3]
        got = self.values([constant("p", pixels, "u8"), *({text: text} for text in texts)])
        for text, value in zip(texts, expected, strict=True):
            assert_allclose(got[text], value, rtol=1e-6, err_msg=text)

    def test_signs_may_be_as_a_word_processor_sets_them(self):
        text = "cast(`a\u2013b`\u00a0\u2013 1, \u2018i32\u2019) \u00d7 \u22122"
        got = self.values([{"a\u2013b": "[3, 4]"}, {"y": text}])
        assert_array_equal(got["y"], [-4, -6])
        self.assertEqual(self.values([{"\u00e9": "2"}, {"y": "e\u0301 + 1"}])["y"], 3)

    def test_ops_take_attributes_by_place_and_by_name(self):
        got = self.values(
            [
                constant("a", A, "f64"),
                {"rows": "sum(a, axis=1)"},
                {"turned": "transpose(reshape(a, [3, -1])) @ [1, 2, $n]"},
                {"best": "arg_max(a)"},
                {"half": "$n/2"},
                {"less": "$n-1"},
                {"either": "where(a >= 3 or not a != -2, a, 0)"},
            ],
            params={"n": 3},
        )
        assert_array_equal(got["rows"], A.sum(axis=1))
        assert_array_equal(got["turned"], A.reshape(3, -1).T @ [1, 2, 3])
        assert_array_equal(got["best"], [0, 0])
        self.assertEqual((got["half"], got["less"]), (1.5, 2))
        assert_array_equal(got["either"], [[0, -2, 0], [4, 3, 0]])

    def test_a_name_means_its_latest_node_and_a_variable_its_latest_value(self):
        variables = [{"name": "v", "dtype": "f32", "value": 1}]
        nodes = [{"x": "v + 1"}, {"x": "x * 10"}, {"grown": "assign_add(v, x)"}, {"y": "v * 2"}]
        got = self.values(nodes, variables=variables)
        self.assertEqual((got["x"], got["y"]), (20, 42))

    def test_a_short_node_is_the_nodes_that_one_would_write(self):
        start = [constant("x", A, "f32"), constant("w", A.T, "f32")]
        long = [
            {"name": "product", "op": "MatMul", "inputs": ["x", "w"]},
            {"name": "h", "op": "Relu", "inputs": ["product"]},
        ]
        pictures = [
            self.rondo(
                "graph", self.write("p.json", {"devices": {"cpu": 1}, "nodes": nodes})
            ).stdout
            for nodes in [start + long, [*start, {"h": "relu(x @ w)"}]]
        ]
        self.assertEqual(pictures[0].replace("product", "h"), pictures[1])

    def test_a_mistake_is_shown_at_its_column(self):
        start = "devices: {cpu: 1}\nparams: {rate: 1}\nnodes:\n  - value: [[1, 2, 3]]\n"
        for text, at, cause in [
            ("relu(valeu)", "valeu", 'did you mean "value"'),
            ("rleu(value)", "rleu", 'did you mean "relu"'),
            ("1 + value @ value", "@", "i64[1,3]"),
            ("value ^ 2", "^", "a power is written **"),
            ("value * rate", "rate", "the param is written $rate"),
            ("value * $rat", "$rat", 'did you mean "rate"'),
            ("sum(value, axsi=1)", "axsi", "has no argument"),
            ("dense(value, 0)", "0", "at least 1"),
            ("1 < value < 3", "< 3", "join two comparisons"),
        ]:
            message = self.message(f"{start}  - y: {text}\n")
            self.assertIn(f"program.yaml:5:{8 + text.index(at)}: ", message)
            self.assertIn(cause, message)

    def test_an_expression_past_the_limit_is_refused(self):
        for text in ["(" * 10**5, "-" * 10**5 + "1", "not " * 10**5, "1" + " + 1" * 10**5]:
            message = self.message(f'devices: {{cpu: 1}}\nnodes: [y: "{text}"]')
            self.assertIn("past the limit", message)
        self.assertEqual(self.values([{"a": "1"}, {"y": "a" + " + a" * 1000}])["y"], 1001)

    def test_includes_are_found_beside_the_file_that_names_them(self):
        (self.folder / "parts").mkdir()
        np.save(self.folder / "parts/x.npy", B)
        self.write("parts/double.yaml", "- x: x * 2")
        self.write(
            "parts/base.yaml",
            """
            params: {a: 1, b: 2}
            devices: {cpu: 1}
            nodes:
              - {name: given, op: Constant, dtype: f64, value: {file: x.npy}}
              - x: given * $a + $b
              - include: double.yaml
            outputs: [x]
            """,
        )
        path = self.write("top.yaml", "include: parts/base.yaml\nparams: {a: 10}")
        assert_array_equal(self.outputs(path)["x"], (B * 10 + 2) * 2)
        assert_array_equal(self.outputs(path, "--set", "b=0")["x"], B * 20)
        self.assert_refused([path, "--metrics", "parts/double.yaml"], "invalid_argument", "double")

    def test_a_misspelt_param_does_not_leave_the_included_one_in_force(self):
        self.write("base.yaml", "params: {epochs: 1}\ndevices: {cpu: 1}\nnodes: [x: $epochs]")
        start = "include: base.yaml\nparams: {epoch: 2}\n"
        self.assertIn('did you mean "epochs"', self.message(start))
        self.rondo("check", self.write("used.yaml", start + "nodes: [x: $epoch]"))

    def test_a_mistake_in_an_include_names_that_file(self):
        start = "devices: {cpu: 1}\nnodes: [include: part.yaml]"
        self.assertIn("program.yaml:2:18: ", self.message(start))
        self.write("part.yaml", "- x: 1\n- y: z")
        self.assertIn("part.yaml:2:6: ", self.message(start))
        self.write("part.yaml", "- include: ./part.yaml")
        self.assertIn("includes itself", self.message(start))
