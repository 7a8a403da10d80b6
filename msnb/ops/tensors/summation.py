"""`einsum`, as transposes, sums and matrix products, taken from left to right."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Sequence

from msnb.core import promotion
from msnb.core.tensor import TensorLike
from msnb.ops.arguments import known_shape, require_same_shape
from msnb.ops.declaring import operation
from msnb.ops.tensors.arrays import transpose
from msnb.ops.tensors.diagonals import diagonal
from msnb.ops.tensors.reductions import reduce
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE

_Labels = list[str]  # one for each axis: a letter, or a number for an axis under the `...`


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Labels], _Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in [*terms, right]):
        raise ValueError(f"each term of the equation {equation!r} must be letters, with at most one `...`")
    if len(terms) != len(operands):
        raise ValueError(f"the equation {equation!r} has {len(terms)} terms for {len(operands)} tensors")

    def labels(term: str, hidden: int) -> _Labels:
        before, dots, after = term.partition("...")
        return [*before, *(map(str, range(hidden, 0, -1)) if dots else ()), *after]

    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands)]
    inputs = [labels(term, count) for term, count in zip(terms, hidden)]
    for term, found, x in zip(terms, inputs, operands):
        if len(found) != x.ndim:
            raise ValueError(f"the term {term!r} does not have one letter for each axis of {x._tensor_type}")
    if not arrow:
        right = "..." + "".join(
            sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        )
    output = labels(right, max(hidden))
    if len(set(output)) != len(output) or not set(output) <= set(itertools.chain(*inputs)):
        raise ValueError(f"each letter in the result of {equation!r} must come from an input, and only once")
    return inputs, output


def _reduced(x: Tensor, labels: _Labels, needed: set[str]) -> tuple[Tensor, _Labels]:
    """Take the diagonal where a label repeats, and sum over the labels that are not needed."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        require_same_shape(f"each axis `{repeated[0]}`", (known_shape(x)[second],), (known_shape(x)[first],))
        x = diagonal(x, 0, first, second)
        labels = [label for axis, label in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    summed = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduce("sum", x, summed) if summed else x, [label for label in labels if label in needed]


def _product(a: Tensor, of_a: _Labels, b: Tensor, of_b: _Labels, needed: set[str]) -> tuple[Tensor, _Labels]:
    """One matrix product. The shared labels that are still needed are its batch."""
    for label in set(of_a) & set(of_b):
        sizes = {known_shape(a)[of_a.index(label)], known_shape(b)[of_b.index(label)]} - {None}
        if len(sizes - {1}) > 1:
            raise ValueError(f"the axis `{label if label.isalpha() else '...'}` has different sizes: {sizes}")
    # A summed axis of size 1 broadcasts, so each side can be summed over it alone.
    summed = [label for label in of_a if label in of_b and label not in needed]
    summed = [n for n in summed if 1 not in (known_shape(a)[of_a.index(n)], known_shape(b)[of_b.index(n)])]
    (a, of_a), (b, of_b) = _reduced(a, of_a, {*needed, *summed}), _reduced(b, of_b, {*needed, *summed})
    batch = [label for label in of_a if label in of_b and label in needed]
    rows, columns = [n for n in of_a if n not in of_b], [n for n in of_b if n not in of_a]

    def as_matrices(x: Tensor, labels: _Labels, down: _Labels, across: _Labels) -> Tensor:
        size = dict(zip(labels, x.shape))
        moved = transpose(x, [labels.index(label) for label in batch + down + across])
        return RESHAPE(
            moved, *map(size.get, batch), *(math.prod(size[n] for n in group) for group in (down, across))
        )

    product = as_matrices(a, of_a, rows, summed) @ as_matrices(b, of_b, summed, columns)
    sizes_of = dict(zip(of_a + of_b, a.shape + b.shape))
    return RESHAPE(product, *product.shape[:-2], *map(sizes_of.get, rows + columns)), batch + rows + columns


@operation("einsum_ext", mint="einsum", numpy="einsum")
def einsum(equation: str, *operands: TensorLike) -> Tensor:
    """Products and sums of tensors, in the index notation of an equation such as "ij,jk->ik"."""
    if not isinstance(equation, str):
        raise TypeError(f"the equation of einsum must be a string, not {type(equation).__name__}")
    given = operands[0] if len(operands) == 1 and isinstance(operands[0], tuple | list) else operands
    return promotion.in_float32(functools.partial(_einsum, equation), *promotion.common(*map(Tensor, given)))


def _einsum(equation: str, *tensors: Tensor) -> Tensor:
    inputs, output = _parse(equation, tensors)
    x, labels = _reduced(tensors[0], inputs[0], set(output).union(*inputs[1:]))
    for index in range(1, len(tensors)):
        needed = set(output).union(*inputs[index + 1 :])
        x, labels = _product(x, labels, *_reduced(tensors[index], inputs[index], {*needed, *labels}), needed)
    return transpose(x, [labels.index(label) for label in output])
