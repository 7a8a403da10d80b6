import os

import pytest

import msnb as ms


@pytest.fixture(autouse=True)
def fresh_context(request):
    """Each test starts in PyNative mode, and runs the verifier after every pass."""
    before = dict(vars(ms.context.settings))
    ms.set_context(mode=ms.PYNATIVE_MODE, verify_passes=True)
    if "MSNB_XLA" in os.environ:  # then any test is one of the XLA back end
        request.getfixturevalue("always_xla")
    yield
    vars(ms.context.settings).clear()
    vars(ms.context.settings).update(before)


@pytest.fixture
def always_native(monkeypatch):
    """Even the parts of a graph that are too small to gain by it become native calls."""
    monkeypatch.setattr("msnb.backends.llvm.segments.CALL_COST", -1)


@pytest.fixture
def always_xla(monkeypatch):
    """Graphs go through XLA, even their smallest parts. For each call: whether it did the work itself.

    With MSNB_XLA=gpu, they run on the GPU.
    """
    from msnb.backends.xla.calls import XlaCall

    monkeypatch.setattr("msnb.backends.xla.segments.LEAST_WORK", 1)
    monkeypatch.setattr(ms.context.settings, "cpu_backend", "xla")
    if os.environ.get("MSNB_XLA") == "gpu":
        assert ms.context.gpu_count(), "JAX finds no GPU"
        ms.set_context(device_target="GPU")
    made, call = [], XlaCall.__call__

    def watched(*args):
        results = call(*args)
        made.append(results is not None)
        return results

    monkeypatch.setattr(XlaCall, "__call__", watched)
    return made


@pytest.fixture(params=[ms.PYNATIVE_MODE, ms.GRAPH_MODE], ids=["pynative", "graph"])
def mode(request):
    ms.set_context(mode=request.param)
    return request.param
