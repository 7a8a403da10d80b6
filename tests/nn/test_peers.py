"""The standard checks of every layer, loss and optimizer, on the cases of its record.

The peers' stored results hold outputs and gradients, and both modes must give them.
"""

import numpy as np
import pytest
from nn import peer_runs
from nn.described import Case
from nn.peer_cases import CASES, RECORDS, ids, nn, x

import msnb as ms
from msnb import Tensor

# With these, a layer has next to nothing to do, so it could most easily give back a view.
IDLE = [
    Case(nn.Flatten(), [x(2, 3)], gives_input=True),
    Case(nn.SequentialCell(), [x(2, 3)], gives_input=True),
    Case(nn.Dropout(p=0.0), [x(2, 3)], training=True, gives_input=True),
    Case(nn.Unflatten(1, (3,)), [x(2, 3)]),
    Case(nn.Pad(((0, 0), (0, 0))), [x(2, 3)]),
    Case(nn.Pad(((0, 0), (0, 0)), "REFLECT"), [x(2, 3)]),
    Case(nn.ConstantPad1d(0, 1.0), [x(2, 3)]),
    Case(nn.ReflectionPad2d(0), [x(1, 2, 3, 3)]),
    Case(nn.Upsample((3, 3)), [x(1, 2, 3, 3)]),
    Case(nn.MaxPool1d(), [x(1, 2, 3)]),
    Case(nn.MaxPool2d(1, 2, data_format="NHWC"), [x(1, 3, 3, 2)]),
    Case(nn.AvgPool2d(), [x(1, 2, 3, 3)]),
    Case(nn.AdaptiveAvgPool1d(3), [x(1, 2, 3)]),
    Case(nn.AdaptiveAvgPool2d(3), [x(1, 2, 3, 3)]),
    Case(nn.AdaptiveMaxPool2d(3), [x(1, 2, 3, 3)]),
    Case(nn.Embedding(5, 3), [ids(5)]),
    Case(nn.EmbeddingLookup(5, 3), [ids(5)]),
    Case(nn.EmbeddingLookup(5, 3, sparse=False), [ids(5)]),
    Case(nn.GRU(3, 2), [x(1, 1, 3), x(1, 1, 2)]),
    Case(nn.LSTM(3, 2), [x(1, 1, 3), (x(1, 1, 2), x(1, 1, 2))]),
]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def peers():
    with np.load(peer_runs.STORED) as file:
        return peer_runs.by_case(file)


@each_of(CASES)
def test_agrees_with_the_peer(case, peers, mode):
    assert peer_runs.differences(peer_runs.run(case, ms), peers[case.name]) == []


def contents(tensors):
    return [tensor.asnumpy().tobytes() for tensor in tensors]


def assert_apart(written, others):
    """A write to any of `written` shows in none of the rest, and in none of `others`."""
    for index, tensor in enumerate(written):
        rest = [*written[:index], *written[index + 1 :], *others]
        before = contents(rest)
        tensor[...] = 77
        assert contents(rest) == before


@each_of([case for case in CASES + IDLE if not case.optimizer])
def test_a_layer_keeps_its_inputs_and_gives_no_alias(case, mode):
    layer, _ = peer_runs.build(case, ms)
    variables, filled = peer_runs.arguments(case, Tensor)
    arguments = filled(variables)
    inputs = [each for each in peer_runs.flat(arguments) if isinstance(each, Tensor)]
    before = contents(inputs + layer.trainable_params())
    outputs = peer_runs.flat(layer(*arguments))
    assert contents(inputs + layer.trainable_params()) == before
    if case.gives_input:
        outputs[0][...] = 77
        assert (inputs[0] == 77).all()
    else:
        assert_apart(outputs, [*inputs, *layer.get_parameters()])


@each_of([case for case in CASES if case.optimizer])
def test_an_optimizer_neither_changes_nor_keeps_its_gradients(case, mode):
    _, optimizer = peer_runs.build(case, ms)
    gradients = [Tensor(np.ones(each.shape, np.float32)) for each in optimizer.parameters]
    before = contents(gradients)
    optimizer(tuple(gradients))
    assert contents(gradients) == before
    assert_apart([*gradients, *optimizer.get_parameters()], [])


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_is_about_its_name(name):
    assert {str(case.optimizer or case.layer).partition("(")[0] for case in RECORDS[name]} == {name}
