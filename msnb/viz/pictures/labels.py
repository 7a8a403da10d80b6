"""The words in a node's box."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.core.record import kind_of_node
from msnb.core.rules.costs import shape_of
from msnb.ir.graph import Const, Graph, Host, Node, Unset, Value
from msnb.ir.mesh import count
from msnb.ir.printer import attribute_text
from msnb.ir.scope import Called
from msnb.ir.signatures import Effect
from msnb.ir.source import Span
from msnb.ir.types import OBJECT, STACK, ListType, RefType, RowType, TensorType, Type, is_token, shape_text
from msnb.primitives import OPS, Kind

LONGEST = 56
SHOWN_ELEMENTS = 4

AGAIN = "computed again"


def shortened(text: str, longest: int = LONGEST) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def printable(text: str) -> str:
    """XML has no control characters."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def at_line(words: str, node: Node) -> str:
    return f"{words} · line {node.source.line}" if node.source.line else words


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def rounded(number: float, unit: str = "") -> str:
    """Such as "9.41k", or with a unit "9.41 kB"."""
    number, power = float(f"{number:.3g}"), 0
    while number >= 1000 and power < 4:
        number, power = number / 1000, power + 1
    return f"{number:g}{' ' * bool(unit)}{('', *'kMGT')[power]}{unit}"


def name_range(first: str, last: str) -> str:
    """Such as "blocks.0–11"."""
    stem = os.path.commonprefix([first, last]).rstrip("0123456789")
    is_numbered = first[len(stem) :].isdigit() and last[len(stem) :].isdigit()
    return f"{first}–{last[len(stem) :]}" if is_numbered else f"{first} … {last}"


@functools.lru_cache(1024)
def short_type(type_: Type) -> str:
    """For a layer, whose reader wants the shape: "2×64×16×16"."""
    if not isinstance(type_, TensorType) or len(type_.shape) < 2:
        return type_label(type_)
    sizes = "×".join("?" if size is None else str(size) for size in type_.shape)
    return sizes if type_.dtype == np.float32 else f"{type_.dtype.name} {sizes}"


@functools.lru_cache(1024)
def type_label(type_: Type) -> str:
    if isinstance(type_, RowType):
        return f"sparse rows of {type_.values.dtype.name}{shape_text(type_.shape)}"
    if isinstance(type_, ListType):
        return f"list of {type_.item}"
    return f"Parameter {type_.tensor}" if isinstance(type_, RefType) else str(type_)


def constant_label(const: Const) -> str:
    if isinstance(const, Unset):
        return "unset"
    if const.type == STACK:
        return "empty"
    if isinstance(const.type, ListType):
        return "[]"
    if not isinstance(const.type, TensorType):
        return repr(const.data)
    data = np.asarray(const.data)
    if data.ndim == 0:
        return _number(data[()])
    if data.ndim == 1 and data.size <= SHOWN_ELEMENTS:
        return "[" + ", ".join(map(_number, data)) + "]"
    if data.size and not any(data.strides):
        return f"all {_number(data.flat[0])}"
    return const.name or f"const{shape_text(data.shape)}"


def _number(number: Any) -> str:
    if isinstance(number, np.complexfloating):
        sign = "-" if number.imag < 0 else "+"
        return f"{_number(number.real)}{sign}{_number(abs(number.imag))}j"
    text = str(number)
    if len(text) <= 7 or not isinstance(number, np.floating):
        return text
    rounded = f"{number.item():.4g}"
    return text if rounded.lstrip("-").isdigit() else rounded  # 1.0005 must not read as 1


def operand_label(value: Value) -> str:
    """A dot stands for a value with no name, which arrives by an edge."""
    return constant_label(value) if isinstance(value, Const) else value.name or "·"


def listed(labels: Sequence[str]) -> str:
    return ", ".join(labels if len(labels) <= 5 else [*labels[:4], "…"])


def primed(label: str, value: Value, namesakes: dict[str, list[Value]]) -> str:
    """Different values that share a name get primes, so that `div(d, d′)` does not read as 1."""
    if isinstance(value, Const) or label == "·":
        return label
    if value not in namesakes.setdefault(label, []):
        namesakes[label].append(value)
    return label + "′" * namesakes[label].index(value)


def parameter_name(load: Node) -> str:
    """Within its layer, `conv1.weight` is "weight"."""
    name = load.inputs[0].name or "a Parameter"
    is_in_a_layer = bool(load.scope) and not load.scope.outermost(Called.OPTIMIZER)
    return name.rpartition(".")[2] if is_in_a_layer else name


def tag_of(loads: Sequence[Node]) -> str:
    tags: dict[str, None] = {}
    for load in loads:
        type_ = load.outputs[0].type
        shape = shape_text(type_.shape) if isinstance(type_, TensorType) and type_.shape else ""
        tags[f"{parameter_name(load)}{shape}"] = None
    return listed([*tags])


def source_text(spans: Sequence[Span], is_whole_line: bool) -> str:
    """The statement that these spans of one line are in, or else the widest of them. Nothing for IR text."""
    widest = max(spans, key=lambda span: len(span.text))
    if is_whole_line and "<lambda>" not in widest.function and (text := _statement(widest.line_text.strip())):
        return text
    text = widest.text.strip() + " …" * (widest.end_line > widest.line)
    return "" if widest.line_text.lstrip().startswith("%") else text


@functools.lru_cache(1024)
def _statement(line: str) -> str:
    """Without its comment, its colon or its `return`. Nothing if the line is only part of one."""
    is_elif = line.startswith("elif")
    for text in line.removeprefix("el" * is_elif), line.removeprefix("el" * is_elif) + "\n pass":
        try:
            first, *rest = ast.parse(text).body
        except (SyntaxError, ValueError):
            continue
        header = getattr(first, "test", None) or getattr(first, "iter", None)
        last = header if header and text.endswith("\n pass") else (rest or [first])[-1]
        if last.end_lineno == 1 and not isinstance(first, ast.FunctionDef):
            code = text.encode()[: last.end_col_offset].decode()
            code += ")" * max(code.count("(") - code.count(")"), 0) * (last is header)
            return "el" * is_elif + code.removeprefix("return ")
    return ""


def result_titles(graph: Graph, written_back: Mapping[int, str], left_out: Container[Value]) -> list[str]:
    count = sum(not is_token(value.type) for value in graph.body.exit.inputs)
    named = {index: f"return {name}" for index, name in enumerate(graph.result_names) if name}
    named |= {index: f"{name} → Python" for index, name in written_back.items()}
    results = graph.body.exit.inputs[:count]
    is_alone = sum(index not in named and value not in left_out for index, value in enumerate(results)) <= 1
    return [named.get(index, "return" if is_alone else f"return [{index}]") for index in range(count)]


def state_action(node: Node) -> str:
    """What the node does to the Parameter that is its first operand: "reads", "writes" or nothing."""
    if kind_of_node(node) is not Kind.STATE:
        return ""
    return "writes" if Effect.WRITE in OPS[node.op].effect else "reads"


def title_of(node: Node, called: Mapping[Value, str]) -> str:
    """Such as `y = mul(y, 2.0)`. `called` has other names for some operands."""
    operands, outputs = node.operands, [value for value in node.outputs if not is_token(value.type)]
    match node.op:
        case "push":
            return f"push {listed([*map(operand_label, operands[1:])])}".strip()
        case "pop":
            return f"pop {listed([*map(operand_label, outputs[1:])])}".strip()
        case "list_put" | "list_get" | "list_drop" if operands[0].name:
            return _on_an_item(node)
        case "list_join":
            head = "stack" if node.attrs["new_axis"] else "concat"
        case "call":
            head = f"call {node.attrs['graph']}"
        case "primitive" | "stateful_primitive":
            head = node.attrs["call"].label
        case "communicate":
            head = node.attrs["kind"]
        case _:
            head = node.op
    namesakes: dict[str, list[Value]] = {}
    labels = [primed(called.get(value) or operand_label(value), value, namesakes) for value in operands]
    has_repeat = len(set(operands)) < len(operands)  # one edge brings it, so the title shows both uses
    call = f"{head}({listed(labels)})" if has_repeat or set(labels) - {"·"} else head
    names = [value.name or "·" for value in outputs]
    is_repeat = state_action(node) and names == labels[:1]
    return f"{listed(names)} = {call}" if set(names) - {"·"} and not is_repeat else call


def _on_an_item(node: Node) -> str:
    """As Python would write it."""
    items, at, *rest = map(operand_label, node.operands)
    if node.op == "list_get":
        return f"{node.outputs[0].name} = " * bool(node.outputs[0].name) + f"{items}[{at}]"
    return f"{items}[{at}] = {rest[0]}" if rest else f"del {items}[{at}]"


def _between_devices(attrs: Mapping[str, Any]) -> str:
    """Such as "sum among 4 devices, split (1, 1) → (4, 1)", in place of the mesh's axes."""
    mesh, words = attrs["mesh"], []
    if "over" in attrs:
        words.append(f"{attrs.get('reduce', '')} among {count(mesh, attrs['over'])} devices".strip())
    if "source" in attrs:
        source, target = (tuple(count(mesh, axes) for axes in attrs[end]) for end in ("source", "target"))
        words.append(f"split {source} → {target}")
    return ", ".join(words)


def types_of(values: Sequence[Value]) -> str:
    return listed([type_label(v.type) for v in values if not is_token(v.type) and v.type is not OBJECT])


def settings_of(node: Node) -> str:
    """The attributes that are not switched off."""
    if kind_of_node(node) is Kind.DEVICE:
        return _between_devices(node.attrs)
    words = []
    match node.op:
        case "primitive" | "stateful_primitive":
            words.append("your primitive")
        case "print":
            words.append(node.attrs["text"].removesuffix("\n").format(*["{}"] * len(node.operands)))
        case "list_join":
            words.append(f"axis={node.attrs['axis'] + len(shape_of(node.outputs[0]))}")
        case "communicate":
            words += _attributes(node.attrs, in_title="kind")
        case _:
            words += _attributes(node.attrs, in_title="graph")
    return "  ".join(words)


def _attributes(attrs: Mapping[str, Any], in_title: str) -> list[str]:
    return [
        value.label if isinstance(value, Host) else f"{name}={attribute_text(value)}"
        for name, value in attrs.items()
        if name not in ("label", in_title) and value is not False and value is not None
    ]
