"""Making a shortcut: a call is recorded, and then what a tape would do on its way back over that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from autograd.numpy.numpy_boxes import ArrayBox

from msnb.core import dispatch, gradients, modes, recording, storage
from msnb.core.data import quiet, stored_part
from msnb.core.registry import OPS
from msnb.core.rules.traits import Trait
from msnb.core.shortcuts.formulas import Formula, formula, values_in
from msnb.core.tape import reverse
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value, tick
from msnb.ir.types import OBJECT, TensorType

if TYPE_CHECKING:
    from msnb.core.operands import Operand
    from msnb.core.parameter import Parameter
    from msnb.core.record import Op

MOST_NODES = 500

_ARRAY = np.ndarray
_RUNS_USERS_CODE = Trait.RUNS_PYTHON | Trait.USERS_GRADIENT


class NoShortcutError(Exception):
    """What the call does depends on more than its types, or must be seen by the modes."""


def _require(condition: object) -> None:
    if not condition:
        raise NoShortcutError


class _Recorder(recording.Recorder):
    def ref_of(self, parameter: Parameter) -> Value:
        _require(type(ref := self.value_of(parameter)) is Value)  # one of the operands
        return ref

    def known(self, operand: Operand) -> Any:
        raise NoShortcutError

    def literal(self, value: Value) -> Any:
        _require(isinstance(value, Const) or getattr(value.type, "shape", ()))  # eager code would look at it
        return super().literal(value)

    def value_of(self, operand: Operand) -> Value:
        """A shortcut holds its constants for good, so none may be large."""
        value = super().value_of(operand)
        _require(not isinstance(value, Const) or stored_part(value.data).size <= reverse.SMALL)
        return value

    def recorded(self, node: Node) -> None:
        op = OPS[node.op]
        _require(len(self.region.nodes) <= MOST_NODES)
        _require(op.is_ours and not op.traits & _RUNS_USERS_CODE)
        _require(Trait.WHOLE in op.traits or not (op.effect or op.sees_tape))
        _require(all(type(each.type) is TensorType and each.type.size is not None for each in node.outputs))


class Shortcut:
    """`forward(*data)` gives the data of the result, and that of the values that its gradient needs."""

    @modes.left_on_error
    def __init__(
        self, action: Callable[[list[Any]], Any], given: Sequence[Any], watched: Sequence[int]
    ) -> None:
        """`given` has a Value for each operand that is no constant. The `watched` ones are on a tape."""
        recorder = _Recorder()
        operands = [dispatch.wrap(each) if isinstance(each, Value) else each for each in given]
        with recording.using(recorder):
            result = _values_of(action(operands), operands)
        self.results = values_in(result)
        _require(len({*self.results, *given}) == len(self.results) + len({*given}))  # each is a new array
        _require(not any(isinstance(each, Const) for each in self.results))
        self.watched: list[Value] = [given[position] for position in watched]
        self._follow(recorder.region.nodes)
        self.kept: list[Value] = []
        self.ways_back: dict[tuple[int, ...], tuple[Formula, list[int]]] = {}
        if self.on_tape:
            self.kept = self._needed()
            self.backward, self.sources = self.way_back(self.on_tape)
        self.bytes = reverse.CALL_BYTES + sum(map(_bytes_of, self.kept))
        params = [each if isinstance(each, Value) else Value(OBJECT) for each in given]
        self.forward = formula(params, recorder.region.nodes, (result, tuple(self.kept)))

    def _follow(self, nodes: Sequence[Node]) -> None:
        """Find the nodes that a tape would note, each with the positions of its operands on the tape."""
        active = set(self.watched)
        self.noted: list[tuple[Node, list[int]]] = []
        for node in nodes:
            wanted = [position for position, value in enumerate(node.inputs) if value in active]
            if wanted and OPS[node.op].gradient is not None and not OPS[node.op].sees_tape:
                self.noted.append((node, wanted))
                active.update(node.outputs)
        self.on_tape = tuple(index for index, value in enumerate(self.results) if value in active)
        ends = [*self.watched, *(self.results[index] for index in self.on_tape)] if self.on_tape else []
        # The type of any other's gradient varies.
        _require(all(dtypes.is_float(_tensor_type(each).dtype) for each in ends))

    def go_back(self, given: Mapping[int, Any], operand_for: Callable[[Value], Any]) -> list[tuple[int, Any]]:
        """From the gradients of some results to the parts of those of the `watched`, by their place there.

        The parts stay apart, and in order, so that the tape adds them up just as it would have.
        """
        totals, parts = {self.results[index]: g for index, g in given.items()}, []
        for node, wanted in reversed(self.noted):
            op, gs = OPS[node.op], [totals.pop(value, None) for value in node.outputs]
            if all(g is None for g in gs):
                continue
            outs, operands = tuple(map(operand_for, node.outputs)), [*map(operand_for, node.inputs)]
            g, out = (gs, outs) if op.several else (gs[0], outs[0])
            for position, part in zip(wanted, reverse.by_rule(op, wanted, g, out, operands, node.attrs)):
                if part is None:
                    continue
                _require(not isinstance(part, storage.Patch))  # only the tape can apply it in place
                if (value := node.inputs[position]) in self.watched:
                    parts.append((self.watched.index(value), part))
                else:
                    totals[value] = gradients.add_gradients(totals[value], part) if value in totals else part
        return parts

    @modes.left_on_error
    def _recorded_back(
        self, reached: Collection[int]
    ) -> tuple[list[Value], list[Node], list[tuple[int, Value]]]:
        recorder, gs = _Recorder(), [self.results[index].fresh() for index in reached]
        with recording.using(recorder):
            found = self.go_back(dict(zip(reached, map(dispatch.wrap, gs))), dispatch.wrap)
            _require(all(type(part) is Tensor for _, part in found))
            return gs, recorder.region.nodes, [(source, recorder.value_of(part)) for source, part in found]

    def _needed(self) -> list[Value]:
        gs, nodes, parts = self._recorded_back(self.on_tape)
        made = {*gs, *(value for node in nodes for value in node.outputs)}
        used = dict.fromkeys([*(value for node in nodes for value in node.inputs), *(v for _, v in parts)])
        return [value for value in used if value not in made and not isinstance(value, Const)]

    def way_back(self, reached: tuple[int, ...]) -> tuple[Formula, list[int]]:
        """For when just these results have a gradient. Zeros for the others could make a NaN."""
        if reached not in self.ways_back:
            gs, nodes, parts = self._recorded_back(reached)
            backward = formula([*gs, *self.kept], nodes, tuple(part for _, part in parts))
            self.ways_back[reached] = backward, [source for source, _ in parts]
        return self.ways_back[reached]


def _values_of(result: Any, operands: Sequence[Any]) -> Any:
    """A result is a Tensor, None or a tuple of Tensors, of which none may be tied to another."""
    tensors = result if type(result) is tuple else () if result is None else (result,)
    _require(all(type(each) is Tensor and each._origin is None for each in tensors))
    bases = [*map(storage.base_of, tensors), *(each for each in operands if isinstance(each, Tensor))]
    _require(len({*map(id, bases)}) == len(bases))
    _require(not any(each._version for each in operands if isinstance(each, Tensor)))
    values = tuple(map(_Recorder().value_of, tensors))
    return values if type(result) is tuple else values[0] if values else None


def _tensor_type(value: Value) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


def _bytes_of(value: Value) -> int:
    return (value.type.size or 0) * value.type.dtype.itemsize if isinstance(value.type, TensorType) else 0


class ShortCall(reverse.Saving):
    """The one node on a tape for all that a shortcut did."""

    __slots__ = ("shortcut", "kept")

    def __init__(self, parents: Sequence[Any], shortcut: Shortcut, kept: tuple[Any, ...] | None) -> None:
        self.parents, self.order, self.shortcut, self.kept = parents, tick(), shortcut, kept

    def boxed(self, results: Sequence[Any], level: int) -> tuple[Any, ...]:
        """For a call that has several."""
        return tuple(
            ArrayBox(each, level, reverse.Part(self, index)) if index in self.shortcut.on_tape else each
            for index, each in enumerate(results)
        )

    def saved(self) -> Sequence[Any]:
        return self.kept or ()

    def primitives(self) -> Iterable[Op]:
        return (OPS[node.op] for node, _ in self.shortcut.noted)

    def forget(self) -> None:
        self.kept = None

    def send_back(self, totals: reverse.Totals) -> None:
        shortcut, kept, parents, g = self.shortcut, self.kept, self.parents, totals.pop(self)
        if kept is None:
            raise reverse.freed_error()
        if type(g) is _ARRAY:
            parts: Iterable[Any] = zip(shortcut.sources, quiet().run(shortcut.backward, g, *kept))
        elif type(g) is dict and all(type(each) is _ARRAY for each in g.values()):
            backward, sources = shortcut.way_back(tuple(g))
            parts = zip(sources, quiet().run(backward, *g.values(), *kept))
        else:
            parts = self._by_the_rules(g if type(g) is dict else {0: g}, dict(zip(shortcut.kept, kept)))
        for source, part in parts:
            totals.add(parents[source], part)

    def _by_the_rules(self, gs: Mapping[int, Any], kept: Mapping[Value, Any]) -> list[tuple[int, Any]]:
        """For a gradient that is a RowTensor, or is itself being differentiated."""

        def operand_for(value: Value) -> Any:
            data = value.data if isinstance(value, Const) else kept.get(value, value.type)
            return dispatch.wrap_data(data, value.type)

        return self.shortcut.go_back({index: reverse.as_operand(g) for index, g in gs.items()}, operand_for)
