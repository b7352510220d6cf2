"""If, Loop, Scan and the recurrent ops, against NumPy."""

import numpy as np
from models import ModelTest, model_of

F = np.float32
LONG = np.int64


class Control(ModelTest):
    def test_branches_capture_different_values_and_only_the_one_taken_can_fail(self):
        text = """g (bool c, float[N] a, float[N] b, int64 i) => (float[M] y) {
            y = If <then_branch = t () => (float[M] p) { p = Concat <axis = 0> (b, a) },
                    else_branch = e () => (float[M] q) { s = Gather(a, i) q = Mul(s, w) }> (c) }"""
        a, b, w = self.floats(3), self.floats(3), self.floats(2)
        model = model_of(text, w=w)
        y = self.run_model(model, c=np.True_, a=a, b=b, i=LONG(9))
        np.testing.assert_array_equal(y, np.concatenate([b, a]))
        y = self.run_model(model, c=np.False_, a=a, b=b, i=LONG(2))
        np.testing.assert_array_equal(y, a[2] * w)

    def test_a_branch_on_a_known_shape_leaves_no_if(self):
        text = """g (float[2, N] x) => (float[2] y) {
            shape = Shape(x) last = Gather(shape, one) c = Equal(last, one)
            y = If <then_branch = t () => (float[2] p) { p = Squeeze(x, axes) },
                    else_branch = e () => (float[2] q) { q = ReduceSum <keepdims = 0> (x, axes) }
                   > (c) }"""
        model = model_of(text, one=LONG(1), axes=LONG([1]))
        self.assertIn("If", self.ops_drawn(model))
        for columns in (1, 3):
            x = self.floats(2, columns)
            np.testing.assert_allclose(self.run_model(model, x=x), x.sum(1), atol=1e-6)
            self.assertNotIn("If", self.ops_drawn(model, *self.given(x=x)))

    def test_a_while_loop_grows_its_value_with_an_if_that_reads_the_main_graph(self):
        text = """g (float[1] x, float step, int64 limit) => (float[N] y) {
            y = Loop <body = b (int64 i, bool go, float[N] v) => (bool more, float[N] longer) {
                is_first = Less(i, one)
                added = If <then_branch = t () => (float[N] p) { p = Add(v, step) },
                            else_branch = e () => (float[N] q) { q = Mul(v, step) }> (is_first)
                longer = Concat <axis = 0> (v, added)
                size = Size(longer)
                more = Less(size, limit) }> (none, yes, x) }"""
        model = model_of(text, one=LONG(1), yes=np.True_)
        model.graph.node[0].input[0] = ""
        y = self.run_model(model, x=F([2]), step=F(3), limit=LONG(7))
        np.testing.assert_array_equal(y, [2, 5, 6, 15, 6, 15, 18, 45])

    def test_a_loop_with_only_a_trip_count_obeys_its_body_s_condition(self):
        text = """g (int64 trips) => (int64[N, 1] y) {
            y = Loop <body = b (int64[1] i, bool go) => (bool[1] more, int64[1] square) {
                more = Less(i, three) square = Mul(i, i) }> (trips) }"""
        for trips in (0, 2, 9):
            y = self.run_model(model_of(text, three=LONG(3)), trips=LONG(trips))
            np.testing.assert_array_equal(y, np.arange(min(trips, 4))[:, None] ** 2)

    def test_scan_follows_its_axes_and_directions(self):
        text = """g (float[2] first, float[2, T] a, float[U, 2] b) => (float[2, T] y) {
            last, y = Scan <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [0, 1], scan_output_axes = [1],
                scan_output_directions = [1],
                body = s (float[2] sum, float[2] p, float[2] q) => (float[2] next, float[2] row) {
                    both = Mul(p, q) next = Add(sum, both) row = Neg(next) }> (first, a, b) }"""
        first, a, b = self.floats(2), self.floats(2, 5), self.floats(5, 2)
        y = self.run_model(model_of(text), first=first, a=a, b=b)
        expected = -(first + np.cumsum(a.T * b[::-1], 0))[::-1].T
        np.testing.assert_allclose(y, expected, atol=1e-6)
        inputs = self.given(first=first, a=a, b=self.floats(6, 2))
        done = self.rondo("run", "model.onnx", *inputs, status=2)
        self.assertIn("its scanned inputs differ in length", done.stderr)

    def test_a_recurrent_layer_takes_any_length_in_both_directions(self):
        text = """g (float[T, B, 3] x, int32[B] lengths) => (float[T, 2, B, 4] y) {
            y = RNN <hidden_size = 4, direction = "bidirectional"> (x, w, r, bias, lengths) }"""
        w, r, bias = self.floats(2, 4, 3), self.floats(2, 4, 4), self.floats(2, 8)
        model = model_of(text, w=w, r=r, bias=bias)
        self.assertIn("Loop", self.ops_drawn(model))
        x, lengths = self.floats(5, 2, 3), np.int32([5, 3])
        expected = np.zeros((5, 2, 2, 4), F)
        for way, row in np.ndindex(2, 2):
            hidden = np.zeros(4)
            for time in range(lengths[row])[:: -1 if way else 1]:
                driven = w[way] @ x[time, row] + bias[way, :4] + bias[way, 4:]
                hidden = expected[time, way, row] = np.tanh(driven + r[way] @ hidden)
        np.testing.assert_allclose(self.run_model(model, x=x, lengths=lengths), expected, atol=1e-5)
