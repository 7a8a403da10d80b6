"""`tensor.register_hook`: the user's function sees, and may replace, a tensor's gradient.

A tensor that is being differentiated gets an identity after it, whose gradient rule runs the hook. Any other
keeps its hooks, and they run when a gradient is taken by it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from msnb.core import modes, recording, storage
from msnb.core.gradients import dense
from msnb.core.parameter import Parameter
from msnb.core.recording import invoke, read_attribute
from msnb.core.registry import OPS
from msnb.core.tape import Tape
from msnb.core.tensor import Tensor
from msnb.primitives.custom import matched, with_rules

Hook = Callable[[Tensor], Any]
_LABEL = "a tensor's hook"


class TensorHook:
    """What registering a hook returns."""

    def __init__(self, function: Hook, forget: Callable[[TensorHook], None]) -> None:
        self.function, self._forget = function, forget

    def remove(self) -> None:
        """From now on, the hook does not run."""
        if recording.current() is not None:
            raise TypeError("compiled code cannot remove a tensor's hook. Remove it outside")
        self._forget(self)


def _through(hooks: Sequence[TensorHook], gradient: Any) -> Any:
    for hook in hooks:
        gradient = dense(gradient)
        if (changed := invoke(hook.function, gradient)) is not None:
            gradient = Tensor(matched(_LABEL, gradient, changed)[0], gradient.dtype)
    return gradient


def after_hooks(gradient: Any, primal: Any) -> Any:
    """The gradient by a tensor, as the hooks that the tensor keeps leave it."""
    if isinstance(primal, Parameter):
        return _through(read_attribute(primal, "_hooks"), gradient)
    return _through(primal._hooks, gradient) if isinstance(primal, Tensor) else gradient


def register(tensor: Tensor, function: Hook) -> TensorHook:
    if not callable(function):
        raise TypeError(f"a hook must be a function, not {type(function).__name__}")
    if (recorder := recording.current()) is not None:
        _require_fresh(recorder, tensor)
    elif isinstance(tensor, Parameter) or all(
        level.node_of(tensor._read()) is None for level in modes.top().tapes
    ):
        return _keep(tensor, function)
    return _Identity.after(tensor).add(function)


def _keep(tensor: Tensor, function: Hook) -> TensorHook:
    def forget(removed: TensorHook) -> None:
        _set_hooks(tensor, tuple(each for each in tensor._hooks if each is not removed))

    _set_hooks(tensor, (*tensor._hooks, hook := TensorHook(function, forget)))
    return hook


def _set_hooks(tensor: Tensor, hooks: tuple[TensorHook, ...]) -> None:
    """A Tensor's hooks are on a class of its own. So other Tensors pay nothing for them, and since a compiled
    call goes by its arguments' classes, it is compiled with the hooks, and again when they change.
    """
    if isinstance(tensor, Parameter):
        vars(tensor)["_hooks"] = hooks
        return
    plain = type(tensor).__bases__[0] if tensor._hooks else type(tensor)
    members = {"_hooks": hooks, "__slots__": (), "__module__": plain.__module__}
    tensor.__class__ = type(plain.__name__, (plain,), members) if hooks else plain
    if not storage.is_view(tensor):
        storage.set_apart(tensor)  # which a graph that has it as a constant notices


def _used_already() -> TypeError:
    return TypeError(
        "this tensor has been used already, and a hook would miss that part of its gradient. "
        "Register the hook right after the tensor is made"
    )


def _require_fresh(recorder: recording.Recorder, tensor: Tensor) -> None:
    if not isinstance(tensor, Parameter) and not storage.is_view(tensor):
        value, region = recorder.value_of(tensor), recorder.region
        users = [node for node in region.walk() if value in node.inputs]
        if any(node.op not in OPS or OPS[node.op].gradient is not None for node in users):
            raise _used_already()
        if any(value in node.outputs for node in region.nodes):
            return
    raise TypeError(
        "compiled code can register a hook only on a tensor that it has just computed, and that is no view. "
        "Register a Parameter's outside, or write `y = ops.InsertGradientOf(hook)(y)`"
    )


class _Identity:
    """The node after a tensor, with its hooks in the order of registering."""

    # By the id of a tensor. A gradient rule keeps each alive, for as long as it may run.
    _latest: weakref.WeakValueDictionary[int, _Identity] = weakref.WeakValueDictionary()

    def __init__(self, tensor: Tensor) -> None:
        self.hooks: list[TensorHook] = []
        read = tensor._read()
        if recording.current() is None and any(
            isinstance(tape, Tape) and tape.has_used(read) for tape in modes.top().tapes
        ):
            raise _used_already()
        storage.rename(
            tensor,
            with_rules(lambda x: x, (read,), {}, _LABEL, self._pull, lambda *_: (self._pull, self._push)),
        )
        self.tensor, self.version = weakref.ref(tensor), storage.base_of(tensor)._version
        self._latest[id(tensor)] = self

    @classmethod
    def after(cls, tensor: Tensor) -> _Identity:
        known = cls._latest.get(id(tensor))
        if known is None or known.tensor() is not tensor or known.version != storage.base_of(tensor)._version:
            return cls(tensor)
        if recording.current() is not None:
            raise TypeError(
                "compiled code can register only one hook on a tensor. Call both from one function"
            )
        return known

    def add(self, function: Hook) -> TensorHook:
        self.hooks.append(TensorHook(function, self._forget))
        return self.hooks[-1]

    def _forget(self, removed: TensorHook) -> None:
        self.hooks = [each for each in self.hooks if each is not removed]

    def _pull(self, inputs: Sequence[Any], out: Sequence[Any], dout: Sequence[Any]) -> list[Any]:
        return [_through(self.hooks, dout[0])]

    def _push(self, inputs: Sequence[Any], out: Sequence[Any], tangents: Sequence[Any]) -> Sequence[Any]:
        """A hook is for the backward pass alone."""
        return tangents
