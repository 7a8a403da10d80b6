import importlib
import importlib.util
import logging
import sys

import numpy as np
import pytest

import msnb
from msnb import compat


@pytest.fixture(autouse=True)
def installed():
    before = set(sys.modules)
    compat.install()
    yield
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("mindspore", "models"):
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
        import mindspore.nn.probability.bijector  # noqa: F401


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("from mindspore.ops import tahn", "mindspore.ops has no `tahn`: msnb has only .* is `tanh`"),
        ("from mindspore.nn import Dens", "is `Dense`"),
        ("from mindspore import comon", "is `common`"),
        (
            "import mindspore.nn.probability.bijector",
            "mindspore.nn.probability has no `bijector`: msnb has only",
        ),
    ],
)
def test_an_import_of_what_we_lack_says_so(statement, message):
    with pytest.raises(ImportError, match=message):
        exec(statement, {})


def test_asking_for_a_module_is_no_error():
    assert importlib.util.find_spec("mindspore.mindrecord") is None
    assert importlib.util.find_spec("mindspore.nn") is not None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("tahn", "tanh"), ("sigmiod", "sigmoid"), ("sqtr", "sqrt"), ("rleu", "relu"), ("matmull", "matmul")],
)
def test_a_typo_suggests_the_likely_name(typed, meant):
    with pytest.raises(AttributeError, match=f"`{meant}`"):
        getattr(msnb.ops, typed)


def test_the_initializers_private_helpers_give_mindspores_values():
    from mindspore.common import initializer as init

    assert init._calculate_fan_in_and_fan_out((3, 4, 5)) == init._calculate_in_and_out(np.ones((3, 4, 5)))
    assert init._calculate_fan_in_and_fan_out((3, 4, 5)) == (20, 15)
    assert init._calculate_correct_fan((3, 4, 5), "fan_out") == 15
    assert init._calculate_gain("leaky_relu") == pytest.approx(1.4141428569978354)

    @init._register("all_sevens")
    class Sevens(init.Initializer):
        def __init__(self):
            super().__init__(value=7)

        def _initialize(self, arr):
            init._assignment(arr, self.value)

    assert init.initializer("all_sevens", 2).tolist() == [7, 7]


def test_a_name_that_is_only_refused_can_be_imported():
    from mindspore import Profiler

    with pytest.raises(NotImplementedError, match="graph_profile"):
        Profiler(output_path="out")


def test_no_grad_never_lets_a_gradient_through_in_silence():
    import mindspore

    double = mindspore._no_grad()(lambda x: 2 * x)
    assert double(msnb.Tensor(1.0)).item() == 2
    with pytest.raises(NotImplementedError, match="stop_gradient"):
        msnb.grad(double)(msnb.Tensor(1.0))


def test_scripts_can_ask_for_a_device_and_the_version(capsys):
    import mindspore

    assert not mindspore.device_context.gpu.is_available() and mindspore.hal.device_count() == 1
    assert mindspore.__version__ == mindspore.version.__version__ == "2.10.0"
    mindspore.run_check()
    assert f"msnb {msnb.__version__} stands in" in capsys.readouterr().out


def test_the_log_shows_warnings_and_hides_less(caplog):
    from mindspore import log

    logging.getLogger("mindspore").addHandler(caplog.handler)
    log.info("hidden"), log.warning("%d shown", 1)
    logging.getLogger("mindspore").removeHandler(caplog.handler)
    assert set(caplog.messages) == {"1 shown"}


def test_accumulated_gradients_make_one_step_with_their_mean(mode):
    from mindspore import boost

    weight = msnb.Parameter(msnb.Tensor(10.0), "w")
    accumulate = boost.GradientAccumulation(2, msnb.nn.SGD([weight], 1.0))
    seen = []
    for gradient in (1.0, 3.0, 5.0, 1.0):
        accumulate(msnb.Tensor(0.0), (msnb.Tensor(gradient),))
        seen.append(weight.item())
    assert seen == [10, 8, 8, 5]


PACKAGE = {
    "__init__": "from models.big import Big",
    "sizes": "def doubled(n):\n    return 2 * n",
    "small": """
from mindspore import nn
class Small(nn.Cell):
    def construct(self, x):
        return x * x
""",
    "big": """
from models.sizes import doubled
from models.small import Small
class Big(Small):
    def construct(self, x):
        return super().construct(x).reshape(doubled(1), -1).sum(0)[0]
""",
}


def test_all_of_an_installed_package_of_models_is_compiled(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "models" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("msnb.ir.callers._INSTALLED", (str(tmp_path),))
    net, x = importlib.import_module("models").Big(), msnb.Tensor([1.0, 2, 3, 4])
    assert msnb.jit(msnb.grad(net))(x).tolist() == [2, 0, 6, 0]
    assert "python" not in {node.op for node in msnb.explain(net, x).stages["parse"].nodes()}
