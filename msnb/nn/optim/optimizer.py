"""Optimizer: the base of all that turn gradients into updates."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.core import undo
from msnb.core.promotion import is_half, widened
from msnb.core.recording import invoke
from msnb.core.shortcuts import with_shortcuts
from msnb.ir.scope import Called
from msnb.nn.arguments import flag, number, one_of, positive
from msnb.nn.cell import Cell
from msnb.nn.containers import CellList
from msnb.nn.optim.schedules import ListedLR
from msnb.ops.composite import HyperMap, Map
from msnb.ops.optimizers.part import widened_gradient
from msnb.ops.sparse.lookups import lookup_rows
from msnb.primitives import OPS, Parameter, ParameterTuple, RowTensor, Tensor

_GROUP_KEYS = ("params", "lr", "weight_decay", "grad_centralization", "order_params")

Params = Iterable[Parameter] | Iterable[Mapping[str, object]]
Rate = float | Iterable[float] | Tensor | Cell
Gradients = Sequence[Tensor | RowTensor]


def state(name: str, value: Any, dtype: Any = np.float32) -> Parameter:
    """A Parameter that belongs to an optimizer. It is saved in checkpoints under MindSpore's name for it."""
    return Parameter(np.array(value, dtype), name, requires_grad=False)


def states_like(parameters: ParameterTuple, prefix: str, init: str | float) -> ParameterTuple:
    """That of a float16 weight is float32: the square of a usual gradient is too small for float16."""
    clones = parameters.clone(prefix, init)
    states = [Parameter(widened(each), each.name) if is_half(each) else each for each in clones]
    for each in states:
        if each.is_complex():  # each of the two parts has a state of its own
            each.set_data(each.real * (1 + 1j))
        each.requires_grad = False
    return ParameterTuple(states)


class _Checked(tuple[Any, ...]):
    """Gradients that fit the Parameters. Each stage of a step would otherwise check them again."""


class Stepping(Cell):
    """What the optimizers of `nn` and of `experimental.optim` share."""

    _called_as = Called.OPTIMIZER
    parameters: ParameterTuple

    def _call_construct(self, read: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A graph's back end finds the step by its scope, and does the same."""
        with undo.WholeOrNothing() as step:
            step.begin()
            result = super()._call_construct(read, args, kwargs)
            step.end()
        return result

    def _checked(self, gradients: Sequence[Any]) -> Sequence[Any]:
        if type(gradients) is _Checked:
            return gradients
        count = len(self.parameters)
        if not isinstance(gradients, (tuple, list)):
            raise TypeError(f"{self.cls_name} takes a tuple of gradients, not {type(gradients).__name__}")
        if len(gradients) != count:
            raise ValueError(
                f"{self.cls_name} updates {count} Parameters, but got {len(gradients)} gradients"
            )
        for parameter, gradient in zip(self.parameters, gradients):
            if not isinstance(gradient, (Tensor, RowTensor)):
                raise TypeError(
                    f"the gradient of `{parameter.name}` must be a Tensor, not {type(gradient).__name__}. "
                    "To get only the weights' gradients, pass `grad_position=None`"
                )
            shape = gradient.shape if isinstance(gradient, RowTensor) else gradient._typed().shape
            if shape != parameter._typed().shape and None not in shape:
                raise ValueError(
                    f"`{parameter.name}` has shape {parameter.shape}, but its gradient has {shape}"
                )
        return gradients


class Optimizer(Stepping):
    """Subclass this, and define `construct(self, gradients)`: one gradient for each of `self.parameters`.

    `parameters` is a list of Parameters, or of groups such as `{"params": [...], "lr": 0.1}`.
    A learning rate is a number, a list with one for each step, or a Cell that is given the step's number.
    Without groups, weight decay spares each Parameter that has "gamma" or "beta" in its name.
    """

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Params,
        weight_decay: float | Cell = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(auto_prefix=False)
        given = list(parameters)
        if not given:
            raise ValueError(f"{self.cls_name} was given no Parameters to update")
        self.is_group = isinstance(given[0], Mapping)
        groups = _groups_by_parameter(given if self.is_group else [{"params": given}])
        self.parameters = self._parameters = ParameterTuple(groups)
        self.param_length = len(groups)
        self.optim_filter = (True,) * len(groups)  # which of them this device updates
        self.loss_scale = positive("loss_scale", loss_scale)
        self.global_step = state("global_step", [0], np.int32)
        self.global_step_increase_tensor = 1

        self.is_group_lr = any("lr" in group for group in groups.values())
        self.learning_rate: Any
        if self.is_group_lr:
            distinct = list({id(group): group for group in groups.values()}.values())
            rates = [
                _rate(f"learning_rate_group_{i}", group.get("lr", learning_rate))
                for i, group in enumerate(distinct)
            ]
            self.dynamic_lr = any(isinstance(rate, Cell) for rate in rates)
            by_group = {id(group): rate for group, rate in zip(distinct, rates)}
            rates = [by_group[id(group)] for group in groups.values()]
            self.learning_rate = (
                CellList([*map(_as_cell, rates)]) if self.dynamic_lr else ParameterTuple(rates)
            )
        else:
            self.learning_rate = _rate("learning_rate", learning_rate)
            self.dynamic_lr = isinstance(self.learning_rate, Cell)

        decays = tuple(_decay(group.get("weight_decay", weight_decay)) for group in groups.values())
        if not type(self).construct.__module__.startswith("msnb."):
            # An update that was written for MindSpore expects Tensors. Ours can leave out a decay of 0.0.
            decays = tuple(each if isinstance(each, Cell) else Tensor(each) for each in decays)
        self.weight_decay = decays if self.is_group else decays[0]
        self.decay_flags = tuple(
            self.is_group or not ("gamma" in each.name or "beta" in each.name) for each in self.parameters
        )
        self.dynamic_weight_decay = any(isinstance(decay, Cell) for decay in decays)
        self.grad_centralization_flags = tuple(
            flag("grad_centralization", group.get("grad_centralization", False)) for group in groups.values()
        )

    # For subclasses. Call them in this order: get_lr, decay_weight, gradients_centralization, scale_grad.

    def get_lr(self) -> Tensor | tuple[Tensor, ...]:
        """This step's learning rate; if a group has its own, a tuple with one for each Parameter."""
        if self.is_group_lr:
            return tuple(map(self._now, self.learning_rate))
        return self._now(self.learning_rate)

    def get_weight_decay(self) -> float | Tensor | tuple[float | Tensor, ...]:
        """This step's weight decay; with groups, a tuple with one for each Parameter."""
        return tuple(map(self._now, self.weight_decay)) if self.is_group else self._now(self.weight_decay)

    def get_lr_parameter(self, param: Parameter | list[Parameter]) -> Any:
        """What holds the learning rate of a Parameter, or a list of those for a list of Parameters."""
        if isinstance(param, list):
            return [self.get_lr_parameter(each) for each in param]
        for position, each in enumerate(self.parameters):
            if each is param:
                return self.learning_rate[position] if self.is_group_lr else self.learning_rate
        raise ValueError(f"{self.cls_name} does not update {param!r}")

    def decay_weight(self, gradients: Gradients) -> Gradients:
        """Add each weight, times its decay, to its gradient. A RowTensor decays only its own rows."""
        decays = self._decays()
        if not any([type(decay) is not float or decay for decay in decays]):
            return _as_tuple(self._checked(gradients))
        scaled = [decay * self.loss_scale for decay in decays]  # `scale_grad` divides it out again
        return tuple(map(decayed, self._checked(gradients), self.parameters, scaled))

    def gradients_centralization(self, gradients: Gradients) -> Gradients:
        """In the groups that ask for it, give each output's slice of a gradient a mean of zero."""
        if not any(self.grad_centralization_flags):
            return _as_tuple(self._checked(gradients))
        pairs = zip(self._checked(gradients), self.grad_centralization_flags)
        return tuple([_centered(gradient) if wanted else gradient for gradient, wanted in pairs])

    def scale_grad(self, gradients: Gradients) -> Gradients:
        """Undo the `loss_scale`."""
        return tuple(gradients if self.loss_scale == 1 else [each / self.loss_scale for each in gradients])

    def assignadd(self, variable: Parameter, value: Tensor | int) -> Tensor:
        """A subclass that takes schedules ends with `self.assignadd(self.global_step, 1)`."""
        return _add_to(variable, value)

    # What optimizers that were written for MindSpore expect of their base

    use_parallel = False  # it never updates only one device's share of the Parameters
    unique = True  # the repeated rows of a RowTensor are always summed first
    _target = "CPU"
    hyper_map, map_, map_reverse = HyperMap(), Map(), Map(reverse=True)

    @property
    def target(self) -> str:
        """Where MindSpore is to do the update. msnb does it on the CPU, whatever this says."""
        return self._target

    @target.setter
    def target(self, value: str) -> None:
        self._set_base_target(value)

    def _set_base_target(self, value: str) -> None:
        self._target = one_of("target", value, ("CPU", "GPU", "Ascend"))

    def flatten_gradients(self, gradients: Gradients) -> Gradients:
        """The gradients as they are, since msnb never joins the weights into one block."""
        return gradients

    def _grad_sparse_indices_deduplicate(self, gradients: Gradients) -> Gradients:
        return tuple(each.coalesce() if isinstance(each, RowTensor) else each for each in gradients)

    def _is_dynamic_lr_or_weight_decay(self) -> bool:
        return self.dynamic_lr or self.dynamic_weight_decay

    # What msnb's own optimizers share

    def _state_for_each(self, prefix: str, init: str | float = "zeros") -> ParameterTuple:
        return states_like(self.parameters, prefix, init)

    def _number_for_each(self, prefix: str, value: float) -> ParameterTuple:
        return ParameterTuple(state(prefix + each.name, value) for each in self.parameters)

    def _steps(self) -> Tensor:
        """How many steps have begun."""
        return OPS["reshape"](self.global_step)

    def _updates(self, gradients: Sequence[Any], decay: bool = True) -> Iterator[tuple[int, Any, Any]]:
        """Count a step, and give the position, the gradient and the learning rate of each Parameter."""
        rates = self._for_each(_read_once(invoke(self.get_lr)))
        gradients = _Checked(map(widened_gradient, self._checked(gradients)))
        gradients = self.decay_weight(gradients) if decay else gradients
        gradients = self.scale_grad(self.gradients_centralization(gradients))
        self.assignadd(self.global_step, 1)
        return zip(range(len(gradients)), gradients, rates)

    def _decays(self) -> list[Any]:
        """This step's weight decay for each Parameter, which is 0 for one that is spared."""
        decays = self._for_each(self.get_weight_decay())
        return [decay if applies else 0.0 for decay, applies in zip(decays, self.decay_flags)]

    def _for_each(self, setting: Any) -> tuple[Any, ...]:
        return setting if isinstance(setting, tuple) else (setting,) * len(self.parameters)

    def _now(self, setting: Any) -> Any:
        if not isinstance(setting, Cell):
            return setting
        step = Tensor(self.global_step[0])  # a copy, which the schedule may change
        return OPS["reshape"](Tensor(setting(step), np.float32))


def decayed(gradient: Any, parameter: Parameter, decay: Any) -> Any:
    if isinstance(decay, (int, float)) and not decay:
        return gradient
    if not isinstance(gradient, RowTensor):
        return gradient + decay * Tensor(parameter, gradient.dtype)
    rows = gradient.coalesce()
    return rows.with_values(rows.values + decay * lookup_rows(parameter, rows.indices))


@functools.partial(with_shortcuts, refs=1)
def _add_to(variable: Parameter, value: Tensor | int) -> Tensor:
    return OPS["Assign"](variable, variable + value)


def _as_tuple(gradients: Gradients) -> Gradients:
    return gradients if isinstance(gradients, tuple) else tuple(gradients)


def _read_once(rate: Any) -> Any:
    if isinstance(rate, tuple):
        return tuple(map(_read_once, rate))
    return rate.value() if isinstance(rate, Parameter) else rate


def _centered(gradient: Any) -> Any:
    if isinstance(gradient, RowTensor):
        return gradient.with_values(_centered(gradient.values))
    if gradient.ndim < 2:
        return gradient
    return gradient - gradient.mean(tuple(range(1, gradient.ndim)), True)


def _groups_by_parameter(groups: list[Any]) -> dict[Parameter, Mapping[str, Any]]:
    """In the order of the group `order_params`, if there is one."""
    found: dict[Parameter, Mapping[str, Any]] = {}
    order = None
    for group in groups:
        if not isinstance(group, Mapping):
            raise TypeError(f"among groups of Parameters, each must be a dict, not {type(group).__name__}")
        if unknown := [key for key in group if key not in _GROUP_KEYS]:
            raise KeyError(f"a group of Parameters has the key {unknown[0]!r}; the keys are {_GROUP_KEYS}")
        if "order_params" in group:
            if len(group) > 1:
                raise ValueError("`order_params` must be the only key of its group")
            order = ParameterTuple(group["order_params"])
            continue
        if not (members := ParameterTuple(group.get("params", ()))):
            raise ValueError("a group needs `params`, with one Parameter or more")
        for parameter in members:
            if parameter in found:
                raise ValueError(f"the Parameter `{parameter.name}` is given twice")
            found[parameter] = group
    if order is not None and sorted(map(id, order)) != sorted(map(id, found)):
        raise ValueError("`order_params` must list each Parameter of the other groups once")
    return found if order is None else {parameter: found[parameter] for parameter in order}


def _rate(name: str, rate: Any) -> Any:
    """A Cell for a rate that changes with the step. Otherwise a Parameter, which can be set at any time."""
    if isinstance(rate, Cell):
        return rate
    rate = rate.tolist() if isinstance(rate, Tensor | np.ndarray) else rate
    if isinstance(rate, Iterable) and not isinstance(rate, str):
        return ListedLR([number("learning_rate", each, 0) for each in rate])
    return state(name, number("learning_rate", rate, 0))


def _decay(decay: Any) -> Any:
    return decay if isinstance(decay, Cell) else number("weight_decay", decay, 0)


class _FixedLR(Cell):
    def __init__(self, learning_rate: Parameter) -> None:
        super().__init__(auto_prefix=False)
        self.learning_rate = learning_rate

    def construct(self, global_step: Tensor) -> Any:
        return self.learning_rate.value()


def _as_cell(rate: Any) -> Cell:
    return rate if isinstance(rate, Cell) else _FixedLR(rate)
