"""The mode in which primitives add nodes to a graph, and how library code behaves in it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar

from msnb.core import modes
from msnb.core.errors import NeedsValueError
from msnb.ir.builder import Builder
from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.signatures import SIGNATURES

if TYPE_CHECKING:
    from msnb.core.operands import Operand
    from msnb.core.parameter import Parameter
    from msnb.core.record import Op
    from msnb.core.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class Recorder(Builder):
    """Enough to record gradient rules. The front end extends it, to record users' code."""

    is_front_end = False
    is_in_sharded_operator = False
    can_set_up = False  # a statement that makes a Parameter can be run again, as plain Python
    refs: Mapping[Any, Value] = {}  # the Parameters that the graph uses, where those are known
    graphs: Mapping[str, Graph] = {}  # those that the `call` nodes which it has recorded name

    def value_of(self, operand: Operand) -> Value:
        """The graph's value for a Tensor, or for any other operand."""
        data = operand._contents()
        return data if isinstance(data, Value) else Const(data, operand._type)

    def ref_of(self, parameter: Parameter) -> Value:
        """The graph's reference to a Parameter."""
        return self.value_of(parameter)

    def known(self, operand: Operand) -> Any:
        """The data of an operand that is the same on every run."""
        raise NeedsValueError

    def literal(self, value: Value) -> Any:
        """Its data if it is a constant, else None. For a rule that has a quicker way for some numbers."""
        return value.data if isinstance(value, Const) else None

    def keeps_composites(self) -> bool:
        """Whether a composite is recorded as one node. Otherwise it is decomposed at once."""
        return False

    def special_case(self, op: Op, operands: Sequence[Any], attrs: modes.Attrs) -> Any:
        """The result of a call that the recorder wants to make in its own way. Else None."""

    def state_stamp(self) -> object:
        """Stays equal for as long as a read of a Parameter, recorded now, can stand in for a later one."""
        return object()

    def input_for(self, array: Any) -> Value | None:
        """The graph's input for a NumPy array, if it is one and not a constant."""
        return None

    def mark_outputs(self, result: Any) -> None:
        """The call that is the last of `scope` gives this."""

    def recorded(self, node: Node) -> None:
        """Called after a primitive has added its node."""

    def invoke(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        return function(*args, **kwargs)

    def run_rule(self, rule: Callable[[], Any], label: str) -> Any:
        """Record a gradient rule of the user's. It is recorded once, however often the graph runs it."""
        return rule()

    def before_change(self, target: Any, attribute: str | None = None) -> None:
        """Called before library code changes an object's contents, or one attribute of it."""

    def after_write(self, tensor: Tensor) -> None:
        """Called when a Tensor that is no view has been given a new value."""

    def read_attribute(self, target: Any, name: str, default: Any) -> Any:
        return getattr(target, name, default)


class Recording(modes.Mode):
    recorder: Recorder

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder, self.eager = recorder, self.below

    def compute(self, op: Op, data: Sequence[Any], attrs: modes.Attrs) -> Any:
        recorder = self.recorder
        node = recorder.node(op.name, data, map(Value, SIGNATURES[op.name].result_types(data, attrs)), attrs)
        recorder.add(node)
        recorder.recorded(node)
        return node.outputs if op.several else node.outputs[0]

    def known(self, operand: Operand) -> Any:
        return self.recorder.known(operand)


def current() -> Recorder | None:
    return modes.top().recorder


def front_end() -> Any:
    """The front end's Trace, if that is what is recording. Else None."""
    recorder = current()
    return recorder if recorder is not None and recorder.is_front_end else None


def using(recorder: Recorder | None) -> contextlib.AbstractContextManager[None]:
    """Record with `recorder`; with None, run eagerly even in the middle of a compilation."""
    return modes.entered(modes.top().eager if recorder is None else Recording(recorder))


def invoke(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """How library code calls a function that may be the user's, so that the front end compiles it."""
    recorder = modes.top().recorder
    return function(*args, **kwargs) if recorder is None else recorder.invoke(function, args, kwargs)


def before_change(target: Any, attribute: str | None = None) -> None:
    """Library code calls this before it changes an object, so that a branch can undo the change."""
    if (recorder := current()) is not None:
        recorder.before_change(target, attribute)


def read_attribute(target: Any, name: str, default: Any = None) -> Any:
    """`getattr`, for library code that reads an object it was not handed: the read is guarded."""
    recorder = modes.top().recorder
    return (
        getattr(target, name, default) if recorder is None else recorder.read_attribute(target, name, default)
    )


COMPILED_IN_PLACE: set[CodeType] = set()
GUARD_THEIR_OWN_READS: set[CodeType] = set()


def branches_on_tensors(function: F) -> F:
    """Marks a library function that the front end must compile, as it does the user's, and not just call."""
    COMPILED_IN_PLACE.add(function.__code__)
    return function


def guards_its_own_reads(function: F) -> F:
    """Marks a library function that looks into its arguments only through `invoke` and `read_attribute`.

    Any other library function is assumed to depend on every attribute of the objects that it is given.
    """
    GUARD_THEIR_OWN_READS.add(function.__code__)
    return function
