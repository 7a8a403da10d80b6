"""Runs a segment's nodes on JAX's tracers, which makes one XLA program of them.

That program is pure. Whatever else the nodes do is a `State`, which branches and loops carry as variables.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from msnb.backends.lowering import Form
from msnb.backends.nodes import extends_chain, writes, written_refs
from msnb.backends.xla import algebra, images, stacks
from msnb.backends.xla.lowerings.elementwise import casts_a_number, number_as
from msnb.backends.xla.lowerings.indexing import with_rows
from msnb.backends.xla.lowerings.support import BY_THE_TRANSLATOR, GIVES_UP
from msnb.backends.xla.lowerings.table import LOWERINGS, Checked, Traced, form_of, widened
from msnb.core.data import stored_part
from msnb.core.record import Trait
from msnb.ir.graph import Const, Node, Region, Value, without_tokens
from msnb.ir.types import STACK, RowType

NODE_SCOPE = "node_"
"""Followed by its uid, this is in the name of each of XLA's operations that a node becomes."""


class Status(enum.IntEnum):
    """The first number of a call's report. The others are the most entries that each pile has held."""

    DONE = 0
    GAVE_UP = 1
    OUT_OF_FUEL = 2  # and upwards, by the number of the loop


class State(NamedTuple):
    status: Traced
    fuel: Traced  # how many more passes all loops may make
    depths: list[Traced]
    parameters: list[Traced]  # those that the segment writes


class Translator:
    def __init__(
        self, layouts: stacks.Layouts, given: Mapping[Value, Traced], fuel: Traced, loops: Sequence[Node]
    ) -> None:
        """`given` has the inputs, the arrays of the Parameters, and the stored parts of large constants."""
        self.layouts, self.loops = layouts, loops
        self.values, self.images = dict(given), dict[Value, Traced]()
        self.written = {ref: index for index, ref in enumerate(written_refs(layouts.nodes))}
        self.steady: dict[Value, Traced] = {}
        self.may_fail = False
        self.status, self.fuel = jnp.zeros((), np.int64), fuel
        self.depths = [self.status] * len(layouts.piles)
        self.parameters = [given[ref] for ref in self.written]

    @property
    def state(self) -> State:
        return State(self.status, self.fuel, list(self.depths), list(self.parameters))

    @state.setter
    def state(self, state: State) -> None:
        self.status, self.fuel = state.status, state.fuel
        self.depths, self.parameters = list(state.depths), list(state.parameters)

    def run(self) -> None:
        for node in self.layouts.nodes:
            for each in self.layouts.hoisted.get(node, ()):
                self.node(each)
                self.steady[each.outputs[0]] = self.values[each.outputs[0]]
            self.node(node)

    def report(self) -> Traced:
        return jnp.stack([self.status, *self.depths])

    def whole_or_nothing(self, ref: Value) -> Traced:
        """What a call that overwrites a Parameter leaves in it: if it gives up, the old value."""
        old, new, is_done = self.values[ref], self.parameters[self.written[ref]], self.status == Status.DONE
        if not self.may_fail:
            return new
        writers = [node for node in self.layouts.nodes if ref in written_refs([node])]
        if not all(writes(node, Trait.ROWS) for node in writers):
            return jnp.where(is_done, new, old)
        for node in writers:  # choosing between two tables would cost what all their rows do
            indices, rows = map(self.get, node.operands[1:])
            old = with_rows(old, jnp.where(is_done, indices.astype(np.int64), len(old)), rows).result
        return old

    # Values

    def get(self, value: Value, like: Value | None = None) -> Any:
        """A constant stack, which is empty, takes the layout of `like`."""
        if not isinstance(value, Const):
            return self.parameters[self.written[value]] if value in self.written else self.values[value]
        if value.type == STACK:
            return self.layouts.empty(like)
        return jnp.broadcast_to(self.stored(value), form_of(value.type).shape)

    def stored(self, constant: Const) -> Traced:
        """Without the repeats of one that was broadcast."""
        if constant in self.values:
            return self.values[constant]
        return jnp.asarray(stored_part(np.asarray(constant.data, form_of(constant.type).dtype)))

    def operands(self, node: Node) -> list[Any]:
        return [
            jnp.broadcast_to(algebra.hidden(self.stored(each)), form_of(each.type).shape)
            if isinstance(each, Const) and algebra.hides(node, each)
            else self.get(each)
            for each in node.operands
        ]

    def handed(self, values: Sequence[Value], to: Sequence[Value]) -> list[Any]:
        return [*map(self.get, without_tokens(values), without_tokens(to))]

    def bind(self, values: Sequence[Value], data: Sequence[Any]) -> None:
        self.values.update(zip(without_tokens(values), data, strict=True))

    def stop_if(self, condition: Traced, status: int = Status.GAVE_UP) -> None:
        """The first reason stays. What is computed after it means nothing, and no loop goes on."""
        self.may_fail = True
        self.status = jnp.where((self.status == Status.DONE) & jnp.any(condition), int(status), self.status)

    def unchecked(self, result: Any) -> Any:
        if isinstance(result, Checked):
            self.stop_if(result.is_wrong)
            return result.result
        return result

    # Primitives

    def node(self, node: Node) -> None:
        with jax.named_scope(f"{NODE_SCOPE}{node.uid}"):
            if node.op == GIVES_UP:
                self.stop_if(True)
            elif node.op in BY_THE_TRANSLATOR:
                getattr(self, f"on_{node.op.lower()}")(node)
            elif turn := images.turn_for(node, self.images):
                self.on_images(node, turn)
            elif not extends_chain(node):
                out, operands = form_of(node.outputs[0].type), self.operands(node)
                self.bind(node.outputs, self.lowered(node, out, operands, node.attrs))

    def lowered(self, node: Node, out: Form, operands: list[Any], attrs: Mapping[str, Any]) -> list[Any]:
        lowering = LOWERINGS[node.op]
        function: Callable[..., Any] = number_as if casts_a_number(node) else lowering.function
        operands = operands if lowering.takes_halves else jax.tree.map(widened, operands)
        result = algebra.set_apart(node, self.unchecked(function(out, *operands, **attrs)))
        return [*map(_conformed, result if len(node.outputs) > 1 else [result], node.outputs)]

    def on_images(self, node: Node, turn: images.Turn) -> None:
        [result], operands = node.outputs, self.operands(node)
        for position, value in enumerate(node.inputs[: turn.operands]):
            is_at_hand = value in self.images
            operands[position] = (
                self.images[value] if is_at_hand else images.with_channels_last(operands[position])
            )
        out = form_of(result.type)
        [data] = self.lowered(
            node, images.turned_form(node) if turn.gives_image else out, operands, turn.attrs
        )
        self.values[result] = data.transpose(images.FIRST).reshape(out.shape) if turn.gives_image else data
        if turn.gives_image and len(out.shape) == 4:
            self.images[result] = data

    def on_depend(self, node: Node) -> None:
        self.bind(node.outputs, self.handed(node.inputs, node.outputs))

    def on_custom_grad(self, node: Node) -> None:
        self.bind(node.outputs, self.handed(node.inputs[node.attrs["inputs"] :], node.outputs))

    # Parameters

    def on_load(self, node: Node) -> None:
        self.bind(node.outputs, [self.get(node.inputs[0])])

    def on_assign(self, node: Node) -> None:
        ref, value = node.operands
        self.parameters[self.written[ref]] = self.values[node.outputs[0]] = self.get(value)

    def on_assignrows(self, node: Node) -> None:
        table = self.unchecked(with_rows(*map(self.get, node.operands)))
        self.parameters[self.written[node.inputs[0]]] = table

    # Stacks

    def on_push(self, node: Node) -> None:
        pile, [result] = self.layouts.pile_of(node), node.outputs
        items = [self.get(item, pile.inner.get(position)) for position, item in enumerate(node.inputs[1:])]
        self.values[result] = stack = stacks.pushed(self.get(node.inputs[0], result), pile, items)
        self.depths[pile.number] = jnp.maximum(self.depths[pile.number], stack[pile.number][0])

    def on_pop(self, node: Node) -> None:
        pile = self.layouts.pile_of(node)
        rest, items = stacks.popped(self.get(node.inputs[0], node.outputs[0]), pile)
        for position, value in sorted(pile.steady.items()):
            items.insert(position, self.steady[value])
        self.stop_if(rest[pile.number][0] < 0)
        self.bind(node.outputs, [rest, *items])

    def on_has_items(self, node: Node) -> None:
        counts = (count for count, _ in self.get(node.inputs[0]).values())
        self.bind(node.outputs, [sum(counts, jnp.zeros((), np.int64)) > 0])

    # Branches and loops

    def region(self, region: Region, variables: Sequence[Any], results: Sequence[Value]) -> list[Any]:
        """Gives what its exit hands on to the results, after any condition."""
        self.bind(region.params, variables)
        for node in region.nodes:
            self.node(node)
        return self.handed(region.handed_on(len(results)), results)

    def condition(self, value: Value) -> Traced:
        return self.get(value).reshape(()).astype(bool)

    def on_if(self, node: Node) -> None:
        before = self.state

        def arm(region: Region) -> Callable[[], Any]:
            def run() -> Any:
                self.state = before
                return self.region(region, (), node.outputs), self.state

            return run

        results, self.state = lax.cond(self.condition(node.inputs[0]), *map(arm, node.regions))
        self.bind(node.outputs, results)

    def on_loop(self, node: Node) -> None:
        """XLA's own test only answers yes or no. Ours hands variables on, so it runs after each pass."""
        test, body = node.regions

        def tested(variables: Sequence[Any]) -> Any:
            variables = self.region(test, variables, node.outputs)
            goes_on = self.condition(node.conditions[0])
            self.stop_if(goes_on & (self.fuel <= 0), Status.OUT_OF_FUEL + self.loops.index(node))
            return goes_on & (self.status == Status.DONE), variables, self.state

        def one_pass(carried: Any) -> Any:
            _, variables, self.state = carried
            self.fuel -= 1
            return tested(self.region(body, variables, node.outputs))

        first = tested(self.handed(node.inputs, node.outputs))
        _, results, self.state = lax.while_loop(lambda carried: carried[0], one_pass, first)
        self.bind(node.outputs, results)


def _conformed(data: Any, value: Value) -> Any:
    """In exactly the dtype of the value. For a 16-bit float, this is where it is rounded."""
    return (
        data if isinstance(value.type, RowType) else lax.convert_element_type(data, form_of(value.type).dtype)
    )
