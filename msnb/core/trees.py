"""Nested tuples, lists, dicts and dataclasses, with tensors and other values as their leaves."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from msnb.core.growing import NOT_A_TREE, AnyLengthList, Growing
from msnb.core.operands import Operand

Outline = tuple[type, Hashable]
"""What a container is apart from its children: its class, and its length, keys or fields."""


def split(tree: Any) -> tuple[Outline, list[Any]] | None:
    """A container's outline and children, or None for a leaf."""
    cls = type(tree)
    if isinstance(tree, tuple) or cls is list or cls is AnyLengthList:
        return (cls, len(tree)), list(tree)
    if cls is dict or cls is OrderedDict:
        return (cls, tuple(tree)), list(tree.values())
    if not isinstance(tree, Operand) and dataclasses.is_dataclass(cls) and hasattr(tree, "__dict__"):
        return (cls, tuple(vars(tree))), list(vars(tree).values())
    return None


def join(outline: Outline, parts: Iterable[Any]) -> Any:
    """The container that `split` took apart."""
    cls, keys = outline
    if issubclass(cls, tuple):
        return tuple.__new__(cls, parts)
    if issubclass(cls, list):
        return cls(parts)
    assert isinstance(keys, tuple)
    if issubclass(cls, dict):
        return cls(dict(zip(keys, parts)))
    instance: Any = object.__new__(cls)
    vars(instance).update(zip(keys, parts))
    return instance


def children(tree: Any) -> list[Any]:
    found = split(tree)
    return [] if found is None else found[1]


def leaves(tree: Any) -> Iterator[Any]:
    return iter(_leaves_of([tree], []))


def _leaves_of(trees: list[Any], leaves: list[Any]) -> list[Any]:
    for tree in trees:
        if isinstance(tree, Operand) or (found := split(tree)) is None:
            leaves.append(tree)
        else:
            _leaves_of(found[1], leaves)
    return leaves


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Operand) or (found := split(tree)) is None:
        return function(tree)
    return join(found[0], [map_leaves(function, child) for child in found[1]])


def select(tree: Any, wanted: Callable[[Any], bool]) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The wanted leaves, and a function that makes the tree with others in their places."""
    if type(tree) is list and all([isinstance(each, Operand) and wanted(each) for each in tree]):
        return tree.copy(), lambda replacements: list(replacements[: len(tree)])
    if any(isinstance(leaf, Growing) for leaf in leaves(tree)):
        raise TypeError(NOT_A_TREE)
    hole = object()
    found = [leaf for leaf in leaves(tree) if wanted(leaf)]
    frame = map_leaves(lambda leaf: hole if wanted(leaf) else leaf, tree)

    def refill(replacements: Sequence[Any]) -> Any:
        rest = iter(replacements)
        return map_leaves(lambda leaf: next(rest) if leaf is hole else leaf, frame)

    return found, refill
