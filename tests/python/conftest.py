import json
import os
import struct
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import rondo


@pytest.fixture
def runtime():
    with rondo.Runtime(cpus=3) as made:
        yield made


@pytest.fixture
def start_script(tmp_path):
    """Starts a Python of its own on a script, which has `np` and `rondo` already."""
    started = []

    def start(source, *arguments, **environment):
        # Processes match their calls by the names of their files.
        script = tmp_path / str(len(started)) / "script.py"
        script.parent.mkdir()
        script.write_text("import numpy as np\nimport rondo\n" + textwrap.dedent(source))
        process = subprocess.Popen(
            [sys.executable, script, *map(str, arguments)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_script(start_script):
    """What such a script prints. It must end well, with nothing on standard error."""

    def run(source, *arguments, **environment):
        process = start_script(source, *arguments, **environment)
        printed, errors = process.communicate(timeout=120)
        assert (process.returncode, errors) == (0, "")
        return printed

    return run


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    """The folder of a random model whose tokens are the letters from a to p. It never stops."""
    folder = tmp_path_factory.mktemp("llama")
    shapes = {"embed_tokens": (16, 8), "norm": (8,), "lm_head": (16, 8)}
    shapes |= {f"layers.0.self_attn.{name}_proj": (8, 8) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (8, 8) for name in ("gate", "up", "down")}
    shapes |= {f"layers.0.{name}_layernorm": (8,) for name in ("input", "post_attention")}
    random, header, data = np.random.default_rng(1), {}, b""
    for name, shape in shapes.items():
        weight = random.uniform(-1, 1, shape).astype("<f4").tobytes()
        offsets = [len(data), len(data) + len(weight)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += weight
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {"model_type": "llama", "vocab_size": 16, "hidden_size": 8, "intermediate_size": 8}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "eos_token_id": 99}
    config |= {"max_position_embeddings": 10**6}
    (folder / "config.json").write_text(json.dumps(config))
    letters = {chr(ord("a") + index): index for index in range(16)}
    tokenizer = {
        "decoder": {"type": "ByteLevel"},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "model": {"type": "BPE", "merges": [], "vocab": letters},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    template = "{% for each in messages %}{{ each.content }}p{% endfor %}o"
    (folder / "chat_template.jinja").write_text(template)
    return folder
