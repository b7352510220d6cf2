"""A model in the place of a program: the verbs, functions, external data and bad files."""

import os
import shutil

import numpy as np
from models import ModelTest, model_of
from support import BUILD

import onnx
from onnx import helper

PRODUCT = "g (float[N, 512] x) => (float[N, 600] y) { y = MatMul(x, w) }"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{64 * 'a'}\nsize 1228800\n"


def stored_outside(tensor, location, offset=0):
    """Gives the bytes that the tensor then lacks."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": len(data)}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


class Verbs(ModelTest):
    def test_a_model_is_checked_drawn_profiled_and_run(self):
        w, x = self.floats(512, 600), self.floats(3, 512)
        model = model_of(PRODUCT, w=w)
        np.testing.assert_allclose(self.run_model(model, x=x), x @ w, atol=1e-3)
        self.assertEqual(self.rondo("check", "model.onnx").stdout, "model.onnx: ok\n")
        self.assertEqual(self.ops_drawn(model), {"MatMul"})
        profile = self.rondo("run", "model.onnx", *self.given(x=x), "--profile").stderr
        self.assertIn("MatMul", profile)

    def test_a_model_runs_on_a_gpu(self):
        # The library looks for the module beside itself.
        for file in [*(BUILD / "lib").glob("librondo.so*"), os.environ["RONDO_SIMULATED_MODULE"]]:
            shutil.copy(file, self.folder, follow_symlinks=False)
        w, x = self.floats(512, 600), self.floats(3, 512)
        words = [self.save(model_of(PRODUCT, w=w)), *self.given(x=x), "--place-on", "gpu"]
        found = self.outputs(*words, launcher=["env", f"LD_LIBRARY_PATH={self.folder}"])
        np.testing.assert_allclose(found["y"], x @ w, atol=1e-3)

    def test_mistakes_in_the_options_are_refused(self):
        self.save(model_of(PRODUCT, w=self.floats(512, 600)))
        x = self.floats(3, 512)
        for options, code, cause in [
            ([], "invalid_argument", "--input x=FILE.npy"),
            (self.given(z=x), "not_found", 'no input "z"; it has x'),
            ([*self.given(x=x), "--output", "z=z.npy"], "not_found", "it has y"),
            ([*self.given(x=x), "--set", "a=1"], "invalid_argument", "no params"),
            ([*self.given(x=x), "--trace", "model.onnx"], "invalid_argument", "written over"),
        ]:
            self.assert_refused(["model.onnx", *options], code, cause)
        for wrong in (x.astype(np.float64), x[:, :5]):
            self.assert_refused(
                ["model.onnx", *self.given(x=wrong)], "invalid_argument", "f32[?,512]"
            )

    def test_an_input_that_an_op_needs_as_a_constant_can_be_given_to_check(self):
        self.save(model_of("g (float[2, 3] x, int64[1] a) => (float[] y) { y = ReduceSum(x, a) }"))
        self.assertIn('"a" must be known', self.rondo("check", "model.onnx", status=2).stderr)
        self.rondo("check", "model.onnx", *self.given(a=np.array([1])))

    def test_an_input_replaces_the_initializer_of_its_name(self):
        x, b = self.floats(3), self.floats(3)
        model = model_of("g (float[3] x, float[3] b) => (float[3] y) { y = Add(x, b) }", b=b)
        np.testing.assert_array_equal(self.run_model(model, x=x), x + b)
        np.testing.assert_array_equal(self.run_model(model, x=x, b=x), x + x)


class Functions(ModelTest):
    def model(self, calls):
        return model_of(f"""
            g (float[4] x) => (float[4] y) {{ {calls} }}
            <domain: "local", opset_import: ["" : 17]>
            Leak <slope> (x) => (y) {{ y = LeakyRelu <alpha: float = @slope> (x) }}
            <domain: "local", opset_import: ["" : 17, "local" : 1]>
            Twice <slope> (x) => (y) {{
                h = local.Leak <slope: float = @slope> (x)
                y = local.Leak <slope: float = @slope> (h)
            }}
            <domain: "local", opset_import: ["local" : 1]>
            Endless (x) => (y) {{ y = local.Endless(x) }}""")

    def test_attributes_pass_through_nested_calls(self):
        x = np.array([-8, -4, 0, 4], np.float32)
        found = self.run_model(self.model("y = local.Twice <slope = 0.5> (x)"), x=x)
        np.testing.assert_array_equal(found, [-2, -1, 0, 4])

    def test_a_default_in_a_field_that_is_newer_than_the_schema_is_used(self):
        model = self.model("y = local.Leak(x)")
        default = helper.make_attribute("slope", 0.25).SerializeToString()
        model.functions[0].MergeFromString(bytes([11 << 3 | 2, len(default)]) + default)
        found = self.run_model(model, x=np.array([-8, -4, 0, 4], np.float32))
        np.testing.assert_array_equal(found, [-2, -1, 0, 4])

    def test_endless_recursion_is_refused(self):
        model = self.save(self.model("y = local.Endless(x)"))
        self.assert_refused([model], "resource_exhausted", "nested")


class ExternalData(ModelTest):
    def prepare(self, location, offset=0):
        """Saves inner/model.onnx, and gives the bytes of its weights."""
        (self.folder / "inner").mkdir(exist_ok=True)
        self.w, self.x = self.floats(512, 600), self.floats(2, 512)
        model = model_of(PRODUCT, w=self.w)
        data = stored_outside(model.graph.initializer[0], location, offset)
        self.words = [self.save(model, "inner/model.onnx"), *self.given(x=self.x)]
        return data

    def test_it_is_read_at_any_offset_and_through_a_link_that_stays_inside(self):
        for offset in (0, 3, 4100):
            data = self.prepare(f"link{offset}", offset)
            (self.folder / "inner/w.bin").write_bytes(bytes(offset) + data)
            (self.folder / f"inner/link{offset}").symlink_to("w.bin")
            np.testing.assert_allclose(self.outputs(*self.words)["y"], self.x @ self.w, atol=1e-3)

    def test_it_cannot_be_outside_the_folder(self):
        (self.folder / "w.bin").write_bytes(self.prepare("w.bin"))
        (self.folder / "inner/file").symlink_to("../w.bin")
        (self.folder / "inner/up").symlink_to("..")
        for location in ("../w.bin", self.folder / "w.bin", "file", "up/w.bin"):
            self.prepare(location)
            self.assert_refused(self.words, "invalid_argument", "outside the model's folder")

    def test_a_short_file_and_a_git_lfs_pointer_are_named(self):
        (self.folder / "inner/w.bin").write_bytes(self.prepare("w.bin")[:-1])
        self.assert_refused(self.words, "invalid_argument", "cut short")
        self.write("inner/w.bin", POINTER)
        self.assert_refused(self.words, "invalid_argument", 'w.bin" is a Git LFS pointer')


class Refusals(ModelTest):
    def test_all_unknown_ops_and_missing_files_are_named_at_once(self):
        text = """g (float[2] x) => (float[2] y) { h = Frobnicate(x, a) y = local.Outer(h, b) }
            <domain: "local", opset_import: ["" : 17]> Outer (x, b) => (y) { y = other.Inner(x) }"""
        model = model_of(text, a=self.floats(2), b=self.floats(2))
        for tensor in model.graph.initializer:
            stored_outside(tensor, f"{tensor.name}.bin")
        for verb in ("run", "check", "graph"):
            message = self.rondo(verb, self.save(model), status=2).stderr
            for name in ("Frobnicate, other.Inner", "a.bin", "b.bin"):
                self.assertIn(name, message)

    def test_what_a_translator_does_not_cover_is_named(self):
        for node, opset, cause in [
            ("y = Elu <beta = 1.0> (x)", 17, 'attribute "beta"'),
            ("y = Elu(x, x)", 17, "input 1"),
            ("y, z = Elu(x)", 17, "output 1"),
            ("y = Cast <to = 17> (x)", 19, "float8e4m3fn"),
            ("y = Elu(x)", 99, "opset 99"),
        ]:
            model = model_of(f"g (float[2] x) => (float[2] y) {{ {node} }}", opset)
            self.assert_refused([self.save(model)], "unimplemented", cause)

    def test_a_file_that_is_no_model_is_named(self):
        whole = model_of(PRODUCT, w=self.floats(512, 600)).SerializeToString()
        for content, cause in [
            (b"", "is empty"),
            (whole[:1000], "cut short"),
            (b"Not found", "not an ONNX model"),
            (b"<!DOCTYPE html>", "an HTML page, not an ONNX model"),
            (POINTER.encode(), "Git LFS pointer"),
        ]:
            (self.folder / "bad.onnx").write_bytes(content)
            self.assert_refused(["bad.onnx"], "invalid_argument", cause)
        self.assert_refused(["none.onnx"], "not_found", "none.onnx")
