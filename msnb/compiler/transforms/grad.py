"""`grad`, `value_and_grad` and `GradOperation`: MindSpore's ways to ask for a gradient."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.compiler.jit import Wrapper, name_of
from msnb.compiler.mutable import is_mutable_number
from msnb.compiler.transforms.reverse import ONES, is_tensor, value_and_gradients
from msnb.core import recording, storage, trees
from msnb.core.gradients import zero_gradient
from msnb.core.growing import Growing
from msnb.core.interop.proxies import ArrayProxy, FloatProxy, ScalarProxy, is_python_number
from msnb.core.operands import Number, kind_of
from msnb.core.parameter import Parameter, ParameterTuple
from msnb.core.recording import guards_its_own_reads, invoke
from msnb.core.tensor import Tensor
from msnb.frontend.eager import hooks

ALL = "all"
Positions = int | Sequence[int] | None
Weights = Parameter | Sequence[Parameter] | None


def is_variable(leaf: Any) -> bool:
    """Python values and `const_arg` tensors are constants, and get no gradient."""
    if isinstance(leaf, Tensor):
        return not leaf.const_arg
    if isinstance(leaf, Number):  # unless it stands for a mutable argument, it is a plain number eagerly
        return id(leaf) in getattr(recording.current(), "arguments", ())
    return is_tensor(leaf) or isinstance(leaf, np.ndarray | Growing) or is_mutable_number(leaf)


def _is_float(value: Any) -> bool:
    """A Python float is a constant, unless a gradient is asked for nothing else, as in `grad(f)(3.0)`."""
    return (
        isinstance(value, float | complex | np.inexact | FloatProxy)
        or isinstance(value, Number)
        and value.kind in (float, complex)
    )


def as_primal(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return ArrayProxy.of(Tensor(leaf))
    if isinstance(leaf, np.inexact):
        return ScalarProxy.of(Tensor(leaf))
    if is_tensor(leaf):
        return leaf
    is_float = is_python_number(leaf) and kind_of(leaf) is float
    return FloatProxy.of(Tensor(leaf, np.float64)) if is_float else Tensor(leaf)


def writing_back_arrays(given: Sequence[Any], primals: Sequence[Any]) -> Callable[[], None]:
    """Gives a function to call afterwards: what was written to an array's proxy then reaches the array."""
    arrays = [(a, p, storage.snapshot(p)) for a, p in zip(given, primals) if isinstance(a, np.ndarray)]

    def write_back() -> None:
        for array, proxy, before in arrays:
            if storage.snapshot(proxy) is not before:
                invoke(operator.setitem, array, ..., proxy)

    return write_back


class _Options(NamedTuple):
    positions: tuple[int, ...] | str | None  # of the arguments to differentiate by, or ALL
    weights: Hashable  # the ids of the Parameters to differentiate by; None for none
    has_aux: bool = False
    return_ids: bool = False
    sens_param: bool = False
    with_value: bool = False


def _ids_of(weights: Any) -> Hashable:
    return None if weights is None else tuple(map(id, weights)) if type(weights) is tuple else id(weights)


class Gradient(Wrapper):
    prefix = "grad_"
    options: _Options

    def __init__(self, function: Any, positions: Any, weights: Any, **flags: bool) -> None:
        checked_flags(**flags)
        self.weights = checked_weights(weights)
        super().__init__(function, _Options(positions, _ids_of(self.weights), **flags))

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        """A deep copy has weights of its own, and must not find the graphs made for the original's."""
        for name, value in (state[0] | state[1]).items():
            setattr(self, name, value)
        self.options = self.options._replace(weights=_ids_of(self.weights))

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        options, sens = self.options, ONES
        if options.sens_param:
            if "sens" not in kwargs and not args:
                raise TypeError("with `sens_param`, the last argument is the gradient of the result")
            sens, args = (kwargs.pop("sens"), args) if "sens" in kwargs else (args[-1], args[:-1])
        values = [*args, *kwargs.values()]
        asked = self._asked(values)
        if self.weights is None and all(_is_float(values[position]) for position in asked):
            values = [
                as_primal(value) if position in asked else value for position, value in enumerate(values)
            ]
        positions = [p for p in asked if any(map(is_variable, trees.leaves(values[p])))]
        variables, refill = trees.select([values[position] for position in positions], is_variable)
        weights = [self.weights] if isinstance(self.weights, Parameter) else self.weights or ()

        def run(primals: list[Any]) -> Any:
            given = values.copy()
            for position, value in zip(positions, refill(primals[: len(variables)])):
                given[position] = value
            return hooks.call(self.function, *given[: len(args)], **dict(zip(kwargs, given[len(args) :])))

        primals = [*map(as_primal, variables), *weights]
        write_back = writing_back_arrays(variables, primals)
        value, found = value_and_gradients(name_of(self.function), run, primals, self._loss, sens)
        write_back()
        by_weight = unless_frozen(found[len(variables) :], weights)
        gradients = self._arranged(positions, refill(found[: len(variables)]), values, by_weight)
        if options.with_value:
            return value, gradients
        return (gradients, tuple(value[1:])) if options.has_aux else gradients

    def _asked(self, values: Sequence[Any]) -> list[int]:
        asked = (
            range(len(values)) if isinstance(self.options.positions, str) else self.options.positions or ()
        )
        for position in asked:
            if position >= len(values) and (values or position):
                raise IndexError(f"`grad_position` is {position}, but the call has {len(values)} arguments")
        return [position for position in asked if position < len(values)]

    def _loss(self, value: Any) -> Any:
        if self.options.has_aux and not (isinstance(value, tuple | list) and len(value) > 1):
            raise ValueError("with `has_aux`, the function must return a tuple: its loss, and then the rest")
        return value[0] if self.options.has_aux else value

    def _arranged(
        self, positions: list[int], by_position: list[Any], values: list[Any], by_weight: list[Any]
    ) -> Any:
        options = self.options
        of_inputs: Any = tuple(
            map(_without_constants, by_position, (values[position] for position in positions))
        )
        if options.return_ids:
            of_inputs = tuple(zip(positions, of_inputs))
            names = (recording.read_attribute(weight, "name") for weight in trees.leaves(self.weights or ()))
            by_weight = list(zip(names, by_weight))
        if options.positions != ALL and len(of_inputs) == 1:
            [of_inputs] = of_inputs
        if self.weights is None:
            return of_inputs
        of_weights = by_weight[0] if isinstance(self.weights, Parameter) else tuple(by_weight)
        return of_weights if options.positions is None else (of_inputs, of_weights)


def _without_constants(gradient: Any, argument: Any) -> Any:
    """In a container, a constant's place holds None. A sparse tensor keeps its places and its shape."""
    if (found := trees.split(argument)) is None:
        return gradient if is_variable(argument) else None
    if hasattr(type(argument), "with_values"):
        return argument.with_values(gradient.values)
    return trees.join(found[0], map(_without_constants, trees.children(gradient), found[1]))


def unless_frozen(gradients: Sequence[Any], weights: Sequence[Parameter]) -> list[Any]:
    """A weight whose `requires_grad` is False gets zeros, so it can be frozen after an optimizer has it."""
    return [
        gradient if recording.read_attribute(weight, "requires_grad", True) else zero_gradient(weight)
        for gradient, weight in zip(gradients, weights)
    ]


def checked_flags(**flags: Any) -> None:
    for name, flag in flags.items():
        if not isinstance(flag, bool):
            raise TypeError(f"`{name}` must be a bool, not {type(flag).__name__}")


def checked_weights(weights: Any) -> Any:
    if weights is None or isinstance(weights, Parameter):
        return weights
    if type(weights) is ParameterTuple:
        return tuple(weights)
    if not isinstance(weights, tuple | list) or not all(isinstance(each, Parameter) for each in weights):
        raise TypeError("`weights` must be a Parameter, or a tuple or list of Parameters")
    return tuple(weights)


def checked_positions(grad_position: Any, weights: Any) -> tuple[int, ...] | None:
    if grad_position is None:
        if weights is None:
            raise ValueError(
                "`grad_position` and `weights` are both None, which leaves nothing to differentiate by"
            )
        return None
    positions = tuple(grad_position) if isinstance(grad_position, tuple | list) else (grad_position,)
    if not all(type(position) is int for position in positions):
        raise TypeError(f"`grad_position` must be an int, a tuple of ints, or None, not {grad_position!r}")
    if any(position < 0 for position in positions) or len(set(positions)) != len(positions):
        raise ValueError(
            f"`grad_position` must not be negative or name an argument twice, and is {grad_position}"
        )
    return positions


@guards_its_own_reads
def grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Gradient:
    """A function that gives the gradient of `fn`: of the sum of its results, if they are not one number.

    It is taken by the arguments at `grad_position` and by the Parameters in `weights`; with both, the
    function gives a pair. With `has_aux`, only the first result counts, and the others follow the gradient.
    With `return_ids`, each gradient is paired with its position or its Parameter's name.
    With `sens_param`, a last argument weights the results.
    """
    positions = checked_positions(grad_position, weights)
    return Gradient(fn, positions, weights, has_aux=has_aux, return_ids=return_ids, sens_param=sens_param)


@guards_its_own_reads
def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Gradient:
    """Like `grad`, but the function gives `(what fn returns, gradients)`."""
    positions = checked_positions(grad_position, weights)
    return Gradient(
        fn, positions, weights, has_aux=has_aux, return_ids=return_ids, sens_param=sens_param, with_value=True
    )


class GradOperation:
    """MindSpore's older spelling of `grad`: by the first argument, by all of them, or by weights."""

    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        checked_flags(get_all=get_all, get_by_list=get_by_list, sens_param=sens_param)
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    @guards_its_own_reads
    def __call__(self, fn: Callable[..., Any], weights: Weights = None) -> Gradient:
        get_all, by_list, sens_param = (
            recording.read_attribute(self, name) for name in ("get_all", "get_by_list", "sens_param")
        )
        if by_list and weights is None:
            weights = invoke(fn.trainable_params) if hasattr(fn, "trainable_params") else ()
        positions = ALL if get_all else None if by_list else (0,)
        return Gradient(fn, positions, weights if by_list else None, sens_param=sens_param)
