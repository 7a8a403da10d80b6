"""The layers, losses and optimizers that are compared with the peers, and how each side runs one.

MindSpore's and PyTorch's interpreters import this file too, so it imports only NumPy.
`scripts/compare_peers.py` stores their results, and `test_peers.py` checks msnb against those.
"""

import math
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

STORED = Path(__file__).with_name("data") / "peers.npz"
STEPS = 4


class Case(NamedTuple):
    layer: str  # an expression in the names of `nn`
    inputs: str  # an expression in the names of `Data`, which gives the arguments
    training: bool = False
    optimizer: str = ""  # if given, the result is the Parameters after a few steps
    torch: str = ""  # the same in PyTorch, given only where MindSpore cannot answer on a CPU
    torch_optimizer: str = ""

    @property
    def name(self):
        return " ".join(
            filter(None, [self.optimizer, self.layer, "on", self.inputs, "training" * self.training])
        )


def each(layers, *inputs, **settings):
    return [Case(layer.strip(), data, **settings) for layer in layers.split(";") for data in inputs]


IMAGES, SIGNALS, SEQUENCES = "x(2, 4, 6, 5)", "x(2, 4, 7)", "x(4, 2, 3)"

CASES = [
    *each("Dense(3, 4); Dense(3, 2, has_bias=False, activation='tanh')", "x(2, 3)", "x(3)", "x(2, 2, 3)"),
    Case("Linear(3, 4)", "x(2, 3)"),
    *each("Identity(); Flatten(); Flatten(0, 1); Unflatten(1, (2, 2)); Dropout(p=0.3)", "x(2, 4, 3)"),
    Case("SequentialCell(Dense(3, 4), ReLU(), Dense(4, 2))", "x(5, 3)"),
    *each(
        """ReLU(); ReLU6(); Sigmoid(); LogSigmoid(); SiLU(); Softsign(); HSwish(); HSigmoid(); ELU();
        CELU(0.7); LeakyReLU(); LeakyReLU(0.01); GELU(); GELU(False); Hardtanh(-2., 3.); Softmax();
        Softmax(0); Softmin(); LogSoftmax(); LogSoftmax(1); GLU(); PReLU(); PReLU(3); SoftShrink(2.);
        HShrink(2.); Threshold(1., -3.)""",
        "8 * x(2, 3, 4)",
    ),
    # Further out, the gradient of MindSpore's tanh is good only to 1e-4.
    *each("Tanh(); Mish(); Tanhshrink()", "1.5 * x(2, 3, 4)"),
    *each("Tanh()", "8 * x(2, 3, 4)", torch="Tanh()"),
    *each("Mish()", "8 * x(2, 3, 4)", torch="Mish()"),
    Case("SeLU()", "8 * x(2, 3, 4)", torch="SELU()"),  # below zero, MindSpore's gradient is wrong
    *each("Upsample((4, 6)); Upsample(None, 2., 'bilinear', True, True)", "x(1, 2, 3, 3)"),
    Case("ReflectionPad2d((1, 0, 2, 1))", "x(1, 2, 3, 3)"),
    Case("Dropout1d()", "x(2, 3, 4)"),
    *each(
        """Pad(((0, 0), (1, 0), (1, 2), (2, 1))); Pad(((0, 0), (0, 0), (1, 2), (2, 0)), 'REFLECT');
        Pad(((0, 0), (1, 1), (3, 0), (1, 2)), 'SYMMETRIC'); ZeroPad2d((1, 0, 2, 1));
        ConstantPad2d(1, 0.5); ConstantPad1d((2, 1), -1.0); Dropout2d()""",
        "x(1, 2, 3, 3)",
    ),
    *each(
        """Conv2d(4, 2, 3); Conv2d(4, 2, 2, has_bias=True); Conv2d(4, 2, (3, 2), 2);
        Conv2d(4, 2, 3, 2, 'valid'); Conv2d(4, 2, 3, (2, 1), 'pad', (1, 0, 2, 1));
        Conv2d(4, 2, 2, 1, 'pad', 1, 2); Conv2d(4, 2, 3, dilation=2);
        Conv2d(4, 6, 3, group=2, has_bias=True); Conv2dTranspose(4, 2, 3);
        Conv2dTranspose(4, 1, 3, 2, has_bias=True); Conv2dTranspose(4, 1, 4, 2);
        Conv2dTranspose(4, 1, 2, 3); Conv2dTranspose(4, 1, 2, 3, 'valid');
        Conv2dTranspose(4, 1, 3, 2, 'valid'); Conv2dTranspose(4, 1, 3, 2, 'pad', 1);
        Conv2dTranspose(4, 1, 3, 2, 'pad', (1, 0, 0, 2)); Conv2dTranspose(4, 1, 3, 2, 'pad', 1, 1);
        Conv2dTranspose(4, 2, 2, 1, 'valid', dilation=2, group=2); MaxPool2d(2, 2); MaxPool2d(3);
        MaxPool2d((3, 2), (2, 1)); MaxPool2d(3, 2, 'same'); MaxPool2d(3, 2, 'pad', 1);
        MaxPool2d(2, 2, 'pad', 0, 2); MaxPool2d(2, 2, 'pad', ceil_mode=True); AvgPool2d(2, 2);
        AvgPool2d(3, 2, 'same'); AvgPool2d(3, 2, 'pad', 1); AvgPool2d(3, 2, 'pad', 1, True, False);
        AvgPool2d(2, 2, 'pad', divisor_override=3); AdaptiveAvgPool2d(1); AdaptiveAvgPool2d((4, 2));
        AdaptiveMaxPool2d((3, 2)); GroupNorm(2, 4); GroupNorm(4, 4, affine=False); BatchNorm2d(4)""",
        IMAGES,
    ),
    *each(
        """Conv1d(4, 2, 3); Conv1d(4, 2, 4, 2, has_bias=True);
        Conv1d(4, 2, 3, 1, 'valid', dilation=2, group=2); Conv1d(4, 2, 3, 2, 'pad', 2);
        Conv1dTranspose(4, 2, 3, 2); Conv1dTranspose(4, 2, 3, 2, 'pad', 1); MaxPool1d(2, 2);
        MaxPool1d(2, 2, 'same'); MaxPool1d(3, 2, 'pad', 1); AvgPool1d(3, 2); AvgPool1d(2, 2, 'same');
        AvgPool1d(3, 2, 'pad', 1); AdaptiveAvgPool1d(1); LayerNorm((7,)); LayerNorm((4, 7), 1, 1);
        LayerNorm((7,), 1, 2, epsilon=0.1)""",
        SIGNALS,
    ),
    *each("BatchNorm2d(4); BatchNorm2d(4, 0.01, 0.6, False)", IMAGES, training=True),
    Case("BatchNorm2d(4, use_batch_statistics=True)", IMAGES),
    Case("BatchNorm2d(4, use_batch_statistics=False)", IMAGES, training=True),
    *each("BatchNorm1d(4)", "x(5, 4)", SIGNALS, training=True),
    Case("BatchNorm1d(4)", "x(5, 4)"),
    *each(
        """Embedding(5, 3); Embedding(5, 3, True); Embedding(5, 3, padding_idx=1);
        EmbeddingLookup(5, 3, target='DEVICE', sparse=False)""",
        "ids(5, 3, 4)",
    ),
    Case("EmbeddingLookup(5, 3)", "ids(5, 3, 4)", torch="Embedding(5, 3)"),  # `ms.grad` loses the indices
    Case("AdaptiveAvgPool1d(3)", SIGNALS, torch="AdaptiveAvgPool1d(3)"),
    *each("RNNCell(3, 4); RNNCell(3, 4, False, 'relu'); GRUCell(3, 4)", "x(2, 3), x(2, 4)"),
    Case("LSTMCell(3, 4)", "x(2, 3), (x(2, 4), x(2, 4))"),
    *each(
        """RNN(3, 2); RNN(3, 2, 2, nonlinearity='relu', bidirectional=True); GRU(3, 2);
        GRU(3, 2, 2, False, True); LSTM(3, 2); LSTM(3, 2, 2, batch_first=True, bidirectional=True)""",
        SEQUENCES,
        training=True,
    ),
    *each("GRU(1, 2); LSTM(1, 2, bidirectional=True)", "x(20, 1, 1)", "x(70, 1, 1)", training=True),
    *each("RNN(3, 2, bidirectional=True); GRU(3, 2, 2)", "x(4, 2, 3), x(2, 2, 2), ints(4, 2)", training=True),
    Case("LSTM(3, 2)", "x(4, 2, 3), (x(1, 2, 2), x(1, 2, 2))", training=True),
    Case("LSTM(3, 2, bidirectional=True)", "x(4, 2, 3), None, ints(3, 1)", training=True),
    *each(
        "MultiheadAttention(4, 2)",
        "x(3, 2, 4), x(5, 2, 4), x(5, 2, 4)",
        "x(3, 4), x(5, 4), x(5, 4)",
        "x(3, 2, 4), x(3, 2, 4), x(3, 2, 4), hidden(2, 3), True, hidden(3, 3), False",
        "x(3, 2, 4), x(3, 2, 4), x(3, 2, 4), None, False, x(4, 3, 3)",
    ),
    Case(
        "MultiheadAttention(4, 2, 0., False, kdim=3, vdim=2, batch_first=True)",
        "x(2, 3, 4), x(2, 5, 3), x(2, 5, 2)",
    ),
    Case("MultiheadAttention(4, 2, 0, True, True, True)", "x(3, 2, 4), x(3, 2, 4), x(3, 2, 4), hidden(2, 3)"),
    *each(
        """TransformerEncoderLayer(4, 2, 6); TransformerEncoderLayer(4, 1, 6, 0., 'gelu', 1e-3, True, True);
        TransformerEncoder(TransformerEncoderLayer(4, 2, 3), 2, LayerNorm((4,)))""",
        "x(3, 3, 4), hidden(3, 3)",
    ),
    *each(
        """TransformerDecoderLayer(4, 2, 6);
        TransformerDecoder(TransformerDecoderLayer(4, 2, 3, norm_first=True), 2)""",
        "x(3, 2, 4), x(5, 2, 4), hidden(3, 3), None, None, hidden(2, 5)",
    ),
    *each(
        """MSELoss(); MSELoss('sum'); MSELoss('none'); RMSELoss(); L1Loss(); MAELoss('sum'); SmoothL1Loss();
        SmoothL1Loss(0.5, 'mean'); HuberLoss(); HuberLoss('none', 0.5)""",
        "2 * x(3, 4), x(3, 4)",
    ),
    *each(
        """CrossEntropyLoss(); CrossEntropyLoss(Tensor([1., 2., 3., 4.]), 1);
        CrossEntropyLoss(None, 2, 'none');
        CrossEntropyLoss(Tensor([1., 2., 3., 4.]), label_smoothing=0.2); NLLLoss();
        NLLLoss(Tensor([1., 2., 3., 4.]), 0, 'sum')""",
        "x(6, 4), ids(4, 6)",
        "x(2, 4, 3, 2), ids(4, 2, 3, 2)",
    ),
    Case("SoftmaxCrossEntropyWithLogits(True)", "x(6, 4), ids(4, 6)"),
    Case("SoftmaxCrossEntropyWithLogits(True, 'mean')", "x(6, 4), ids(4, 6)"),
    *each(
        """SoftmaxCrossEntropyWithLogits(); SoftmaxCrossEntropyWithLogits(reduction='sum');
        CrossEntropyLoss(); CrossEntropyLoss(label_smoothing=0.1); BCEWithLogitsLoss();
        BCEWithLogitsLoss('none', Tensor([1., 2., 3.]), Tensor([2., 1., .5])); KLDivLoss();
        KLDivLoss('batchmean')""",
        "3 * x(4, 3), fixed(chances(4, 3))",
    ),
    Case("HingeEmbeddingLoss(0.5)", "x(4), signs(4)"),
    Case("SoftMarginLoss()", "x(4), signs(4)", torch="SoftMarginLoss()"),
    Case("MarginRankingLoss(0.3)", "x(4), x(4), signs(4)"),
    Case("CosineEmbeddingLoss(-0.5, 'none')", "x(4, 3), x(4, 3), signs(4)"),
    Case("TripletMarginLoss()", "x(4, 3), x(4, 3), x(4, 3)", torch="TripletMarginLoss()"),
    Case("Transformer(4, 2, 1, 2, 3)", "x(5, 2, 4), x(3, 2, 4), None, hidden(3, 3), None, hidden(2, 5)"),
    *each("BCELoss(); BCELoss(Tensor([[1., 2., 3.]] * 4), 'sum')", "chances(4, 3), fixed(chances(4, 3))"),
    *(
        Case("Dense(3, 2)", "x(4, 3)", optimizer=optimizer.strip())
        for optimizer in """SGD(params, 0.1); SGD(params, 0.1, 0.9, 0.3, 0.01);
        SGD(params, 0.1, 0.9, nesterov=True);
        Momentum(params, 0.1, 0.9); Momentum(params, 0.1, 0.8, 0.01, 4.); Adam(params, 0.1);
        Adam(params, 0.1, 0.8, 0.9, 1e-3, use_nesterov=True, weight_decay=0.1);
        Adam(params, 0.1, use_amsgrad=True); Adam(params, [0.1, 0.05, 0.2, 0.01]);
        Adam([{'params': params[:1], 'lr': 0.3, 'weight_decay': 0.1}, {'params': params[1:]}], 0.01);
        AdamWeightDecay(params, 0.1, weight_decay=0.1); LazyAdam(params, 0.1); RMSProp(params, 0.1);
        RMSProp(params, 0.1, 0.8, 0.5, 1e-3, centered=True, weight_decay=0.1); Adagrad(params, 0.2, 0.1);
        SGD(params, ExponentialDecayLR(0.2, 0.5, 2))""".split(";")
    ),
    Case(  # on a CPU, MindSpore ignores `use_nesterov` here
        "Dense(3, 2)", "x(4, 3)", optimizer="Momentum(params, 0.1, 0.8, use_nesterov=True)",
        torch="Linear(3, 2)", torch_optimizer="SGD(params, 0.1, 0.8, nesterov=True)",
    ),
    Case(
        "EmbeddingLookup(8, 2)", "ids(8, 5)", optimizer="LazyAdam(params, 0.1)",
        torch="Embedding(8, 2, sparse=True)", torch_optimizer="SparseAdam(params, 0.1)",
    ),
]  # fmt: skip


class fixed:
    """An input that is not differentiated."""

    def __init__(self, array):
        self.array = array


class Data:
    """Numbers that depend only on a text. RandomState gives the same ones in every version of NumPy."""

    def __init__(self, text):
        self.random = np.random.RandomState(zlib.crc32(text.encode()))

    def x(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def chances(self, *shape):
        return self.random.dirichlet([2] * shape[-1], shape[:-1]).astype(np.float32)

    def ids(self, count, *shape):
        return fixed(self.random.randint(count, size=shape).astype(np.int32))

    def ints(self, *values):
        return fixed(np.array(values, np.int32))

    def signs(self, count):
        return fixed(np.resize(np.float32([1, -1]), count))

    def hidden(self, *shape):
        return fixed(np.triu(np.ones(shape, bool), 1))


def arguments(case, tensor, step=0):
    """The tensors to differentiate by, and a function that makes all of the arguments from such tensors."""
    data, variables = Data(f"{case.inputs} {step}"), []
    given = eval(
        f"({case.inputs},)",
        {"fixed": fixed} | {name: getattr(data, name) for name in vars(Data) if name[0] != "_"},
    )

    def prepared(item):
        if isinstance(item, tuple):
            parts = [prepared(part) for part in item]
            return lambda tensors: tuple(part(tensors) for part in parts)
        if isinstance(item, np.ndarray):
            position = len(variables)
            variables.append(tensor(item))
            return lambda tensors: tensors[position]
        constant = tensor(item.array) if isinstance(item, fixed) else item
        return lambda tensors: constant

    return variables, prepared(given)


def first_value(index, name, shape):
    value = Data(f"parameter {index}").x(*shape)
    return np.abs(value) + 0.5 if "variance" in name else value


def flat(output):
    return [leaf for part in output for leaf in flat(part)] if isinstance(output, (tuple, list)) else [output]


def weighted_sum(outputs, tensor, squared):
    """Uneven weights make each element's gradient count. Squares make an optimizer's gradients change."""
    total = 0
    for index, output in enumerate(outputs):
        weights = np.array(1 + np.sin(np.arange(math.prod(output.shape)) + index) / 2, np.float32)
        weights = weights.reshape(tuple(output.shape))
        total = total + ((output * output if squared else output) * tensor(weights)).sum()
    return total


def run(case, ms):
    """{label: array} of the outputs, gradients and Parameters. `ms` is the module mindspore or msnb."""
    names = {name: getattr(ms.nn, name) for name in ms.nn.__all__} | {"Tensor": ms.Tensor}
    layer = eval(case.layer, names).set_train(case.training)
    for index, parameter in enumerate(layer.get_parameters()):
        parameter.set_data(ms.Tensor(first_value(index, parameter.name, parameter.shape)))
    params = layer.trainable_params()
    optimizer = eval(case.optimizer, names | {"params": params}) if case.optimizer else None

    for step in range(STEPS if optimizer else 1):
        variables, filled = arguments(case, ms.Tensor, step)

        def total(*tensors, filled=filled):
            outputs = flat(layer(*filled(tensors)))
            return (weighted_sum(outputs, ms.Tensor, squared=bool(case.optimizer)), *outputs)

        positions = tuple(range(len(variables))) or None
        (_, *outputs), gradients = ms.value_and_grad(total, positions, params or None, has_aux=True)(
            *variables
        )
        gradients = flat(gradients)
        if optimizer:
            optimizer(tuple(gradients[len(variables) :]))
    gradients = [each.to_dense() if hasattr(each, "dense_shape") else each for each in gradients]
    parts = ([], [], params) if optimizer else (outputs, gradients, layer.untrainable_params())
    return labelled(*parts, lambda tensor: tensor.asnumpy())


def run_in_torch(case, torch):
    layer = eval(case.torch, vars(torch.nn) | {"torch": torch})
    layer = layer.train(case.training) if isinstance(layer, torch.nn.Module) else layer
    params = list(layer.parameters()) if isinstance(layer, torch.nn.Module) else []
    for index, parameter in enumerate(params):
        parameter.data = torch.tensor(first_value(index, "", parameter.shape))
    optimizer = eval(case.torch_optimizer, vars(torch.optim) | {"params": params}) if case.optimizer else None

    for step in range(STEPS if optimizer else 1):
        variables, filled = arguments(case, torch.tensor, step)
        outputs = flat(layer(*filled([variable.requires_grad_() for variable in variables])))
        weighted_sum(outputs, torch.tensor, squared=bool(optimizer)).backward()
        if optimizer:
            optimizer.step()
            optimizer.zero_grad()
    parts = ([], [], params) if optimizer else (outputs, [each.grad for each in variables + params], [])
    return labelled(*parts, lambda tensor: tensor.detach().numpy())


def labelled(outputs, gradients, parameters, as_array):
    groups = {"output": outputs, "gradient": gradients, "parameter": parameters}
    return {
        f"{kind} {i}": np.array(as_array(each))
        for kind, group in groups.items()
        for i, each in enumerate(group)
    }


def by_case(arrays):
    """{case's name: {label: array}}, from the flat names under which the arrays are stored."""
    results = {}
    for key, array in arrays.items():
        name, _, label = key.rpartition(" | ")
        results.setdefault(name, {})[label] = array
    return results


def differences(ours, theirs):
    """What differs by more than float32's rounding, as lines of text."""
    if ours.keys() != theirs.keys():
        return [f"we give {list(ours)}, and the peer gives {list(theirs)}"]
    found = []
    for label, expected in theirs.items():
        given = ours[label]
        if (given.shape, given.dtype) != (expected.shape, expected.dtype):
            found.append(f"{label} is {given.dtype}{given.shape}, not {expected.dtype}{expected.shape}")
        elif not np.allclose(given, expected, rtol=1e-4, atol=2e-5 * max(1, np.abs(expected).max())):
            found.append(f"{label} is off by up to {np.abs(given - expected).max():.2g}")
    return found
