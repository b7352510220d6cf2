"""Program files, ONNX models and language models."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import rondo

CONFIG = Path(__file__).parents[2] / "config"


def test_a_program_takes_params_and_inputs():
    result = rondo.Program(CONFIG / "all_reduce.yaml", {"ranks": np.int64(3)}).run()
    assert result.outputs == {"sum": [3, 3, 3]}
    program = rondo.Program.parse("""
        devices: {cpu: 1}
        nodes:
          - {name: x, op: Input, dtype: f32, shape: [-1]}
          - {name: y, op: Neg, inputs: [x]}
        outputs: [y]""")
    assert program.run(inputs={"x": [1.0, 2.0]}).outputs["y"][0].tolist() == [-1, -2]
    with pytest.raises(rondo.Error, match=r"program:1:\d+"):
        rondo.Program.parse("devices: many")


def test_the_main_job_stops_saves_and_resumes(tmp_path):
    program = rondo.Program(CONFIG / "fashion_mnist.yaml", {"epochs": 2})
    checkpoint, seen = tmp_path / "saved.safetensors", []

    def stop_in_training(progress):
        if progress.epochs:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        program.run(progress=stop_in_training, checkpoint=checkpoint)
    assert checkpoint.exists()
    result = program.run(progress=seen.append, checkpoint=checkpoint, resumes=True)
    assert seen[-1].entry_ended and result.metrics["test_accuracy"] > 0.75


@pytest.mark.parametrize("count", [3, 1_000_000])
def test_gzip_files_are_checked_with_the_zlib_that_python_brings(tmp_path, count):
    array, plain = np.arange(count, dtype=np.float32) % 7, io.BytesIO()
    np.save(plain, array)
    packed, file = gzip.compress(plain.getvalue(), 1), tmp_path / "start.npy.gz"
    text = f"""
        devices: {{cpu: 1}}
        variables: [{{name: v, dtype: f32, shape: [{count}], value: {{file: {file}}}}}]
        nodes: [{{name: x, op: Read, variable: v}}]
        outputs: [x]"""
    file.write_bytes(packed)
    assert np.array_equal(rondo.Program.parse(text).run().outputs["x"][0], array)
    for cut in range(1, 12):
        file.write_bytes(packed[:-cut])
        with pytest.raises(rondo.InvalidArgumentError, match="cut off"):
            rondo.Program.parse(text).run()


@pytest.fixture
def onnx_file(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        model (float[N] x, float[N] y) => (float[N] gap, float[N] same) {
          gap = Sub(x, y)
          same = Identity(x)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_an_onnx_model_takes_and_gives_arrays_by_name(onnx_file, runtime):
    x = np.float32([5, 7])
    for model in (rondo.OnnxModel(onnx_file), rondo.OnnxModel(onnx_file, runtime, on="cpu:2")):
        outputs = model(y=np.float32([1, 0, 2])[::2], x=x)
        assert list(outputs) == model.output_names == ["gap", "same"]
        assert outputs["gap"].tolist() == [4, 5] and not np.shares_memory(outputs["same"], x)
    with pytest.raises(rondo.NotFoundError, match="not given: y"):
        model(x=x)
    with pytest.raises(rondo.InvalidArgumentError, match="f64"):
        model(x=x, y=np.ones(2))
    with pytest.raises(rondo.NotFoundError, match="absent.onnx"):
        rondo.OnnxModel("absent.onnx")


@pytest.fixture(scope="module")
def model(tiny_llama):
    return rondo.LanguageModel(tiny_llama, ranks=2)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"chat": True}, ["--chat"]),
        ({"temperature": 2, "seed": 5, "stop": "p"}, ["--temperature=2", "--seed=5", "--stop=p"]),
    ],
)
def test_generate_agrees_with_the_command(model, tiny_llama, options, flags):
    command = [sys.executable, "-m", "rondo", "generate", tiny_llama, "--prompt=abc", "--ranks=2"]
    printed = json.loads(subprocess.check_output([*command, "--max-tokens=12", "--json", *flags]))
    completion = model.generate("abc", max_tokens=12, **options)
    assert (completion.text, completion.ids) == (printed["text"], printed["ids"])
    assert "".join(model.stream("abc", max_tokens=12, **options)) == completion.text


def test_a_prompt_is_text_tokens_or_messages(model):
    chat = [{"role": "system", "content": "a"}, {"role": "user", "content": "b"}]
    assert model.decode(model.encode(chat)) == "apbpo"
    texts = ["", "", ""]

    def note(prompt, text):
        texts[prompt] += text

    batch = model.generate_batch([chat, "apbpo", [0, 15, 1, 15, 14]], note, max_tokens=5)
    assert [each.text for each in batch] == texts == [texts[0]] * 3 and len(texts[0]) == 5
    assert len(model.log_probabilities("abc")) == 2
    with pytest.raises(TypeError, match="no option max_token"):
        model.generate("a", max_token=1)
    with pytest.raises(rondo.Error, match="99"):
        model.generate([99])


def test_a_stream_stops_when_it_or_its_runtime_is_closed(tiny_llama):
    model = rondo.LanguageModel(tiny_llama)
    first, second = (model.stream("a", max_tokens=900_000) for _ in range(2))
    assert next(first) == next(second)
    first.close()
    model.runtime.close()
    with pytest.raises(rondo.CancelledError):
        list(second)


def test_a_module_that_was_not_built_says_what_to_install(monkeypatch):
    for name, package in [("OnnxModel", "libonnx-dev"), ("LanguageModel", "libpcre2-dev")]:
        monkeypatch.delattr(rondo._core, name)
        with pytest.raises(rondo.UnavailableError, match=f"built without.*{package}"):
            getattr(rondo, name)("anything")
