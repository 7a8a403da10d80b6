"""A straight run of nodes as a Python function that calls their kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core.registry import OPS
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value
from msnb.ir.types import TensorType

Formula = Callable[..., Any]

_compiled = functools.lru_cache(maxsize=1024)(compile)  # constants have names, so many formulas read alike


def formula(params: Sequence[Value], nodes: Sequence[Node], result: Any) -> Formula:
    """From the data of the parameters to that of `result`: a Value, None, or nested tuples of those."""
    namespace: dict[str, Any] = {"__name__": __name__, "np": np, "asarray": np.asarray}
    names = {value: f"x{index}" for index, value in enumerate(params)}

    def constant(thing: Any) -> str:
        namespace[name := f"c{len(namespace)}"] = thing
        return name

    def text(part: Any) -> str:
        if isinstance(part, tuple):
            return f"({''.join(text(each) + ', ' for each in part)})"
        return constant(part.data) if isinstance(part, Const) else "None" if part is None else names[part]

    lines = [f"def formula({', '.join(names.values())}):"]
    last_use = {value: node for node in nodes for value in (*node.inputs, *node.outputs)}
    lasting = {*params, *values_in(result)}
    for node in nodes:
        op, operands = OPS[node.op], [*map(text, node.inputs)]
        attrs = {name: constant(value) for name, value in node.attrs.items()}
        if op.code is None or any(map(_is_half, node.outputs)):  # a kernel takes care with halves
            arguments = [*operands, *(f"{name}={value}" for name, value in attrs.items())]
            expression = f"{constant(op.kernel)}({', '.join(arguments)})"
        else:
            expression = op.code.format(*operands, all=", ".join(operands), **attrs)
        names.update({value: f"x{index}" for index, value in enumerate(node.outputs, len(names))})
        lines.append(f"{text(node.outputs if op.several else node.outputs[0])} = {expression}")
        lines += [f"{names[each]} = asarray({names[each]})" for each in node.outputs if _is_0d(each)]
        used = dict.fromkeys(each for each in (*node.inputs, *node.outputs) if each in names)
        lines += [f"del {names[each]}" for each in used if last_use[each] is node and each not in lasting]
    lines.append(f"return {text(result)}")
    exec(_compiled("\n    ".join(lines), "<msnb formula>", "exec"), namespace)
    made: Formula = namespace.pop("formula")
    return made


def values_in(nested: Any) -> list[Value]:
    if isinstance(nested, tuple):
        return [value for part in nested for value in values_in(part)]
    return [] if nested is None else [nested]


def _is_half(value: Value) -> bool:
    return isinstance(value.type, TensorType) and dtypes.is_half(value.type.dtype)


def _is_0d(value: Value) -> bool:
    """NumPy gives a scalar for such a result."""
    return isinstance(value.type, TensorType) and not value.type.shape
