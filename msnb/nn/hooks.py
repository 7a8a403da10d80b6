"""Hooks: the user's functions that see, and may replace, what goes into and out of a Cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msnb.compiler.transforms.custom import call_with_bprop
from msnb.core import trees
from msnb.core.recording import invoke
from msnb.primitives import Tensor


class Hook(NamedTuple):
    kind: str  # "forward", "backward", "state" or "load". With "_pre" after it, the hook runs before that
    function: Callable[..., Any]
    with_kwargs: bool


class HookHandle:
    """What registering a hook returns."""

    def __init__(self, cell: Any, hook: Hook) -> None:
        self._cell, self._hook = cell, hook

    def remove(self) -> None:
        self._cell._hooks = tuple(hook for hook in self._cell._hooks if hook is not self._hook)


def call_with_hooks(
    cell: Any, hooks: Sequence[Hook], call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    for hook in of_kind(hooks, "forward_pre"):
        if hook.with_kwargs:
            args, kwargs = _unless_none(invoke(hook.function, cell, args, kwargs), (args, kwargs))
        else:
            args = _as_tuple(_unless_none(invoke(hook.function, cell, args), args))
    gradients = _GradientHooks(cell, hooks)
    output = call(gradients.watch_inputs(args), kwargs)
    for hook in of_kind(hooks, "forward"):
        given = (args, kwargs) if hook.with_kwargs else (args,)
        output = _unless_none(invoke(hook.function, cell, *given, output), output)
    return gradients.watch_output(output)


class _GradientHooks:
    """Puts an identity before the Cell and another after it. Their gradient rules run the hooks."""

    def __init__(self, cell: Any, hooks: Sequence[Hook]) -> None:
        self.cell = cell
        self.before, self.after = of_kind(hooks, "backward_pre"), of_kind(hooks, "backward")
        self.output_gradients: list[tuple[Any, ...]] = []  # from the rule that runs first to the other

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.after:
            return args
        tensors, with_tensors = trees.select(args, lambda leaf: isinstance(leaf, Tensor))
        # With the weights among its operands, the rule runs even if only their gradients are asked for.
        weights = tuple(invoke(self.cell.trainable_params))
        return tuple(with_tensors(self._identity(self._at_inputs, tuple(tensors), weights)))

    def watch_output(self, output: Any) -> Any:
        if not self.before and not self.after:
            return output
        tensors, with_tensors = trees.select(output, lambda leaf: isinstance(leaf, Tensor))
        return with_tensors(self._identity(self._at_output, tuple(tensors), ()))

    def _identity(self, on_gradients: Any, tensors: tuple[Any, ...], weights: tuple[Any, ...]) -> Any:
        def rule(tensors: Any, weights: Any, out: Any, dout: Any) -> Any:
            return on_gradients(dout), None

        label = f"{type(self.cell).__name__}'s backward hook"
        return call_with_bprop(lambda tensors, _: tensors, rule, label, (tensors, weights), {}, is_hook=True)

    def _at_output(self, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        for hook in self.before:
            gradients = _as_tuple(_unless_none(invoke(hook.function, self.cell, gradients), gradients))
        self.output_gradients[:] = [gradients]
        return gradients

    def _at_inputs(self, gradients: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.output_gradients:  # a gradient of a gradient, which did not come through the output
            return gradients
        of_output = self.output_gradients.pop()
        for hook in self.after:
            changed = invoke(hook.function, self.cell, gradients, of_output)
            gradients = _as_tuple(_unless_none(changed, gradients))
        return gradients


def of_kind(hooks: Sequence[Hook], kind: str) -> list[Hook]:
    return [hook for hook in hooks if hook.kind == kind]


def _unless_none(new: Any, old: Any) -> Any:
    return old if new is None else new


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
