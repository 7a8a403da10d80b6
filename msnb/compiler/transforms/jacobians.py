"""Products with the Jacobian, from either side, and the Jacobian itself."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msnb.compiler.jit import Wrapper, name_of
from msnb.compiler.transforms.custom import custom_vjp
from msnb.compiler.transforms.forward import value_and_columns, value_and_tangents
from msnb.compiler.transforms.grad import (
    Positions,
    Weights,
    as_primal,
    checked_flags,
    checked_positions,
    checked_weights,
    is_variable,
    unless_frozen,
    writing_back_arrays,
)
from msnb.compiler.transforms.reverse import OnTape, Pullback, Run, as_gradient, is_tensor, value_and_pullback
from msnb.compiler.transforms.transposing import transposed, transposed_if_linear
from msnb.compiler.transforms.vmap import Mapped, vmap
from msnb.core import dispatch, recording, trees
from msnb.core.broadcasting import full
from msnb.core.gradients import dense, shaped_like_gradient, zero_gradient
from msnb.core.parameter import Parameter
from msnb.core.record import Trait
from msnb.core.recording import guards_its_own_reads
from msnb.core.rules.batching import moved
from msnb.core.rules.complex_numbers import is_complex
from msnb.core.tensor import Tensor
from msnb.frontend.eager import hooks
from msnb.ir import dtypes
from msnb.primitives.complex_numbers import COMPLEX
from msnb.primitives.shapes import IOTA, RESHAPE

__all__ = ["custom_vjp", "get_grad", "jacfwd", "jacrev", "jvp", "linearize", "vjp", "vmap"]


class Call:
    """One call of a function. `inputs` are the tensors among its arguments at `positions`."""

    def __init__(
        self, fn: Callable[..., Any], args: Sequence[Any], positions: Sequence[int], has_aux: bool
    ) -> None:
        self.fn, self.args, self.positions, self.has_aux = fn, args, positions, has_aux
        self.name = name_of(fn)
        self.given, self.like_inputs = trees.select([args[position] for position in positions], is_variable)
        self.inputs = [*map(as_primal, self.given)]

    def run(self, primals: list[Any]) -> Any:
        given = dict(enumerate(self.args)) | dict(zip(self.positions, self.like_inputs(primals)))
        return hooks.call(self.fn, *given.values())

    def chosen(self, value: Any) -> Any:
        if self.has_aux and not (isinstance(value, tuple | list) and len(value) > 1):
            raise ValueError("with `has_aux`, the function must return a tuple: its result, then the rest")
        return value[0] if self.has_aux else value

    def under(
        self, transform: Callable[..., tuple[Any, Any]], *settings: Any, weights: Sequence[Any] = ()
    ) -> Any:
        """Make the call, which sets `result` and `aux`. Gives what the transform adds to those."""
        write_back = writing_back_arrays(self.given, self.inputs)
        value, found = transform(self.name, self.run, [*self.inputs, *weights], self.chosen, *settings)
        write_back()
        self.result = self.chosen(value)
        self.aux = (value[1] if len(value) == 2 else tuple(value[1:]),) if self.has_aux else ()
        return found

    def like_result(self, leaves: Iterable[Any]) -> Any:
        return trees.select(self.result, lambda leaf: True)[1]([*leaves])

    def tangents_in(self, v: Any) -> list[Any]:
        """A tangent for each input, from the user's own structure."""
        leaves = [shaped_like_gradient(leaf) for leaf in trees.leaves(v) if leaf is not None]
        if len(leaves) != len(self.inputs):
            raise ValueError(f"there are {len(self.inputs)} input tensors, but {len(leaves)} in `v`")
        return [*map(tangent_for, self.inputs, leaves)]


def tangent_for(x: Any, given: Any, what: str = "`v`") -> Any:
    """Of the input's type, except that an integer's may be a float."""
    like = shaped_like_gradient(x)
    tangent = Tensor(given, like.dtype if dtypes.is_inexact(like.dtype) else None)
    shapes = like._tensor_type.shape, tangent._tensor_type.shape
    if like.ndim != tangent.ndim or any(m != n and None not in (m, n) for m, n in zip(*shapes)):
        raise ValueError(
            f"an input is {dispatch.describe(x)}, but its {what} is {Tensor(given)._tensor_type}"
        )
    tangent = tangent if dtypes.is_inexact(tangent.dtype) else Tensor(tangent, like.dtype)
    return RESHAPE(tangent, *like.shape) if None in (*shapes[0], *shapes[1]) else tangent


class _Linearized:
    """A call that has saved what its derivatives need, and the two linear maps that follow from that."""

    def __init__(self, call: Call, weights: Sequence[Any] = ()) -> None:
        self.call = call
        self.pullback: Pullback = call.under(value_and_pullback, weights=weights)
        self.outputs, self.like_outputs = trees.select(self.pullback.like, is_tensor)

    def pull(self, cotangents: list[Any]) -> list[Any]:
        """Jᵀu: from a gradient for each output to one for each input."""
        return [*map(dense, self.pullback.pull(self.like_outputs(cotangents)))]

    def along(self, v: Any) -> Any:
        """Jv, from and to the user's own structures."""
        name, tangents = self.call.name, self.call.tangents_in(v)
        if any(Trait.USERS_GRADIENT in op.traits for op in self.pullback.primitives()):
            refusal = f"`{name}` has a gradient rule that is not linear in `dout`, so it cannot be linearized"
            found = transposed_if_linear(self.pull, self.outputs, tangents, refusal)
        else:
            found = transposed(f"pullback_{name}", self.pull, self.outputs, tangents)
        return _only_tensors(self.like_outputs(found))


def _only_tensors(tree: Any) -> Any:
    """A constant has no derivative, so its place holds None."""
    return trees.map_leaves(lambda leaf: leaf if is_tensor(leaf) and not _is_constant(leaf) else None, tree)


def _is_constant(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and leaf.const_arg


def _linear_map(function: Callable[..., Any]) -> Callable[..., Any]:
    return OnTape(function) if recording.current() is None else function


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    if not any(map(is_variable, trees.leaves(arguments))):
        raise TypeError(f"the inputs must be a Tensor, or a tuple or list of them, not {inputs!r}")
    return arguments


@guards_its_own_reads
def vjp(
    fn: Callable[..., Any], *inputs: Any, weights: Weights = None, has_aux: bool = False
) -> tuple[Any, ...]:
    """`(fn(*inputs), pullback)`, and then with `has_aux` the results after the first.

    `pullback(*v)` takes a gradient for each result, and gives one for each input. With `weights` it gives
    a pair: those, and the weights'. It may be called many times, and `fn` runs only once.
    """
    checked_flags(has_aux=has_aux)
    weights = checked_weights(weights)
    parameters = [] if weights is None else list(trees.leaves(weights))
    inputs = inputs if parameters else as_arguments(inputs)
    call = Call(fn, inputs, range(len(inputs)), has_aux)
    pull = _Linearized(call, parameters).pullback.pull

    def pullback(*v: Any) -> Any:
        found = pull(v[0] if len(v) == 1 else v)
        of_inputs = tuple(_only_tensors(call.like_inputs(found)))
        of_weights = unless_frozen(found[len(call.inputs) :], parameters)
        if weights is None:
            return of_inputs
        return of_inputs, of_weights[0] if isinstance(weights, Parameter) else tuple(of_weights)

    return call.result, _linear_map(pullback), *call.aux


@guards_its_own_reads
def linearize(fn: Callable[..., Any], inputs: Any) -> tuple[Any, Callable[..., Any]]:
    """`(fn(*inputs), pushforward)`. `pushforward(v)` is the derivative along `v`. `fn` runs once."""
    arguments = as_arguments(inputs)
    linearized = _Linearized(Call(fn, arguments, range(len(arguments)), False))
    return linearized.call.result, _linear_map(lambda *v: linearized.along(v))


class _Jvp(Wrapper):
    prefix = "jvp_"

    def apply(self, *args: Any, v: Any) -> Any:
        call = Call(self.function, args, range(len(args)), bool(self.options))
        tangents = call.tangents_in(v)
        if any(x.dtype != tangent.dtype for x, tangent in zip(call.inputs, tangents)):
            found = _Linearized(call).along(v)  # only a gradient can be a float where its value is an integer
        else:
            parts = call.under(value_and_tangents, [*zip(tangents)])
            leaves = trees.leaves(call.result)
            found = call.like_result(each and as_gradient(each[0], y) for each, y in zip(parts, leaves))
        return call.result, found, *call.aux


@guards_its_own_reads
def jvp(fn: Callable[..., Any], inputs: Any, v: Any, has_aux: bool = False) -> Any:
    """`(fn(*inputs), its derivative along v)`, and then with `has_aux` the results after the first."""
    checked_flags(has_aux=has_aux)
    return _Jvp(fn, has_aux)(*as_arguments(inputs), v=v)


Blocks = list[list[Any] | None]
"""For each leaf of the result, a part of the Jacobian for each input; or None, if the leaf is a constant."""


def _ones_from(start: Any, count: Any, like: Any) -> Any:
    """`count` tensors like this one. From number `start` on, each has a one in its next element."""
    ones = Tensor(IOTA(count)[:, None] == IOTA(like.size) + start, like.dtype)
    return RESHAPE(ones, count, *like.shape)


def _by_rows(call: Call) -> Blocks:
    linearized = _Linearized(call)
    outputs = linearized.outputs

    def rows_of(index: int, y: Any) -> list[Any]:
        def pull(one: Any) -> Any:
            return linearized.pull(
                [one if i == index else zero_gradient(each) for i, each in enumerate(outputs)]
            )

        if y._tensor_type.size == 0:
            return [full((*y.shape, *x.shape), 0, x.dtype) for x in call.inputs]
        rows = Mapped(pull, 0, 0).apply(ones := _ones_from(0, y.size, y))
        if is_complex(y):  # those were of its real parts
            rows = [*map(COMPLEX, rows, Mapped(pull, 0, 0).apply(1j * ones))]
        return [RESHAPE(block, *y.shape, *x.shape) for block, x in zip(rows, call.inputs)]

    blocks = itertools.starmap(rows_of, enumerate(outputs))
    return [next(blocks) if is_tensor(leaf) else None for leaf in trees.leaves(linearized.pullback.like)]


def _by_columns(call: Call) -> Blocks:
    """All the columns go through the function together, so that it runs once."""
    *starts, count = itertools.accumulate((x.size for x in call.inputs), initial=0)

    def dense_run(name: str, run: Run, *rest: Any) -> Any:
        return value_and_columns(name, lambda primals: trees.map_leaves(dense, run(primals)), *rest)

    def block(columns: Any, start: Any, x: Any) -> Any:
        return RESHAPE(
            moved(columns[start : start + x.size], 0, columns.ndim - 1), *columns.shape[1:], *x.shape
        )

    found = call.under(dense_run, [_ones_from(start, count, x) for start, x in zip(starts, call.inputs)])
    return [each and [block(each[0], start, x) for start, x in zip(starts, call.inputs)] for each in found]


class _Jacobian(Wrapper):
    prefix = "jacobian_"
    options: tuple[tuple[int, ...], bool, bool]

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        positions, has_aux, is_forward = self.options
        for position in positions:
            if position >= len(args):
                raise IndexError(f"`grad_position` is {position}, but the call has {len(args)} arguments")
            if not any(map(is_variable, trees.leaves(args[position]))):
                raise TypeError(f"argument {position} is a constant, so there is no Jacobian by it")
        function = functools.partial(hooks.call, self.function, **kwargs) if kwargs else self.function
        call = Call(function, args, positions, has_aux)
        if any(map(is_complex, call.inputs)):
            raise TypeError(
                "there is no one Jacobian by complex numbers, which can move in two directions. "
                "Pass their real and imaginary parts, or use `jvp` or `vjp`"
            )

        def by_inputs(row: list[Any]) -> Any:
            parts = _only_tensors(call.like_inputs(row))
            return parts[0] if len(positions) == 1 else tuple(parts)

        blocks = _by_columns(call) if is_forward else _by_rows(call)
        jacobian = call.like_result(row and by_inputs(row) for row in blocks)
        return (jacobian, *call.aux) if has_aux else jacobian


def _jacobian(fn: Callable[..., Any], grad_position: Any, has_aux: bool, is_forward: bool) -> _Jacobian:
    checked_flags(has_aux=has_aux)
    return _Jacobian(fn, (checked_positions(grad_position, None), has_aux, is_forward))


@guards_its_own_reads
def jacrev(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Wrapper:
    """A function that gives the Jacobian of `fn`, row by row. Its shape is the result's and then the input's.

    With several results it gives one entry for each, and within that one for each of several positions.
    """
    return _jacobian(fn, grad_position, has_aux, is_forward=False)


@guards_its_own_reads
def jacfwd(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Wrapper:
    """Like `jacrev`, but column by column, which is quicker if the inputs are smaller than the results."""
    return _jacobian(fn, grad_position, has_aux, is_forward=True)


@guards_its_own_reads
def hessian(fn: Callable[..., Any], grad_position: Positions = 0, has_aux: bool = False) -> Wrapper:
    """A function that gives the second derivatives of `fn`, in the result's shape and the input's twice.

    It is forward mode over reverse mode, and `fn` runs once.
    """
    return jacfwd(jacrev(fn, grad_position, has_aux), grad_position, has_aux)


def get_grad(gradients: Any, identifier: Any) -> Any:
    """From what `grad` gives with `return_ids`, the gradient for a position or for a Parameter."""
    if not isinstance(identifier, Parameter) and type(identifier) is not int:
        raise TypeError(
            f"`identifier` must be a position or a Parameter, not {dispatch.describe(identifier)}"
        )
    wanted = identifier.name if isinstance(identifier, Parameter) else identifier

    def search(part: Any) -> list[Any]:
        if isinstance(part, tuple) and len(part) == 2 and isinstance(part[0], int | str):
            return [part[1]] if part[0] == wanted else []
        return [found for child in trees.children(part) for found in search(child)]

    if len(found := search(gradients)) != 1:
        problem = "several gradients" if found else "no gradient"
        raise RuntimeError(f"found {problem} for {wanted!r}. Use `return_ids=True`, and distinct names")
    return found[0]
