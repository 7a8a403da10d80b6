"""Gradients that the user writes: a Cell's `bprop`, and `custom_vjp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core import dispatch, recording, trees
from msnb.core.broadcasting import broadcast_like, broadcasts_to
from msnb.core.promotion import unchanged
from msnb.core.record import Kind, Op, Trait
from msnb.core.recording import invoke
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir.graph import Host
from msnb.primitives.elementwise import STOP_GRADIENT
from msnb.primitives.shapes import RESHAPE


@dataclass(frozen=True, eq=False)
class UsersRule(Host):
    written: Callable[[], Any] = lambda: None  # gives the user's own function, for the checker to show


def _gradient(wanted: Sequence[int], g: Any, out: Any, *operands: Any, inputs: int, rule: Host) -> list[Any]:
    """The inputs get what the user's rule says. Parameters used inside get theirs the ordinary way."""
    recorder, run = (
        recording.current() or recording.Recorder(),
        functools.partial(rule, operands[:inputs], out, g),
    )
    given = recorder.run_rule(run, rule.label) if min(wanted) < inputs else ()
    return [given[index] if index < inputs else g[index - inputs] for index in wanted]


# The user's rule is written for one example, so `vmap` loops over it.
CUSTOM_GRAD = Op(
    "custom_grad",
    Kind.OTHER,
    lambda *operands, inputs, rule: operands[inputs:],
    lambda *operands, inputs, rule: operands[inputs:],
    _gradient,
    prepare=unchanged,
    several=True,
    traits=Trait.IDENTITY | Trait.USERS_GRADIENT,
)


def call_with_bprop(
    forward: Any, bprop: Any, label: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`forward(*args)`, whose gradient is `bprop(*args, out, dout)`: one gradient for each argument."""
    inputs, with_inputs = _tensors_in(args)
    read = [tensor._read() for tensor in inputs]
    detached = [*map(STOP_GRADIENT, read)]
    outputs, with_outputs = _tensors_in(invoke(forward, *with_inputs(detached), **kwargs))
    if not outputs:
        return with_outputs([])

    def rule(saved: Sequence[Any], out: Sequence[Any], dout: Sequence[Any]) -> list[Any]:
        saved_args = with_inputs(saved)
        gradients = invoke(bprop, *saved_args, with_outputs(out), with_outputs(dout))
        if len(args) == 1 and not (isinstance(gradients, tuple | list) and len(gradients) == 1):
            gradients = (gradients,)
        return _matched(label, saved_args, gradients)

    return with_outputs(
        CUSTOM_GRAD(*read, *outputs, inputs=len(read), rule=UsersRule(label, rule, lambda: bprop))
    )


def _tensors_in(tree: Any) -> tuple[list[Tensor], Callable[[Sequence[Any]], Any]]:
    return trees.select(tree, lambda leaf: isinstance(leaf, Tensor))


def _matched(label: str, primal: Any, gradient: Any) -> list[Any]:
    """One gradient for each tensor in `primal`, from what the user's rule returned for it."""
    if gradient is None or not _tensors_in(primal)[0]:
        return [None] * len(_tensors_in(primal)[0])
    if isinstance(primal, Tensor):
        return [_checked(label, primal, gradient)]
    parts, given = trees.children(primal), trees.children(gradient)
    if len(given) != len(parts):
        raise ValueError(
            f"{label} must return {len(parts)} gradients, one for each input, not {len(given) or 1}"
        )
    return [leaf for pair in zip(parts, given) for leaf in _matched(label, *pair)]


def _checked(label: str, primal: Tensor, gradient: Any) -> Any:
    shape = primal._tensor_type.shape
    if isinstance(gradient, RowTensor):
        if gradient.dense_shape == shape:
            return gradient
    elif broadcasts_to(as_tensor(gradient)._tensor_type.shape, shape):
        return broadcast_like(as_tensor(gradient), primal)
    elif as_tensor(gradient)._tensor_type.size == primal._tensor_type.size == 1:
        return RESHAPE(gradient, *shape)
    raise ValueError(
        f"{label} returned a gradient of type {dispatch.describe(gradient)} for an input of type "
        f"{dispatch.describe(primal)}. A gradient has its input's shape"
    )
