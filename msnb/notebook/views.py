"""What `%ir`, `%monad`, `%grad_graph` and `%shard_plan` show: the explorer, opened on one view of a call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msnb.ir.graph import Value
from msnb.tools.calls import Call

if TYPE_CHECKING:
    from msnb.viz import Explorer


def _explore(call: Call, view: str) -> Explorer:
    from msnb.viz import Explorer

    inputs = call.inputs() if call.has_inputs else None
    has_data = not any(isinstance(data, Value) for data in inputs or ())  # a Tensor may be only a type
    return Explorer(call.compile(), view, inputs=inputs if has_data else None)


def ir(function: Any, /, *args: Any, **kwargs: Any) -> Explorer:
    """The graph of the call `function(*args, **kwargs)`. Nothing runs."""
    return _explore(Call.of(function, *args, **kwargs), "ir")


def monad(function: Any, /, *args: Any, **kwargs: Any) -> Explorer:
    """The U and IO chains that order the call's side effects. Nothing runs."""
    return _explore(Call.of(function, *args, **kwargs), "effects")


def grad_graph(function: Any, /, *args: Any, **kwargs: Any) -> Explorer:
    """The call's gradient by its tensor arguments and trainable Parameters. Nothing runs."""
    return _explore(Call.of(function, *args, **kwargs).gradient(), "grad")


def shard_plan(function: Any, /, *args: Any, **kwargs: Any) -> Explorer:
    """How the call is split over the devices of the auto-parallel context. Nothing runs."""
    return _explore(Call.of(function, *args, **kwargs), "shard")
