"""RNN, GRU and LSTM. Each is a loop over time, which a graph keeps as one loop."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Tensors
from msnb.exchange.reading.sizes import Numbers
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import UnsupportedError, quoted
from msnb.ops.network.recurrent import gates
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE

Activation = Callable[[Tensor], Tensor]
Step = Callable[[Tensor, Tensors], Tensors]
"""From one time's share of the gates, and the state, to the next state."""

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (ops.tanh, ()),
    "sigmoid": (ops.sigmoid, ()),
    "softsign": (ops.softsign, ()),
    "softplus": (lambda x: OPS["logaddexp"](x, 0), ()),
    "leakyrelu": (lambda alpha, x: ops.leaky_relu(x, alpha), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: WHERE(x > alpha, x, 0), (1.0,)),
    "elu": (lambda alpha, x: ops.elu(x, alpha), (1.0,)),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda alpha, beta, x: alpha * ops.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda alpha, beta, x: ops.clamp(alpha * x + beta, 0, 1), (0.2, 0.5)),
}
"""Each with the defaults of the `alpha` and the `beta` that it takes."""


def _activations(names: Sequence[str], alphas: Numbers, betas: Numbers) -> Iterator[Activation]:
    waiting = iter(alphas), iter(betas)
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"msnb has no activation `{quoted(name)}`")
        function, defaults = _ACTIVATIONS[name.lower()]
        yield functools.partial(function, *map(next, waiting, defaults))


@dataclass
class _Direction:
    """The weights and the settings of one direction."""

    weight: Tensor  # for the state
    bias: Tensor | None  # likewise
    functions: Sequence[Activation]
    clip: float | None

    def from_state(self, hidden: Tensor, rows: slice = slice(None)) -> Tensor:
        return ops.dense(hidden, self.weight[rows], None if self.bias is None else self.bias[rows])

    def gate(self, which: int, x: Tensor) -> Tensor:
        return self.functions[which](x if self.clip is None else ops.clamp(x, -self.clip, self.clip))


@branches_on_tensors
def _through_time(step: Step, shares: Tensor, lengths: Tensor | None, state: Tensors, outputs: Tensor) -> Any:
    for time in range(shares.shape[0]):
        new = step(shares[time], state)
        if lengths is None:
            outputs[time], state = new[0], new
        else:
            is_on = lengths[:, None] > time
            outputs[time] = WHERE(is_on, new[0], 0)
            state = tuple([WHERE(is_on, now, before) for now, before in zip(new, state)])
    return outputs, state


def _backwards(x: Tensor, lengths: Tensor | None) -> Tensor:
    return x[::-1] if lengths is None else ops.reverse_sequence(x, lengths, 0, 1)


def _layer(
    make_step: Callable[[_Direction, int], Step], usual: tuple[str, ...], x: Tensor, w: Tensor, r: Tensor,
    b: Tensor | None, lengths: Tensor | None, initial: Sequence[Tensor | None], *, direction: str = "forward",
    layout: int = 0, clip: float | None = None, activations: Sequence[str] = (),
    activation_alpha: Numbers = (), activation_beta: Numbers = (), hidden_size: int = 0,
    output_sequence: int = 0,
) -> Tensors:  # fmt: skip
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    functions = [*_activations(activations or usual * len(ways), activation_alpha, activation_beta)]
    x, found = x.swapaxes(0, 1) if layout else x, []
    blank = full((x.shape[1], r.shape[2]), 0, x.dtype)
    for at, is_backwards in enumerate(ways):
        biases = (None, None) if b is None else gates(b[at], 2)
        step = make_step(_Direction(r[at], biases[1], functions[at * len(usual) :], clip), at)
        state = tuple(
            Tensor(blank if each is None else each[:, at] if layout else each[at]) for each in initial
        )
        shares = ops.dense(_backwards(x, lengths) if is_backwards else x, w[at], biases[0])
        outputs = full((x.shape[0], *blank.shape), 0, shares.dtype)
        outputs, state = invoke(_through_time, step, shares, lengths, state, outputs)
        found.append((_backwards(outputs, lengths) if is_backwards else outputs, *state))
    y, *last = zip(*found)
    outputs = ops.stack(y, 1)
    return outputs.moveaxis(2, 0) if layout else outputs, *(ops.stack(each, layout) for each in last)


@lowers("RNN")
def _rnn(
    x: Tensor, w: Tensor, r: Tensor, b: Tensor | None = None, lengths: Tensor | None = None,
    hidden: Tensor | None = None, **settings: Any,
) -> Tensors:  # fmt: skip
    def make_step(way: _Direction, at: int) -> Step:
        return lambda share, state: (way.gate(0, share + way.from_state(state[0])),)

    return _layer(make_step, ("tanh",), x, w, r, b, lengths, [hidden], **settings)


@lowers("GRU")
def _gru(
    x: Tensor, w: Tensor, r: Tensor, b: Tensor | None = None, lengths: Tensor | None = None,
    hidden: Tensor | None = None, *, linear_before_reset: int = 0, **settings: Any,
) -> Tensors:  # fmt: skip
    def make_step(way: _Direction, at: int) -> Step:
        def step(share: Tensor, state: Tensors) -> Tensors:
            [old], edge = state, 2 * r.shape[2]
            keep, reset = gates(way.gate(0, share[:, :edge] + way.from_state(old, slice(edge))), 2)
            recalled = way.from_state(old if linear_before_reset else reset * old, slice(edge, None))
            new = way.gate(1, share[:, edge:] + (reset * recalled if linear_before_reset else recalled))
            return ((1 - keep) * new + keep * old,)

        return step

    return _layer(make_step, ("sigmoid", "tanh"), x, w, r, b, lengths, [hidden], **settings)


@lowers("LSTM")
def _lstm(
    x: Tensor, w: Tensor, r: Tensor, b: Tensor | None = None, lengths: Tensor | None = None,
    hidden: Tensor | None = None, memory: Tensor | None = None, peepholes: Tensor | None = None, *,
    input_forget: int = 0, **settings: Any,
) -> Tensors:  # fmt: skip
    def make_step(way: _Direction, at: int) -> Step:
        def gate(x: Tensor, which: int, seen: Tensor) -> Tensor:
            return way.gate(0, x if peepholes is None else x + gates(peepholes[at], 3)[which] * seen)

        def step(share: Tensor, state: Tensors) -> Tensors:
            write, show, keep, new = gates(share + way.from_state(state[0]), 4)
            write = gate(write, 0, state[1])
            kept = (1 - write if input_forget else gate(keep, 2, state[1])) * state[1]
            memory = kept + write * way.gate(1, new)
            return gate(show, 1, memory) * way.functions[2](memory), memory

        return step

    return _layer(make_step, ("sigmoid", "tanh", "tanh"), x, w, r, b, lengths, [hidden, memory], **settings)
