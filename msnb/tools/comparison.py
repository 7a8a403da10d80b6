"""`msnb.compare`: runs two models or functions on the same inputs, and says where they first part."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from msnb.compiler.compilation import Compilation
from msnb.compiler.transforms.grad import is_variable
from msnb.core import trees
from msnb.core.data import Array, Rows
from msnb.core.operands import value_in
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.errors import CompileError
from msnb.ir.graph import Node
from msnb.ir.scope import Called
from msnb.ir.source import Span
from msnb.ir.types import shape_text
from msnb.tools.calls import Call
from msnb.tools.parting import Side, parameters_behind
from msnb.tools.replay import Replay
from msnb.tools.traces import Entry, Trace, dense, distance
from msnb.tools.wording import listed

TOLERANCES = {"bfloat16": 1e-1, "float16": 2e-2, "float32": 1e-4, "float64": 1e-9}
"""The share of an array's largest element that rounding may explain."""

NOISE = 0.01
"""A gradient that should be 0 is only rounding. So none counts as smaller than this share of the largest."""


@dataclass(frozen=True)
class Place:
    """Where one of the two computes the first array that the other does not."""

    node: Node
    layer: str  # the path of the innermost Cell, or ""
    source: Span | None  # None if no line of the user's led there
    text: str

    @property
    def line(self) -> int | None:
        return self.source.line if self.source else None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Comparison:
    what: str | None = None  # that differs: "values" or "gradients". None if nothing does
    differences: Sequence[str] = ()  # a sentence for each result, Parameter or gradient that does
    a: Place | None = None  # None if all that it computes on the way, the other computes too
    b: Place | None = None
    first: Place | None = None  # the earlier of those two
    cause: str = ""  # if a Parameter is to blame
    compared: str = "values"
    notices: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return self.what is None

    @property
    def layer(self) -> str | None:
        return self.first.layer if self.first else None

    @property
    def line(self) -> int | None:
        return self.first.line if self.first else None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            return "\n".join([f"The {self.compared} agree.", *self.notices])
        lead = "The values agree, but the gradients" if self.what == "gradients" else "The values"
        where = [f"in `{self.layer}`"] * bool(self.layer) + [f"at line {self.line}"] * bool(self.line)
        lines = [f"{lead} part {', '.join(where)}." if where else f"{lead} differ."]
        is_shared = self.a and self.b and (self.a.text, self.a.source) == (self.b.text, self.b.source)
        for name, place in [("both", self.a)] if is_shared else [("a", self.a), ("b", self.b)]:
            if place:
                lines += [f"In {name}: {place}", *([place.source.excerpt()] if place.source else [])]
        more = [f"{len(self.differences) - 3} more differ."] * (len(self.differences) > 3)
        return "\n".join([*lines, *filter(None, [self.cause]), *self.differences[:3], *more, *self.notices])


class _Pair(NamedTuple):
    """Something that both give, and the entries that it came from."""

    name: str
    a: Array
    b: Array
    ends: tuple[Entry | None, Entry | None]


class _Comparer:
    def __init__(self, calls: Sequence[Call], tolerance: float | None) -> None:
        self.calls, self.given, self.notices = calls, tolerance, list[str]()
        self.replays = [*map(Replay.of, calls)]

    def tolerance(self, a: Trace, b: Trace) -> float:
        """That of the narrowest float on the way: a result is no better than the float16 before it."""
        types = {entry.dtype for trace in (a, b) for entry in trace.entries}
        usual = (TOLERANCES[dtypes.real_of(each).name] for each in types if dtypes.is_inexact(each))
        return max(usual, default=0.0) if self.given is None else self.given

    def run(self) -> Comparison:
        a, b = map(Trace, self.replays)
        results = [_results_of(trace) for trace in (a, b)]
        if len(results[0]) != len(results[1]):
            return Comparison("values", [f"`a` gives {len(results[0])} results, and `b` {len(results[1])}."])
        names = ["The result"] if len(results[0]) == 1 else [f"Result {n}" for n in range(len(results[0]))]
        pairs = [*_paired(a, b, names, *results), *self.written(a, b)]
        if (found := self.parting("values", a, b, pairs)) is not None:
            return found
        self.note_hidden_difference(a, b)
        if self.replays[0].has_gradient or self.replays[1].has_gradient:
            return Comparison(notices=self.notices)
        try:
            return self.gradients(results[0])
        except CompileError as error:
            return Comparison(notices=[*self.notices, f"The gradients were not compared: {error.headline}."])

    def written(self, a: Trace, b: Trace) -> Iterator[_Pair]:
        for i, j in _same_parameters(a.replay, b.replay).items():
            if (i in a.written or j in b.written) and a.final(i).shape == b.final(j).shape:
                ends = a.written.get(i), b.written.get(j)
                yield _Pair(f"The new value of `{a.replay.refs[i].name}`", a.final(i), b.final(j), ends)

    def note_hidden_difference(self, a: Trace, b: Trace) -> None:
        side = Side(b, a, self.tolerance(a, b), False)
        if entry := next(filter(side.is_a_layer_that_differs, b.entries), None):
            layer = _place(b, entry).layer
            self.notices.append(f"The outputs of `{layer}` differ, though that does not show in the results.")

    def gradients(self, results: Sequence[Any]) -> Comparison:
        """Of the results, weighted at random: the plain sum of a softmax has no gradient to compare."""
        [call, _], (first, second) = self.calls, self.replays
        positions = tuple(
            n for n, each in enumerate(call.args) if any(map(_is_float_input, trees.leaves(each)))
        )
        pairs = _same_parameters(first, second)
        pairs = {
            i: j
            for i, j in pairs.items()
            if first.parameters[i].requires_grad and second.parameters[j].requires_grad
        }
        for name, replay, paired in ("a", first, pairs.keys()), ("b", second, pairs.values()):
            alone = [n for n, each in enumerate(replay.parameters) if each.requires_grad and n not in paired]
            if alone:
                some = listed([str(replay.refs[n].name) for n in alone])
                self.notices.append(
                    f"Only `{name}` trains a Parameter like {some}, so that gradient was not compared."
                )
        if not (positions or pairs) or not any(dtypes.is_inexact(_as_array(each).dtype) for each in results):
            return Comparison(notices=self.notices)
        traces, gradients = [], []
        for call, replay, chosen in zip(self.calls, self.replays, ([*pairs], [*pairs.values()])):
            weights = [replay.parameters[n] for n in chosen]
            sloped = call.differentiated(positions or None, weights, sens_param=True)
            again = Replay.of(Call(sloped.function, (*call.args, _random_like(replay, results)), call.kwargs))
            again.answers = replay.answers
            traces.append(Trace(again))
            gradients.append(_results_of(traces[-1])[len(results) :])
        inputs = [f"argument {n}" for n in positions for _ in trees.leaves(call.args[n])]
        names = [f"The gradient by {each}" for each in [*inputs, *(f"`{first.refs[i].name}`" for i in pairs)]]
        for at, (i, j) in enumerate(pairs.items(), len(inputs)):
            ours, theirs = first.arrays[i], second.arrays[j]
            if not np.array_equal(ours, theirs) and _is_transpose(ours, theirs):
                gradients[1][at] = _Transposed(gradients[1][at])
        a, b = traces
        found = self.parting("gradients", a, b, [*_paired(a, b, names, *gradients)])
        agreement = Comparison(compared="values and the gradients", notices=self.notices)
        return agreement if found is None else found

    def parting(self, what: str, a: Trace, b: Trace, pairs: Sequence[_Pair]) -> Comparison | None:
        tolerance = self.tolerance(a, b)
        floats = [pair.a for pair in pairs if what == "gradients" and dtypes.is_inexact(pair.a.dtype)]
        least = NOISE * max((distance(each, each)[1] for each in floats), default=0)
        differing = {text: pair for pair in pairs if (text := _difference(pair, tolerance, least))}
        if not differing:
            return None
        if a.is_full or b.is_full:
            notice = "The runs are too long to keep, so the place is not known. Try a smaller input."
            return Comparison(what, [*differing], notices=[*self.notices, notice])
        ends = [*zip(*(pair.ends for pair in differing.values()))]
        in_a, in_b = (
            Side(own, other, tolerance, what == "gradients").first_apart(each)
            for own, other, each in ((a, b, ends[0]), (b, a, ends[1]))
        )
        places = _place(a, in_a) if in_a else None, _place(b, in_b) if in_b else None
        cause = _cause(a, b, in_a, in_b) if in_a and in_b and what == "values" else ""
        first = places[0] if in_b is None or in_a and _is_sooner(a, in_a, b, in_b) else places[1]
        return Comparison(what, [*differing], *places, first, cause, notices=self.notices)


def _difference(pair: _Pair, tolerance: float, least_size: float) -> str:
    name, a, b, _ = pair
    if a.shape != b.shape:
        return f"{name} has shape {shape_text(a.shape)} in a, and {shape_text(b.shape)} in b."
    if not (dtypes.is_inexact(a.dtype) or dtypes.is_inexact(b.dtype)) or object in (a.dtype, b.dtype):
        return f"{name} differs in {np.sum(a != b):,} of {a.size:,} elements." if np.any(a != b) else ""
    gap, size = distance(a, b)
    if gap <= tolerance * max(size, least_size):
        return ""
    if math.isinf(gap):
        return f"{name} has a NaN or an infinity in one and not in the other."
    return f"{name} differs by up to {gap:.3g}, where the largest element is {size:.3g}."


class _Transposed(NamedTuple):
    data: Any


def _as_array(data: object) -> Array:
    if isinstance(data, _Transposed):
        return dense(data.data).T
    return (
        dense(data)
        if isinstance(data, np.ndarray | Rows | int | float | complex)
        else np.array([repr(data)], object)
    )


def _paired(a: Trace, b: Trace, names: Sequence[str], *data: Sequence[Any]) -> Iterator[_Pair]:
    for name, x, y in zip(names, *data, strict=True):
        ends = a.entry_of(x), b.entry_of(y.data if isinstance(y, _Transposed) else y)
        yield _Pair(name, _as_array(x), _as_array(y), ends)


def _results_of(trace: Trace) -> list[Any]:
    """The leaves of what the call returns, with the run's data in place of each Tensor."""
    replay = trace.replay
    data: dict[Any, Any] = dict(zip(replay.result_values, trace.results))
    leaves = trees.leaves(replay.outline())
    return [data[value_in(leaf)] if value_in(leaf) in data else _data_in(leaf) for leaf in leaves]


def _data_in(leaf: Any) -> Any:
    """Of a result that the graph does not compute."""
    return leaf.asnumpy() if isinstance(leaf, Tensor) else leaf


def _is_float_input(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | np.ndarray) and is_variable(leaf) and dtypes.is_inexact(leaf.dtype)


def _random_like(replay: Replay, results: Sequence[Any]) -> Any:
    random, data = np.random.default_rng(0), iter(results)

    def like(leaf: Any) -> Any:
        shape = _as_array(next(data)).shape
        if not isinstance(leaf, Tensor | np.ndarray):
            return None
        real = random.standard_normal(shape)
        parts = real + 1j * random.standard_normal(shape) if dtypes.is_complex(leaf.dtype) else real
        return Tensor(parts * dtypes.is_inexact(leaf.dtype), leaf.dtype)

    return trees.map_leaves(like, replay.outline())


def _is_transpose(a: Array, b: Array) -> bool:
    return a.ndim == 2 and np.array_equal(a, b.T)


def _same_parameters(a: Replay, b: Replay) -> dict[int, int]:
    """Positions in `a` to those in `b`: of Parameters that hold the same, if possible under the same name."""
    pairs, free = dict[int, int](), dict.fromkeys(range(len(b.arrays)))
    tests: list[Callable[[Array, Array], bool]] = [np.array_equal, _is_transpose]
    for by_name, is_same in itertools.product((True, False), tests):
        for i in (i for i in range(len(a.arrays)) if i not in pairs):
            named = (j for j in free if not by_name or a.refs[i].name == b.refs[j].name)
            like = (
                j
                for j in named
                if a.arrays[i].size == b.arrays[j].size and a.arrays[i].flat[:1] == b.arrays[j].flat[:1]
            )
            if (j := next((j for j in like if is_same(a.arrays[i], b.arrays[j])), None)) is not None:
                pairs[i] = j
                del free[j]
    for i in (i for i in range(len(a.arrays)) if i not in pairs):  # as after a cast, or a little training
        named = (
            j for j in free if (a.refs[i].name, a.arrays[i].shape) == (b.refs[j].name, b.arrays[j].shape)
        )
        if (j := next(named, None)) is not None:
            pairs[i] = j
            del free[j]
    return dict(sorted(pairs.items()))


def _place(trace: Trace, entry: Entry) -> Place:
    tree, node = trace.replay.tree, entry.node
    layer, forward = tree.cell_of(node), trace.nodes.get(node.forward)
    composite = node.scope.outermost(Called.COMPOSITE)
    text = f"`{composite.name if composite else (forward or node).op}`"
    text = f"the gradient of {text}" if node.forward is not None else text
    if layer:
        text += f" in {layer}"
    text += "".join(f", in {each}" for each in reversed(entry.loops))
    return Place(node, layer.path if layer else "", tree.line_of(node), text)


def _is_sooner(a: Trace, in_a: Entry, b: Trace, in_b: Entry) -> bool:
    """Whether `a` goes its own way before it comes to the layer in which `b` does."""

    def key(trace: Trace, node: Node) -> tuple[str | None, bool]:
        layer = trace.replay.tree.cell_of(node)
        return layer.inner_path if layer else None, node.forward is None

    theirs = key(b, in_b.node)
    start = next((entry.index for entry in a.entries if key(a, entry.node) == theirs), None)
    return start is not None and in_a.index < start


def _cause(a: Trace, b: Trace, in_a: Entry, in_b: Entry) -> str:
    for i, j in zip(parameters_behind(in_a), parameters_behind(in_b)):
        x, y, name = a.replay.arrays[i], b.replay.arrays[j], f"The Parameter `{b.replay.refs[j].name}` of b"
        other = (
            "that of a"
            if a.replay.refs[i].name == b.replay.refs[j].name
            else f"`{a.replay.refs[i].name}` of a"
        )
        if np.array_equal(x, y, equal_nan=True):
            continue
        if _is_transpose(x, y):
            return f"{name} is the transpose of {other}."
        if x.shape == y.shape:
            return f"{name} differs from {other}, by up to {distance(x, y)[0]:.3g}."
        if x.size == y.size and np.array_equal(x.ravel(), y.ravel()):
            return f"{name} is {other}, reshaped from {shape_text(x.shape)} to {shape_text(y.shape)}."
    return ""


def compare(a: Any, b: Any, /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> Comparison:
    """Run `a(*args, **kwargs)` and `b(*args, **kwargs)`, and find where their values or gradients first part.

    Two arrays are equal if they differ by no more than `tolerance` times their largest element. By default
    that follows the narrowest float that either uses: 1e-4 for float32. No Parameter is changed.
    """
    if isinstance(a, Compilation) or isinstance(b, Compilation):
        raise TypeError("`compare` runs two functions or Cells. `msnb.diff` compares Compilations")
    if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
        raise ValueError(f"`tolerance` must be a number from 0 up, not {tolerance!r}")
    return _Comparer([Call.of(each, *args, **kwargs) for each in (a, b)], tolerance).run()
