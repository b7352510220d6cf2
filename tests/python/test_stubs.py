"""The stubs declare all that the extension has, with the same parameters, and nothing else."""

import ast
import enum
import re
from pathlib import Path

import pytest

from rondo import _core

STUBS = ast.parse((Path(_core.__file__).parent / "_core.pyi").read_text())
CLASSES = {node.name: node for node in STUBS.body if isinstance(node, ast.ClassDef)}
# Python or nanobind gives these to a module or a class.
IMPLICIT = {"__init__", "__new__", "__repr__", "__str__", "__class_getitem__"}


def declarations(body):
    """By name, without the aliases that only the stubs have."""
    found = {}
    for node in body:
        if isinstance(node, ast.FunctionDef):
            found.setdefault(node.name, []).append(node)
        elif isinstance(node, ast.ClassDef | ast.Assign | ast.AnnAssign):
            name = re.match(r"(?:class )?(\w+)", ast.unparse(node))[1]
            if not name.startswith("_"):
                found[name] = []
    return found


def parameters_of(function):
    """Each keyword with whether it has a default, and the number of those that have no name."""
    given = function.args
    needed = len(given.posonlyargs + given.args) - len(given.defaults) - len(given.posonlyargs)
    named = [(each.arg, place >= needed) for place, each in enumerate(given.args)]
    named += [(each.arg, True) for each in given.kwonlyargs]
    if unpacked := re.search(r"Unpack\[(\w+)", ast.unparse(given)):
        named += [(name, True) for name in declarations(CLASSES[unpacked[1]].body)]
    unnamed = [each for each in given.posonlyargs if each.arg != "self"]
    return [each for each in named if each[0] != "self"], len(unnamed)


def bound_parameters(function):
    # nanobind writes a default as a backslash and a number, and C++ types with colons.
    texts = [
        re.sub(r"\\=?\d+", "0", each[0].split(" -> ")[0]) for each in function.__nb_signature__
    ]
    return [parameters_of(ast.parse(text.replace("::", ".") + ": ...").body[0]) for text in texts]


@pytest.mark.parametrize("name", ["", *(name for name in CLASSES if not name.startswith("_"))])
def test_the_stubs_match(name):
    owner = getattr(_core, name) if name else _core
    declared = declarations(CLASSES[name].body if name else STUBS.body)
    if isinstance(owner, enum.EnumType):
        assert list(declared) == list(owner.__members__)
        return
    bound = {key for key, each in vars(owner).items() if callable(each) or key[0] != "_"}
    assert bound - IMPLICIT == declared.keys() - IMPLICIT
    for key, functions in declared.items():
        if hasattr(member := getattr(owner, key), "__nb_signature__"):
            stubs, actual = map(parameters_of, functions), bound_parameters(member)
            assert all(each in actual for each in stubs), (key, actual)
