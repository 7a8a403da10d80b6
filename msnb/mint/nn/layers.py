"""All the layers. Where one of `nn` has the same arguments and results, it is that one."""

# ruff: noqa: I001
from msnb.mint.nn.plain import (
    AdaptiveMaxPool1d, AvgPool1d, AvgPool2d, AvgPool3d, BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, Dropout,
    Dropout2d, ELU, Fold, GELU, GLU, Hardtanh, KLDivLoss, LogSoftmax, MSELoss, MaxPool2d, NLLLoss, ReLU6,
    SiLU, SmoothL1Loss, Softmax, Threshold, Unfold, Upsample, UpsamplingBilinear2d, UpsamplingNearest2d,
    ZeroPad1d, ZeroPad3d,
)  # fmt: skip
from msnb.mint.nn.weighted import (
    BatchNorm1d, BatchNorm2d, BatchNorm3d, Conv1d, Conv2d, Conv3d, ConvTranspose2d, Embedding, GroupNorm,
    LayerNorm, PReLU, SyncBatchNorm,
)  # fmt: skip
from msnb.nn import (
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool2d, Cell, ConstantPad1d,
    ConstantPad2d, ConstantPad3d, CosineEmbeddingLoss, Flatten, Identity, L1Loss, Linear, LogSigmoid,
    MaxUnpool2d, Mish, PixelShuffle, ReLU, ReflectionPad1d, ReflectionPad2d, ReflectionPad3d,
    ReplicationPad1d, ReplicationPad2d, ReplicationPad3d, Sigmoid, SoftMarginLoss, Tanh, ZeroPad2d,
    HShrink as Hardshrink, HSigmoid as Hardsigmoid, HSwish as Hardswish, SeLU as SELU,
    SoftShrink as Softshrink,
)  # fmt: skip

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AvgPool1d", "AvgPool2d", "AvgPool3d", "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d",
    "BatchNorm3d", "Cell", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d", "Conv1d", "Conv2d", "Conv3d",
    "ConvTranspose2d", "CosineEmbeddingLoss", "CrossEntropyLoss", "Dropout", "Dropout2d", "ELU", "Embedding",
    "Flatten", "Fold", "GELU", "GLU", "GroupNorm", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh",
    "Identity", "KLDivLoss", "L1Loss", "LayerNorm", "Linear", "LogSigmoid", "LogSoftmax", "MSELoss",
    "MaxPool2d", "MaxUnpool2d", "Mish", "NLLLoss", "PReLU", "PixelShuffle", "ReLU", "ReLU6",
    "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d", "ReplicationPad2d",
    "ReplicationPad3d", "SELU", "SiLU", "Sigmoid", "SmoothL1Loss", "SoftMarginLoss", "Softmax", "Softshrink",
    "SyncBatchNorm", "Tanh", "Threshold", "Unfold", "Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d",
    "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]  # fmt: skip
