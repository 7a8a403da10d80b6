"""What `mint.nn` and `experimental.optim` do beyond the values that the peers give."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, mint, nn, ops
from msnb.experimental import optim
from msnb.experimental.optim import lr_scheduler


def weight(name="w"):
    return Parameter(Tensor([8.0]), name)


def test_the_layers_and_optimizers_load_only_when_they_are_used():
    script = """
import sys, msnb as ms
ms.mint.nn.functional.relu(ms.Tensor(1.0))
print("msnb.nn" in sys.modules, ms.mint.nn.ReLU is ms.nn.ReLU, "msnb.experimental" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False True False\n"


def test_a_compiled_step_follows_its_group(mode):
    w = weight()
    sgd = optim.SGD([w], 1.0)
    sgd((Tensor([1.0]),))
    ops.assign(sgd.param_groups[0]["lr"], 2.0)
    sgd((Tensor([1.0]),))
    sgd.param_groups[0]["weight_decay"] = 0.2
    sgd((Tensor([1.0]),))
    assert w.item() == 8 - 1 - 2 - 2 * (1 + 0.2 * 5)


def test_a_group_can_be_added_and_an_optimizer_copied(mode):
    first, second = weight("a"), weight("b")
    sgd = mint.optim.SGD([first], 1.0, 0.5)
    sgd((Tensor([1.0]),))
    sgd.add_param_group({"params": second, "lr": 3.0})
    twin = copy.deepcopy(sgd)
    for each in sgd, twin:
        each((Tensor([1.0]), Tensor([1.0])))
        assert [p.item() for p in each.parameters] == [8 - 1 - 1.5, 8 - 3]
    assert sgd.group_start_id == [0, 1, 2]


def test_one_graph_steps_the_optimizer_and_two_chained_schedulers():
    w = weight()
    sgd = optim.SGD([w], 4.0)
    schedulers = lr_scheduler.ExponentialLR(sgd, 0.5), lr_scheduler.MultiStepLR(sgd, [2], 3.0)

    @ms.jit
    def step():
        sgd((Tensor([1.0]),))
        for each in schedulers:
            each.step()

    for _ in range(3):
        step()
    assert w.item() == 8 - 4 - 2 - 3 and ms.cache_info(step).compilations == 1


def test_a_scheduler_can_jump_to_an_epoch_and_go_on_from_one():
    scheduler = lr_scheduler.StepLR(optim.SGD([weight()], 8.0), 2, 0.5)
    scheduler.step(5)
    assert scheduler.get_last_lr()[0].item() == 2
    resumed = optim.SGD([{"params": [weight()], "initial_lr": 8.0}], 7.0)
    assert lr_scheduler.CosineAnnealingLR(resumed, 3, 4.0, last_epoch=1).get_last_lr()[0].item() == 5


def test_radam_scales_its_step_once_it_trusts_the_second_moment():
    w = weight()
    radam = optim.RAdam([w], 1.0)
    for _ in range(5):
        radam((Tensor([0.25]),))
    before = w.item()
    radam((Tensor([0.25]),))
    length = 1999 - 12 * 0.999**6 / (1 - 0.999**6)
    trust = ((length - 4) * (length - 2) * 1999 / (1995 * 1997 * length)) ** 0.5
    np.testing.assert_allclose([before, before - w.item()], [8 - 5 * 0.25, trust], 1e-4)


@pytest.mark.parametrize("make", [optim.SGD, optim.AdamW, optim.Adagrad, nn.Lamb, nn.AdaMax, nn.Rprop])
def test_rows_give_what_the_dense_gradient_does(make):
    rows = RowTensor(Tensor([2, 0, 2]), Tensor([[1.0], [2.0], [3.0]]), (3, 1))
    tables = [Parameter(ops.ones((3, 1)), "table") for _ in range(2)]
    for table, gradient in zip(tables, (rows, rows.to_dense())):
        make([table], 0.1)((gradient,))
    assert tables[0].tolist() == tables[1].tolist() != [[1]] * 3


def test_an_embedding_shortens_the_rows_that_it_reads_and_they_still_learn(mode):
    layer = mint.nn.Embedding(2, 2, max_norm=1.0, _weight=Tensor([[3.0, 4.0], [6.0, 8.0]]))
    [gradient] = ms.grad(lambda ids: layer(ids).sum(), None, layer.trainable_params())(Tensor([0, 0]))
    np.testing.assert_allclose(layer.weight.asnumpy(), [[0.6, 0.8], [6, 8]], 1e-6)
    assert gradient.tolist() == [[2, 2], [0, 0]]


def test_an_activation_in_place_has_its_gradient(mode):
    def loss(x):
        y = x * 2
        mint.nn.ReLU6(inplace=True)(y)
        return y.sum()

    assert ms.grad(loss)(Tensor([-1.0, 1.0, 4.0])).tolist() == [0, 2, 0]


def with_a_setting_changed(name, value):
    adam = optim.Adam([weight()])
    adam.param_groups[0][name] = value
    return adam


@pytest.mark.parametrize(
    ("use", "error", "words"),
    [
        (lambda: optim.Adam([weight()], betas=(0.9, 1.0)), ValueError, "below 1"),
        (lambda: optim.SGD([{"params": [weight()], "momentum": -1}], 0.1), ValueError, "`momentum`"),
        (lambda: optim.SGD([weight()] * 2, 0.1), ValueError, "given twice"),
        (lambda: optim.SGD([weight()], 0.1)((Tensor([1.0, 2.0]),)), ValueError, "has shape"),
        (lambda: with_a_setting_changed("amsgrad", True)((Tensor([1.0]),)), ValueError, "max_exp_avg_sq"),
        (lambda: lr_scheduler.StepLR(with_a_setting_changed("lr", 0.1), 1), TypeError, "ops.assign"),
        (lambda: lr_scheduler.StepLR(nn.SGD([weight()]), 1), TypeError, "experimental.optim"),
        (lambda: lr_scheduler.StepLR(optim.SGD([weight()], 0.1), 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda: mint.nn.Conv2d(1, 1, 3, 2, "same"), ValueError, "stride of 1"),
        (lambda: mint.nn.Conv2d(3, 1, 1)(ops.ones((1, 2, 4, 4))), ValueError, "size 3"),
        (lambda: mint.nn.Embedding(2, 2, sparse=True), ValueError, "EmbeddingLookup"),
        (lambda: mint.nn.Conv4d, AttributeError, "nearest"),
    ],
)
def test_a_mistake_is_named(use, error, words):
    with pytest.raises(error, match=words):
        use()
