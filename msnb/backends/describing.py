"""A run's values in words, for the NaN check and for the tools that show a run."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from msnb.backends.statistics import Statistics
from msnb.core.data import Rows, unboxed
from msnb.core.parameter import array_of
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value
from msnb.primitives import Parameter

SHOWN_WHOLE = 24
"""An array with more elements than this is described by statistics."""


def numbers_in(data: Any) -> Any:
    """Run-time data as an array, or None if it holds no numbers."""
    data = unboxed(array_of(data) if isinstance(data, Parameter) else data)
    data = data.values if isinstance(data, Rows) else data
    array = np.asarray(data) if isinstance(data, np.ndarray | np.generic | int | float | complex) else None
    return array if array is not None and dtypes.is_supported(array.dtype) else None


def describe(data: Any) -> str:
    """A small value whole, and a large one as statistics."""
    if (array := numbers_in(data)) is None:
        return "saved values" if isinstance(data, tuple) else f"a {type(data).__name__}"
    if array.size <= SHOWN_WHOLE:
        return np.array2string(array, separator=", ", formatter={"float_kind": "{:.6g}".format})
    return str(Statistics.of(array))


def name_of(value: Value) -> str:
    return value.name or ("a constant" if isinstance(value, Const) else "a temporary")


def operand_names(node: Node) -> list[str]:
    """The variable of an unrolled loop is a constant in the graph. The source tells which operand it is."""
    variables = {name: value for each in node.scope.iterations for name, value in each.variables}
    try:
        parts = ast.iter_child_nodes(ast.parse(node.source.text).body[0]) if variables else iter(())
        parts = (inner for part in parts for inner in (part, *ast.iter_child_nodes(part)))
        used = [part.id for part in parts if isinstance(part, ast.Name) and part.id in variables]
    except (SyntaxError, IndexError):  # it goes on on the next line
        used = []

    def name(value: Value) -> str:
        if node.forward is None and isinstance(value, Const) and not value.name:
            if (array := numbers_in(value.data)) is not None and not array.ndim:
                equal = (each for each in used if np.isclose(array.item(), variables[each], atol=0))
                return next(equal, name_of(value))
        return name_of(value)

    return [*map(name, node.operands)]
