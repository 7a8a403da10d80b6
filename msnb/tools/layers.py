"""`%layers`: a model's layers, with what each one costs and what flows through it."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msnb.compiler.compilation import Compilation
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.display import display
from msnb.ir.errors import CompileError
from msnb.ir.graph import Node, Value
from msnb.tools.activity import Activity, Units
from msnb.tools.calls import Call
from msnb.tools.health import findings_in
from msnb.tools.layer_rows import COLUMNS, Layer
from msnb.tools.layer_tree import LayerCall, LayerTree
from msnb.tools.memory import Memory, measure_memory
from msnb.tools.profiler import time_nodes
from msnb.tools.replay import Replay
from msnb.tools.wording import count_text, size_text, table

_HOW_TO_GIVE_A_LOSS = "For gradients, give a call whose result is a loss, or a training step."


class _Totals:
    """Some number of each node, added up for each layer with all that is inside it."""

    def __init__(self, tree: LayerTree, by_node: Mapping[Node, Any]) -> None:
        self.forward, self.backward = Counter[str](), Counter[str]()  # by path. "" is the whole call
        for node, amount in by_node.items():
            layer, side = tree.around(node.scope), self.forward if node.forward is None else self.backward
            for path in ["", *(each.path for each in (layer.chain if layer else ()))]:
                side[path] += amount


class Layers(Sequence[Layer]):
    """The rows, in the order of their calls. `layers["fc1"]` finds one by the end of its path."""

    def __init__(self, replay: Replay, training: Replay | None, notices: Sequence[str]) -> None:
        """`training` is the call with its gradient, which may be `replay` itself."""
        self.compilation, self.tree, self.notices = replay.compilation, replay.tree, list(notices)
        self.has_gradient = replay.has_gradient
        costs, self._activity, tree = time_nodes(replay), Activity(replay), replay.tree
        self.memory: Memory = measure_memory(replay)
        with_gradient = self.memory if training in (None, replay) else measure_memory(training)
        self._saved = _Totals((training or replay).tree, with_gradient.saved_by).backward
        self._seconds = _Totals(tree, {cost.node: cost.seconds for cost in costs.values()})
        self._flops = _Totals(tree, self._activity.products)
        self._others = _Totals(tree, self._activity.other_flops)
        self._parameters = dict(zip(replay.refs, replay.parameters))
        self._of_model = {ref for each in tree.layers if not each.is_optimizer for ref in each.refs()}
        self.rows = [*map(self._row, tree.layers)]
        self.findings = findings_in(self.rows)
        self.parameters, self.untrainable = self._sizes(replay.refs)
        self.flops, self.backward_flops = self._flops.forward[""], self._flops.backward[""]
        self.saved_bytes = self._saved[""]

    def _sizes(self, refs: Sequence[Value]) -> tuple[int, int]:
        """The elements of those that are trainable, and of the others."""
        parameters = [self._parameters[ref] for ref in refs if ref in self._parameters]
        trainable = sum(each.size for each in parameters if each.requires_grad)
        return trainable, sum(each.size for each in parameters) - trainable

    def _row(self, layer: LayerCall) -> Layer:
        activity, path, refs = self._activity, layer.path, layer.refs()
        if layer.is_optimizer:  # the weights that it writes are other layers'
            refs = [ref for ref in refs if ref not in self._of_model and ref not in activity.whole_gradients]
        norms = [activity.whole_gradients[ref].norm for ref in refs if ref in activity.whole_gradients]
        units, (parameters, untrainable) = activity.units.get(layer, Units()), self._sizes(refs)
        return Layer(
            path=path,
            name=layer.name,
            class_name=layer.call.class_name,
            depth=len(layer.chain) - 1,
            is_leaf=not layer.children,
            shapes=tuple(shape for _, shape in sorted(activity.shapes[layer].items())),
            parameters=parameters,
            untrainable=untrainable,
            flops=self._flops.forward[path],
            other_flops=self._others.forward[path],
            backward_flops=self._flops.backward[path],
            seconds=self._seconds.forward[path],
            backward_seconds=self._seconds.backward[path],
            saved_bytes=self._saved[path],
            output=activity.outputs.get(layer),
            gradient=activity.gradients.get(layer),
            weight_gradient=math.hypot(*norms) if norms and parameters else None,
            dead=units.dead,
            saturated=units.saturated,
            examples=units.examples,
            call=layer.call,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.rows[key]
        found = [row for row in self.rows if f".{row.path}".endswith(f".{key}")]
        nearest = [row for row in found if row.depth == min(each.depth for each in found)]
        if len(nearest) != 1:
            paths = ", ".join(row.path for row in (nearest or self.rows)[:6])
            raise KeyError(
                f"{len(nearest) or 'no'} layers have a path that ends in {key!r}. Some paths are {paths}"
            )
        return nearest[0]

    def to_dicts(self) -> list[dict[str, Any]]:
        """The rows as plain values, for `json` or `pandas.DataFrame`."""
        shown = (each.name for each in dataclasses.fields(Layer) if each.repr)
        names = [name for name in shown if name not in ("output", "gradient")]
        names += ["mean", "std", "gradient_norm"]
        return [{name: getattr(row, name) for name in names} for row in self.rows]

    @property
    def summary(self) -> str:
        parts = [f"{self.parameters:,} trainable Parameters"]
        parts += [f"{self.untrainable:,} others"] * bool(self.untrainable)
        parts += [f"{count_text(self.flops)} FLOPs forward"]
        parts += [f"{size_text(self.saved_bytes)} saved for the backward pass"] * bool(self.saved_bytes)
        return f"{', '.join(parts)}. Memory peaks at {size_text(self.memory.peak)}."

    @property
    def sentences(self) -> list[str]:
        """The findings; or that there are none, if gradients were looked at."""
        if not self.rows:
            return ["It has no layers: it calls no Cell, and no function of yours."]
        is_healthy = not self.findings and any(row.gradient for row in self.rows)
        healthy = "The gradient neither vanishes nor explodes, and no layer is mostly dead or saturated."
        return [healthy] if is_healthy else [*map(str, self.findings)]

    def __repr__(self) -> str:
        cells = [["layer", "class", "output", *(column.heading for column in COLUMNS)]]
        for row in self.rows:
            numbers = (column.text(row) for column in COLUMNS)
            cells.append(["  " * row.depth + row.name, row.class_name, row.shapes_text, *numbers])
        lines = table(cells, "<<<" + ">" * len(COLUMNS))
        return "\n".join([*lines, self.summary, *self.sentences, *self.notices])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display().mimebundle(self)


def _is_loss(result: object) -> bool:
    return (
        isinstance(result, Tensor)
        and dtypes.is_inexact(result.dtype)
        and result._tensor_type.shape in ((), (1,))
    )


def layers(function: Any, /, *args: Any, **kwargs: Any) -> Layers:
    """The layers of the call `function(*args, **kwargs)`, which runs on copies of its Parameters.

    If the result is a loss, or a tuple that starts with one, the rows have its gradients too. So they do if
    the call takes a gradient itself, as a training step does.
    """
    call = Call.of(function, *args, **kwargs)
    replay = Replay.of(call)
    if replay.has_gradient:
        return Layers(replay, replay, [])
    if isinstance(call.function, Compilation):
        return Layers(replay, None, ["For gradients and saved bytes, give the cell `--grad`."])
    result = replay.outline()
    has_aux = isinstance(result, tuple | list) and len(result) > 1 and _is_loss(result[0])
    try:
        training = Replay.of(call.training_gradient(has_aux))
    except (CompileError, ValueError) as error:
        return Layers(replay, None, [f"It has no backward pass: {getattr(error, 'headline', error)}."])
    if has_aux or _is_loss(result):
        return Layers(training, training, [])
    training.answers = replay.answers
    return Layers(replay, training, [_HOW_TO_GIVE_A_LOSS])
