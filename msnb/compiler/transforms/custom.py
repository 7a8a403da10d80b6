"""Derivatives that the user writes: a Cell's `bprop`, `custom_vjp` and `custom_jvp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.compiler.jit import name_of
from msnb.compiler.transforms.transposing import transposed_if_linear
from msnb.core import trees
from msnb.core.gradients import zero_gradient
from msnb.core.operands import Number
from msnb.core.recording import invoke
from msnb.core.tensor import Tensor
from msnb.primitives.custom import Rule, matched, with_rules

Arguments = tuple[Any, ...]


def pushing_by(pull: Rule, label: str) -> Rule:
    """The rule for forward mode that follows from one for reverse mode."""
    refusal = (
        f"forward mode cannot go through {label}, which is not linear in `dout`, or computes with it outside "
        "tensors. Use reverse mode, or give the function a rule with `custom_jvp`"
    )
    return lambda inputs, out, tangents: transposed_if_linear(
        lambda dout: pull(inputs, out, dout), out, tangents, refusal
    )


def call_with_bprop(
    forward: Callable[..., Any],
    bprop: Callable[..., Any],
    label: str,
    args: Arguments,
    kwargs: dict[str, Any],
    is_hook: bool = False,
) -> Any:
    """`forward(*args)`, whose gradient is `bprop(*args, out, dout)`: one gradient for each argument.

    A hook gives back its first tensors, and is for the backward pass alone. Tangents pass it by.
    """

    def rules(with_inputs: Callable[..., Any], with_outputs: Callable[..., Any]) -> tuple[Rule, Rule]:
        def pull(inputs: Sequence[Any], out: Sequence[Any], dout: Sequence[Any]) -> list[Any]:
            given = with_inputs(inputs)
            gradients = invoke(bprop, *given, with_outputs(out), with_outputs(dout))
            if len(args) == 1 and not (isinstance(gradients, tuple | list) and len(gradients) == 1):
                gradients = (gradients,)
            return matched(label, given, gradients)

        if is_hook:
            return pull, lambda inputs, out, tangents: tangents[: len(out)]
        return pull, pushing_by(pull, label)

    return with_rules(forward, args, kwargs, label, bprop, rules)


class CustomVjp:
    """A function whose gradient is the one given to `defbwd`."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn, self.__name__ = fn, name_of(fn)
        self.bwd: Callable[..., Any] | None = None

    def defbwd(self, bwd: Callable[..., Any]) -> Any:
        """`bwd(*inputs, out, dout)` gives a gradient for each input. This works as a decorator too."""
        invoke(setattr, self, "bwd", bwd)
        return bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.bwd is None:
            return invoke(self.fn, *args, **kwargs)
        return call_with_bprop(self.fn, self.bwd, f"the gradient of {self.__name__}", args, kwargs)


def custom_vjp(fn: Callable[..., Any] | None = None) -> Any:
    """A decorator for a function that gets a gradient of your own, from `fn.defbwd(bwd)`."""
    return CustomVjp if fn is None else CustomVjp(fn)


class CustomJvp:
    """A function whose derivative, in both directions, is the one given to `defjvp`."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn, self.__name__ = fn, name_of(fn)
        self.jvp: Callable[..., Any] | None = None

    def defjvp(self, jvp: Callable[..., Any]) -> Any:
        """`jvp(primals, tangents)` gives `(result, its tangent)`. This works as a decorator too.

        Both are tuples, with an item for each argument. Keyword arguments are passed on as they are.
        """
        invoke(setattr, self, "jvp", jvp)
        return jvp

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (jvp := self.jvp) is None:
            return invoke(self.fn, *args, **kwargs)
        label = f"the tangent rule of {self.__name__}"
        refusal = f"{label} gives no gradient: it is not linear in the tangents, or uses them outside tensors"

        def rules(with_inputs: Callable[..., Any], with_outputs: Callable[..., Any]) -> tuple[Rule, Rule]:
            def push(inputs: Sequence[Any], out: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
                given = [zero_gradient(x) if t is None else t for x, t in zip(inputs, tangents)]
                changes = trees.map_leaves(_zero_if_constant, with_inputs(given))
                pair = invoke(jvp, with_inputs(inputs), changes, **kwargs)
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise TypeError(f"{label} must return a pair: the result, and its tangent")
                return matched(label, with_outputs(out), pair[1], "tangent", "a result")

            def pull(inputs: Sequence[Any], out: Sequence[Any], dout: Sequence[Any]) -> list[Any]:
                return transposed_if_linear(
                    lambda tangents: push(inputs, out, tangents), inputs, dout, refusal
                )

            return pull, push

        return with_rules(self.fn, args, kwargs, label, jvp, rules)


def _zero_if_constant(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return np.zeros_like(leaf)
    if isinstance(leaf, Tensor):
        return leaf
    return 0.0 if isinstance(leaf, int | float | complex | Number | np.number) else None


def custom_jvp(fn: Callable[..., Any] | None = None) -> Any:
    """A decorator for a function that gets a forward rule of your own, from `fn.defjvp(jvp)`.

    Its gradient follows from that rule.
    """
    return CustomJvp if fn is None else CustomJvp(fn)
