"""The manual's examples and links. manual.py says how an example is written."""

import os
import re
import subprocess
from pathlib import Path

import manual
import yaml
from support import BUILD, ROOT, CommandTest

PAGES = manual.pages()
GUIDES = [page for page in PAGES if page.parent.name == "guides"]


class Docs(CommandTest):
    def test_guides_print_what_is_shown(self):
        # tests/python and scripts/package-check follow the guides that need more than the command.
        for page in GUIDES:
            if manual.need_of(page) == "command":
                with self.subTest(page.name):
                    folder = self.folder / page.stem
                    folder.mkdir()
                    manual.follow(page, folder, BUILD / "bin")

    def test_programs_load_and_commands_print_what_is_shown(self):
        for name, target in [
            ("build", BUILD),
            ("config", ROOT / "config"),
            ("apps", ROOT / "apps"),
        ]:
            (self.folder / name).symlink_to(target)
        for page in PAGES:
            if page in GUIDES:
                continue
            for name, language, block in manual.blocks_of(page):
                with self.subTest(page.name, block=block):
                    if name:
                        self.write(name, block)
                    if language == "console":
                        manual.check_console(block, self.folder, BUILD / "bin")
                    elif language == "yaml" and "devices" in yaml.safe_load(block):
                        self.rondo("check", self.write("example.yaml", block))

    def test_the_cpp_examples_compile(self):
        source = '#include "surroundings.hpp"\n'
        for page in PAGES:
            for index, (_, language, block) in enumerate(manual.blocks_of(page)):
                if language != "cpp":
                    continue
                place = f'#line 1 "{page.name}, block {index + 1}"\n'
                name = re.sub(r"\W", "_", f"{page.stem}_{index}")
                if block.startswith("#include"):
                    # Each program has a main, and each plug-in a table, of the same name.
                    source += f"#undef rondo_plugin\n#define rondo_plugin {name}_table\n"
                    source += place + block.replace("int main", f"void {name}")
                else:
                    source += f"void {name}() {{\n{place}{block}}}\n"
        folders = [f"-I{ROOT / 'include'}", f"-I{Path(__file__).parent}"]
        command = [
            os.environ.get("CXX", "c++"),
            "-std=c++20",
            "-fsyntax-only",
            *folders,
            "-xc++",
            "-",
        ]
        done = subprocess.run(command, input=source, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_the_op_reference_is_the_registry_s(self):
        table = self.rondo("ops", "--markdown").stdout
        self.assertTrue(
            f"\n\n{table}\n" in (ROOT / "docs/ops.md").read_text(), "rondo ops --markdown"
        )

    def test_links_lead_somewhere(self):
        self.assertEqual(manual.broken_links(), [])

    def test_the_contents_list_every_page(self):
        contents = ROOT / "docs/README.md"
        listed = {(contents.parent / path).resolve() for path, _ in manual.links_of(contents)}
        self.assertEqual(set(PAGES) - listed, {ROOT / "README.md", contents})
