"""Layers for volumes, and the less usual ones for signals, images and matrices."""

from nn.described import Case, Library, named

nn = torch = Library()
Tensor, params = named("Tensor"), named("params")
x, chances, fixed = named("x"), named("chances"), named("fixed")
ids, ints, signs = named("ids"), named("ints"), named("signs")

SIGNAL, IMAGE, VOLUME = [x(1, 2, 6)], [x(1, 2, 4, 4)], [x(1, 2, 4, 3, 3)]
SHIFTS = Tensor([[[0.1, 0.9, 0.4], [0.7, 0.2, 0.95]]])


def in_torch(layer, inputs):
    """PyTorch has this layer under the same name, and MindSpore no gradient for it on a CPU."""
    return Case(layer, inputs, torch=layer)


RECORDS = {
    "BiDense": [Case(nn.BiDense(3, 2, 4), [x(2, 3), x(2, 2)])],
    "Dropout3d": [Case(nn.Dropout3d(), [x(1, 2, 1, 2, 2)], gives_input=True)],
    "FastGelu": [Case(nn.FastGelu(), [4 * x(2, 3)])],
    "Softmax2d": [Case(nn.Softmax2d(), [x(1, 3, 2, 2)])],
    "RReLU": [Case(nn.RReLU(0.25, 0.25), [x(2, 3)])],
    "Conv3d": [
        Case(nn.Conv3d(2, 1, (3, 2, 2), 2, has_bias=True), VOLUME),
        Case(nn.Conv3d(2, 1, 2, (2, 1, 2), "pad", (1, 0, 0, 0, 1, 1)), VOLUME),
    ],
    "Conv3dTranspose": [
        Case(nn.Conv3dTranspose(2, 1, (3, 1, 2), 2, has_bias=True), [x(1, 2, 2, 1, 2)]),
        Case(nn.Conv3dTranspose(2, 1, 3, 2, "pad", 1, output_padding=1), [x(1, 2, 2, 1, 2)]),
    ],
    "MaxPool3d": [Case(nn.MaxPool3d(2, 2, "same"), VOLUME), Case(nn.MaxPool3d(3, 2, "pad", 1), VOLUME)],
    "AvgPool3d": [Case(nn.AvgPool3d(3, 2, "pad", 1, False, False), VOLUME)],
    "AdaptiveAvgPool3d": [Case(nn.AdaptiveAvgPool3d((2, 2, 1)), VOLUME)],
    "AdaptiveMaxPool1d": [Case(nn.AdaptiveMaxPool1d(2), SIGNAL)],
    "AdaptiveMaxPool3d": [Case(nn.AdaptiveMaxPool3d((3, 1, 2)), VOLUME)],
    "LPPool1d": [Case(nn.LPPool1d(2, 3, 2), SIGNAL)],
    "LPPool2d": [Case(nn.LPPool2d(2, 2), IMAGE)],
    "FractionalMaxPool2d": [
        in_torch(nn.FractionalMaxPool2d(1, 3, _random_samples=Tensor([[[0.1, 0.9], [0.7, 0.2]]])), IMAGE)
    ],
    "FractionalMaxPool3d": [in_torch(nn.FractionalMaxPool3d(1, (3, 2, 2), _random_samples=SHIFTS), VOLUME)],
    "MaxUnpool1d": [Case(nn.MaxUnpool1d(2), [x(1, 1, 2), fixed([[[1, 2]]])])],
    "MaxUnpool2d": [Case(nn.MaxUnpool2d(2), [x(1, 1, 1, 2), fixed([[[[4, 3]]]])])],
    "MaxUnpool3d": [Case(nn.MaxUnpool3d(2), [x(1, 1, 1, 1, 2), fixed([[[[[9, 3]]]]])])],
    "BatchNorm3d": [Case(nn.BatchNorm3d(2), [x(2, 2, 2, 1, 3)], training=True)],
    "ConstantPad3d": [Case(nn.ConstantPad3d((1, 0, 0, 1, 1, 0), 0.5), [x(1, 1, 2, 2, 2)])],
    "ReflectionPad1d": [Case(nn.ReflectionPad1d((2, 1)), SIGNAL)],
    "ReflectionPad3d": [in_torch(nn.ReflectionPad3d((1, 0, 0, 1, 1, 0)), [x(1, 1, 2, 2, 2)])],
    "ReplicationPad1d": [in_torch(nn.ReplicationPad1d((2, 1)), SIGNAL)],
    "ReplicationPad2d": [in_torch(nn.ReplicationPad2d(1), [x(1, 1, 2, 2)])],
    "ReplicationPad3d": [in_torch(nn.ReplicationPad3d((1, 0, 0, 1, 2, 0)), [x(1, 1, 2, 2, 2)])],
    "PixelShuffle": [Case(nn.PixelShuffle(2), [x(1, 4, 2, 1)])],
    "PixelUnshuffle": [Case(nn.PixelUnshuffle(2), IMAGE)],
    "ChannelShuffle": [Case(nn.ChannelShuffle(2), [x(1, 6, 1, 2)])],
    "CentralCrop": [Case(nn.CentralCrop(0.5), [x(1, 5, 6)])],
    "ImageGradients": [Case(nn.ImageGradients(), [x(1, 1, 3, 3)])],
    "LRN": [
        Case(nn.LRN(1, 2.0, 0.5, 0.75), [x(1, 4, 2, 1)], torch=torch.LocalResponseNorm(3, 1.5, 0.75, 2.0))
    ],
    "Conv2dBnAct": [Case(nn.Conv2dBnAct(2, 2, 2, 2, has_bn=True, activation="leakyrelu", alpha=0.5), IMAGE)],
    "DenseBnAct": [Case(nn.DenseBnAct(3, 2, has_bn=True, activation="tanh"), [x(4, 3)], training=True)],
    "TimeDistributed": [
        Case(nn.TimeDistributed(nn.Dense(3, 2), 1), [x(2, 2, 3)]),
        Case(nn.TimeDistributed(nn.Dense(3, 2), 1, 0), [x(2, 2, 3)]),
    ],
    "GradAccumulationCell": [Case(nn.GradAccumulationCell(nn.MSELoss(), 2), [x(4, 2), x(4, 2)])],
    "MicroBatchInterleaved": [Case(nn.MicroBatchInterleaved(nn.Dense(2, 1)), [x(4, 2)])],
    "ReduceLogSumExp": [Case(nn.ReduceLogSumExp(1, True), [x(2, 3)])],
    "Norm": [Case(nn.Norm(0), [x(2, 3)])],
    "Moments": [Case(nn.Moments(1, True), [x(2, 3)])],
    "L1Regularizer": [Case(nn.L1Regularizer(0.5), [x(2, 3)])],
    "Tril": [Case(nn.Tril(), [x(2, 3), 1])],
    "Triu": [Case(nn.Triu(), [x(2, 3)])],
    "MatMul": [Case(nn.MatMul(True, True), [x(3, 2), x(4, 3)])],
}
