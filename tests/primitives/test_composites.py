"""A composite is one node at parse, and gives the same decomposed, read back from text, and eagerly."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.evaluator import evaluate
from msnb.core.record import flops
from msnb.experimental import optim
from msnb.ir.scope import Called
from msnb.primitives import OPS, Kind


def normal(*shape):
    return Tensor(np.random.default_rng(sum(shape)).normal(size=shape), ms.float32)


def stepping(make):
    def build():
        weight = Parameter(normal(2, 3), "w")
        optimizer = make([weight])
        return lambda g: (optimizer((g,)), weight.value())[1]

    return build, [normal(2, 3) + 1]


def attending():
    ms.set_seed(0)
    attend = nn.MultiheadAttention(4, 2)
    return lambda x: attend(x, x, x)[0]


IMAGES, VOLUMES, LABELS = normal(2, 4, 5, 5), normal(1, 2, 3, 3, 3), Tensor([2, 0])
USES = {
    "layer_norm": (lambda: nn.LayerNorm((5,)), [IMAGES]),
    "batch_norm": (lambda: nn.BatchNorm2d(4).set_train(), [IMAGES]),
    "group_norm": (lambda: nn.GroupNorm(2, 4), [IMAGES]),
    "rms_norm": (lambda: lambda x, gamma: ops.rms_norm(x, gamma)[0], [IMAGES, normal(5)]),
    "max_pool2d": (lambda: nn.MaxPool2d(3, 2, "same"), [IMAGES]),
    "avg_pool2d": (lambda: nn.AvgPool2d(3, 2, "same"), [IMAGES]),
    "adaptive_avg_pool": (lambda: nn.AdaptiveAvgPool2d((2, 3)), [IMAGES]),
    "adaptive_max_pool": (lambda: lambda x: ops.adaptive_max_pool2d(x, 2), [IMAGES]),
    "max_pool3d": (lambda: lambda x: ops.max_pool3d(x, 2), [VOLUMES]),
    "avg_pool3d": (lambda: lambda x: ops.avg_pool3d(x, 2), [VOLUMES]),
    "lp_pool": (lambda: lambda x: ops.lp_pool2d(x, 2, 2), [IMAGES]),
    "max_unpool": (
        lambda: lambda x: ops.max_unpool2d(*ops.max_pool2d(x, 2, return_indices=True), 2, None, 0, (5, 5)),
        [IMAGES],
    ),
    "fractional_max_pool": (
        lambda: lambda x, shifts: ops.fractional_max_pool2d(x, 2, 3, _random_samples=shifts),
        [IMAGES, normal(2, 4, 2).sigmoid()],
    ),
    "conv3d": (lambda: ops.conv3d, [VOLUMES, normal(2, 2, 2, 2, 2)]),
    "conv3d_transpose": (lambda: ops.conv3d_transpose, [VOLUMES, normal(2, 2, 2, 2, 2)]),
    "grid_sample": (lambda: ops.grid_sample, [IMAGES, normal(2, 3, 3, 2)]),
    "lrn": (lambda: ops.lrn, [IMAGES]),
    "instance_norm": (lambda: nn.InstanceNorm2d(4).set_train(), [IMAGES]),
    "cross_entropy": (nn.CrossEntropyLoss, [normal(2, 3), LABELS]),
    "nll_loss": (nn.NLLLoss, [normal(2, 3), LABELS]),
    "attention": (attending, [normal(3, 2, 4)]),
    "sgd": stepping(nn.SGD),
    "momentum": stepping(lambda weights: nn.Momentum(weights, 0.1, 0.9)),
    "adam": stepping(nn.Adam),
    "adam_weight_decay": stepping(lambda weights: nn.AdamWeightDecay(weights, weight_decay=0.1)),
    "rmsprop": stepping(nn.RMSProp),
    "adagrad": stepping(nn.Adagrad),
    "adagrad_v2": stepping(optim.Adagrad),
    "proximal_adagrad": stepping(nn.ProximalAdagrad),
    "ftrl": stepping(nn.FTRL),
    "adadelta": stepping(nn.Adadelta),
    "rmsprop_v2": stepping(optim.RMSprop),
    "rprop": stepping(nn.Rprop),
    "asgd": stepping(nn.ASGD),
    "adamax": stepping(nn.AdaMax),
    "adam_v2": stepping(optim.AdamW),
    "radam": stepping(optim.RAdam),
    "nadam": stepping(optim.NAdam),
    "lamb": stepping(lambda weights: nn.Lamb(weights, 0.1)),
    "lars": stepping(lambda weights: nn.LARS(nn.SGD(weights))),
    "adafactor": stepping(nn.AdaFactor),
}


def test_every_composite_has_a_use():
    assert sorted(USES) == sorted(name for name, op in OPS.items() if op.kind is Kind.COMPOSITE)


@pytest.mark.parametrize("name", USES)
def test_it_is_one_node_until_it_is_decomposed(name):
    build, args = USES[name]
    stages = ms.explain(build(), *args).stages
    [node] = [node for node in stages["parse"].nodes() if node.op == name]
    parts = [each for each in stages["decompose"].nodes() if each.origin == (node.uid,)]
    assert len(parts) > 1 and all(OPS[each.op].kind is not Kind.COMPOSITE for each in parts)
    assert {(each.scope.calls[-1].kind, each.scope.calls[-1].name) for each in parts} == {
        (Called.COMPOSITE, name)
    }
    assert {each.source for each in parts} == {node.source}
    assert flops(node) == sum(map(flops, parts)) > 0


@pytest.mark.parametrize("name", USES)
def test_each_stage_gives_what_eager_mode_does(name):
    build, args = USES[name]
    expected = build()(*args).asnumpy()
    np.testing.assert_allclose(ms.jit(build())(*args).asnumpy(), expected, 1e-5, 1e-6)
    compilation = ms.explain(build(), *args)
    read_back = ms.ir.parse(str(compilation.stages["parse"]))
    results = evaluate(read_back, *(each.asnumpy() for each in args), *compilation.program.parameters)
    np.testing.assert_allclose(results[0], expected, 1e-5, 1e-6)


def test_layer_norm_is_all_that_its_cell_computes():
    parsed = ms.explain(nn.LayerNorm((5,)), IMAGES).stages["parse"]
    assert [node.op for node in parsed.nodes()] == ["Load", "Load", "layer_norm", "return"]


def test_a_graph_with_no_composite_has_no_such_stage():
    assert "decompose" not in ms.explain(lambda x: x + 1, IMAGES).stages


def test_a_gradient_rule_can_use_a_composite():
    class Normalizing(nn.Cell):
        def construct(self, x):
            return x * 1

        def bprop(self, x, out, dout):
            return (ops.layer_norm(dout * x, (2,), eps=0.0),)

    assert ms.jit(ms.grad(Normalizing()))(Tensor([1.0, 3.0])).tolist() == [-1, 1]


def test_a_padding_that_only_the_run_knows_is_decomposed_at_once():
    pool = nn.MaxPool2d(3, 2, "same")
    expected = pool(IMAGES).tolist()
    pool.set_inputs(Tensor(shape=[2, 4, None, None], dtype=ms.float32))
    assert pool.compile_and_run(IMAGES).tolist() == expected


def test_a_view_of_a_weight_follows_an_update():
    weight = Parameter(Tensor([[1.0, 2.0]]), "w")
    optimizer = nn.SGD([weight], 0.5)

    def step(g):
        row = weight[0]
        before = row * 1
        optimizer((g,))
        return before, row * 1

    assert [each.tolist() for each in ms.jit(step)(Tensor([[2.0, 2.0]]))] == [[1, 2], [0, 1]]


def test_a_scope_has_each_call_with_its_class():
    def twice(layer, x):
        return layer(layer(x))

    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.act = nn.ReLU()

        def construct(self, x):
            return twice(self.act, x)

    first, second, _ = ms.explain(Net(), IMAGES).stages["parse"].nodes()
    assert first.scope == second.scope == "Net/act"
    assert [(call.kind, call.name, call.class_name) for call in first.scope.calls] == [
        (Called.CELL, "Net", "Net"),
        (Called.FUNCTION, "twice", "twice"),
        (Called.CELL, "act", "ReLU"),
    ]
    assert first.scope.calls[:2] == second.scope.calls[:2] and first.scope.calls[2] != second.scope.calls[2]
    assert first.scope.calls[2].site.text == "layer(x)"
