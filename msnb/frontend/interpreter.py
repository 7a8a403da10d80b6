"""The Trace that can run Python: the lower folders and library code reach the syntax through it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msnb.core.tensor import Tensor
from msnb.frontend.calls import attributes, calls
from msnb.frontend.objects.functions import Function
from msnb.frontend.paths import tied_writes
from msnb.frontend.paths.trace import Trace
from msnb.frontend.syntax import bodies, generators


class Interpreter(Trace):
    def invoke(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.came_in(function, getattr(function, "__name__", "self"))
        return calls.call(self, function, args, kwargs)

    def read_attribute(self, target: Any, name: str, default: Any) -> Any:
        self.came_in(target, "context" if type(target).__module__ == "types" else "self")
        return attributes.attribute_or(self, target, name, default)

    def after_write(self, tensor: Tensor) -> None:
        tied_writes.pass_on(self, tensor)

    def run_body(self, function: Function, arguments: dict[str, Any]) -> Any:
        return bodies.run_body(self, function, arguments)

    def start_generator(self, function: Function, arguments: dict[str, Any]) -> generators.Generator:
        return generators.Generator(self, function, arguments)
