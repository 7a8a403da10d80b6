"""While a Recorder is active, primitives add nodes to a graph instead of running."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from msnb.core.errors import NeedsValueError
from msnb.ir.builder import Builder
from msnb.ir.graph import Const, Node, Value

F = TypeVar("F", bound=Callable[..., Any])


class Recorder(Builder):
    """Enough to record gradient rules. The front end extends it, to record users' code."""

    is_front_end = False

    def value_of(self, operand: Any) -> Value:
        """The graph's value for a Tensor, or for any other object with `_data`."""
        data = operand._data
        return data if isinstance(data, Value) else Const(data, operand._type)

    def ref_of(self, parameter: Any) -> Value:
        """The graph's reference to a Parameter."""
        return self.value_of(parameter)

    def known(self, operand: Any) -> Any:
        """The data of an operand that is the same on every run."""
        raise NeedsValueError

    def input_for(self, array: Any) -> Value | None:
        """The graph's input for a NumPy array, if it is one and not a constant."""
        return None

    def recorded(self, node: Node) -> None:
        """Called after a primitive has added its node."""

    def invoke(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)

    def run_rule(self, rule: Callable[[], Any], label: str) -> Any:
        """Record a gradient rule of the user's. It is recorded once, however often the graph runs it."""
        return rule()

    def before_change(self, target: Any, attribute: str | None = None) -> None:
        """Called before library code changes an object's contents, or one attribute of it."""

    def read_attribute(self, target: Any, name: str, default: Any) -> Any:
        return getattr(target, name, default)


_active: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
current: Callable[[], Recorder | None] = _active.get


def front_end() -> Any:
    """The front end's Trace, if that is what is recording. Else None."""
    recorder = current()
    return recorder if recorder is not None and recorder.is_front_end else None


@contextlib.contextmanager
def using(recorder: Recorder | None) -> Iterator[None]:
    """Record with `recorder`; with None, run eagerly even in the middle of a compilation."""
    token = _active.set(recorder)
    try:
        yield
    finally:
        _active.reset(token)


def invoke(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """How library code calls a function that may be the user's, so that the front end compiles it."""
    recorder = current()
    return function(*args, **kwargs) if recorder is None else recorder.invoke(function, args, kwargs)


def before_change(target: Any, attribute: str | None = None) -> None:
    """Library code calls this before it changes an object, so that a branch can undo the change."""
    if (recorder := current()) is not None:
        recorder.before_change(target, attribute)


def read_attribute(target: Any, name: str, default: Any = None) -> Any:
    """`getattr`, for library code that reads an object it was not handed: the read is guarded."""
    recorder = current()
    return (
        getattr(target, name, default) if recorder is None else recorder.read_attribute(target, name, default)
    )


def branches_on_tensors(function: F) -> F:
    """Marks a library function that the front end must compile, as it does the user's, and not just call."""
    function.__dict__["_msnb_mode"] = "compile"
    return function


def guards_its_own_reads(function: F) -> F:
    """Marks a library function that looks into its arguments only through `invoke` and `read_attribute`.

    Any other library function is assumed to depend on every attribute of the objects that it is given.
    """
    function.__dict__["_msnb_mode"] = "transparent"
    return function
