"""The training workloads with their models under torch.compile, which needs a C++ compiler."""

import data
import on_torch
import torch


def gradient(function, *inputs):
    return on_torch.gradient(torch.compile(function), *inputs)


def trained(model, inputs):
    return lambda: on_torch.train(torch.compile(model), *inputs())


WORKLOADS = {
    "mlp_small": trained(on_torch.mlp, data.mlp_small),
    "mlp_large": trained(on_torch.mlp, data.mlp_large),
    "cnn": trained(on_torch.cnn, data.cnn),
    "attention": trained(on_torch.attention, data.attention),
    "resnet": trained(on_torch.resnet, data.resnet),
    "gpt": trained(on_torch.gpt, data.gpt),
    "elementwise": lambda: gradient(on_torch.smooth, data.elementwise()),
}
