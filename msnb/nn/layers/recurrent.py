"""Recurrent layers. A step's state is a tuple: (h,), or (h, c) in an LSTM."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from msnb import ops
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.shortcuts import with_shortcuts
from msnb.frontend.syntax.loops import ALWAYS_UNROLLED
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, has_shape, number, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import new_parameter, or_uniform
from msnb.nn.layers.basic import linear
from msnb.ops.network.recurrent import gates, lstm_step
from msnb.primitives import OPS, Parameter, Tensor

_LONG = 64  # steps

State = tuple[Tensor, ...]
Step = Callable[[Tensor, Tensor, State], State]
"""From the input's and the hidden state's shares of the gates, and the state, to the next state."""


def _tanh_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return (ops.tanh(from_input + from_hidden),)


def _relu_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return (ops.relu(from_input + from_hidden),)


def _gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    return (_gated(from_input, from_hidden, state[0]),)


@with_shortcuts
def _gated(from_input: Tensor, from_hidden: Tensor, hidden: Tensor) -> Tensor:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = gates(from_input, 3), gates(from_hidden, 3)
    reset, keep = ops.sigmoid(x_reset + h_reset), ops.sigmoid(x_keep + h_keep)
    new = ops.tanh(x_new + reset * h_new)
    return new + keep * (hidden - new)


@branches_on_tensors
def _steps(
    step: Step, weight: Tensor, bias: Tensor | None, from_inputs: Tensor, is_real: Tensor | None, state: State
) -> tuple[Tensor, State]:
    """Every step's `h`, and the last state. Where `is_real` is False, the state stands still."""
    outputs = ops.zeros((from_inputs.shape[0], *state[0].shape), state[0].dtype)
    for time in range(from_inputs.shape[0]):
        new = step(from_inputs[time], linear(state[0], weight, bias), state)
        state = new if is_real is None else _where(is_real[time], new, state)
        outputs[time] = state[0]
    return outputs, state


@branches_on_tensors
def _steps_in_blocks(
    step: Step, weight: Tensor, bias: Tensor | None, from_inputs: Tensor, is_real: Tensor | None, state: State
) -> tuple[Tensor, State]:
    """The same, for a long sequence. Each write to `outputs` copies all of it, so write a block at a time."""
    length, size = from_inputs.shape[0], _block_size(from_inputs)
    outputs = ops.zeros((length, *state[0].shape), state[0].dtype)
    for start in range(0, length, size):
        block = slice(start, start + size)
        mask = None if is_real is None else is_real[block]
        outputs[block], state = _steps(step, weight, bias, from_inputs[block], mask, state)
    return outputs, state


def _block_size(sequence: Tensor) -> int:
    """The square root of the length is the cheapest, but the compiler would unroll a loop over few blocks."""
    length = sequence._tensor_type.shape[0]
    return _LONG if length is None else min(math.isqrt(length), length // (ALWAYS_UNROLLED + 1))


def _where(condition: Tensor, new: State, old: State) -> State:
    return tuple(ops.where(condition, *pair) for pair in zip(new, old))


class _Recurrent(Cell):
    """What a single step and a whole layer share."""

    _gate_count = 1
    _state_count = 1

    def __init__(self, input_size: int, hidden_size: int, has_bias: bool, step: Step) -> None:
        super().__init__()
        self.input_size, self.hidden_size = count("input_size", input_size), count("hidden_size", hidden_size)
        self.has_bias, self._step = flag("has_bias", has_bias), step

    def _add_weights(self, input_sizes: dict[str, int], dtype: dtypes.DType) -> None:
        """Four Parameters for each suffix of their names, in MindSpore's order."""
        rows, init = self._gate_count * self.hidden_size, or_uniform(None, self.hidden_size)
        for kind in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")[: 4 if self.has_bias else 2]:
            for suffix, inputs in input_sizes.items():
                columns = {"weight_ih": (inputs,), "weight_hh": (self.hidden_size,)}.get(kind, ())
                setattr(self, kind + suffix, new_parameter(kind + suffix, init, (rows, *columns), dtype))

    def _weights(self, side: str) -> tuple[Parameter, Parameter | None]:
        return getattr(self, f"weight_{side}"), getattr(self, f"bias_{side}", None)

    def _as_state(self, hx: Any, shape: tuple[Any, ...]) -> State:
        state = tuple(hx) if isinstance(hx, tuple | list) else (hx,)
        if len(state) != self._state_count:
            wanted = "a tuple (h, c)" if self._state_count == 2 else "one Tensor"
            raise TypeError(f"the state `hx` of {self.cls_name} must be {wanted}")
        for part in state:
            if not has_shape(part, shape):
                raise ValueError(
                    f"the state `hx` of {self.cls_name} must have shape {shape}, not {part.shape}"
                )
        return state

    def _as_given(self, state: State) -> Any:
        return state if self._state_count == 2 else state[0]

    def extend_repr(self) -> str:
        return self._settings("input_size hidden_size")


def _plain_step(nonlinearity: str) -> Step:
    return _tanh_step if one_of("nonlinearity", nonlinearity, ("tanh", "relu")) == "tanh" else _relu_step


class _OneStep(_Recurrent):
    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool, step: Step, dtype: dtypes.DType
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, step)
        self._add_weights({"": input_size}, dtype)

    def construct(self, x: Tensor, hx: Tensor | Sequence[Tensor]) -> Tensor | State:
        check_input(self, x, ranks=(2,), size=self.input_size)
        state = self._as_state(hx, (x.shape[0], self.hidden_size))
        shares = linear(x, *self._weights("ih")), linear(state[0], *self._weights("hh"))
        return self._as_given(self._step(*shares, state))


class RNNCell(_OneStep):
    """One step: `cell(x, h)` gives the next `h`."""

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, nonlinearity: str = "tanh",
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(input_size, hidden_size, has_bias, _plain_step(nonlinearity), dtype)


class GRUCell(_OneStep):
    """One step: `cell(x, h)` gives the next `h`."""

    _gate_count = 3

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: dtypes.DType = dtypes.float32
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, _gru_step, dtype)


class LSTMCell(_OneStep):
    """One step: `cell(x, (h, c))` gives the next `(h, c)`."""

    _gate_count, _state_count = 4, 2

    def __init__(
        self, input_size: int, hidden_size: int, has_bias: bool = True, dtype: dtypes.DType = dtypes.float32
    ) -> None:
        super().__init__(input_size, hidden_size, has_bias, lstm_step, dtype)


class _Layers(_Recurrent):
    """`layer(x, hx=None, seq_length=None)` gives the last layer's `h` at every step, and the last states.

    `x` is (time, batch, input_size), or has the batch first.
    A state is (layers * directions, batch, hidden_size).
    """

    _default_step: ClassVar[Any]

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, has_bias: bool = True,
        batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False,
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(input_size, hidden_size, has_bias, type(self)._default_step)
        self.num_layers, self.dropout = count("num_layers", num_layers), number("dropout", dropout, 0, 1)
        self.batch_first = flag("batch_first", batch_first)
        self.bidirectional = flag("bidirectional", bidirectional)
        self._directions = ("", "_reverse")[: 1 + bidirectional]
        sizes = [input_size] + [hidden_size * len(self._directions)] * (num_layers - 1)
        self._add_weights(
            {f"_l{i}{way}": size for i, size in enumerate(sizes) for way in self._directions}, dtype
        )

    def construct(
        self, x: Tensor, hx: Tensor | Sequence[Tensor] | None = None, seq_length: Tensor | None = None
    ) -> tuple[Tensor, Tensor | State]:
        """The last layer's `h` at every step, and the last states. `seq_length` has each sample's steps."""
        check_input(self, x, ranks=(3,), size=self.input_size)
        x = ops.transpose(x, (1, 0, 2)) if self.batch_first else x
        shape = (self.num_layers * len(self._directions), x.shape[1], self.hidden_size)
        first = (ops.zeros(shape, x.dtype),) * self._state_count if hx is None else self._as_state(hx, shape)
        is_real = None if seq_length is None else self._real_steps(x, seq_length)
        lasts: list[State] = []
        for layer in range(self.num_layers):
            x = ops.dropout(x, self.dropout) if layer and self.training and self.dropout else x
            outputs = []
            for way in self._directions:
                output, last = self._run(f"_l{layer}{way}", x, [part[len(lasts)] for part in first], is_real)
                outputs.append(output)
                lasts.append(last)
            x = ops.concat(outputs, 2) if self.bidirectional else outputs[0]
        x = ops.transpose(x, (1, 0, 2)) if self.batch_first else x
        return x, self._as_given(tuple(ops.stack(parts) for parts in zip(*lasts)))

    def _real_steps(self, x: Tensor, seq_length: Tensor) -> Tensor:
        """A mask of shape (time, batch, 1)."""
        check_input(self, seq_length, ranks=(1,), size=x._tensor_type.shape[1])
        return OPS["iota"](x.shape[0])[:, None, None] < seq_length[:, None]

    def _run(
        self, suffix: str, x: Tensor, state: list[Tensor], is_real: Tensor | None
    ) -> tuple[Tensor, State]:
        """The input's share of the gates needs no state, so one product gives it for all steps."""
        from_inputs = linear(x, *self._weights(f"ih{suffix}"))
        weight, bias = (None if each is None else Tensor(each) for each in self._weights(f"hh{suffix}"))
        first = tuple(Tensor(part, from_inputs.dtype) for part in state)
        is_backward, length = suffix.endswith("reverse"), x._tensor_type.shape[0]

        def in_order(sequence: Any) -> Any:
            return sequence[::-1] if is_backward and sequence is not None else sequence

        run = _steps_in_blocks if length is None or length > _LONG else _steps
        outputs, last = invoke(run, self._step, weight, bias, in_order(from_inputs), in_order(is_real), first)
        return in_order(outputs) if is_real is None else ops.where(is_real, in_order(outputs), 0), last


class RNN(_Layers):
    """Elman's network. Its arguments are those of GRU, and `nonlinearity`: "tanh" or "relu"."""

    _default_step = _tanh_step

    def __init__(self, *args: Any, nonlinearity: str = "tanh", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._step = _plain_step(nonlinearity)


class GRU(_Layers):
    """Gated recurrent units. `gru(x, h)` gives the output at every step, and the last `h`."""

    _gate_count, _default_step = 3, _gru_step


class LSTM(_Layers):
    """Its state is a pair `(h, c)`."""

    _gate_count, _state_count, _default_step = 4, 2, lstm_step


__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]
