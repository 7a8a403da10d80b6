import importlib
import sys

import pytest

import msnb
from msnb import compat


@pytest.fixture(autouse=True)
def installed():
    before = set(sys.modules)
    compat.install()
    yield
    for name in set(sys.modules) - before:
        if name.partition(".")[0] == "mindspore":
            del sys.modules[name]


def test_every_path_has_all_the_names_that_it_lists():
    for path in [name for name in sys.modules if name.partition(".")[0] == "mindspore"]:
        names = {}
        exec(f"from {path} import *", names)
        assert len(names) > 1, path


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        ("ms_function", "jit"),
        ("common.mutable", "mutable"),
        ("common.parameter.ParameterTuple", "ParameterTuple"),
        ("common.dtype.float32", "float32"),
        ("common.initializer.Normal", "nn.initializers.Normal"),
        ("nn.optim.momentum.Momentum", "nn.Momentum"),
        ("nn.Accuracy", "train.Accuracy"),
        ("ops.operations.math_ops.MatMul", "ops.MatMul"),
        ("ops._grad.grad_base.bprop_getters", "ops.bprop_getters"),
        ("ops.primitive.constexpr", "constexpr"),
        ("train.serialization.save_checkpoint", "save_checkpoint"),
        ("FixedLossScaleManager", "amp.FixedLossScaleManager"),
        ("numpy.arange", "numpy.arange"),
    ],
)
def test_a_name_is_our_own_object(path, ours):
    module, _, name = f"mindspore.{path}".rpartition(".")
    assert getattr(importlib.import_module(module), name) is eval(f"msnb.{ours}")


def test_the_composite_zeros_like_takes_trees():
    from mindspore.ops.composite.multitype_ops.zeros_like_impl import zeros_like

    number, [tensor], nothing = zeros_like((3, [msnb.Tensor([1.0])], None))
    assert (number, tensor.tolist(), nothing) == (0, [0], None)


def test_what_we_lack_is_an_error():
    import mindspore

    with pytest.raises(AttributeError, match="`jacrev`"):
        mindspore.jacrevv  # noqa: B018
    with pytest.raises(ModuleNotFoundError):
        import mindspore.nn.probability  # noqa: F401
