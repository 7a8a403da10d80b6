"""How msnb, MindSpore and PyTorch each run a case of peer_cases.py. The peers import this file too."""

import importlib
import math
import zlib
from pathlib import Path

import numpy as np
from nn.described import made

STORED = Path(__file__).with_name("data") / "peers.npz"
STEPS = 4
LIKE_TORCH = {"mint.nn": "nn", "mint.optim": "optim", "experimental.optim": "optim"}
"""These modules have the names of those of PyTorch, so one description serves for both."""


class fixed:
    """An input that is not differentiated."""

    def __init__(self, array):
        self.array = np.asarray(array, np.float32 if np.asarray(array).dtype == float else None)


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
    data, variables = Data(f"{case.inputs_text} {step}"), []
    makers = {name: getattr(data, name) for name in vars(Data) if name[0] != "_"}
    given = made(tuple(case.inputs), makers | {"fixed": fixed})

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
    if "batches" in name:
        return np.zeros(shape, np.int64)
    return np.abs(value) + 0.5 if "var" in name else value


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


def build(case, ms):
    """The layer, with its first values, and the optimizer or None. `ms` is the module mindspore or msnb."""
    names = {name: getattr(ms.nn, name) for name in ms.nn.__all__} | {"Tensor": ms.Tensor}
    names |= {path: importlib.import_module(f"{ms.__name__}.{path}") for path in LIKE_TORCH}
    layer = made(case.layer, names).set_train(case.training)
    for index, parameter in enumerate(layer.get_parameters()):
        parameter.set_data(ms.Tensor(first_value(index, parameter.name, parameter.shape)))
    return layer, made(case.optimizer, names | {"params": layer.trainable_params()})


def run(case, ms):
    """{label: array} of the outputs, gradients and Parameters."""
    layer, optimizer = build(case, ms)
    params = layer.trainable_params()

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
    names = {path: getattr(torch, theirs) for path, theirs in LIKE_TORCH.items()} | {"Tensor": torch.tensor}
    layer = made(case.torch, vars(torch.nn) | names).train(case.training)
    params = list(layer.parameters())
    statistics = {name: each for name, each in layer.named_buffers() if name.startswith(("running", "num_"))}
    for index, (name, tensor) in enumerate([*layer.named_parameters(), *statistics.items()]):
        tensor.data = torch.tensor(first_value(index, name, tensor.shape))
    optimizer = made(case.torch_optimizer, vars(torch.optim) | names | {"params": params})

    for step in range(STEPS if optimizer else 1):
        variables, filled = arguments(case, torch.tensor, step)
        outputs = flat(layer(*filled([variable.requires_grad_() for variable in variables])))
        weighted_sum(outputs, torch.tensor, squared=bool(optimizer)).backward()
        if optimizer:
            optimizer.step()
            optimizer.zero_grad()
    parts = (
        ([], [], params)
        if optimizer
        else (outputs, [each.grad for each in variables + params], statistics.values())
    )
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
