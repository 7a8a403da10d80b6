"""The primitives of lists, against Python's dicts and NumPy."""

import random
import re

import numpy as np
import pytest

import msnb as ms
from msnb.ir import CompileError
from msnb.primitives.containers.lists import ADD_LISTS, DROP, GET, HAS, JOIN, PUT, SPLIT, items_of, tree_of


def test_a_change_leaves_every_earlier_list_as_it_was():
    draw, versions = random.Random(0), [(None, {})]
    positions = [-1, 0, 1, 31, 32, 1023, 1024, 32767, 32768, 10**7]
    for item in map(np.float64, range(400)):
        (tree, model), (other, more), at = *draw.choices(versions[-20:], k=2), draw.choice(positions)
        total = {key: model.get(key, 0) + more.get(key, 0) for key in model | more}
        changes = [
            (PUT.kernel(tree, at, item), model | {at: item}),
            (DROP.kernel(tree, at), {key: value for key, value in model.items() if key != at}),
            (ADD_LISTS.kernel(tree, other), total),
        ]
        versions += draw.choices(changes, [3, 3, 1])
    for tree, model in versions:
        assert [*items_of(tree).items()] == sorted(model.items()) and (tree is None) == (not model)
        assert [GET.kernel(tree, at, -1.0) for at in positions] == [model.get(at, -1.0) for at in positions]
        assert [HAS.kernel(tree, at) for at in positions] == [at in model for at in positions]


@pytest.mark.parametrize("axis, new_axis", [(-1, True), (-3, True), (-1, False), (-2, False)])
def test_split_undoes_join(axis, new_axis):
    sizes = [[2, 3] for _ in range(40)]
    for index, shape in enumerate([] if new_axis else sizes):
        shape[axis] = index % 3
    items = [np.random.default_rng(0).random(shape) for shape in sizes]
    whole = JOIN.kernel(tree_of(items), 40, axis=axis, new_axis=new_axis)
    np.testing.assert_array_equal(whole, (np.stack if new_axis else np.concatenate)(items, axis))
    parts = SPLIT.kernel(whole, tree_of(items), 40, axis=axis, new_axis=new_axis)
    for part, item in zip(items_of(parts).values(), items, strict=True):
        np.testing.assert_array_equal(part, item)


TEXT = """graph f(%x: float32[2]) -> (float32[2, 2]) {
  %xs: list<float32[2]> = list_put(list<float32[2]>(), 0, %x)
  %xs.1: list<float32[2]> = list_put(%xs, 1, float32[2](5.0, 6.0))
  %0: float32[2, 2] = list_join(%xs.1, 2) axis=-2 new_axis=True
  return %0
}
"""


def test_text():
    assert re.sub(" *#.*", "", str(ms.ir.parse(TEXT))) == TEXT
    assert ms.from_ir(TEXT)(ms.Tensor([1.0, 2.0])).tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize(
    "old, new",
    [
        ("float32[2](5.0, 6.0)", "float32(5.0)"),
        ("(%xs, 1,", "(%x, 1,"),
        ("(%xs, 1,", "(%xs, 1.0,"),
        ("=-2", "=0"),
    ],
)
def test_the_verifier_refuses(old, new):
    with pytest.raises(CompileError, match="list_"):
        ms.from_ir(TEXT.replace(old, new))
