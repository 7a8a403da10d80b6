"""Parameters stay on the device between steps, and nothing that reads or writes them here can tell."""

import copy
import gc
import signal
import weakref

import jax
import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.keeping import Kept
from msnb.backends.xla.calls import XlaCall
from msnb.backends.xla.parameters import OnDevice, on_device
from msnb.core.parameter import array_at_hand, store
from msnb.core.undo import WholeOrNothing


@pytest.fixture
def moves(monkeypatch):
    """Of Parameters, to the device and from it."""
    made, fetch, put = [], OnDevice.fetch, jax.device_put
    monkeypatch.setattr(OnDevice, "fetch", lambda kept: made.append("fetch") or fetch(kept))
    monkeypatch.setattr(jax, "device_put", lambda *args: made.append("put") or put(*args))
    return made


class Classifier(nn.Cell):
    def __init__(self, sparse):
        super().__init__()
        self.table, self.dropout = nn.EmbeddingLookup(9, 4, sparse=sparse), nn.Dropout(p=0.25)
        self.dense = nn.Dense(4, 3)

    def construct(self, ids, labels):
        return ops.cross_entropy(self.dense(self.dropout(self.table(ids))), labels)


@pytest.mark.parametrize("optimizer, sparse", [(nn.Adam, False), (nn.LazyAdam, True)])
def test_training_moves_no_parameter_and_a_failed_step_changes_none(optimizer, sparse, moves, outcomes):
    ids, labels = Tensor([1, 5, 1, 8]), Tensor([0, 2, 1, 1])

    def trained(mode):
        ms.set_seed(1)
        ms.set_context(mode=mode)
        net = Classifier(sparse)
        step = nn.TrainOneStepCell(net, optimizer(net.trainable_params(), 0.1)).set_train()
        step(ids, labels)
        moves.clear()
        losses = [step(ids, labels).item() for _ in range(3)]
        assert not moves
        with pytest.raises(IndexError, match="out of range"):
            step(ids, labels + 1)
        losses.append(step(ids, labels).item())
        return np.hstack([losses, *(each.asnumpy().ravel() for each in step.get_parameters())])

    np.testing.assert_allclose(trained(ms.GRAPH_MODE), trained(ms.PYNATIVE_MODE), rtol=1e-4, atol=1e-6)
    assert outcomes == [True] * 4 + [False, True]


def test_a_table_whose_rows_the_host_writes_is_never_sent(outcomes):
    net = nn.EmbeddingLookup(9, 2, param_init="ones")
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.5, weight_decay=1.0))  # on unknown sizes
    ms.jit(step)(Tensor([1, 5, 1]))
    assert outcomes and on_device(net.embedding_table).buffer is None
    assert net.embedding_table[:2, 0].tolist() == [1, -0.5]


@pytest.fixture
def doubling():
    p = Parameter(Tensor([1.0, 2.0]), "p")

    @ms.jit
    def double():
        p.mul_(2)
        return p * 1

    return p, double


@pytest.mark.filterwarnings("ignore:XLA's CPU")
def test_reads_and_writes_here_are_never_stale(doubling, moves):
    p, double = doubling
    view, first, result = p[:1], p.value(), double()
    buffer = on_device(p).buffer
    double()
    assert buffer.is_deleted() and array_at_hand(p) is None and p.shape == (2,) and moves == ["put"]
    assert (view.tolist(), first.tolist(), result.tolist()) == ([4], [1, 2], [2, 4])
    held = p.value()
    assert double().tolist() == [8, 16] and held.tolist() == [4, 8] and moves == ["put", "fetch"]
    view[0] = 1
    assert double().tolist() == [2, 32] and copy.deepcopy(p).tolist() == [2, 32]
    p[1] = 0
    assert double().tolist() == [4, 0]
    p.set_data(held)
    assert double().tolist() == [8, 16]
    device = ms.get_context("device_target")
    ms.set_context(device_target="CPU", cpu_backend="native")
    assert double().tolist() == [16, 32]
    ms.set_context(device_target=device, cpu_backend="xla")
    double()
    p.set_dtype(ms.float64)
    assert double().tolist() == [64, 128] and p.dtype == ms.float64


def aligned_ones(count):
    """XLA's CPU uses such an array where it lies, without a copy."""
    memory = np.ones(count + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


def test_the_device_shares_no_memory_with_an_array_here():
    p, given, held = Parameter(ops.zeros(1 << 16)), aligned_ones(1 << 16), aligned_ones(1 << 16)
    store(p, held)
    ms.jit(lambda: p.mul_(2).sum())()
    assert held.max() == 1 and p.min() == 2
    ms.jit(lambda x: p.set_data(x))(given)
    given[:] = 5
    assert p.max() == 1


def test_an_open_step_is_undone(doubling):
    p, double = doubling
    for expected in [1, 2], [2, 4]:  # from a value that is here, and from one on the device
        with pytest.raises(KeyError), WholeOrNothing() as open_step:
            open_step.begin()
            double()
            assert p.tolist() == [2 * each for each in expected]
            double()
            raise KeyError
        assert double().tolist() == [2 * each for each in expected]


def test_an_interrupt_waits_until_the_parameters_have_their_new_values(doubling, monkeypatch):
    (p, double), wait = doubling, jax.block_until_ready
    double()
    monkeypatch.setattr(jax, "block_until_ready", lambda x: signal.raise_signal(signal.SIGINT) or wait(x))
    with pytest.raises(KeyboardInterrupt):
        double()
    assert p.tolist() == [4, 8]


def test_a_value_that_a_failing_device_has_overwritten_is_said_to_be_lost(doubling, monkeypatch):
    def failing(old, *rest):
        old[0].delete()
        raise jax.errors.JaxRuntimeError("the device has failed")

    p, double = doubling
    double()
    ms.set_context(verify_passes=False)
    monkeypatch.setattr(XlaCall, "compiled", lambda *args: failing)
    with pytest.raises(RuntimeError, match="device has failed"):
        double()
    with pytest.raises(RuntimeError, match="`p` was lost"):
        p.asnumpy()


def test_a_parameter_may_go_from_one_keeper_to_another(doubling):
    class Elsewhere(Kept):
        def fetch(self):
            self.come_back(np.array([5, 6], np.float32))

    p, double = doubling
    double()
    (other := Elsewhere(weakref.ref(p))).leave()
    assert double().tolist() == [10, 12] and other.is_changed_here


def test_a_buffer_is_freed_with_its_parameter():
    net = nn.BatchNorm1d(2).set_train()
    ms.jit(net)(ops.ones((3, 2)))
    buffer = weakref.ref(on_device(net.moving_mean).buffer)
    del net
    gc.collect()
    assert buffer() is None
