"""The intermediate representation. Start with `graph.py`."""

from msnb.ir.errors import CompileError, RunError
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.parser import parse
from msnb.ir.printer import to_text
from msnb.ir.scope import Scope
from msnb.ir.source import Span
from msnb.ir.verifier import verify

__all__ = [
    "CompileError", "Const", "Graph", "Node", "Region", "RunError", "Scope", "Span", "Value",
    "parse", "to_text", "verify",
]  # fmt: skip
