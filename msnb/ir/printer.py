"""A graph as text. `parser.py` reads it back; docs/ir.md describes the format."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from msnb.ir.graph import REGION_NAMES, Const, Graph, Host, Node, Region, Unset, Value
from msnb.ir.types import STACK, ListType, TensorType

BRIEF_ELEMENTS = 8


def to_text(graph: Graph, brief: bool = False) -> str:
    """`brief` leaves out the elements of large constants, so that text cannot be read back."""
    return "".join(line + "\n" for line, _ in to_lines(graph, brief))


def to_lines(graph: Graph, brief: bool = False) -> list[tuple[str, Node | None]]:
    """Each line of the text, with the node that it shows."""
    return [line for each in graph.graphs() for line in _Printer(brief).graph(each)]


def constant_text(const: Const, brief: bool = False) -> str:
    if isinstance(const, Unset):
        return f"unset({const.type})"
    if const.type == STACK:
        return "stack()"
    if isinstance(const.type, ListType):
        return f"{const.type}()"
    if not isinstance(const.type, TensorType):
        return _element_text(const.data) if isinstance(const.data, complex) else repr(const.data)
    data = np.asarray(const.data)
    head = str(TensorType(data.dtype, data.shape)) if data.ndim else data.dtype.name
    if data.size and not any(data.strides):  # one element, repeated
        return f"{head}({_element_text(data.flat[0])})"
    if brief and data.size > BRIEF_ELEMENTS:
        return f"{head}(...)"
    return f"{head}({', '.join(map(_element_text, data.flat))})"


def _element_text(number: Any) -> str:
    """A complex number always has both its parts, and no brackets."""
    if not isinstance(number, complex | np.complexfloating):
        return str(number)
    return f"{number.real!s}{'-' if np.signbit(number.imag) else '+'}{abs(number.imag)!s}j"


def attribute_text(value: Any) -> str:
    if isinstance(value, Host):
        return f"host({attribute_text(value.label)})"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(attribute_text, value)) + ("," if len(value) == 1 else "") + ")"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _word(name: str) -> str:
    return name if re.fullmatch(r"[\w.]+", name) else attribute_text(name)


class Names:
    """A distinct name for each value: the user's where there is one, else a number."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    def __getitem__(self, value: Value) -> str:
        stem = value.name or ""
        while value not in self._names:
            count = self._uses[stem]
            self._uses[stem] += 1
            name = (f"{stem}.{count}" if count else stem) if stem else str(count)
            if name not in self._taken:
                self._taken.add(name)
                self._names[value] = name
        return self._names[value]


class _Printer:
    def __init__(self, brief: bool) -> None:
        self.brief = brief
        self.names = Names()
        self.labels: dict[int, int] = {}

    def graph(self, graph: Graph) -> Iterator[tuple[str, Node | None]]:
        results = ", ".join(map(str, graph.result_types))
        yield f"graph {_word(graph.name)}({self.definitions(graph.params)}) -> ({results}) {{", None
        yield from self.region(graph.body, "  ")
        yield "}", None

    def region(self, region: Region, indent: str) -> Iterator[tuple[str, Node | None]]:
        for node in [*region.nodes, region.exit]:
            line = indent + self.head(node)
            comment = f"  # line {node.source.line}" if node.source.line else ""
            if node.strategy and node.strategy.call.counts is not None:
                comment += f"{',' if comment else '  #'} shard {node.strategy.call.strategy}"
            for name, inner in zip(REGION_NAMES.get(node.op, ()), node.regions):
                params = f"({self.definitions(inner.params)})" if inner.params else ""
                yield f"{line} {name}{params} {{{comment}", node
                yield from self.region(inner, indent + "  ")
                line, comment = indent + "}", ""
            yield line + comment, node

    def head(self, node: Node) -> str:
        attrs = dict(node.attrs)
        words = [f"{self.definitions(node.outputs)} ="] if node.outputs else []
        words.append(_word(node.op))
        if "label" in attrs:
            words.append(f"^{self.labels.setdefault(attrs.pop('label'), len(self.labels) + 1)}")
        inputs = ", ".join(map(self.operand, node.inputs))
        if node.is_exit:
            return " ".join([*words, inputs]).rstrip()
        words[-1] += f"({inputs})"
        return " ".join(words + [f"{name}={attribute_text(value)}" for name, value in attrs.items()])

    def definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.operand(value)}: {value.type}" for value in values)

    def operand(self, value: Value) -> str:
        return (
            constant_text(value, self.brief) if isinstance(value, Const) else "%" + _word(self.names[value])
        )
