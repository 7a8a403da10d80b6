"""An expression that calls a model on the way, as `loss_fn(net(x), y)` does, turned into one call.

Python would run `net(x)` first and hand on its result, and a tool would then see only the loss.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from msnb.compiler.jit import Wrapper
from msnb.nn.cell import Cell
from msnb.primitives import Parameter, Tensor


def as_one_call(line: str, shared: Mapping[str, Any], local: Mapping[str, Any]) -> str | None:
    """As in `__tool__(lambda x, y: loss_fn(net(x), y), x, y)`. None if no model is called on the way."""
    try:
        whole = ast.parse(line.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return None
    names = {**shared, **local}
    inner = [node for node in ast.walk(whole) if isinstance(node, ast.Call) and node is not whole]
    if not any(isinstance(_named_by(call.func, names), Cell | Wrapper) for call in inner):
        return None
    used = dict.fromkeys(
        node.id for node in ast.walk(whole) if isinstance(node, ast.Name) and node.id in names
    )
    inputs = ", ".join(name for name in used if _is_data(names[name]) or names[name] is not shared.get(name))
    return f"__tool__(lambda {inputs}: {ast.unparse(whole)}, {inputs})"


def _is_data(thing: object) -> bool:
    return isinstance(thing, Tensor | np.ndarray) and not isinstance(thing, Parameter)


def _named_by(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """What `net`, `self.net` or `nets[0]` stands for. Nothing is called to find out."""
    match node:
        case ast.Name(id=name):
            return names.get(name)
        case ast.Attribute(value=owner, attr=name):
            return getattr(_named_by(owner, names), "__dict__", {}).get(name)
        case ast.Subscript(value=owner):
            held = _named_by(owner, names)
            members = held.values() if isinstance(held, dict) else held
            is_container = isinstance(held, dict | list | tuple)
            return next(iter(members), None) if is_container else held
    return None
