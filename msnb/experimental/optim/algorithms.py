"""The optimizers. Each names its settings and the state of a weight, and hands both to its update."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msnb.experimental.optim.optimizer import Group, Optimizer
from msnb.nn.arguments import flag, number, two_numbers
from msnb.nn.optim import updates
from msnb.nn.optim.optimizer import Gradients, Params, decayed, state, states_like
from msnb.nn.optim.sgd import rprop_bounds, rprop_factors
from msnb.ops.optimizers.part import widened_gradient
from msnb.primitives import Parameter, ParameterTuple, Tensor


def _betas(name: str, value: Any) -> tuple[float, float]:
    if 1 in (betas := two_numbers(name, value, most=1)):
        raise ValueError(f"`{name}` must be below 1, not {value}")
    return betas


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "betas": _betas, "etas": rprop_factors, "step_sizes": rprop_bounds,
    "rho": functools.partial(number, least=0, most=1),
    **dict.fromkeys(("amsgrad", "centered", "maximize", "nesterov"), flag),
}  # fmt: skip
"""Any other setting is a number that is not negative."""


class _Turn(NamedTuple):
    """What one weight's update is made from."""

    weight: Parameter
    state: Mapping[str, Parameter]
    gradient: updates.Gradient
    rate: Tensor
    step: Any

    def refs(self, *names: str | None) -> list[Parameter | None]:
        """The weight, and its state by these names."""
        if missing := [name for name in names if name is not None and name not in self.state]:
            raise ValueError(f"a group's settings now need `{missing[0]}`, which it was not made with")
        return [self.weight, *(None if name is None else self.state[name] for name in names)]


class _BuiltIn(Optimizer):
    _counter: str | None = "step_t"  # MindSpore's name for the count of steps, if it needs one
    _decays_gradient = True
    _scalars: Mapping[str, float] = {}  # the state that is one number for a whole weight

    def __init__(self, params: Params, **defaults: object) -> None:
        super().__init__(params, defaults)
        if self._counter:
            setattr(self, self._counter, state(self._counter, 0, "int32"))

    def _states(self, group: Group) -> dict[str, float]:
        """The state that has a number for each element of a weight, with what it starts at."""
        raise NotImplementedError

    def _update(self, turn: _Turn, group: Group) -> None:
        raise NotImplementedError

    def _prepare(self, group: Group) -> None:
        for name in (name for name in self.defaults if name != "lr"):
            group[name] = _CHECKS.get(name, functools.partial(number, least=0))(name, group[name])
        if group.get("grad_centralization"):
            raise ValueError(f"{self.cls_name} has no `grad_centralization`. The optimizers of `nn` do")
        weights = ParameterTuple(group["params"])
        made = {name: [*states_like(weights, name, first)] for name, first in self._states(group).items()}
        made |= {
            name: [state(f"{name}.{w.name}", first) for w in weights] for name, first in self._scalars.items()
        }
        for name, states in made.items():
            setattr(self, name, ParameterTuple([*getattr(self, name, ()), *states]))
            for weight, each in zip(weights, states):
                self.state[weight][name] = each

    def construct(self, gradients: Gradients) -> bool:
        waiting, step = iter(self._checked(gradients)), None
        if self._counter:
            counter = getattr(self, self._counter)
            counter.set_data(step := counter + 1)
        for group in self.param_groups:
            rate = Tensor(group["lr"], "float32")
            for weight, given in zip(group["params"], waiting):
                gradient = widened_gradient(given * -1 if group.get("maximize") else given)
                gradient = (
                    decayed(gradient, weight, group["weight_decay"]) if self._decays_gradient else gradient
                )
                self._update(_Turn(weight, self.state.get(weight, {}), gradient, rate, step), group)
        return True


class SGD(_BuiltIn):
    """`p -= lr * gradient`. With `momentum`, a decaying sum of the gradients takes their place."""

    _counter = None

    def __init__(
        self, params: Params, lr: float | Tensor, momentum: float = 0, dampening: float = 0,
        weight_decay: float = 0.0, nesterov: bool = False, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay,
            nesterov=nesterov, maximize=maximize,
        )  # fmt: skip

    def _states(self, group: Group) -> dict[str, float]:
        if group["nesterov"] and (group["dampening"] or not group["momentum"]):
            raise ValueError("`nesterov` needs a `momentum` above 0 and a `dampening` of 0")
        return {"accum": 0, "stat": 1} if group["dampening"] else {"accum": 0}

    def _update(self, turn: _Turn, group: Group) -> None:
        if not group["momentum"]:
            updates.SGD_UPDATE(turn.weight, turn.gradient, turn.rate)
            return
        updates.MOMENTUM_UPDATE(
            *turn.refs("accum", "stat" if group["dampening"] else None), turn.gradient, turn.rate,
            group["momentum"], nesterov=group["nesterov"], dampening=group["dampening"],
        )  # fmt: skip


class ASGD(_BuiltIn):
    """SGD with a decaying rate, which also keeps in `ax` the average of the weights from step `t0` on."""

    _scalars = {"eta": 0, "mu": 1}

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-2, lambd: float = 1e-4, alpha: float = 0.75,
        t0: float = 1e6, weight_decay: float = 0.0, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay, maximize=maximize
        )

    def _states(self, group: Group) -> dict[str, float]:
        return {"ax": 0}

    def _update(self, turn: _Turn, group: Group) -> None:
        settings = {name: group[name] for name in ("lambd", "alpha", "t0")}
        updates.ASGD_UPDATE(*turn.refs("ax", "eta", "mu"), turn.gradient, turn.rate, turn.step, **settings)


class Rprop(_BuiltIn):
    """Steps by the gradient's sign. A weight's step grows while that stays, and else shrinks."""

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-2, etas: Sequence[float] = (0.5, 1.2),
        step_sizes: Sequence[float] = (1e-6, 50), *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize)

    def _states(self, group: Group) -> dict[str, float]:
        return {"prev": 0, "step_size": 0}

    def _update(self, turn: _Turn, group: Group) -> None:
        operands = *turn.refs("prev", "step_size"), turn.gradient, turn.rate, turn.step
        updates.RPROP_UPDATE(*operands, factors=group["etas"], bounds=group["step_sizes"])


class Adagrad(_BuiltIn):
    """Divides the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-2, lr_decay: float = 0.0, weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0, eps: float = 1e-10, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, lr_decay=lr_decay, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, eps=eps, maximize=maximize,
        )  # fmt: skip

    def _states(self, group: Group) -> dict[str, float]:
        return {"accum": group["initial_accumulator_value"]}

    def _update(self, turn: _Turn, group: Group) -> None:
        rate = turn.rate / (1 + (turn.step - 1) * group["lr_decay"]) if group["lr_decay"] else turn.rate
        updates.ADAGRAD_V2_UPDATE(*turn.refs("accum"), turn.gradient, rate, eps=group["eps"])


class Adadelta(_BuiltIn):
    """Scales the gradient by the running size of the past steps, over that of the past gradients."""

    _counter = None

    def __init__(
        self, params: Params, lr: float | Tensor = 1.0, rho: float = 0.9, eps: float = 1e-6,
        weight_decay: float = 0.0, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)

    def _states(self, group: Group) -> dict[str, float]:
        return {"accum": 0, "accum_update": 0}

    def _update(self, turn: _Turn, group: Group) -> None:
        refs = turn.refs("accum", "accum_update")
        updates.ADADELTA_UPDATE(*refs, turn.gradient, turn.rate, rho=group["rho"], eps=group["eps"])


class RMSprop(_BuiltIn):
    """Divides the gradient by the root of its running mean square or, if `centered`, of its variance."""

    _counter = None

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-2, alpha: float = 0.99, eps: float = 1e-8,
        weight_decay: float = 0.0, momentum: float = 0.0, centered: bool = False, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum,
            centered=centered, maximize=maximize,
        )  # fmt: skip

    def _states(self, group: Group) -> dict[str, float]:
        return {"mean_grad": 0, "mean_square": 0, "moment": 0}

    def _update(self, turn: _Turn, group: Group) -> None:
        optional = "mean_grad" if group["centered"] else None, "moment" if group["momentum"] else None
        updates.RMSPROP_V2_UPDATE(
            *turn.refs("mean_square", *optional), turn.gradient, turn.rate,
            decay=group["alpha"], momentum=group["momentum"], eps=group["eps"],
        )  # fmt: skip


def _of_moments(group: Group) -> dict[str, float]:
    return {"beta1": group["betas"][0], "beta2": group["betas"][1], "eps": group["eps"]}


class _WithMoments(_BuiltIn):
    def _states(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0.0, "exp_avg_sq": 0.0} | ({"max_exp_avg_sq": 0} if group.get("amsgrad") else {})


class _Adam(_WithMoments):
    _counter = "state_step"

    def _update(self, turn: _Turn, group: Group) -> None:
        refs = turn.refs("exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None)
        decay = 0.0 if self._decays_gradient else group["weight_decay"]
        updates.ADAM_V2_UPDATE(*refs, turn.gradient, turn.rate, turn.step, **_of_moments(group), decay=decay)


class Adam(_Adam):
    """Steps by the running mean of the gradient, over the root of the running mean of its square."""

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-3, betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0.0, amsgrad: bool = False, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize
        )


class AdamW(_Adam):
    """Adam whose weight decay bypasses the moments."""

    _decays_gradient = False

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-3, betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 1e-2, amsgrad: bool = False, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize
        )


class RAdam(_WithMoments):
    """Adam that needs no warm-up: it is plain momentum until its second moment can be trusted."""

    def __init__(
        self, params: Params, lr: float | Tensor = 1e-3, betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _update(self, turn: _Turn, group: Group) -> None:
        refs = turn.refs("exp_avg", "exp_avg_sq")
        updates.RADAM_UPDATE(*refs, turn.gradient, turn.rate, turn.step, **_of_moments(group))


class NAdam(_WithMoments):
    """Adam with Nesterov's momentum, which grows with the step."""

    _scalars = {"mu_product": 1}

    def __init__(
        self, params: Params, lr: float | Tensor = 2e-3, betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0.0, momentum_decay: float = 4e-3,
    ) -> None:  # fmt: skip
        super().__init__(
            params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, momentum_decay=momentum_decay
        )

    def _update(self, turn: _Turn, group: Group) -> None:
        operands = *turn.refs("exp_avg", "exp_avg_sq", "mu_product"), turn.gradient, turn.rate, turn.step
        updates.NADAM_UPDATE(*operands, **_of_moments(group), momentum_decay=group["momentum_decay"])


class Adamax(_BuiltIn):
    """Adam that divides by a decaying maximum of the gradient's size."""

    def __init__(
        self, params: Params, lr: float | Tensor = 2e-3, betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0.0, *, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, maximize=maximize)

    def _states(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_inf": 0}

    def _update(self, turn: _Turn, group: Group) -> None:
        operands = *turn.refs("exp_avg", "exp_inf"), turn.gradient, turn.rate, turn.step
        updates.ADAMAX_UPDATE(*operands, **_of_moments(group), keeps_eps=True)
