"""Products with the Jacobian, and the Jacobian itself. All are made from reverse mode and `vmap`.

Forward mode has no rules of its own. A pullback `u -> Jᵀu` is linear, so its own pullback is `v -> Jv`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from msnb.compiler.jit import Wrapper, name_of
from msnb.compiler.transforms.grad import (
    as_primal,
    checked_flags,
    checked_positions,
    checked_weights,
    is_variable,
    unless_frozen,
    writing_back_arrays,
)
from msnb.compiler.transforms.reverse import OnTape, is_tensor, value_and_gradients, value_and_pullback
from msnb.compiler.transforms.vmap import Mapped, vmap
from msnb.core import dispatch, recording, trees
from msnb.core.broadcasting import full
from msnb.core.gradients import dense, zero_gradient
from msnb.core.parameter import Parameter
from msnb.core.recording import guards_its_own_reads, invoke
from msnb.core.tensor import Tensor
from msnb.primitives.custom import call_with_bprop
from msnb.primitives.shapes import IOTA, RESHAPE

__all__ = ["custom_vjp", "get_grad", "jacfwd", "jacrev", "jvp", "linearize", "vjp", "vmap"]


class _Linearized:
    """One call of a function, and the two linear maps between changes of its inputs and of its outputs.

    `inputs` and `outputs` are the tensors among the arguments at `positions`, and in the result.
    """

    def __init__(
        self,
        fn: Any,
        args: Sequence[Any],
        positions: Sequence[int],
        has_aux: bool,
        weights: Sequence[Any] = (),
    ) -> None:
        self.name = name_of(fn)
        found, self.like_inputs = trees.select([args[position] for position in positions], is_variable)
        self.inputs = [*map(as_primal, found)]

        def run(primals: list[Any]) -> Any:
            given = dict(enumerate(args)) | dict(zip(positions, self.like_inputs(primals)))
            return invoke(fn, *given.values())

        def chosen(value: Any) -> Any:
            if has_aux and not (isinstance(value, tuple | list) and len(value) > 1):
                raise ValueError(
                    "with `has_aux`, the function must return a tuple: its result, then the rest"
                )
            return value[0] if has_aux else value

        with writing_back_arrays(found, self.inputs):
            value, self.pullback = value_and_pullback(self.name, run, [*self.inputs, *weights], chosen)
        self.result = chosen(value)
        self.aux = (value[1] if len(value) == 2 else tuple(value[1:]),) if has_aux else ()
        self.outputs, self.like_outputs = trees.select(self.result, is_tensor)

    def pull(self, cotangents: list[Any]) -> list[Any]:
        """Jᵀu: from a gradient for each output to one for each input."""
        return [*map(dense, self.pullback(self.like_outputs(cotangents)))]

    def push(self, tangents: list[Any]) -> list[Any]:
        """Jv: from a change of each input to that of each output. Any `u` gives the same, so it is zero."""
        anywhere = [*map(zero_gradient, self.outputs)]
        return value_and_gradients(f"pullback_{self.name}", self.pull, anywhere, lambda g: g, tangents)[1]

    def along(self, v: Any) -> Any:
        """`push`, from and to the user's own structures."""
        tangents = [Tensor(leaf) for leaf in trees.leaves(v) if leaf is not None]
        if len(tangents) != len(self.inputs):
            raise ValueError(f"there are {len(self.inputs)} input tensors, but {len(tangents)} in `v`")
        for x, tangent in zip(self.inputs, tangents):
            shapes = x._tensor_type.shape, tangent._tensor_type.shape
            if x.ndim != tangent.ndim or any(m != n and None not in (m, n) for m, n in zip(*shapes)):
                raise ValueError(f"an input is {dispatch.describe(x)}, but its `v` is {tangent._tensor_type}")
        return _only_tensors(self.like_outputs(self.push(tangents)))


def _only_tensors(tree: Any) -> Any:
    """A constant has no derivative, so its place holds None."""
    return trees.map_leaves(lambda leaf: leaf if is_tensor(leaf) and not _is_constant(leaf) else None, tree)


def _is_constant(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and leaf.const_arg


def _linear_map(function: Callable[..., Any]) -> Callable[..., Any]:
    return OnTape(function) if recording.current() is None else function


def _as_arguments(inputs: Any) -> tuple[Any, ...]:
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    if not any(map(is_variable, trees.leaves(arguments))):
        raise TypeError(f"the inputs must be a Tensor, or a tuple or list of them, not {inputs!r}")
    return arguments


@guards_its_own_reads
def vjp(fn: Any, *inputs: Any, weights: Any = None, has_aux: bool = False) -> tuple[Any, ...]:
    """`(fn(*inputs), pullback)`, and then with `has_aux` the results after the first.

    `pullback(*v)` takes a gradient for each result, and gives one for each input. With `weights` it gives
    a pair: those, and the weights'. It may be called many times, and `fn` runs only once.
    """
    checked_flags(has_aux=has_aux)
    weights = checked_weights(weights)
    parameters = [] if weights is None else list(trees.leaves(weights))
    inputs = inputs if parameters else _as_arguments(inputs)
    call = _Linearized(fn, inputs, range(len(inputs)), has_aux, parameters)

    def pullback(*v: Any) -> Any:
        found = call.pullback(v[0] if len(v) == 1 else v)
        of_inputs = tuple(_only_tensors(call.like_inputs(found)))
        of_weights = unless_frozen(found[len(call.inputs) :], parameters)
        if weights is None:
            return of_inputs
        return of_inputs, of_weights[0] if isinstance(weights, Parameter) else tuple(of_weights)

    return call.result, _linear_map(pullback), *call.aux


@guards_its_own_reads
def linearize(fn: Any, inputs: Any) -> tuple[Any, Callable[..., Any]]:
    """`(fn(*inputs), pushforward)`. `pushforward(v)` is the derivative along `v`. `fn` runs once."""
    arguments = _as_arguments(inputs)
    call = _Linearized(fn, arguments, range(len(arguments)), False)
    return call.result, _linear_map(lambda *v: call.along(v))


class _Jvp(Wrapper):
    prefix = "jvp_"

    def apply(self, *args: Any, v: Any) -> Any:
        call = _Linearized(self.function, args, range(len(args)), bool(self.options))
        return call.result, call.along(v), *call.aux


@guards_its_own_reads
def jvp(fn: Any, inputs: Any, v: Any, has_aux: bool = False) -> Any:
    """`(fn(*inputs), its derivative along v)`, and then with `has_aux` the results after the first."""
    checked_flags(has_aux=has_aux)
    return _Jvp(fn, has_aux)(*_as_arguments(inputs), v=v)


def _responses(linear: Any, tensors: list[Any], results: list[Any], out_axis: int) -> list[Any]:
    """For each of `tensors`, the `results` of a linear map for a one in each element and zeros elsewhere."""

    def response(index: int) -> Any:
        def to_basis(one: Any) -> Any:
            return linear([one if i == index else zero_gradient(each) for i, each in enumerate(tensors)])

        like = tensors[index]
        if like._tensor_type.size == 0:
            return [full((0,), 0, result.dtype) for result in results]
        ones = Tensor(IOTA(like.size)[:, None] == IOTA(like.size), like.dtype)
        return Mapped(to_basis, 0, out_axis).apply(RESHAPE(ones, like.size, *like.shape))

    return [*map(response, range(len(tensors)))]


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
        function = functools.partial(invoke, self.function, **kwargs) if kwargs else self.function
        call = _Linearized(function, args, positions, has_aux)
        if is_forward:  # a column for each element of the inputs
            blocks = list(zip(*_responses(call.push, call.inputs, call.outputs, -1)))
        else:  # a row for each element of the outputs
            blocks = _responses(call.pull, call.outputs, call.inputs, 0)

        def by_inputs(y: Any, row: Sequence[Any]) -> Any:
            parts = call.like_inputs([RESHAPE(b, *y.shape, *x.shape) for b, x in zip(row, call.inputs)])
            return parts[0] if len(positions) == 1 else tuple(parts)

        jacobian = _only_tensors(call.like_outputs([*map(by_inputs, call.outputs, blocks)]))
        return (jacobian, *call.aux) if has_aux else jacobian


def _jacobian(fn: Any, grad_position: Any, has_aux: bool, is_forward: bool) -> _Jacobian:
    checked_flags(has_aux=has_aux)
    return _Jacobian(fn, (checked_positions(grad_position, None), has_aux, is_forward))


@guards_its_own_reads
def jacrev(fn: Any, grad_position: Any = 0, has_aux: bool = False) -> Wrapper:
    """A function that gives the Jacobian of `fn`, row by row. Its shape is the result's and then the input's.

    With several results it gives one entry for each, and within that one for each of several positions.
    """
    return _jacobian(fn, grad_position, has_aux, is_forward=False)


@guards_its_own_reads
def jacfwd(fn: Any, grad_position: Any = 0, has_aux: bool = False) -> Wrapper:
    """Like `jacrev`, but column by column, which is quicker if the inputs are smaller than the results."""
    return _jacobian(fn, grad_position, has_aux, is_forward=True)


class CustomVjp:
    """A function whose gradient is the one given to `defbwd`."""

    def __init__(self, fn: Any) -> None:
        self.fn, self.bwd, self.__name__ = fn, None, name_of(fn)

    def defbwd(self, bwd: Any) -> Any:
        """`bwd(*inputs, out, dout)` gives a gradient for each input. This works as a decorator too."""
        invoke(setattr, self, "bwd", bwd)
        return bwd

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.bwd is None:
            return invoke(self.fn, *args, **kwargs)
        return call_with_bprop(self.fn, self.bwd, f"the gradient of {self.__name__}", args, kwargs)


def custom_vjp(fn: Any = None) -> Any:
    """A decorator for a function that gets a gradient of your own, from `fn.defbwd(bwd)`."""
    return CustomVjp if fn is None else CustomVjp(fn)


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
