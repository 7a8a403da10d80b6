"""Which parts of a graph become native calls, what they are called, and what is kept of their making."""

import gc
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops, viz
from msnb.backends.llvm import Translation, calls, planning
from msnb.backends.llvm.lowerings.table import lowers
from msnb.backends.llvm.module import Module
from msnb.backends.tiers import NATIVE_AFTER
from msnb.ir.signatures import SIGNATURES
from msnb.primitives import OPS
from msnb.primitives.elementwise import elementwise

X = np.linspace(0.5, 2, 24, dtype=np.float32)


@pytest.fixture
def cube_root():
    yield elementwise("cube_root_for_a_test", np.cbrt, lambda g, out, x: g / (3 * out * out))
    del OPS["cube_root_for_a_test"], SIGNATURES["cube_root_for_a_test"]


def test_an_operation_with_no_lowering_leaves_its_neighbours_native(cube_root, outcomes):
    def f(x):
        return (ops.tanh(cube_root(ops.exp(x) * x)) + 1).sum()

    result = ms.jit(f, jit_level="O1")(Tensor(X))
    np.testing.assert_allclose(result.item(), (np.tanh(np.cbrt(np.exp(X) * X)) + 1).sum(), rtol=1e-5)
    assert outcomes == [True, True]
    before, alone, after = ms.explain(f, Tensor(X)).graph.body.nodes
    assert [[node.op for node in each.regions[0].nodes] for each in (before, after)] == [
        ["exp", "mul"],
        ["tanh", "add", "sum"],
    ]
    assert alone.op == cube_root.name


def test_so_does_one_whose_lowering_does_not_apply(outcomes):
    result = ms.jit(lambda x: (x * 2 + 1) // 0.75 * 3 - 1, jit_level="O1")(Tensor(X))
    np.testing.assert_array_equal(result.asnumpy(), (X * 2 + 1) // 0.75 * 3 - 1)
    assert outcomes == [True, True]


INTERRUPTS_THE_IMPORT = """
import signal
import msnb as ms
from msnb.backends.lowering import Table

def register(table, lowerings, plain=Table.register):
    Table.register = plain
    plain(table, lowerings)
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
Table.register, doubled = register, ms.jit(lambda x: x * 2, jit_level="O1")
try:
    doubled(ms.Tensor(3))
except KeyboardInterrupt:
    print(doubled(ms.Tensor(3)).item())
"""


def test_an_interrupt_while_the_lowerings_are_imported_does_no_lasting_harm(tmp_path):
    (script := tmp_path / "script.py").write_text(INTERRUPTS_THE_IMPORT)
    assert subprocess.check_output([sys.executable, script], text=True) == "6\n"


def test_an_operation_has_one_lowering():
    ms.explain(ops.exp, Tensor(X))
    with pytest.raises(ValueError, match="already a lowering for exp"):
        lowers("exp")(lambda plan, out, x: x)


def three_parts(native_3):
    return ops.sort(ops.sort(native_3 * 2)[0] * 3)[0] * 4


def test_a_call_has_one_name_even_after_a_part_that_stays_on_numpy(monkeypatch):
    make = calls.NativeCall.__init__

    def all_but_the_first(self, segment, *rest):
        if segment.name == "native_1":
            raise calls.NotNativeError
        make(self, segment, *rest)

    monkeypatch.setattr(calls.NativeCall, "__init__", all_but_the_first)
    compilation = ms.explain(three_parts, Tensor(X))
    written = re.findall(r":= (\w+)\(", compilation.code)
    assert written == ["native_1", "native_2", "native_3"]
    assert re.findall(r"define ptr @(\w+)", compilation.native_code()) == written[1:]
    np.testing.assert_array_equal(compilation.run([X], "O1")[0], X * 2 * 3 * 4)


@pytest.fixture
def modules(monkeypatch):
    """A weak reference to each module of LLVM IR that is begun."""
    made, begin = [], Module.__init__
    monkeypatch.setattr(Module, "__init__", lambda self: made.append(weakref.ref(self)) or begin(self))
    return made


def test_reading_the_code_translates_once(modules):
    compilation = ms.explain(lambda x: ops.exp(x).sum(), Tensor(X))
    assert compilation.native_code() and compilation.native_code(assembly=True)
    assert all(each["llvm"] for each in viz.Explorer(compilation).code.values())
    assert len(modules) == 1


@pytest.mark.parametrize("level", [None, "O1"])
def test_running_keeps_neither_the_text_nor_the_plans(level, modules, monkeypatch, outcomes):
    steps, plan_memory = [], planning.plan_memory
    monkeypatch.setattr(
        planning, "plan_memory", lambda all: steps.extend(map(weakref.ref, all)) or plan_memory(all)
    )
    f = ms.jit(lambda x: ops.exp(x).sum(), jit_level=level)
    for _ in range(NATIVE_AFTER + 1):
        f(Tensor(X))
    gc.collect()
    assert outcomes and modules and steps
    assert not [each for each in modules + steps if each()]


def four_products(x):
    for width in (40, 50, 60, 70):
        x = ops.softmax(x @ ops.ones((x.shape[1], width)))
    return x


@pytest.fixture
def in_tiny_shares(monkeypatch):
    monkeypatch.setattr("msnb.backends.llvm.LEAST_SHARE", 0)
    return Translation(ms.explain(four_products, ops.ones((2000, 30))).graph)


def test_code_that_is_written_a_piece_at_a_time_is_the_same(in_tiny_shares, modules):
    for _ in range(8):
        in_tiny_shares.prepare(0)
    assert len(modules) == 1 and not modules[0]().functions
    in_pieces = str(in_tiny_shares.written[0])
    assert len(modules) == 1 and in_pieces == str(Translation(in_tiny_shares.graph).written[0])


def test_a_translation_starts_again_after_an_interrupt(in_tiny_shares, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("msnb.backends.llvm.schedule.recomputed", interrupt)
        in_tiny_shares.prepare(1)
    in_tiny_shares.prepare(0)
    [call] = in_tiny_shares.calls.values()
    np.testing.assert_allclose(call(np.ones((2000, 30), np.float32))[0], 1 / 70, rtol=1e-5)
