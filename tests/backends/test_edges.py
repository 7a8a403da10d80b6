"""Where NumPy leaves the C library's rules, the other back ends must follow it."""

import numpy as np
import pytest

import msnb as ms


@pytest.mark.parametrize("back_end", ["always_native", "always_xla"])
def test_one_exponent_of_a_half_is_a_square_root(back_end, request):
    request.getfixturevalue(back_end)
    x, half, halves = np.float32([-np.inf, -0.0, 4]), np.array(0.5, np.float32), np.float32([0.5] * 3)

    def powers(x, half, halves):
        return x**0.5, x**half, x**halves

    results = ms.jit(powers, jit_level="O1")(*map(ms.Tensor, (x, half, halves)))
    with np.errstate(invalid="ignore"):
        for result, expected in zip(results, powers(x, half, halves), strict=True):
            np.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-6)
            assert np.signbit(result.asnumpy()[1]) == np.signbit(expected[1])
