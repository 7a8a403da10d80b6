import itertools

import numpy as np
import pytest

import msnb as ms
from msnb.ir import dtypes

ALL = sorted(dtypes.ANY, key=str)


def test_promotion_does_not_depend_on_order_or_grouping():
    without_uint64 = [each for each in ALL if each != np.uint64]  # with a signed one, it leaves the integers
    for a, b, c in itertools.product(without_uint64, repeat=3):
        assert dtypes.promote([dtypes.promote([a, b]), c]) == dtypes.promote([c, b, a])


def test_within_a_sort_promotion_is_numpys():
    for sort in dtypes.WHOLE, dtypes.FLOATS - {dtypes.bfloat16.dtype}:
        for a, b in itertools.product(sort, repeat=2):
            assert dtypes.promote([a, b]) == np.promote_types(a, b)


@pytest.mark.parametrize(
    "tensors, numbers, expected",
    [
        (["int64", "float16"], [], "float16"),
        (["uint8"], [int], "uint8"),
        (["bool"], [int], "int64"),
        (["int64"], [float], "float32"),
        (["float16"], [float, int], "float16"),
        ([], [bool], "bool"),
    ],
)
def test_integers_and_numbers_widen_no_float(tensors, numbers, expected):
    assert dtypes.promote(map(np.dtype, tensors), numbers) == expected


def test_predicates_take_our_dtypes_and_numpys_in_either_byte_order():
    assert all(map(dtypes.is_float, [ms.float16, np.dtype("<f4"), np.dtype(">f8")]))
    assert not any(map(dtypes.is_supported, map(np.dtype, ["clongdouble", "U3", "V2", "O"])))
    assert dtypes.is_integer(ms.uint8) and not dtypes.is_signed_integer(ms.uint8)
    assert not dtypes.is_integer(ms.bool_)
