"""GraphCell: a network that was read from a file."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

from msnb.core.parameter import Parameter
from msnb.ir.scope import Call
from msnb.ir.source import Span
from msnb.nn.cell import Cell
from msnb.primitives import Tensor

__all__ = ["GraphCell"]

_SET_LATER = ("bprop", "declared_inputs", "forward")
"""Attributes that mean something to a Cell, though its class does not have them."""


class LoadedGraph(ABC):
    """What `msnb.load` gives. It never changes, so any number of Cells can share it."""

    name: str
    input_names: tuple[str, ...]

    @abstractmethod
    def new_parameters(self) -> dict[str, Parameter]:
        """Its weights as the file has them, by name."""

    @abstractmethod
    def run(self, weights: Mapping[str, Tensor], inputs: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """Call its operations, eagerly or into the graph that is being compiled."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class GraphCell(Cell):
    """Runs the graph that `msnb.load` gave, with Parameters of its own. Inputs go by position or by name.

    `params_init` gives some of the Parameters other values to start from, by name.
    """

    def __init__(self, graph: LoadedGraph, params_init: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        if not isinstance(graph, LoadedGraph):
            raise TypeError(f"`graph` must be what `msnb.load` gives, not {type(graph).__name__}")
        if not isinstance(params_init, Mapping | None):
            raise TypeError(f"`params_init` must be a dict, not {type(params_init).__name__}")
        parameters = graph.new_parameters()
        for name, value in (params_init or {}).items():
            _start_from(parameters, name, value)
        # Only a method is kept, since the guards of a compiled call would go through all of the graph itself.
        self._run, self._graph_name, self._attributes = graph.run, graph.name, dict[str, str]()
        self._input_names = graph.input_names
        for name, parameter in parameters.items():
            attribute = name
            while attribute in _SET_LATER or hasattr(self, attribute) or _is_private(attribute):
                attribute = f"graph.{attribute}"
            self._attributes[name], parameter.name = attribute, attribute
            setattr(self, attribute, parameter)

    def construct(self, /, *inputs: Any, **named: Any) -> Any:
        return self._run({name: vars(self)[each] for name, each in self._attributes.items()}, inputs, named)

    def _as_call(self, callers: tuple[Cell, ...], site: Span) -> Call:
        """Pictures and tables call it by the model's own name."""
        call = super()._as_call(callers, site)
        name = self._graph_name if call.name == call.class_name else call.name
        return dataclasses.replace(call, name=name, class_name=self._graph_name)

    def extend_repr(self) -> str:
        return f"{self._graph_name}, with {len(self._attributes)} Parameters"


def _is_private(attribute: str) -> bool:
    return attribute.startswith("_") and attribute.isidentifier()


def _start_from(parameters: Mapping[str, Parameter], name: str, value: Tensor) -> None:
    if not isinstance(name, str) or not isinstance(value, Tensor):
        given = f"{type(name).__name__} to {type(value).__name__}"
        raise TypeError(f"`params_init` must map names to Tensors or Parameters, not {given}")
    if name not in parameters:
        raise ValueError(f"`params_init` has {name!r}, and the graph has no Parameter of that name")
    wanted, given = str(parameters[name]._tensor_type), str(value._tensor_type)
    if wanted != given:
        raise ValueError(f"`params_init` has {given} for {name!r}, which is {wanted}")
    parameters[name].set_data(value)
