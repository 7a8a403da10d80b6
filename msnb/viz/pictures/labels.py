"""The words in a node's box."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msnb.core.record import kind_of_node
from msnb.ir.graph import Const, Host, Node, Unset, Value
from msnb.ir.mesh import count
from msnb.ir.printer import attribute_text
from msnb.ir.signatures import Effect
from msnb.ir.types import OBJECT, STACK, RefType, RowType, TensorType, Type, is_token, shape_text
from msnb.primitives import OPS, Kind

LONGEST = 56
SHOWN_ELEMENTS = 4


def shortened(text: str, longest: int = LONGEST) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def type_label(type_: Type) -> str:
    if isinstance(type_, RowType):
        return f"sparse rows of {type_.values.dtype.name}{shape_text(type_.shape)}"
    return f"Parameter {type_.tensor}" if isinstance(type_, RefType) else str(type_)


def constant_label(const: Const) -> str:
    if isinstance(const, Unset):
        return "unset"
    if const.type == STACK:
        return "empty"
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
    text = str(number)
    if len(text) <= 7 or not isinstance(number, np.floating):
        return text
    rounded = f"{number.item():.4g}"
    return text if rounded.lstrip("-").isdigit() else rounded  # 1.0005 must not read as 1


def operand_label(value: Value) -> str:
    """A dot stands for a value with no name, which arrives by an edge."""
    return constant_label(value) if isinstance(value, Const) else value.name or "·"


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels if len(labels) <= 5 else [*labels[:4], "…"])


def _told_apart(operands: Sequence[Value]) -> list[str]:
    """Different values that share a name get primes, so that `div(d, d′)` does not read as 1."""
    namesakes: dict[str, list[Value]] = {}
    labels = []
    for value in operands:
        label = operand_label(value)
        if value.name and not isinstance(value, Const):
            if value not in namesakes.setdefault(label, []):
                namesakes[label].append(value)
            label += "′" * namesakes[label].index(value)
        labels.append(label)
    return labels


def state_action(node: Node) -> str:
    """What the node does to the Parameter that is its first operand: "reads", "writes" or nothing."""
    if kind_of_node(node) is not Kind.STATE:
        return ""
    return "writes" if Effect.WRITE in OPS[node.op].effect else "reads"


def title_of(node: Node) -> str:
    """Such as `y = mul(y, 2.0)`."""
    operands, outputs = node.operands, [value for value in node.outputs if not is_token(value.type)]
    match node.op:
        case "push":
            return f"push {_listed([*map(operand_label, operands[1:])])}".strip()
        case "pop":
            return f"pop {_listed([*map(operand_label, outputs[1:])])}".strip()
        case "call":
            head = f"call {node.attrs['graph']}"
        case "primitive":
            head = node.attrs["call"].label
        case "communicate":
            head = node.attrs["kind"]
        case _:
            head = node.op
    labels = _told_apart(operands)
    has_repeat = len(set(operands)) < len(operands)  # one edge brings it, so the title shows both uses
    call = f"{head}({_listed(labels)})" if has_repeat or set(labels) - {"·"} else head
    names = [value.name or "·" for value in outputs]
    is_repeat = state_action(node) and names == labels[:1]
    return f"{_listed(names)} = {call}" if set(names) - {"·"} and not is_repeat else call


def _between_devices(attrs: Mapping[str, Any]) -> str:
    """Such as "sum among 4 devices, split (1, 1) → (4, 1)", in place of the mesh's axes."""
    mesh, words = attrs["mesh"], []
    if "over" in attrs:
        words.append(f"{attrs.get('reduce', '')} among {count(mesh, attrs['over'])} devices".strip())
    if "source" in attrs:
        source, target = (tuple(count(mesh, axes) for axes in attrs[end]) for end in ("source", "target"))
        words.append(f"split {source} → {target}")
    return ", ".join(words)


def detail_of(node: Node) -> str:
    """The types of the results, and the attributes that are not switched off."""
    types = [type_label(v.type) for v in node.outputs if not is_token(v.type) and v.type is not OBJECT]
    words = [_listed(types)] if types else []
    if kind_of_node(node) is Kind.DEVICE:
        return "\n".join([*words, _between_devices(node.attrs)])
    match node.op:
        case "primitive":
            words.append("your primitive")
        case "print":
            words.append(node.attrs["text"].removesuffix("\n").format(*["{}"] * len(node.operands)))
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
