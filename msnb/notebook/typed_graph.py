"""The body of a `%%ir` cell: a graph as text, and the call of it on the notebook's variables."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from msnb import viz
from msnb.backends.stages import Step
from msnb.compiler.from_ir import as_function, is_variable_name
from msnb.compiler.pipeline import PARSE
from msnb.ir.graph import Value
from msnb.ir.parser import parse_file
from msnb.ir.source import SourceFile
from msnb.ir.types import NumberType, is_token
from msnb.notebook.options import OptionError, Options

_VIEWS_WITHOUT_A_RUN = ("ir", "effects", "formula", "text", "none")


class TypedGraph:
    def __init__(self, file: SourceFile, first_line: int) -> None:
        read = functools.partial(parse_file, file, first_line)
        self.graph, self.function = read(), as_function(read)
        self.inputs = [param for param in self.graph.params if not is_token(param.type)]
        self.name = self.graph.name if is_variable_name(self.graph.name) else "graph"  # a lambda's is not
        if any(param.name == self.name for param in self.inputs):
            raise OptionError(f"the graph and one of its inputs are both called `{self.name}`", "Rename one.")
        lines = enumerate(file.lines[first_line - 1 :], first_line)
        self.header_line = next(number for number, text in lines if text.partition("#")[0].strip())

    @property
    def call(self) -> str:
        return f"{self.name}({', '.join(str(param.name) for param in self.inputs)})"

    @property
    def numbers(self) -> list[str]:
        """The inputs that are Python numbers, which would otherwise be folded into the graph."""
        used = {value for node in self.graph.nodes() for value in node.inputs}
        return [str(each.name) for each in self.inputs if isinstance(each.type, NumberType) and each in used]

    def missing_from(self, namespace: dict[str, Any]) -> Value | None:
        lacking = (each for each in self.inputs if each.name not in namespace)
        return next(lacking, None)

    def only_drawn(self, options: Options, missing: Value) -> viz.Explorer | None:
        lack = f"the notebook has no variable for the input `{missing!r}`"
        if options != Options(show=options.show) or options.show not in (None, *_VIEWS_WITHOUT_A_RUN):
            raise OptionError(f"these options need a run, and {lack}")
        print(f"Not run: {lack}. Call `{self.name}(...)` to run it.")
        steps = [Step(dataclasses.replace(PARSE, summary="The graph as it was typed."), self.graph)]
        return None if options.show == "none" else viz.Explorer(steps, options.show)
