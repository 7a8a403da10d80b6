"""What MindSpore's scripts tell the compiler and the context without thinking about it."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops


def test_jit_goes_on_any_method(mode):
    class Net(nn.Cell):
        @ms.jit
        @ms.lazy_inline(attrs=["factor"])
        def __init__(self, factor):
            super().__init__()
            self.w = Parameter(Tensor(factor))

        @ms.jit(dynamic=1, jit_level="O2", exec_order="bfs")
        @staticmethod
        def twice(x):
            return 2 * x

        @ms.jit(jit_config=ms.JitConfig("O0", jit_syntax_level="STRICT"))
        @classmethod
        def plus_length(cls, x):
            return x + len(cls.__name__)

        @ms.no_inline
        def construct(self, x):
            return self.plus_length(self.twice(x)) * self.w

    assert ms.jit(Net)(10.0)(Tensor(1.0)).item() == 50


@pytest.mark.parametrize("make", [ms.jit, ms.JitConfig])
def test_an_unknown_option_is_refused(make):
    with pytest.raises(TypeError, match="no option `speed`"):
        make(speed=1)
    with pytest.raises(ValueError, match="`jit_level` must be"):
        make(jit_level="O9")


def test_a_cell_runs_at_the_level_of_its_jit_config(monkeypatch):
    levels, run = [], ms.Compilation.run
    monkeypatch.setattr(
        ms.Compilation, "run", lambda self, data, level: levels.append(level) or run(self, data)
    )
    net = nn.ReLU()
    net.set_jit_config(ms.JitConfig(jit_level="O1"))
    net.compile_and_run(Tensor(1.0))
    assert levels == ["O1"] == [net.jit_config_dict["jit_level"]]


def test_inputs_can_be_declared_by_name():
    def add(x, y):
        return x + y

    class Add(nn.Cell):
        def construct(self, x, y):
            return x + y

    net, any_size = Add(), Tensor(shape=[ms.Symbol(max=8)], dtype=ms.float32)
    net.set_inputs(y=any_size)
    for function in (ms.jit(ms.enable_dynamic(y=any_size)(add)), ms.jit(net)):
        assert [function(Tensor(1.0), ops.ones(n)).sum().item() for n in (2, 3)] == [4, 6]
        assert ms.cache_info(function).compilations == 1
    with pytest.raises(TypeError, match="cannot declare `z`"):
        net.set_inputs(z=any_size)


def test_print_copies_each_call_to_the_print_file(mode, tmp_path, capsys):
    class Say(nn.Cell):
        def construct(self, x):
            ops.Print()("x is", x)
            return x

    say = Say()
    ms.set_context(print_file_path=str(tmp_path / "log"))
    try:
        say(Tensor(1)), say(Tensor(2))
    finally:
        ms.set_context(print_file_path="")
    say(Tensor(3))
    shown = [f"x is\nTensor(shape=[], dtype=Int64, value={n})\n" for n in (1, 2, 3)]
    assert capsys.readouterr().out == "".join(shown)
    assert (tmp_path / "log").read_text() == "".join(shown[:2])


def test_the_context_keeps_what_tunes_mindspore():
    ms.set_context(jit_syntax_level=ms.STRICT, max_device_memory="30GB", jit_config={"jit_level": "O2"})
    ms.set_deterministic(True), ms.set_recursion_limit(2000), ms.set_device("CPU")
    names = "jit_syntax_level max_device_memory jit_config deterministic max_call_depth enable_ge".split()
    assert [*map(ms.get_context, names)] == [0, "30GB", {"jit_level": "O1"}, "ON", 2000, False]
    assert ms.get_current_device() == ("CPU", 0)
    with pytest.raises(ValueError, match="of type str"):
        ms.set_context(max_device_memory=30)


def test_from_numpy_keeps_the_dtype():
    assert ms.from_numpy(np.ones(2)).dtype is ms.float64
