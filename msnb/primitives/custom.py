"""The node behind a derivative that the user writes. `compiler/transforms/custom.py` has the API."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from msnb.core import dispatch, recording, trees
from msnb.core.broadcasting import broadcast_like, broadcasts_to
from msnb.core.gradients import dense
from msnb.core.promotion import unchanged
from msnb.core.record import Kind, Op, Trait
from msnb.core.recording import invoke
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.forward import UsersRule, total
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir.graph import Host
from msnb.primitives.elementwise import STOP_GRADIENT
from msnb.primitives.shapes import RESHAPE

Rule = Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], Sequence[Any]]
"""`rule(inputs, out, changes)`: from the results' gradients to the inputs', or the other way for tangents."""

Refill = Callable[[Sequence[Any]], Any]


def _run(rule: Callable[..., Any], label: str, *args: Any) -> Any:
    return (recording.current() or recording.Recorder()).run_rule(functools.partial(rule, *args), label)


def _gradient(wanted: Sequence[int], g: Any, out: Any, *operands: Any, inputs: int, rule: Host) -> list[Any]:
    """The inputs get what the user's rule says. Parameters used inside get theirs the ordinary way."""
    given = _run(rule, rule.label, operands[:inputs], out, g) if min(wanted) < inputs else ()
    return [given[index] if index < inputs else g[index - inputs] for index in wanted]


def _tangents(push: Rule, label: str, tangents: Sequence[Any], out: Any, *operands: Any) -> tuple[Any, ...]:
    inputs = len(operands) - len(out)
    if all(tangent is None for tangent in tangents[:inputs]):
        return tuple(tangents[inputs:])
    pushed = _run(push, label, operands[:inputs], out, tangents[:inputs])
    return tuple(map(total, zip(map(dense, pushed), tangents[inputs:], strict=True)))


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


def with_rules(
    forward: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    label: str,
    written: Any,
    rules: Callable[[Refill, Refill], tuple[Rule, Rule]],
) -> Any:
    """`forward(*args)`, with other derivatives by its arguments.

    `rules` gives the reverse rule and the forward one. It is told how to put tensors in the structure of the
    arguments, and in that of the result. `written` is the user's own function, from which they come.
    """
    inputs, with_inputs = _tensors_in(args)
    read = [tensor._read() for tensor in inputs]
    detached = [*map(STOP_GRADIENT, read)]
    outputs, with_outputs = _tensors_in(invoke(forward, *with_inputs(detached), **kwargs))
    if not outputs:
        return with_outputs([])
    pull, push = rules(with_inputs, with_outputs)
    rule = UsersRule(label, pull, functools.partial(_tangents, push, label), lambda: written)
    return with_outputs(CUSTOM_GRAD(*read, *outputs, inputs=len(read), rule=rule))


def _tensors_in(tree: Any) -> tuple[list[Tensor], Refill]:
    return trees.select(tree, lambda leaf: isinstance(leaf, Tensor))


def matched(label: str, primal: Any, given: Any, what: str = "gradient", of: str = "an input") -> list[Any]:
    """A gradient or a tangent for each tensor in `primal`, from what the user's rule returned for it."""
    if given is None or not _tensors_in(primal)[0]:
        return [None] * len(_tensors_in(primal)[0])
    noun = of.split()[-1]
    if isinstance(primal, Tensor):
        if (fitted := _fitted(primal, given)) is None:
            raise ValueError(
                f"{label} returned a {what} of type {dispatch.describe(given)} for {of} of type "
                f"{dispatch.describe(primal)}. A {what} has its {noun}'s shape"
            )
        return [fitted]
    parts, children = trees.children(primal), trees.children(given)
    if len(children) != len(parts):
        raise ValueError(
            f"{label} must return {len(parts)} {what}s, one for each {noun}, not {len(children) or 1}"
        )
    return [leaf for part, child in zip(parts, children) for leaf in matched(label, part, child, what, of)]


def _fitted(primal: Tensor, given: Any) -> Any:
    shape = primal._tensor_type.shape
    if isinstance(given, RowTensor):
        return given if given.dense_shape == shape else None
    if broadcasts_to(as_tensor(given)._tensor_type.shape, shape):
        return broadcast_like(as_tensor(given), primal)
    return (
        RESHAPE(given, *shape)
        if as_tensor(given)._tensor_type.size == primal._tensor_type.size == 1
        else None
    )
