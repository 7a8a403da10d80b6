import pytest

from msnb.backends.llvm.calls import NativeCall


@pytest.fixture(autouse=True)
def outcomes(always_native, monkeypatch):
    """For each native call that is made: whether it did the work, and did not give up."""
    made, call = [], NativeCall.__call__

    def watched(*args):
        results = call(*args)
        made.append(results is not None)
        return results

    monkeypatch.setattr(NativeCall, "__call__", watched)
    return made
