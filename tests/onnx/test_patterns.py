"""What exporters spell out becomes one op, a near miss does not, and both give NumPy's result."""

import itertools
import math

import numpy as np
from models import ModelTest, model_of

F = np.float32


def softmax(scores):
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


class Patterns(ModelTest):
    def check(self, model, op, is_recognized, expected, **inputs):
        self.assertEqual(op in self.ops_drawn(model), is_recognized)
        np.testing.assert_allclose(self.run_model(model, **inputs), expected, atol=2e-5)

    def test_layer_and_rms_norms(self):
        x, w, b = self.floats(3, 8, 8), self.floats(8), self.floats(8)
        for axis, op in [
            (-1, "LayerNormalization"),
            (1, "LayerNormalization"),
            (2, "RMSNormalization"),
        ]:
            centers = op == "LayerNormalization"
            text = f"""g (float[N, 8, 8] x) => (float[N, 8, 8] y) {{
                mean = ReduceMean <axes = [{axis}]> (x)
                d = {"Sub(x, mean)" if centers else "Identity(x)"}
                squares = Pow(d, two)
                variance = ReduceMean <axes = [{axis}]> (squares)
                padded = Add(variance, epsilon)
                deviation = Sqrt(padded)
                standard = Div(d, deviation)
                scaled = Mul(w, standard)
                y = Add(scaled, b) }}"""
            model = model_of(text, two=F(2), epsilon=F(0.25), w=w, b=b)
            d = x - x.mean(axis, keepdims=True) if centers else x
            expected = d / np.sqrt((d * d).mean(axis, keepdims=True) + 0.25) * w + b
            self.check(model, op, axis != 1, expected, x=x)

    def test_gelu_with_erf(self):
        x = self.floats(50)
        text = """g (float[N] x) => (float[N] y) {
            a = Div(x, root) e = Erf(a) s = Add(e, one) p = Mul(x, s) y = Mul(p, half) }"""
        for root, half, is_gelu in [(2**0.5, 0.5, True), (1.4, 0.5, False), (2**0.5, 0.6, False)]:
            model = model_of(text, root=F(root), one=F(1), half=F(half))
            expected = half * x * (1 + np.vectorize(math.erf)(x / root))
            self.check(model, "Gelu", is_gelu, expected, x=x)

    def test_gelu_with_tanh(self):
        x = self.floats(50)
        text = """g (float[N] x) => (float[N] y) {
            h = Mul(x, half) c = Pow(x, three) k = Mul(c, small) s = Add(x, k) a = Mul(s, root)
            t = Tanh(a) u = Add(t, one) y = Mul(h, u) }"""
        root = (2 / math.pi) ** 0.5
        for small in (0.044715, 0.05):
            model = model_of(text, half=F(0.5), three=F(3), small=F(small), root=F(root), one=F(1))
            expected = 0.5 * x * (1 + np.tanh(root * (x + small * x**3)))
            self.check(model, "Gelu", small == 0.044715, expected, x=x)

    def test_attention_with_a_mask_and_shapes_that_are_computed(self):
        text = """g (float[B, S, 8] x, float[B, 1, 1, S] mask) => (float[B, 2, S, 4] y) {
            shape = Shape <end = 2> (x)
            wanted = Concat <axis = 0> (shape, heads)
            projected = MatMul(x, w)
            parted = Reshape(projected, wanted)
            q = Transpose <perm = [0, 2, 1, 3]> (parted)
            k = Transpose <perm = [0, 2, 3, 1]> (parted)
            scores = MatMul(q, k)
            scaled = Div(scores, three)
            masked = Add(scaled, mask)
            weights = Softmax <axis = -1> (masked)
            y = MatMul(weights, q) }"""
        x, mask, w = self.floats(2, 5, 8), self.floats(2, 1, 1, 5), self.floats(8, 8) / 3
        model = model_of(text, heads=np.array([2, 4]), three=F(3), w=w)
        q = (x @ w).reshape(2, 5, 2, 4).transpose(0, 2, 1, 3)
        expected = softmax(q @ q.swapaxes(2, 3) / 3 + mask) @ q
        self.check(model, "Attention", True, expected, x=x, mask=mask)
        on_the_mask = {"ReduceMax", "Equal", "Where"}
        self.assertEqual(
            self.ops_drawn(model), {"MatMul", "Reshape", "Attention", "Transpose", *on_the_mask}
        )

    def test_attention_over_a_stack_of_heads_unless_it_broadcasts(self):
        for stack in (3, 1):
            text = f"""g (float[3, 5, 4] q, float[{stack}, 4, 6] k, float[3, 6, 2] v)
                => (float[] y) {{
                scores = MatMul(q, k) weights = Softmax <axis = 2> (scores)
                y = MatMul(weights, v) }}"""
            q, k, v = self.floats(3, 5, 4), self.floats(stack, 4, 6), self.floats(3, 6, 2)
            self.check(model_of(text), "Attention", stack == 3, softmax(q @ k) @ v, q=q, k=k, v=v)

    def test_attention_whose_mask_replaces_scores(self):
        text = """g (float[3, 4, 4] q, bool[4, 4] sees) => (float[] y) {
            scores = MatMul(q, q) masked = Where(sees, scores, fill)
            weights = Softmax <axis = 2> (masked) y = MatMul(weights, q) }"""
        q, sees = self.floats(3, 4, 4), np.tri(4, dtype=bool)
        for fill in (F(-np.inf), np.finfo(F).min, F(-2)):
            expected = softmax(np.where(sees, q @ q, fill)) @ q
            model = model_of(text, fill=fill)
            self.check(model, "Attention", np.isinf(fill), expected, q=q, sees=sees)

    def test_attention_whose_two_masks_hide_all_the_keys_of_a_query(self):
        text = """g (float[3, 4, 4] q, bool[4, 4] past, bool[4] real) => (float[] y) {
            scores = MatMul(q, q) once = Where(past, scores, fill) twice = Where(real, once, fill)
            weights = Softmax <axis = 2> (twice) y = MatMul(weights, q) }"""
        q, past, real = self.floats(3, 4, 4), np.tri(4, dtype=bool), np.arange(4) > 1
        fill = np.finfo(F).min
        expected = softmax(np.where(past & real, q @ q, fill)) @ q
        self.check(
            model_of(text, fill=fill), "Attention", False, expected, q=q, past=past, real=real
        )

    def test_masked_attention_gives_what_is_written_for_numbers_that_are_not_finite(self):
        low, hidden = np.finfo(F).min, F(-np.inf)
        masks = {
            "Add({}, m)": lambda s: s + given["m"],
            "Add(n, {})": lambda s: s + given["n"],
            "Where(c, {}, hidden)": lambda s: np.where(given["c"], s, hidden),
            "Where(d, hidden, {})": lambda s: np.where(given["d"], hidden, s),
            "Where(c, {}, low)": lambda s: np.where(given["c"], s, low),
        }
        add, add_more, keep, drop, fill = masks
        fused = [(), (add,), (keep,), (drop,), (keep, drop)]
        written = [(fill,), (add, add_more), (add, keep), (drop, add)]
        for steps, is_guarded in itertools.product(fused + written, (False, True)):
            q, k, v = self.floats(24, 4, 3), self.floats(24, 3, 4), self.floats(24, 4, 3)
            for array, kinds in ((q, [np.nan]), (k, [np.nan]), (v, [np.nan, np.inf])):
                array.flat[self.random.choice(array.size, 6)] = self.random.choice(kinds, 6)
            k[0, 0, 3] = np.inf
            c, d = self.random.random((24, 4, 4)) < 0.5, self.random.random((24, 1, 4)) < 0.5
            c[0, :, 3] = False
            m = self.random.choice(F([0, 1, -1e9, low, hidden, hidden]), (24, 4, 4))
            given = {"q": q, "k": k, "v": v, "c": c, "d": d, "m": m, "n": np.full(4, F(1e9))}
            nodes = " ".join(f"s{n + 1} = {step.format(f's{n}')}" for n, step in enumerate(steps))
            text = f"""g (float[B, 4, 3] q, float[B, 3, 4] k, float[B, 4, 3] v, bool[B, 4, 4] c,
                bool[B, 1, 4] d, float[B, 4, 4] m, float[4] n) => (float[] y) {{
                s0 = MatMul(q, k) {nodes} p = Softmax <axis = 2> (s{len(steps)})
                is_nan = IsNaN(p) guarded = Where(is_nan, zero, p)
                y = MatMul({"guarded" if is_guarded else "p"}, v) }}"""
            with self.subTest(steps, is_guarded=is_guarded), np.errstate(all="ignore"):
                scores = q @ k
                for step in steps:
                    scores = masks[step](scores)
                weights = np.nan_to_num(softmax(scores)) if is_guarded else softmax(scores)
                model = model_of(text, low=low, hidden=hidden, zero=F(0))
                self.check(model, "Attention", steps in fused, weights @ v, **given)

    def test_a_batch_norm_is_folded_into_its_convolution(self):
        text = """g (float[N, 3, 4, 4] x) => (float[N, 5, 4, 4] y) {
            c = Conv(x, w, b) y = BatchNormalization(c, scale, shift, mean, variance) }"""
        x, w = self.floats(2, 3, 4, 4), self.floats(5, 3, 1, 1)
        lists = {name: self.floats(5) for name in ("b", "scale", "shift", "mean")}
        lists["variance"] = 1 + self.floats(5) ** 2
        b, scale, shift, mean, variance = (each[:, None, None] for each in lists.values())
        c = np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0]) + b
        expected = (c - mean) / np.sqrt(variance + 1e-5) * scale + shift
        self.check(model_of(text, w=w, **lists), "BatchNormalization", False, expected, x=x)

    def test_random_equations_of_einsum(self):
        extents = dict(zip("abcde", (2, 3, 4, 1, 2), strict=True))
        for _ in range(30):
            count = self.random.integers(1, 4)
            labels = [
                "".join(self.random.choice([*extents], self.random.integers(1, 4)))
                for _ in range(count)
            ]
            used = self.random.permutation(sorted(set("".join(labels))))
            equation = f"{','.join(labels)}->{''.join(used[: self.random.integers(0, 4)])}"
            inputs = {
                f"x{n}": self.floats(*map(extents.get, each)) for n, each in enumerate(labels)
            }
            declared = ", ".join(f"float[] {name}" for name in inputs)
            node = f'y = Einsum <equation = "{equation}"> ({", ".join(inputs)})'
            found = self.run_model(
                model_of(f"g ({declared}) => (float[] y) {{ {node} }}"), **inputs
            )
            np.testing.assert_allclose(found, np.einsum(equation, *inputs.values()), atol=1e-4)
