"""The includes keep to the order of the layers, as docs/architecture.md lists them."""

import re
import unittest

from support import ROOT

ADAPTERS = {"asio.hpp": "boost/", "cuda.hpp": "cuda", "mpi.hpp": "mpi.h"}
DEFINITION = re.compile(
    r"(?:struct|class|enum class) (?:RONDO_API |alignas\S+ |\[\S+ )*(\w+) [^;]*$"
)


def includes(folder, opening='"'):
    for file in sorted(folder.rglob("*.[ch]*")):
        for path in re.findall(f'^#include {opening}(.*)[">]', file.read_text(), re.MULTILINE):
            yield file, path


def type_names(file):
    """Those that the file defines in a named namespace, with that namespace."""
    spaces = []
    for line in file.read_text().splitlines():
        if opening := re.match(r"namespace ?([\w:]*) ?\{", line):
            spaces.append(opening[1])
        elif line.startswith("}  // namespace"):
            spaces.pop()
        elif all(spaces) and (found := DEFINITION.match(line)):
            yield "::".join([*spaces, found[1]])


class Layers(unittest.TestCase):
    def setUp(self):
        manual = (ROOT / "docs/architecture.md").read_text()
        self.order = re.findall(r"(?m)(?:^\| |(?<=/`), )`(\w+)/`", manual)

    def test_each_layer_includes_only_those_above_it(self):
        folders = [each.name for each in (ROOT / "src").iterdir() if each.is_dir()]
        self.assertCountEqual(self.order, folders)
        for place, layer in enumerate(self.order):
            for file, path in includes(ROOT / "src" / layer):
                self.assertIn(path.split("/")[0], ["rondo", *self.order[: place + 1]], file)

    def test_programs_use_the_runtime_through_its_interface(self):
        interface = {"job_services", "ensemble", "host_checkpoint"}
        interface |= {"process/cluster", "process/callers", "process/pooling"}
        allowed = {f"runtime/{name}.hpp" for name in interface}
        # The interface's own headers must not bring the internals in either.
        for file, path in includes(ROOT / "src"):
            name = file.relative_to(ROOT / "src").as_posix()
            is_outside = name.startswith("program/") or name in allowed
            if is_outside and path.startswith(("runtime/", "collective/")):
                self.assertIn(path, allowed, file)

    def test_no_two_types_have_one_name(self):
        # The linker would silently give both the same inline functions.
        files = {}
        for folder in ("include", "src"):
            for file in sorted((ROOT / folder).rglob("*.[ch]pp")):
                for name in type_names(file):
                    self.assertEqual(files.setdefault(name, file), file, name)
        self.assertIn("rondo::Rendezvous", files)

    def test_the_command_and_the_examples_use_only_the_api(self):
        for folder in ("apps/rondo", "apps/examples"):
            for file, path in includes(ROOT / folder):
                self.assertNotIn(path.split("/")[0], self.order, file)

    def test_the_api_includes_only_itself_and_the_standard_library(self):
        for file, path in includes(ROOT / "include"):
            self.assertTrue(path.startswith("rondo/"), (file, path))
        for file, path in includes(ROOT / "include", "<"):
            is_standard = re.fullmatch(r"[a-z_]+|std\w+\.h", path)
            self.assertTrue(
                is_standard or path.startswith(ADAPTERS.get(file.name, "?")), (file, path)
            )
