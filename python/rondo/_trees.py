"""Tuples, lists and dicts of values, as the flat lists that the extension takes."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form, with `function` of each leaf."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, each) for key, each in tree.items()}
    if not isinstance(tree, tuple | list):
        return function(tree)
    parts = [map_leaves(function, each) for each in tree]
    is_named_tuple = hasattr(tree, "_fields")
    return type(tree)(*parts) if is_named_tuple else type(tree)(parts)


def leaves_of(tree: object) -> Iterator[Any]:
    if isinstance(tree, dict | tuple | list):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves_of(each)
    else:
        yield tree


def key_of(tree: object) -> Hashable:
    """Equal for trees of one form with equal leaves. It tells 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(tree, dict):
        return dict, key_of(list(tree.items()))
    if isinstance(tree, tuple | list):
        return type(tree), *map(key_of, tree)
    return type(tree), repr(tree) if isinstance(tree, float) else tree
