"""The backward nodes of one line, written as a textbook would: `d_w = sum(d_y * y)`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from msnb.ir.graph import Const, Value
from msnb.viz.pictures import labels
from msnb.viz.pictures.diagram import Box

MOST_NODES, MOST_STATEMENTS, LONGEST = 12, 4, 64

_SUM, _PRODUCT, _SIGN, _ATOM = range(4)  # how tightly each binds
_INFIX = {"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT)}
_INFIX["matmul"] = "@", _PRODUCT


def formulas(leaves: Sequence[Box], uses: Counter[Value], names: Mapping[Value, str]) -> list[str]:
    """Nothing if they would be too long to read. `names` has words for the values that have no name."""
    nodes = [box.node for box in leaves if box.node and box.kind == "backward"]
    if len(nodes) > MOST_NODES or any(len(node.outputs) != 1 for node in nodes):
        return []
    here = Counter(value for node in nodes for value in node.inputs)
    inner = {node.outputs[0]: node for node in nodes if here[node.outputs[0]] == uses[node.outputs[0]] == 1}
    results = {node.outputs[0]: node for node in nodes if node.outputs[0] not in inner}
    temporaries = [value for value in results if not value.name and here[value]]
    names = {value: f"t{index + 1}" for index, value in enumerate(temporaries)} | {
        value: names[value] for value in here if value in names
    }

    def text(value: Value, weakest: int, seen: dict[str, list[Value]], is_result: bool = False) -> str:
        if not is_result and value not in inner:
            name = names.get(value) or (labels.operand_label(value) if _has_label(value) else "d")
            return labels.primed(name, value, seen)
        node = (results if is_result else inner)[value]
        if node.op in _INFIX:
            sign, binds = _INFIX[node.op]
            left, right = node.inputs
            written = f"{text(left, binds, seen)} {sign} {text(right, binds + 1, seen)}"
        elif node.op == "neg":
            written, binds = f"-{text(node.inputs[0], _SIGN, seen)}", _SIGN
        else:
            arguments = ", ".join(text(each, _SUM, seen) for each in node.operands)
            written, binds = f"{node.op}({arguments})", _ATOM
        return written if binds >= weakest else f"({written})"

    statements = [
        f"{value.name or names.get(value, 'd')} = {text(value, _SUM, {}, True)}" for value in results
    ]
    is_short = len(statements) <= MOST_STATEMENTS and all(len(each) <= LONGEST for each in statements)
    return statements if is_short else []


def _has_label(value: Value) -> bool:
    return bool(value.name) or isinstance(value, Const)
