"""The Python examples of the manual. A page's blocks run in order, in one script, and each must
print the text block that follows it, if there is one. A guide's scripts run by its commands."""

import re
import runpy
from pathlib import Path

import onnx.parser
import pytest

import rondo

ROOT = Path(__file__).parents[2]
MANUAL = runpy.run_path(str(ROOT / "tests/acceptance/manual.py"))
GUIDES = [page for page in MANUAL["pages"]() if MANUAL["need_of"](page) == "package"]
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/optimizers.md", "docs/python.md"])
def test_examples_print_what_is_shown(page, run_script, tiny_llama, tmp_path, monkeypatch):
    model = """<ir_version: 8, opset_import: ["": 17]>
        model (float[N, 3] pixels) => (float[N, 3] scores) { scores = Softmax(pixels) }"""
    onnx.save(onnx.parser.parse_model(model), tmp_path / "model.onnx")
    (tmp_path / "config").symlink_to(ROOT / "config")
    monkeypatch.chdir(tmp_path)
    # Those for torchrun are the PyTorch backend's to test.
    blocks = BLOCK.findall((ROOT / page).read_text())
    blocks = [each for each in blocks if not re.search(r"dist\.|init_process_group", each[0])]
    source = "".join(f"{code}\nprint(end='\\f')\n" for code, _ in blocks)
    printed = run_script(source.replace('"smollm2"', repr(str(tiny_llama)))).split("\f")
    for (code, shown), actual in zip(blocks, printed, strict=False):
        assert not shown or actual == shown, code


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_guides_print_what_is_shown(page, tmp_path):
    MANUAL["follow"](page, tmp_path, Path(rondo.__path__[0]) / "bin")
