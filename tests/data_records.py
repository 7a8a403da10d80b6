"""The record of each public name of dataset. Values are worked out by hand, or are MindSpore 2.10's."""

import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from records import Record, Transform

import msnb as ms
from msnb import dataset
from msnb.dataset import config, text, transforms, vision

# Sources and samplers


def column(data):
    return [row[0].item() for row in data]


def one_digit(mnist):
    Path("train-images-idx3-ubyte").write_bytes(struct.pack(">4IB", 0x803, 1, 1, 1, 200))
    Path("train-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 0x801, 1, 7))
    return [each.item() for each in next(iter(mnist(".")))]


def seed_repeats_the_order(set_seed):
    data = dataset.NumpySlicesDataset(np.arange(20))
    first, again, other = ((set_seed(seed), column(data)) for seed in (1, 1, 2))
    return first == again != other


def one_picture(cifar, file, labels):
    Path(file).write_bytes(bytes(labels) + bytes([1] * 1024 + [2] * 1024 + [3] * 1024))
    with pytest.warns(match="has 1 images and not 10,000"):
        image, *labels = next(iter(cifar(".", "test")))
    return [*image[31, 31].tolist(), *(label.item() for label in labels)]


def pets():
    for number, name in enumerate(["cat/a.png", "cat/b.png", "dog/a.png"]):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("L", (1, 1), number).save(name)
    return "."


def sampled(sampler):
    return column(dataset.NumpySlicesDataset(np.arange(5), sampler=sampler))


def numbers(name="n"):
    return dataset.NumpySlicesDataset([5, 6, 7], name, shuffle=False)


def after_setting(setter, getter, value):
    before = getter()
    setter(value)
    try:
        return getter()
    finally:
        setter(before)


DATASET = {
    "FashionMnistDataset": Record(one_digit, [200, 7]),
    "KMnistDataset": Record(one_digit, [200, 7]),
    "Cifar10Dataset": Record(lambda it: one_picture(it, "test_batch.bin", [9]), [1, 2, 3, 9]),
    "Cifar100Dataset": Record(lambda it: one_picture(it, "test.bin", [19, 99]), [1, 2, 3, 19, 99]),
    "ImageFolderDataset": Record(
        lambda it: [(x.max().item(), y.item()) for x, y in it(pets(), shuffle=False, decode=True)],
        [(0, 0), (1, 0), (2, 1)],
    ),
    "PaddedDataset": Record(lambda it: column(numbers() + it([{"n": np.array(0)}])), [5, 6, 7, 0]),
    "zip": Record(lambda it: [(a + b).item() for a, b in it((numbers("a"), numbers("b").skip(1)))], [11, 13]),
    "BatchInfo": Record(
        lambda it: [len(n) for [n] in numbers().batch(lambda info: it.get_batch_num(info) + 1)], [1, 2]
    ),
    "Shuffle": Record(lambda it: column(dataset.NumpySlicesDataset([5, 6, 7], shuffle=it.FALSE)), [5, 6, 7]),
    "Sampler": Record(
        lambda it: sampled(type("Own", (it,), {"__iter__": lambda s: iter(range(0, s.num_samples, 2))})()),
        [0, 2, 4],
    ),
    "SequentialSampler": Record(lambda it: sampled(it(1, 2)), [1, 2]),
    "RandomSampler": Record(lambda it: sorted(sampled(it())), [0, 1, 2, 3, 4]),
    "SubsetSampler": Record(lambda it: sampled(it([3, 0, 1], 2)), [3, 0]),
    "SubsetRandomSampler": Record(lambda it: sorted(sampled(it([3, 0]))), [0, 3]),
    "WeightedRandomSampler": Record(lambda it: sampled(it([0, 0, 2, 0, 0], 3)), [2, 2, 2]),
    "DistributedSampler": Record(lambda it: sampled(it(2, 1, False)), [1, 3, 0]),
    "PKSampler": Record(
        lambda it: [y.item() for _, y in dataset.ImageFolderDataset(pets(), sampler=it(2))], [0, 0, 1, 1]
    ),
    "Dataset": Record(lambda it: column(it("n", lambda _: [(np.array(4),)]).repeat(2)), [4, 4]),
    "NumpySlicesDataset": Record(lambda it: column(it([5, 6, 7], sampler=[2, 0])), [7, 5]),
    "GeneratorDataset": Record(lambda it: column(it(lambda: range(5), "n", num_samples=2)), [0, 1]),
    "MnistDataset": Record(one_digit, [200, 7]),
    "load_digits": Record(lambda it: it()[0].shape, (1797, 8, 8)),
}

IMAGE = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)

VISION = {
    "Inter": Record(lambda it: vision.Resize((1, 2), it.NEAREST)(IMAGE).ravel(), [0, 2]),
    "Rescale": Transform((2, 1), IMAGE, IMAGE * 2 + 1),
    "Normalize": Transform(([1], [2]), IMAGE, (IMAGE - 1.0) / 2),
    "HWC2CHW": Transform((), IMAGE, IMAGE.transpose(2, 0, 1)),
    "ToTensor": Transform((), IMAGE, IMAGE.transpose(2, 0, 1) / 255),
    "Resize": Transform(((1, 4),), IMAGE, IMAGE[1:2]),
    "CenterCrop": Transform(((1, 2),), IMAGE, IMAGE[1:2, 1:3]),
    "RandomCrop": Transform(((3, 4),), IMAGE, IMAGE),
    "RandomHorizontalFlip": Transform((1.0,), IMAGE, IMAGE[:, ::-1]),
}

TRANSFORMS = {
    "Compose": Transform(([transforms.TypeCast(ms.int32), np.negative],), np.array([1.5]), [-1]),
    "TypeCast": Transform((ms.uint8,), IMAGE, IMAGE),
    "OneHot": Transform((3,), np.array([2, 0]), np.eye(3)[[2, 0]]),
}

TEXT = {
    "Vocab": Record(lambda it: it.from_list(["b", "a"], ["?"]).vocab(), {"?": 0, "b": 1, "a": 2}),
    "PythonTokenizer": Transform((str.split,), np.array("to be"), ["to", "be"]),
    "Lookup": Transform((text.Vocab.from_list(["?", "be"]), "?"), np.array(["be", "not"]), [1, 0]),
}

CONFIG = {
    "set_seed": Record(seed_repeats_the_order, True),
    "get_seed": Record(lambda it: after_setting(config.set_seed, it, 12), 12),
    "set_num_parallel_workers": Record(lambda it: after_setting(it, config.get_num_parallel_workers, 3), 3),
    "get_num_parallel_workers": Record(lambda it: it(), 1),
    "set_prefetch_size": Record(lambda it: after_setting(it, config.get_prefetch_size, 3), 3),
    "get_prefetch_size": Record(lambda it: it(), 16),
}

BY_MODULE = {dataset: DATASET, config: CONFIG, vision: VISION, transforms: TRANSFORMS, text: TEXT}
