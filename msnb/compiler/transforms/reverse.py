"""Reverse mode for one call: on autograd's tape in eager mode, and by reverse_graph.py when compiling.

Both take `run`, a function from a list of primals to a value, and `chosen`, which picks the part of that
value to differentiate. A primal is a Tensor, a RowTensor or a Parameter.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msnb.compiler.transforms.hooks import after_hooks
from msnb.core import modes, recording, storage, tape, trees
from msnb.core.broadcasting import broadcast_like, broadcasts_to, full
from msnb.core.gradients import shaped_like_gradient, zero_gradient
from msnb.core.interop.leaving import LostGradientError
from msnb.core.interop.proxies import handed_back, of_class
from msnb.core.operands import Opaque
from msnb.core.parameter import Parameter
from msnb.core.record import Op
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor, copy_of
from msnb.passes.autodiff import is_differentiable
from msnb.primitives.shapes import RESHAPE

Run = Callable[[list[Any]], Any]
Chosen = Callable[[Any], Any]

ONES: Any = object()
"""In place of the gradients of the chosen part: ones throughout."""


class Pullback(NamedTuple):
    pull: Callable[[Any], list[Any]]  # from gradients in the structure of `like`, to one for each primal
    like: Any  # the chosen part, with a tensor in place of each Python float that carries a gradient
    primitives: Callable[[], Iterable[Op]]  # those whose gradient rules it may use


class OnTape(functools.partial[Any]):
    """A function that goes back over a tape, which only eager code can do."""


def is_tensor(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, RowTensor))


def value_and_gradients(
    name: str, run: Run, primals: list[Any], chosen: Chosen, sens: Any = ONES
) -> tuple[Any, list[Any]]:
    if trace := recording.front_end():
        from msnb.compiler.transforms import reverse_graph

        return reverse_graph.value_and_gradients(trace, name, run, primals, chosen, sens)
    value, pullback = _on_tape(run, primals, chosen)
    return value, pullback.pull(sens)


def value_and_pullback(name: str, run: Run, primals: list[Any], chosen: Chosen) -> tuple[Any, Pullback]:
    if trace := recording.front_end():
        from msnb.compiler.transforms import reverse_graph

        return reverse_graph.value_and_pullback(trace, name, run, primals, chosen)
    return _on_tape(run, primals, chosen)


def as_gradient(gradient: Any, primal: Any) -> Any:
    gradient = zero_gradient(primal) if gradient is None else gradient
    if isinstance(primal, RowTensor):
        return RowTensor(primal.indices, gradient, primal.dense_shape)
    return after_hooks(gradient, primal)


def own_copy(leaf: Any) -> Any:
    """Each result becomes an object of its own, and a Parameter among them is read."""
    if isinstance(leaf, Tensor):
        return copy_of(leaf)
    return type(leaf)._of(leaf._contents()) if isinstance(leaf, RowTensor) else leaf


def own_results(value: Any, chosen: Chosen) -> Any:
    """What is differentiated is a Tensor. Elsewhere an array stays an array."""
    if type(value) is Tensor:
        return copy_of(value)
    differentiated = set(map(id, trees.leaves(chosen(value))))
    return trees.map_leaves(
        lambda leaf: own_copy(leaf) if id(leaf) in differentiated else of_class(leaf, own_copy(leaf)), value
    )


def run_on_twins(run: Run, primals: list[Any], twins: list[Any]) -> Any:
    """The function is given twins of its primals. What it writes to one reaches the caller's own tensor."""
    pairs = [
        (primal, twin, storage.snapshot(twin))
        for primal, twin in zip(primals, twins)
        if twin is not primal and isinstance(twin, Tensor)
    ]
    try:
        value = run(twins)
    except ValueError as error:
        # For `array[0] = tensor`, NumPy hides the reason behind a remark about sequences.
        if isinstance(error.__cause__, LostGradientError) and recording.current() is None:
            raise error.__cause__.with_traceback(error.__traceback__) from None
        raise
    for primal, twin, held in pairs:
        if storage.snapshot(twin) is not held:
            primal._become(twin)
    return value


@contextlib.contextmanager
def unshown() -> Iterator[None]:
    """The derivatives taken meanwhile are the insides of a rule, and no stages of the compilation."""
    stages = getattr(recording.front_end(), "side_stages", [])
    count = len(stages)
    yield
    del stages[count:]


def differentiated_in(part: Any) -> list[Any]:
    if type(part) is Tensor:
        return [part]
    if any(isinstance(leaf, Opaque) for leaf in trees.leaves(part)):
        raise TypeError(
            "the result comes from Python code that runs outside the graph, so it has no gradient"
        )
    return [leaf for leaf in trees.leaves(part) if is_tensor(leaf)]


def seeds_for(part: Any, sens: Any) -> list[Tensor]:
    """A gradient for each tensor in `part`, of its type."""
    if sens is ONES:
        return [
            full(like.shape, 1, like.dtype) for like in map(shaped_like_gradient, differentiated_in(part))
        ]
    if is_tensor(part):
        is_wrapped = isinstance(sens, tuple | list) and len(sens) == 1 and is_tensor(sens[0])
        return [_seed(shaped_like_gradient(part), shaped_like_gradient(sens[0] if is_wrapped else sens))]
    results, given = trees.children(part), trees.children(sens)
    if isinstance(part, dict) and isinstance(sens, dict) and part.keys() == sens.keys():
        given = [sens[key] for key in part]
    if len(results) == 1 and is_tensor(sens):
        given = [sens]
    if results and len(given) != len(results):
        raise ValueError(
            f"the function has {len(results)} results, but {len(given) or 1} gradients were given for them"
        )
    return [seed for pair in zip(results, given) for seed in seeds_for(*pair)]


def _seed(result: Tensor, sens: Any) -> Any:
    seed, type_ = Tensor(sens, result.dtype), result._tensor_type
    if seed._tensor_type.size == type_.size == 1 and seed.ndim != result.ndim:
        return RESHAPE(seed, *type_.shape)
    if not broadcasts_to(seed._tensor_type.shape, type_.shape):
        raise ValueError(f"a result is {type_}, but the gradient given for it is {seed._tensor_type}")
    # A size that is not known yet is checked by the gradient pass, where the result is at hand.
    return seed if type_.size is None else broadcast_like(seed, result)


@modes.left_on_error
def _on_tape(run: Run, primals: list[Any], chosen: Chosen) -> tuple[Any, Pullback]:
    recorded, roots, watched = tape.Tape(), [], []
    with recorded.opened():
        for primal in primals:
            twin: Any
            if isinstance(primal, Parameter):
                twin, root = primal, recorded.watch_parameter(primal)
            else:
                twin, root = recorded.watch(primal)
            watched.append(twin)
            roots.append(root if isinstance(primal, Parameter) or is_differentiable(primal._type) else None)
        value = run_on_twins(lambda twins: own_results(run(twins), chosen), primals, watched)
        part = chosen(value)
        ends = [
            recorded.node_of(leaf) if is_differentiable(leaf._type) else None
            for leaf in differentiated_in(part)
        ]
    for leaf in filter(is_tensor, trees.leaves(value)):
        tape.release(leaf)

    def pullback(sens: Any) -> list[Any]:
        if recording.current() is not None:
            raise TypeError("a function that `vjp` made in eager code cannot be called in compiled code")
        seeds = [(end, seed) for end, seed in zip(ends, seeds_for(part, sens)) if end is not None]
        found = tape.backpropagate(seeds)
        return [as_gradient(own_copy(found.get(root)), primal) for root, primal in zip(roots, primals)]

    return trees.map_leaves(handed_back, value), Pullback(pullback, part, recorded.primitives)
