"""Optimizer: Parameters in groups, each of which is a dict with its own settings."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from msnb.nn.arguments import number
from msnb.nn.optim.optimizer import Gradients, Params, Stepping, decayed, state
from msnb.ops.composite import HyperMap, Map
from msnb.primitives import Parameter, ParameterTuple, Tensor

Group = dict[str, Any]


class Optimizer(Stepping):
    """Subclass this, and define `construct(self, gradients)`: one gradient for each of `self.parameters`.

    `params` is a list of Parameters, or of groups such as `{"params": [...], "lr": 0.1}`. Each of
    `param_groups` has the `defaults` that it was not given, and its "lr" is a Parameter. The gradients of
    group i start at `group_start_id[i]`.
    """

    hyper_map, map_ = HyperMap(), Map()

    def __init__(self, params: Params, defaults: Mapping[str, object]) -> None:
        super().__init__(auto_prefix=False)
        if isinstance(params, Tensor):
            raise TypeError(f"{self.cls_name} takes a list of Parameters or of groups, not one Tensor")
        given: list[Any] = list(params)
        if not given:
            raise ValueError(f"{self.cls_name} was given no Parameters to update")
        self.defaults, self.parameters, self.group_start_id = dict(defaults), ParameterTuple([]), [0]
        self.param_groups: list[Group] = []
        self.state: defaultdict[Parameter, Group] = defaultdict(dict)
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    @property
    def lrs(self) -> list[Parameter]:
        """The learning rate of each group."""
        for position, group in enumerate(self.param_groups):
            if not isinstance(group["lr"], Parameter):
                raise TypeError(
                    f'`param_groups[{position}]["lr"]` was replaced by a {type(group["lr"]).__name__}. '
                    'To change a rate, write it: `ops.assign(group["lr"], rate)`'
                )
        return [group["lr"] for group in self.param_groups]

    def add_param_group(self, param_group: Mapping[str, object]) -> None:
        """Update more Parameters from now on, with settings of their own. Their gradients come last."""
        if not isinstance(param_group, Mapping):
            raise TypeError(f"a group of Parameters must be a dict, not {type(param_group).__name__}")
        group: Group = {"weight_decay": 0.0} | self.defaults | dict(param_group)
        members = group.get("params", ())
        if isinstance(members, set):
            raise TypeError(
                "a group's `params` must be in an order, as their gradients are, and a set has none"
            )
        group["params"] = list(ParameterTuple([members] if isinstance(members, Parameter) else members))
        if len(set(map(id, everyone := [*self.parameters, *group["params"]]))) < len(everyone):
            raise ValueError("a Parameter is given twice, in one group or in two")
        rate = group.get("lr", 0.0)
        rate = number("lr", rate.item() if isinstance(rate, Tensor) else rate, 0)
        group["lr"] = state(f"learning_rate_group_{len(self.param_groups)}", rate)
        self._prepare(group)
        self.parameters = ParameterTuple(everyone)
        self.param_groups.append(group)
        self.group_start_id.append(len(everyone))

    def _prepare(self, group: Group) -> None:
        """Check a new group, and make what its Parameters need."""

    def _decay_weight(
        self, weight_decay: float, params: Iterable[Parameter], gradients: Gradients
    ) -> Gradients:
        """For subclasses: each gradient, plus its weight times the decay."""
        return tuple(decayed(g, p, weight_decay) for p, g in zip(params, gradients))

    def extend_repr(self) -> str:
        def settings(group: Group) -> str:
            shown = group | {"params": len(group["params"]), "lr": f"{float(group['lr']):g}"}
            return ", ".join(f"{name}={value}" for name, value in shown.items())

        return "; ".join(map(settings, self.param_groups))
