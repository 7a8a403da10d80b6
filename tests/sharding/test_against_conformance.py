"""The search costs no more than any strategy that MindSpore's own test of reductions writes by hand."""

import importlib.util
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import msnb as ms
import msnb.compat
from msnb import ops

FOLDER = Path(__file__).parents[3] / "shared" / "conformance"


@pytest.mark.skipif(not FOLDER.is_dir(), reason="the conformance files are not beside the checkout")
def test_the_search_is_never_dearer_than_a_hand_written_strategy(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    spec = importlib.util.spec_from_file_location("upstream", FOLDER / "upstream/test_reduce_method_info.py")
    upstream, plans = importlib.util.module_from_spec(spec), []
    before = set(sys.modules)
    msnb.compat.install()
    try:
        spec.loader.exec_module(upstream)
    finally:
        for name in set(sys.modules) - before:
            if name.partition(".")[0] in ("mindspore", "support"):
                del sys.modules[name]
    upstream.np = types.SimpleNamespace(ones=lambda shape: shape)
    upstream.Tensor = lambda shape, dtype: ms.Tensor(shape=shape, dtype=dtype)

    def searched(net, *inputs):
        ms.set_auto_parallel_context(parallel_mode="auto_parallel")
        return ms.explain(net, *inputs)

    cases = [case for name, case in vars(upstream).items() if "test_" in name and "auto" not in name]
    for case in cases:
        upstream._executor = types.SimpleNamespace(compile=lambda *call: plans.append(ms.explain(*call).plan))
        case()
        upstream._executor = types.SimpleNamespace(compile=lambda *call: plans.append(searched(*call).plan))
        with mock.patch.object(ops.Primitive, "shard", lambda self, strategy: self):
            case()
    by_hand, found = (np.array([plan.cost.total for plan in plans[start::2]]) for start in (0, 1))
    assert len(found) == len(cases) > 15 and (found <= by_hand).all()
    assert not any(operator.origin == "given" for plan in plans[1::2] for operator in plan.operators)
