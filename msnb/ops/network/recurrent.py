"""The step of an LSTM, and the operator that takes all of an LSTM's weights as one tensor."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math

from msnb.core.broadcasting import full
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import TensorLike, Tensors
from msnb.ops.arguments import as_float, choice, known_shape, require_rank, require_same_shape
from msnb.ops.declaring import operator_class
from msnb.ops.network import noise
from msnb.ops.network.activations import sigmoid
from msnb.ops.tensors.analytic import tanh
from msnb.ops.tensors.arrays import concat, stack
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE


def gates(joined: Tensor, parts: int) -> list[Tensor]:
    size = joined.shape[-1] // parts
    return [joined[..., part * size : (part + 1) * size] for part in range(parts)]


def lstm_step(from_input: Tensor, from_hidden: Tensor, state: Tensors) -> Tensors:
    return _next_state(from_input, from_hidden, state[1])


@with_shortcuts
def _next_state(from_input: Tensor, from_hidden: Tensor, memory: Tensor) -> Tensors:
    write, keep, new, show = gates(from_input + from_hidden, 4)
    memory = sigmoid(keep) * memory + sigmoid(write) * tanh(new)
    return sigmoid(show) * tanh(memory), memory


@branches_on_tensors
def _through_time(from_inputs: Tensor, weight: Tensor, state: Tensors, outputs: Tensor) -> Tensors:
    for time in range(from_inputs.shape[0]):
        state = lstm_step(from_inputs[time], state[0] @ weight.T, state)
        outputs[time] = state[0]
    return outputs, *state


def _cut_into(flat: TensorLike, shapes: list[tuple[int, ...]]) -> list[Tensor]:
    w, ends = as_float(flat).ravel(), [0, *itertools.accumulate(map(math.prod, shapes))]
    require_same_shape("for these settings, `w` laid flat", known_shape(w), (ends[-1],))
    return [RESHAPE(w[start:end], *shape) for start, end, shape in zip(ends, ends[1:], shapes)]


@operator_class()
def LSTM(
    input: TensorLike, h: TensorLike, c: TensorLike, w: TensorLike, *, input_size: int, hidden_size: int,
    num_layers: int, has_bias: bool, bidirectional: bool, dropout: float, proj_size: int = 0,
) -> Tensors:  # fmt: skip
    """Over [time, batch, input_size]. Gives the outputs, the last `h` and `c`, and two unused zeros.

    `w` has the input's and the state's weights for each layer and direction, and then their biases likewise.
    """
    choice("proj_size", proj_size, 0)
    x, ways, rows = as_float(require_rank("LSTM", input, 3)), 1 + bidirectional, 4 * hidden_size
    hidden, memory, count = as_float(h), as_float(c), num_layers * ways
    for name, state in ("`h`", hidden), ("`c`", memory):
        require_same_shape(name, known_shape(state), (count, known_shape(x)[1], hidden_size))
    widths = [input_size if at < ways else ways * hidden_size for at in range(count)]
    shapes: list[tuple[int, ...]] = [(rows, size) for width in widths for size in (width, hidden_size)]
    parts, finals = _cut_into(w, shapes + [(2, rows)] * (count * has_bias)), []
    for layer in range(num_layers):
        x, outputs = noise.dropout(x, dropout) if layer else x, []
        for at in range(layer * ways, (layer + 1) * ways):
            order = slice(None, None, -1 if at % ways else 1)
            from_inputs = x[order] @ parts[2 * at].T + (parts[2 * count + at].sum(0) if has_bias else 0)
            blank = full((*x.shape[:2], hidden_size), 0, from_inputs.dtype)
            output, *last = invoke(
                _through_time, from_inputs, parts[2 * at + 1], (hidden[at], memory[at]), blank
            )
            outputs.append(output[order])
            finals.append(last)
        x = concat(outputs, 2)
    return x, *(stack(each) for each in zip(*finals)), full((1, 1), 0, x.dtype), full((1, 1), 0, x.dtype)
