"""Cell: the base of every network. It is a plain object, whose attributes may be Parameters and Cells."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Self

from msnb.compiler.cache import OwnsCaches
from msnb.compiler.jit import call_compiled
from msnb.context import GRAPH_MODE, settings
from msnb.primitives import recording
from msnb.primitives.custom import call_with_bprop
from msnb.primitives.parameter import UNNAMED, Parameter, ParameterTuple
from msnb.primitives.recording import guards_its_own_reads, invoke, read_attribute

_running: ContextVar[tuple[Cell, ...]] = ContextVar("running cells", default=())


class Cell(OwnsCaches):
    """Define `construct`, and call the Cell. Define `bprop(self, *inputs, out, dout)` for a gradient of your own."""

    training = False
    auto_prefix = True

    def __init__(self, auto_prefix: bool = True) -> None:
        self.auto_prefix = auto_prefix

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no `construct`")

    @guards_its_own_reads
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if settings.mode == GRAPH_MODE and recording.current() is None:
            return call_compiled(self, args, kwargs)
        construct, bprop = read_attribute(self, "construct"), read_attribute(self, "bprop")
        with self._entered():
            if bprop is None:
                return invoke(construct, *args, **kwargs)
            return call_with_bprop(construct, bprop, f"{type(self).__name__}.bprop", args, kwargs)

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        """Nodes made meanwhile get this Cell's scope: the path of attribute names that leads to it."""
        callers, recorder = _running.get(), recording.current() or recording.Recorder()
        token, outer = _running.set((*callers, self)), recorder.scope
        named = (name for caller in callers[-1:] for name, cell in vars(caller).items() if cell is self)
        recorder.scope = f"{outer}/{next(named, type(self).__name__)}".removeprefix("/")
        try:
            yield
        finally:
            recorder.scope = outer
            _running.reset(token)

    @guards_its_own_reads
    def __setattr__(self, name: str, value: Any) -> None:
        """Setting a Parameter attribute writes the Parameter. Outside `construct`, a Parameter replaces it."""
        replaces = value is None or isinstance(value, Parameter) and not _running.get()
        if isinstance(vars(self).get(name), Parameter) and not replaces:
            if (parameter := read_attribute(self, name)) is not value:
                parameter.set_data(value)
            return
        if recording.current() is None:
            self._name_parameters(name, value)
        invoke(object.__setattr__, self, name, value)

    def _name_parameters(self, name: str, value: Any) -> None:
        if isinstance(value, Cell):
            for path, parameter in value.parameters_and_names(name) if self.auto_prefix else ():
                parameter.name = path
        for path, parameter in _parameters_in(name, value):
            parameter.name = path if parameter.name == UNNAMED else parameter.name

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the attributes, and none of the compiled graphs."""
        return vars(self)

    def set_inputs(self, *inputs: Any) -> None:
        """Declare the inputs, as Tensors whose sizes may be None. One graph then serves all such sizes."""
        self.declared_inputs = inputs

    def name_cells(self) -> dict[str, Cell]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Cell)}

    def cells_and_names(self, name_prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """This Cell and all that it holds, each once."""
        seen, waiting = set(), [(name_prefix, self)]
        while waiting:
            path, cell = waiting.pop()
            if id(cell) not in seen:
                seen.add(id(cell))
                yield path, cell
                waiting += [
                    (_dotted(path, name), child) for name, child in reversed(cell.name_cells().items())
                ]

    def parameters_and_names(self, name_prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        found: dict[int, tuple[str, Parameter]] = {}
        for path, cell in self.cells_and_names(name_prefix):
            for name, parameter in (pair for item in vars(cell).items() for pair in _parameters_in(*item)):
                found.setdefault(id(parameter), (_dotted(path, name), parameter))
        return iter(found.values())

    def get_parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names())

    def trainable_params(self) -> list[Parameter]:
        return [parameter for parameter in self.get_parameters() if parameter.requires_grad]

    def set_train(self, mode: bool = True) -> Self:
        for _, cell in self.cells_and_names():
            cell.training = mode
        return self


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _parameters_in(name: str, value: Any) -> list[tuple[str, Parameter]]:
    if isinstance(value, ParameterTuple):
        return [(f"{name}.{i}" if each.name == UNNAMED else each.name, each) for i, each in enumerate(value)]
    return [(name, value)] if isinstance(value, Parameter) else []
