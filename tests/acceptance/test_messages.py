"""What the command says of a name that it does not know, and of a file of the wrong kind."""

import gzip
import io
import json
import pickle
import random
import sqlite3
import struct
import tarfile
import zipfile
from contextlib import closing

import numpy as np
from support import BUILD, CommandTest

ECHO = "devices: {cpu: 1}\nnodes:\n- {name: x, op: Input, dtype: f32, shape: [1]}\noutputs: [x]\n"


class Names(CommandTest):
    def offered_for(self, op):
        message = self.rondo("ops", op, status=2).stderr
        self.assertIn(f'there is no op "{op}"', message)
        return message.partition("did you mean ")[2].strip('"?\n') or None

    def refusal(self, wanted, names):
        nodes = [{"name": name, "op": "Step"} for name in names]
        nodes.append({"name": "user", "op": "Neg", "inputs": [wanted]})
        program = self.write("names.yaml", {"devices": {"cpu": 1}, "nodes": nodes})
        return self.rondo("check", program, status=2).stderr.strip()

    def test_a_slip_another_style_and_a_clear_part_are_near(self):
        for typed, meant in {
            "AllRedcue": "AllReduce",
            "Softmx": "Softmax",
            "rleu": "Relu",
            "all_reduce": "AllReduce",
            "soft_max_cross_entropy": "SoftmaxCrossEntropy",
            "CrossEntropy": "SoftmaxCrossEntropy",
            "batch_norm": "BatchNormalization",
            "Mean": "ReduceMean",
            "Multiply": "Mul",
            "Conv2d": "Conv",
            "Rand": "RandomNormal",
        }.items():
            self.assertEqual(self.offered_for(typed), meant, typed)

    def test_a_far_name_is_not_offered(self):
        for typed in ("LSTM", "Dense", "Fft", "Q", "_"):
            self.assertIsNone(self.offered_for(typed), typed)
        self.assertTrue(self.refusal("Conv", ["And"]).endswith('; the only one is "And"'))

    def test_few_choices_are_listed_and_many_are_not(self):
        few = self.refusal("drop_last", ["folder", "batch", "fields"])
        self.assertTrue(few.endswith('; the choices are "folder", "batch" and "fields"'), few)
        many = [f"layer{index}" for index in range(60)]
        self.assertTrue(self.refusal("drop_last", many).endswith('no node "drop_last"'))
        self.assertIn('did you mean "drop_lats"?', self.refusal("drop_last", [*many, "drop_lats"]))

    def test_any_one_slip_finds_its_name(self):
        names = ["weights", "gradient", "total_loss", "logits", "hidden.bias"]
        generator = random.Random(1)
        for _ in range(20):
            name = generator.choice(names)
            at = generator.randrange(len(name) - 1)
            slip = generator.choice(["q", name[at] + "q", ""]) + name[at + 1]
            slip = generator.choice([slip, name[at + 1] + name[at]])
            typed = name[:at] + slip + name[at + 2 :]
            if typed != name:
                self.assertIn(f'did you mean "{name}"?', self.refusal(typed, names))


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(*names):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name in names:
                archive.writestr(name, "contents")

    return written(write)


def tarred(form):
    def write(file):
        with tarfile.open(fileobj=file, mode="w", format=form) as archive:
            archive.addfile(tarfile.TarInfo("data.csv"))

    return written(write)


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (a)")
        return connection.serialize()


def safetensors(header_bytes=64):
    header = json.dumps({"x": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
    return struct.pack(f"<Q{header_bytes}sf", header_bytes, header.ljust(header_bytes).encode(), 3)


PADDING = bytes(range(1, 40))
PYTORCH = zipped("model/data.pkl", "model/data/0")
WORKBOOK = zipped("[Content_Types].xml", "xl/_rels/workbook.xml.rels")
GGUF = b"GGUF\3\0\0\0" + PADDING
KINDS = [
    ("a PyTorch file", PYTORCH),
    ("a PyTorch file", pickle.dumps(0x1950A86A20F9469CFC6C, 2) + PADDING),
    ("a Python pickle", pickle.dumps({"a": [1, 2, 3]})),
    ("a zip archive", zipped("data/table.csv")),
    ("an Excel workbook", WORKBOOK),
    ("a Parquet table", b"PAR1\x15\x04" + PADDING),
    ("an Arrow table", b"ARROW1\0\0" + PADDING),
    ("an HDF5 file", b"\x89HDF\r\n\x1a\n" + PADDING),
    ("a GGUF model", GGUF),
    ("an SQLite database", database()),
    ("a PNG picture", b"\x89PNG\r\n\x1a\n" + PADDING),
    ("a JPEG picture", b"\xff\xd8\xff\xe0\0\x10JFIF" + PADDING),
    ("a PDF document", b"%PDF-1.7\n" + PADDING),
    ("a gzip file", gzip.compress(b"some text", mtime=0)),
    ("a tar archive", tarred(tarfile.GNU_FORMAT)),
    ("a tar archive", tarred(tarfile.USTAR_FORMAT)),
    ("an ELF executable", b"\x7fELF\2\1\1" + PADDING),
    ("an HTML page", b"\n<!DOCTYPE HTML>\n<title>404</title>"),
    ("a Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\nsize 1\n"),
    ("an ONNX model", b"\x08\x08\x12\x07pytorch" + PADDING),
    ("a SentencePiece tokenizer", b"\n\x0e\n\x05<unk>" + PADDING),
    ("a CSV table", b"width,height,kind\r\n1.5,2,cat\r\n"),
    ("a CSV table", b"\xef\xbb\xbfa;b\n1,5;2\n"),
]
TENSOR_KINDS = [
    ("a NumPy .npy file", written(lambda file: np.save(file, np.zeros(2)))),
    ("a NumPy .npz archive", written(lambda file: np.savez(file, x=np.zeros(2)))),
]


class Files(CommandTest):
    def said_of(self, content, *words, name="file"):
        (self.folder / name).write_bytes(content)
        return self.rondo(*words, status=2).stderr

    def test_each_reader_names_each_kind(self):
        self.write("echo.yaml", ECHO)
        for words, kinds in [
            (["check", "file"], [*KINDS, *TENSOR_KINDS, ("a safetensors file", safetensors())]),
            (["run", "echo.yaml", "--input=x=file"], KINDS),
            (["export", "file", "out.safetensors"], KINDS + TENSOR_KINDS),
        ]:
            for kind, content in kinds:
                self.assertIn(f" is {kind}", self.said_of(content, *words), words)

    def test_a_data_set_names_a_table_that_is_not_csv(self):
        for name in ("table.csv", "table.xlsx"):
            table = {"file": name, "batch": 1, "fields": {"x": {"columns": ["a"]}}}
            program = {"devices": {"cpu": 1}, "datasets": {"rows": table}, "nodes": []}
            message = self.said_of(WORKBOOK, "check", self.write("a.yaml", program), name=name)
            self.assertRegex(message, "is an Excel workbook, not a .*; export it as CSV")

    def test_the_remedy_fits_what_was_wanted(self):
        self.write("echo.yaml", ECHO)
        for words, remedy in [
            (["run", "a.safetensors"], "not a program; export the model with torch.onnx.export"),
            (["run", "echo.yaml", "--input=x=a.safetensors"], "safetensors.torch.save_file"),
            (["export", "a.safetensors", "b"], "not a checkpoint; give a file that --checkpoint"),
        ]:
            self.assertIn(remedy, self.said_of(PYTORCH, *words, name="a.safetensors"))

    def test_a_folder_is_named(self):
        self.write("echo.yaml", ECHO)
        (self.folder / "model").mkdir()
        for words in (["model"], ["echo.yaml", "--input=x=model"]):
            self.assert_refused(words, "invalid_argument", '"model" is a folder, not a')
        self.write("model/config.json", {})
        self.assert_refused(["model"], "invalid_argument", "run it with rondo generate")

    def test_the_files_of_a_language_model_are_named(self):
        if not (BUILD / "lib/librondo_generate.so").exists():
            self.skipTest("this build has no rondo generate")
        words = ["generate", "--prompt=a"]
        self.assertIn("a GGUF model, not a model's folder", self.said_of(GGUF, *words, "file"))
        (self.folder / "pytorch_model.bin").write_bytes(PYTORCH)
        message = self.said_of(GGUF, *words, ".", name="tokenizer.json")
        self.assertIn("pytorch_model.bin is a PyTorch file", message)
        self.assertIn("tokenizer.json is a GGUF model, not a JSON file", message)

    def test_a_right_file_that_starts_like_another_kind_is_read(self):
        self.write("echo.yaml", ECHO)
        # These lengths start with the bytes of a pickle, of an ONNX model and of gzip.
        for length in (0x0280, 0x120108, 0x088B1F):
            (self.folder / "x").write_bytes(safetensors(length))
            self.assertEqual(self.outputs("echo.yaml", "--input=x=x")["x"], 3)
        for start in ("# a, b\n# c, d\n", "params: {a: 1, b: 2}\n# c, d\n", "---\t\n#\t\n"):
            self.rondo("check", self.write("commas.yaml", start + ECHO))
        flow = '{"devices":{"cpu":1},\n"nodes":[{"name":"x","op":"Step"}]}'
        self.rondo("check", self.write("flow.yaml", flow))
