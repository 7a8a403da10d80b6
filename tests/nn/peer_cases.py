"""The record of each layer, loss and optimizer: the cases on which test_peers.py runs its checks.

After adding a case, store the peers' results for it with `scripts/compare_peers.py --store`. The peers'
interpreters import this file too, so it does not import msnb.
"""

from nn.cases import layers, like_torch, training
from nn.described import Case, Library, named

nn = torch = Library()
Tensor, params = named("Tensor"), named("params")

# Inputs, which `peer_runs.Data` makes
x, chances, fixed = named("x"), named("chances"), named("fixed")
ids, ints, signs, hidden = named("ids"), named("ints"), named("signs"), named("hidden")

RECORDS = {
    "Dense": [
        Case(nn.Dense(3, 4), [x(2, 3)]),
        Case(nn.Dense(3, 4), [x(3)]),
        Case(nn.Dense(3, 4), [x(2, 2, 3)]),
        Case(nn.Dense(3, 2, has_bias=False, activation="tanh"), [x(2, 3)]),
        Case(nn.Dense(3, 2, has_bias=False, activation="tanh"), [x(3)]),
        Case(nn.Dense(3, 2, has_bias=False, activation="tanh"), [x(2, 2, 3)]),
    ],
    "Linear": [Case(nn.Linear(3, 4), [x(2, 3)])],
    "Identity": [Case(nn.Identity(), [x(2, 4, 3)], gives_input=True)],
    "Flatten": [
        Case(nn.Flatten(), [x(2, 4, 3)]),
        Case(nn.Flatten(0, 1), [x(2, 4, 3)]),
    ],
    "Unflatten": [Case(nn.Unflatten(1, (2, 2)), [x(2, 4, 3)])],
    "Dropout": [Case(nn.Dropout(p=0.3), [x(2, 4, 3)], gives_input=True)],
    "SequentialCell": [Case(nn.SequentialCell(nn.Dense(3, 4), nn.ReLU(), nn.Dense(4, 2)), [x(5, 3)])],
    "ReLU": [Case(nn.ReLU(), [8 * x(2, 3, 4)])],
    "ReLU6": [Case(nn.ReLU6(), [8 * x(2, 3, 4)])],
    "Sigmoid": [Case(nn.Sigmoid(), [8 * x(2, 3, 4)])],
    "LogSigmoid": [Case(nn.LogSigmoid(), [8 * x(2, 3, 4)])],
    "SiLU": [Case(nn.SiLU(), [8 * x(2, 3, 4)])],
    "Softsign": [Case(nn.Softsign(), [8 * x(2, 3, 4)])],
    "HSwish": [Case(nn.HSwish(), [8 * x(2, 3, 4)])],
    "HSigmoid": [Case(nn.HSigmoid(), [8 * x(2, 3, 4)])],
    "ELU": [Case(nn.ELU(), [8 * x(2, 3, 4)])],
    "CELU": [Case(nn.CELU(0.7), [8 * x(2, 3, 4)])],
    "LeakyReLU": [
        Case(nn.LeakyReLU(), [8 * x(2, 3, 4)]),
        Case(nn.LeakyReLU(0.01), [8 * x(2, 3, 4)]),
    ],
    "GELU": [
        Case(nn.GELU(), [8 * x(2, 3, 4)]),
        Case(nn.GELU(False), [8 * x(2, 3, 4)]),
    ],
    "Hardtanh": [Case(nn.Hardtanh(-2.0, 3.0), [8 * x(2, 3, 4)])],
    "Softmax": [
        Case(nn.Softmax(), [8 * x(2, 3, 4)]),
        Case(nn.Softmax(0), [8 * x(2, 3, 4)]),
    ],
    "Softmin": [Case(nn.Softmin(), [8 * x(2, 3, 4)])],
    "LogSoftmax": [
        Case(nn.LogSoftmax(), [8 * x(2, 3, 4)]),
        Case(nn.LogSoftmax(1), [8 * x(2, 3, 4)]),
    ],
    "GLU": [Case(nn.GLU(), [8 * x(2, 3, 4)])],
    "PReLU": [
        Case(nn.PReLU(), [8 * x(2, 3, 4)]),
        Case(nn.PReLU(3), [8 * x(2, 3, 4)]),
    ],
    "SoftShrink": [Case(nn.SoftShrink(2.0), [8 * x(2, 3, 4)])],
    "HShrink": [Case(nn.HShrink(2.0), [8 * x(2, 3, 4)])],
    "Threshold": [Case(nn.Threshold(1.0, -3.0), [8 * x(2, 3, 4)])],
    "Tanh": [
        Case(nn.Tanh(), [1.5 * x(2, 3, 4)]),
        # Far from zero, MindSpore's gradient is good only to 1e-4.
        Case(nn.Tanh(), [8 * x(2, 3, 4)], torch=torch.Tanh()),
    ],
    "Mish": [
        Case(nn.Mish(), [1.5 * x(2, 3, 4)]),
        # Far from zero, MindSpore's gradient is good only to 1e-4.
        Case(nn.Mish(), [8 * x(2, 3, 4)], torch=torch.Mish()),
    ],
    "Tanhshrink": [Case(nn.Tanhshrink(), [1.5 * x(2, 3, 4)])],
    "SeLU": [
        # Below zero, MindSpore's gradient is wrong.
        Case(nn.SeLU(), [8 * x(2, 3, 4)], torch=torch.SELU()),
    ],
    "Upsample": [
        Case(nn.Upsample((4, 6)), [x(1, 2, 3, 3)]),
        Case(nn.Upsample(None, 2.0, "bilinear", True, True), [x(1, 2, 3, 3)]),
    ],
    "ReflectionPad2d": [Case(nn.ReflectionPad2d((1, 0, 2, 1)), [x(1, 2, 3, 3)])],
    "Dropout1d": [Case(nn.Dropout1d(), [x(2, 3, 4)], gives_input=True)],
    "Pad": [
        Case(nn.Pad(((0, 0), (1, 0), (1, 2), (2, 1))), [x(1, 2, 3, 3)]),
        Case(nn.Pad(((0, 0), (0, 0), (1, 2), (2, 0)), "REFLECT"), [x(1, 2, 3, 3)]),
        Case(nn.Pad(((0, 0), (1, 1), (3, 0), (1, 2)), "SYMMETRIC"), [x(1, 2, 3, 3)]),
    ],
    "ZeroPad2d": [Case(nn.ZeroPad2d((1, 0, 2, 1)), [x(1, 2, 3, 3)])],
    "ConstantPad2d": [Case(nn.ConstantPad2d(1, 0.5), [x(1, 2, 3, 3)])],
    "ConstantPad1d": [Case(nn.ConstantPad1d((2, 1), -1.0), [x(1, 2, 3, 3)])],
    "Dropout2d": [Case(nn.Dropout2d(), [x(1, 2, 3, 3)], gives_input=True)],
    "Conv2d": [
        Case(nn.Conv2d(4, 2, 3), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 2, 2, has_bias=True), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 2, (3, 2), 2), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 2, 3, 2, "valid"), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 2, 3, (2, 1), "pad", (1, 0, 2, 1)), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 2, 2, 1, "pad", 1, 2), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 2, 3, dilation=2), [x(2, 4, 6, 5)]),
        Case(nn.Conv2d(4, 6, 3, group=2, has_bias=True), [x(2, 4, 6, 5)]),
    ],
    "Conv2dTranspose": [
        Case(nn.Conv2dTranspose(4, 2, 3), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 3, 2, has_bias=True), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 4, 2), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 2, 3), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 2, 3, "valid"), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 3, 2, "valid"), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 3, 2, "pad", 1), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 3, 2, "pad", (1, 0, 0, 2)), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 1, 3, 2, "pad", 1, 1), [x(2, 4, 6, 5)]),
        Case(nn.Conv2dTranspose(4, 2, 2, 1, "valid", dilation=2, group=2), [x(2, 4, 6, 5)]),
    ],
    "MaxPool2d": [
        Case(nn.MaxPool2d(2, 2), [x(2, 4, 6, 5)]),
        Case(nn.MaxPool2d(3), [x(2, 4, 6, 5)]),
        Case(nn.MaxPool2d((3, 2), (2, 1)), [x(2, 4, 6, 5)]),
        Case(nn.MaxPool2d(3, 2, "same"), [x(2, 4, 6, 5)]),
        Case(nn.MaxPool2d(3, 2, "pad", 1), [x(2, 4, 6, 5)]),
        Case(nn.MaxPool2d(2, 2, "pad", 0, 2), [x(2, 4, 6, 5)]),
        Case(nn.MaxPool2d(2, 2, "pad", ceil_mode=True), [x(2, 4, 6, 5)]),
    ],
    "AvgPool2d": [
        Case(nn.AvgPool2d(2, 2), [x(2, 4, 6, 5)]),
        Case(nn.AvgPool2d(3, 2, "same"), [x(2, 4, 6, 5)]),
        Case(nn.AvgPool2d(3, 2, "pad", 1), [x(2, 4, 6, 5)]),
        Case(nn.AvgPool2d(3, 2, "pad", 1, True, False), [x(2, 4, 6, 5)]),
        Case(nn.AvgPool2d(2, 2, "pad", divisor_override=3), [x(2, 4, 6, 5)]),
    ],
    "AdaptiveAvgPool2d": [
        Case(nn.AdaptiveAvgPool2d(1), [x(2, 4, 6, 5)]),
        Case(nn.AdaptiveAvgPool2d((4, 2)), [x(2, 4, 6, 5)]),
    ],
    "AdaptiveMaxPool2d": [Case(nn.AdaptiveMaxPool2d((3, 2)), [x(2, 4, 6, 5)])],
    "GroupNorm": [
        Case(nn.GroupNorm(2, 4), [x(2, 4, 6, 5)]),
        Case(nn.GroupNorm(4, 4, affine=False), [x(2, 4, 6, 5)]),
    ],
    "BatchNorm2d": [
        Case(nn.BatchNorm2d(4), [x(2, 4, 6, 5)]),
        Case(nn.BatchNorm2d(4), [x(2, 4, 6, 5)], training=True),
        Case(nn.BatchNorm2d(4, 0.01, 0.6, False), [x(2, 4, 6, 5)], training=True),
        Case(nn.BatchNorm2d(4, use_batch_statistics=True), [x(2, 4, 6, 5)]),
        Case(nn.BatchNorm2d(4, use_batch_statistics=False), [x(2, 4, 6, 5)], training=True),
    ],
    "Conv1d": [
        Case(nn.Conv1d(4, 2, 3), [x(2, 4, 7)]),
        Case(nn.Conv1d(4, 2, 4, 2, has_bias=True), [x(2, 4, 7)]),
        Case(nn.Conv1d(4, 2, 3, 1, "valid", dilation=2, group=2), [x(2, 4, 7)]),
        Case(nn.Conv1d(4, 2, 3, 2, "pad", 2), [x(2, 4, 7)]),
    ],
    "Conv1dTranspose": [
        Case(nn.Conv1dTranspose(4, 2, 3, 2), [x(2, 4, 7)]),
        Case(nn.Conv1dTranspose(4, 2, 3, 2, "pad", 1), [x(2, 4, 7)]),
    ],
    "MaxPool1d": [
        Case(nn.MaxPool1d(2, 2), [x(2, 4, 7)]),
        Case(nn.MaxPool1d(2, 2, "same"), [x(2, 4, 7)]),
        Case(nn.MaxPool1d(3, 2, "pad", 1), [x(2, 4, 7)]),
    ],
    "AvgPool1d": [
        Case(nn.AvgPool1d(3, 2), [x(2, 4, 7)]),
        Case(nn.AvgPool1d(2, 2, "same"), [x(2, 4, 7)]),
        Case(nn.AvgPool1d(3, 2, "pad", 1), [x(2, 4, 7)]),
    ],
    "AdaptiveAvgPool1d": [
        Case(nn.AdaptiveAvgPool1d(1), [x(2, 4, 7)]),
        Case(nn.AdaptiveAvgPool1d(3), [x(2, 4, 7)], torch=torch.AdaptiveAvgPool1d(3)),
    ],
    "LayerNorm": [
        Case(nn.LayerNorm((7,)), [x(2, 4, 7)]),
        Case(nn.LayerNorm((4, 7), 1, 1), [x(2, 4, 7)]),
        Case(nn.LayerNorm((7,), 1, 2, epsilon=0.1), [x(2, 4, 7)]),
    ],
    "BatchNorm1d": [
        Case(nn.BatchNorm1d(4), [x(5, 4)], training=True),
        Case(nn.BatchNorm1d(4), [x(2, 4, 7)], training=True),
        Case(nn.BatchNorm1d(4), [x(5, 4)]),
    ],
    "Embedding": [
        Case(nn.Embedding(5, 3), [ids(5, 3, 4)]),
        Case(nn.Embedding(5, 3, True), [ids(5, 3, 4)]),
        Case(nn.Embedding(5, 3, padding_idx=1), [ids(5, 3, 4)]),
    ],
    "EmbeddingLookup": [
        Case(nn.EmbeddingLookup(5, 3, target="DEVICE", sparse=False), [ids(5, 3, 4)]),
        # MindSpore's `grad` loses the indices.
        Case(nn.EmbeddingLookup(5, 3), [ids(5, 3, 4)], torch=torch.Embedding(5, 3)),
    ],
    "RNNCell": [
        Case(nn.RNNCell(3, 4), [x(2, 3), x(2, 4)]),
        Case(nn.RNNCell(3, 4, False, "relu"), [x(2, 3), x(2, 4)]),
    ],
    "GRUCell": [Case(nn.GRUCell(3, 4), [x(2, 3), x(2, 4)])],
    "LSTMCell": [Case(nn.LSTMCell(3, 4), [x(2, 3), (x(2, 4), x(2, 4))])],
    "RNN": [
        Case(nn.RNN(3, 2), [x(4, 2, 3)], training=True),
        Case(nn.RNN(3, 2, 2, nonlinearity="relu", bidirectional=True), [x(4, 2, 3)], training=True),
        Case(nn.RNN(3, 2, bidirectional=True), [x(4, 2, 3), x(2, 2, 2), ints(4, 2)], training=True),
    ],
    "GRU": [
        Case(nn.GRU(3, 2), [x(4, 2, 3)], training=True),
        Case(nn.GRU(3, 2, 2, False, True), [x(4, 2, 3)], training=True),
        Case(nn.GRU(1, 2), [x(20, 1, 1)], training=True),
        Case(nn.GRU(1, 2), [x(70, 1, 1)], training=True),
        Case(nn.GRU(3, 2, 2), [x(4, 2, 3), x(2, 2, 2), ints(4, 2)], training=True),
    ],
    "LSTM": [
        Case(nn.LSTM(3, 2), [x(4, 2, 3)], training=True),
        Case(nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True), [x(4, 2, 3)], training=True),
        Case(nn.LSTM(1, 2, bidirectional=True), [x(20, 1, 1)], training=True),
        Case(nn.LSTM(1, 2, bidirectional=True), [x(70, 1, 1)], training=True),
        Case(nn.LSTM(3, 2), [x(4, 2, 3), (x(1, 2, 2), x(1, 2, 2))], training=True),
        Case(nn.LSTM(3, 2, bidirectional=True), [x(4, 2, 3), None, ints(3, 1)], training=True),
    ],
    "MultiheadAttention": [
        Case(nn.MultiheadAttention(4, 2), [x(3, 2, 4), x(5, 2, 4), x(5, 2, 4)]),
        Case(nn.MultiheadAttention(4, 2), [x(3, 4), x(5, 4), x(5, 4)]),
        Case(
            nn.MultiheadAttention(4, 2),
            [x(3, 2, 4), x(3, 2, 4), x(3, 2, 4), hidden(2, 3), True, hidden(3, 3), False],
        ),
        Case(nn.MultiheadAttention(4, 2), [x(3, 2, 4), x(3, 2, 4), x(3, 2, 4), None, False, x(4, 3, 3)]),
        Case(
            nn.MultiheadAttention(4, 2, 0.0, False, kdim=3, vdim=2, batch_first=True),
            [x(2, 3, 4), x(2, 5, 3), x(2, 5, 2)],
        ),
        Case(
            nn.MultiheadAttention(4, 2, 0, True, True, True),
            [x(3, 2, 4), x(3, 2, 4), x(3, 2, 4), hidden(2, 3)],
        ),
    ],
    "TransformerEncoderLayer": [
        Case(nn.TransformerEncoderLayer(4, 2, 6), [x(3, 3, 4), hidden(3, 3)]),
        Case(nn.TransformerEncoderLayer(4, 1, 6, 0.0, "gelu", 1e-3, True, True), [x(3, 3, 4), hidden(3, 3)]),
    ],
    "TransformerEncoder": [
        Case(
            nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 3), 2, nn.LayerNorm((4,))),
            [x(3, 3, 4), hidden(3, 3)],
        )
    ],
    "TransformerDecoderLayer": [
        Case(
            nn.TransformerDecoderLayer(4, 2, 6),
            [x(3, 2, 4), x(5, 2, 4), hidden(3, 3), None, None, hidden(2, 5)],
        )
    ],
    "TransformerDecoder": [
        Case(
            nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 3, norm_first=True), 2),
            [x(3, 2, 4), x(5, 2, 4), hidden(3, 3), None, None, hidden(2, 5)],
        )
    ],
    "MSELoss": [
        Case(nn.MSELoss(), [2 * x(3, 4), x(3, 4)]),
        Case(nn.MSELoss("sum"), [2 * x(3, 4), x(3, 4)]),
        Case(nn.MSELoss("none"), [2 * x(3, 4), x(3, 4)]),
    ],
    "RMSELoss": [Case(nn.RMSELoss(), [2 * x(3, 4), x(3, 4)])],
    "L1Loss": [Case(nn.L1Loss(), [2 * x(3, 4), x(3, 4)])],
    "MAELoss": [Case(nn.MAELoss("sum"), [2 * x(3, 4), x(3, 4)])],
    "SmoothL1Loss": [
        Case(nn.SmoothL1Loss(), [2 * x(3, 4), x(3, 4)]),
        Case(nn.SmoothL1Loss(0.5, "mean"), [2 * x(3, 4), x(3, 4)]),
    ],
    "HuberLoss": [
        Case(nn.HuberLoss(), [2 * x(3, 4), x(3, 4)]),
        Case(nn.HuberLoss("none", 0.5), [2 * x(3, 4), x(3, 4)]),
    ],
    "CrossEntropyLoss": [
        Case(nn.CrossEntropyLoss(), [x(6, 4), ids(4, 6)]),
        Case(nn.CrossEntropyLoss(), [x(2, 4, 3, 2), ids(4, 2, 3, 2)]),
        Case(nn.CrossEntropyLoss(Tensor([1.0, 2.0, 3.0, 4.0]), 1), [x(6, 4), ids(4, 6)]),
        Case(nn.CrossEntropyLoss(Tensor([1.0, 2.0, 3.0, 4.0]), 1), [x(2, 4, 3, 2), ids(4, 2, 3, 2)]),
        Case(nn.CrossEntropyLoss(None, 2, "none"), [x(6, 4), ids(4, 6)]),
        Case(nn.CrossEntropyLoss(None, 2, "none"), [x(2, 4, 3, 2), ids(4, 2, 3, 2)]),
        Case(nn.CrossEntropyLoss(Tensor([1.0, 2.0, 3.0, 4.0]), label_smoothing=0.2), [x(6, 4), ids(4, 6)]),
        Case(
            nn.CrossEntropyLoss(Tensor([1.0, 2.0, 3.0, 4.0]), label_smoothing=0.2),
            [x(2, 4, 3, 2), ids(4, 2, 3, 2)],
        ),
        Case(nn.CrossEntropyLoss(), [3 * x(4, 3), fixed(chances(4, 3))]),
        Case(nn.CrossEntropyLoss(label_smoothing=0.1), [3 * x(4, 3), fixed(chances(4, 3))]),
    ],
    "NLLLoss": [
        Case(nn.NLLLoss(), [x(6, 4), ids(4, 6)]),
        Case(nn.NLLLoss(), [x(2, 4, 3, 2), ids(4, 2, 3, 2)]),
        Case(nn.NLLLoss(Tensor([1.0, 2.0, 3.0, 4.0]), 0, "sum"), [x(6, 4), ids(4, 6)]),
        Case(nn.NLLLoss(Tensor([1.0, 2.0, 3.0, 4.0]), 0, "sum"), [x(2, 4, 3, 2), ids(4, 2, 3, 2)]),
    ],
    "SoftmaxCrossEntropyWithLogits": [
        Case(nn.SoftmaxCrossEntropyWithLogits(True), [x(6, 4), ids(4, 6)]),
        Case(nn.SoftmaxCrossEntropyWithLogits(True, "mean"), [x(6, 4), ids(4, 6)]),
        Case(nn.SoftmaxCrossEntropyWithLogits(), [3 * x(4, 3), fixed(chances(4, 3))]),
        Case(nn.SoftmaxCrossEntropyWithLogits(reduction="sum"), [3 * x(4, 3), fixed(chances(4, 3))]),
    ],
    "BCEWithLogitsLoss": [
        Case(nn.BCEWithLogitsLoss(), [3 * x(4, 3), fixed(chances(4, 3))]),
        Case(
            nn.BCEWithLogitsLoss("none", Tensor([1.0, 2.0, 3.0]), Tensor([2.0, 1.0, 0.5])),
            [3 * x(4, 3), fixed(chances(4, 3))],
        ),
    ],
    "KLDivLoss": [
        Case(nn.KLDivLoss(), [3 * x(4, 3), fixed(chances(4, 3))]),
        Case(nn.KLDivLoss("batchmean"), [3 * x(4, 3), fixed(chances(4, 3))]),
    ],
    "HingeEmbeddingLoss": [Case(nn.HingeEmbeddingLoss(0.5), [x(4), signs(4)])],
    "SoftMarginLoss": [Case(nn.SoftMarginLoss(), [x(4), signs(4)], torch=torch.SoftMarginLoss())],
    "MarginRankingLoss": [Case(nn.MarginRankingLoss(0.3), [x(4), x(4), signs(4)])],
    "CosineEmbeddingLoss": [Case(nn.CosineEmbeddingLoss(-0.5, "none"), [x(4, 3), x(4, 3), signs(4)])],
    "TripletMarginLoss": [
        Case(nn.TripletMarginLoss(), [x(4, 3), x(4, 3), x(4, 3)], torch=torch.TripletMarginLoss())
    ],
    "Transformer": [
        Case(nn.Transformer(4, 2, 1, 2, 3), [x(5, 2, 4), x(3, 2, 4), None, hidden(3, 3), None, hidden(2, 5)])
    ],
    "BCELoss": [
        Case(nn.BCELoss(), [chances(4, 3), fixed(chances(4, 3))]),
        Case(nn.BCELoss(Tensor([[1.0, 2.0, 3.0]] * 4), "sum"), [chances(4, 3), fixed(chances(4, 3))]),
    ],
    "SGD": [
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.SGD(params, 0.1)),
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.SGD(params, 0.1, 0.9, 0.3, 0.01)),
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.SGD(params, 0.1, 0.9, nesterov=True)),
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.SGD(params, nn.ExponentialDecayLR(0.2, 0.5, 2))),
    ],
    "Momentum": [
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.Momentum(params, 0.1, 0.9)),
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.Momentum(params, 0.1, 0.8, 0.01, 4.0)),
        # On a CPU, MindSpore ignores `use_nesterov`.
        Case(
            nn.Dense(3, 2),
            [x(4, 3)],
            optimizer=nn.Momentum(params, 0.1, 0.8, use_nesterov=True),
            torch=torch.Linear(3, 2),
            torch_optimizer=torch.SGD(params, 0.1, 0.8, nesterov=True),
        ),
    ],
    "Adam": [
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.Adam(params, 0.1)),
        Case(
            nn.Dense(3, 2),
            [x(4, 3)],
            optimizer=nn.Adam(params, 0.1, 0.8, 0.9, 1e-3, use_nesterov=True, weight_decay=0.1),
        ),
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.Adam(params, 0.1, use_amsgrad=True)),
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.Adam(params, [0.1, 0.05, 0.2, 0.01])),
        Case(
            nn.Dense(3, 2),
            [x(4, 3)],
            optimizer=nn.Adam(
                [{"params": params[:1], "lr": 0.3, "weight_decay": 0.1}, {"params": params[1:]}], 0.01
            ),
        ),
    ],
    "AdamWeightDecay": [
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.AdamWeightDecay(params, 0.1, weight_decay=0.1))
    ],
    "LazyAdam": [
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.LazyAdam(params, 0.1)),
        Case(
            nn.EmbeddingLookup(8, 2),
            [ids(8, 5)],
            optimizer=nn.LazyAdam(params, 0.1),
            torch=torch.Embedding(8, 2, sparse=True),
            torch_optimizer=torch.SparseAdam(params, 0.1),
        ),
    ],
    "RMSProp": [
        Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.RMSProp(params, 0.1)),
        Case(
            nn.Dense(3, 2),
            [x(4, 3)],
            optimizer=nn.RMSProp(params, 0.1, 0.8, 0.5, 1e-3, centered=True, weight_decay=0.1),
        ),
    ],
    "Adagrad": [Case(nn.Dense(3, 2), [x(4, 3)], optimizer=nn.Adagrad(params, 0.2, 0.1))],
}
RECORDS |= layers.RECORDS | training.RECORDS | like_torch.RECORDS

CASES = [case for cases in RECORDS.values() for case in cases]
