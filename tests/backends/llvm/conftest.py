import pytest

from msnb.backends.llvm.calls import NativeCall


@pytest.fixture(autouse=True)
def outcomes(always_native, monkeypatch):
    """For each native call that is made: whether it did the work, and did not give up."""
    made, call = [], NativeCall.__call__

    def watched(*args, **kwargs):
        results = call(*args, **kwargs)
        made.append(results is not None)
        return results

    monkeypatch.setattr(NativeCall, "__call__", watched)
    return made


@pytest.fixture
def nothing_is_small(monkeypatch):
    """Tiny tensors get what large ones do: they are recomputed, chained, packed, prefetched and so on."""
    for module in (".uses", ".recompute", ".cuts", ".chains"):
        monkeypatch.setattr(f"msnb.backends.llvm.schedule{module}.LARGE_BYTES", 0)
    for name, value in {
        "schedule.cuts.SHORTEST_PIECE": 1,
        "schedule.chains.FEWEST_PARTS": 2,
        "schedule.chains.PART_BYTES": 200,
        "kernels.loops.LEAST_REDUCED": 1,
        "kernels.picks.BEYOND_THE_CACHE": 0,
        "kernels.sweep.LEAST_TRANSPOSED": 1,
        "kernels.tiles.FEWEST_ROWS": 1,
        "kernels.tiles.FEWEST_ROWS_TO_PACK_FOR": 1,
        "kernels.tiles.LARGE_BYTES": 0,
        "kernels.blocking.LONGEST_CHUNK": 16,
    }.items():
        monkeypatch.setattr(f"msnb.backends.llvm.{name}", value)


@pytest.fixture
def even_if_copying_the_results_takes_longer(monkeypatch):
    monkeypatch.setattr("msnb.backends.llvm.calls.loses_by_its_results", lambda plan: False)
