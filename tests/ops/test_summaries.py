import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.ops.summaries import taken_summaries


@pytest.mark.parametrize(
    ("plugin", "shape"), [("scalar", ()), ("tensor", (2,)), ("histogram", (2,)), ("image", (1, 1, 2, 2))]
)
def test_each_run_hands_on_its_value(plugin, shape, mode):
    class Square(nn.Cell):
        def __init__(self):
            super().__init__()
            self.summary = getattr(ops, f"{plugin.title()}Summary")()

        def construct(self, x):
            self.summary("square", x * x)
            return (x * x).sum()

    gradient, _ = ms.grad(Square()), taken_summaries()
    for number in (2.0, 3.0):
        np.testing.assert_array_equal(gradient(ops.full(shape, number)).asnumpy(), 2 * number)
        np.testing.assert_equal(taken_summaries(), {(plugin, "square"): np.full(shape, number**2)})
    assert ms.cache_info(gradient).compilations <= 1


def test_a_record_writes_it_as_if_it_had_been_added(tmp_path):
    with ms.SummaryRecord(tmp_path) as summary:
        ops.ScalarSummary()("loss", Tensor(1.5))
        summary.record(1)
    [path] = tmp_path.iterdir()
    assert b"loss\x1d" + np.float32(1.5).tobytes() in path.read_bytes()
