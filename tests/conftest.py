import pytest

import msnb as ms


@pytest.fixture(autouse=True)
def fresh_context():
    """Each test starts in PyNative mode, and runs the verifier after every pass."""
    before = dict(vars(ms.context.settings))
    ms.set_context(mode=ms.PYNATIVE_MODE, verify_passes=True)
    yield
    vars(ms.context.settings).clear()
    vars(ms.context.settings).update(before)


@pytest.fixture
def always_native(monkeypatch):
    """Even the parts of a graph that are too small to gain by it become native calls."""
    monkeypatch.setattr("msnb.backends.llvm.segments.CALL_COST", -1)


@pytest.fixture(params=[ms.PYNATIVE_MODE, ms.GRAPH_MODE], ids=["pynative", "graph"])
def mode(request):
    ms.set_context(mode=request.param)
    return request.param
